/* Check mode. A node works on copies of its views, in a block of memory that is filled with poison everywhere else. So
 * whatever the node writes shows afterwards, no matter what else runs meanwhile. Kernels need no change, since they
 * only get other pointers. A kernel that has a checked variant gets a ledger too, as check/ledger.h explains. */
#ifndef KEDGE_CHECK_SANDBOX_H
#define KEDGE_CHECK_SANDBOX_H

#include "check/context.h"

/* Carries out an OP_GUARD, which comes before a node: copies the node's views into new sandboxes. */
kedge_status sandbox_enter(const check_context_t *, const operation_t *, kedge_error *);
/* Carries out an OP_INSPECT, which comes after a node: looks for faults, and copies what the node wrote back. */
kedge_status sandbox_leave(const check_context_t *, const operation_t *, kedge_error *);
/* Frees the node's sandboxes. Call it for every OP_INSPECT, even one that is skipped. */
void sandbox_discard(const check_context_t *, const operation_t *);

/* The poison on each side of a view whose replica has this pitch. */
size_t sandbox_guard_bytes(const program_t *, const view_use_t *, size_t pitch);

#endif
