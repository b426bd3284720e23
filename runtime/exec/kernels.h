/* A plan's references to the runtime's kernel objects. Each failure names the node that it concerns. */
#ifndef KEDGE_EXEC_KERNELS_H
#define KEDGE_EXEC_KERNELS_H

#include "backend/backend.h"

typedef ARRAY(kernel_facts_t) plan_kernels_t;

/* Acquires each of the declaration's kernels that the array lacks. Those that were acquired are counted, even after a
 * failure. The array comes from the arena, and running out of that springs its trap. */
kedge_status kernels_acquire(plan_kernels_t *, backend_t *, const declaration_t *, arena_t *, kedge_error *);
void kernels_release(const plan_kernels_t *, backend_t *);

/* Only the backend knows how many blocks of a kernel a device holds, so it is asked about each placed kernel node. */
kedge_status kernels_allow_launches(backend_t *, const program_t *, kedge_error *);

#endif
