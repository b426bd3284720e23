/* Which of a machine's devices can run a kernel node. GPUs of different kinds differ in that. */
#ifndef KEDGE_MODEL_FITNESS_H
#define KEDGE_MODEL_FITNESS_H

#include "model/declaration.h"

/* The first reason why a device cannot run a node. */
typedef enum { FITS, LACKS_CODE, BLOCK_TOO_LARGE, GRID_TOO_LARGE, TOO_MUCH_SHARED_MEMORY } fitness_t;

fitness_t fitness_on(const machine_t *, const kernel_facts_t *, const node_decl_t *, int device);
/* A mask of the devices to which the node may go if it has no place. It is 0 if the node fits on none. */
uint64_t fit_devices(const machine_t *, const kernel_facts_t *, const node_decl_t *);

static inline unsigned kernel_max_threads(const kernel_facts_t *kernel, int device) {
  return kernel->max_threads_on ? kernel->max_threads_on[device] : kernel->max_threads;
}

/* As a mask. A kernel that uses a module variable prefers this device. */
static inline uint64_t first_with_code(const kernel_facts_t *kernel) { return bit(first_device(kernel->devices)); }

#endif
