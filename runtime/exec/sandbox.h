/* Check mode. A node works on copies of its views, in a block of their own that is poison everywhere else, so whatever
 * it writes shows, whoever else runs meanwhile. Unmodified kernels need nothing but the pointers that they are given.
 */
#ifndef KEDGE_EXEC_SANDBOX_H
#define KEDGE_EXEC_SANDBOX_H

#include "exec/run.h"

/* Views of one node that overlap, with the pitch and the alignment that they have in their replica. */
typedef struct sandbox {
  struct sandbox *next;
  view_use_t whole; /* around them all */
  region_t real;    /* of `whole` */
  void *block;
  size_t size, margin; /* `whole` starts `margin` bytes in */
  char *before;        /* the block's contents, as the node got them */
} sandbox_t;

/* sandbox.c: the two operations that the guard pass adds, on a worker; and what a skipped inspection still must do. */
kedge_status sandbox_enter(kedge_run *, const operation_t *, int worker, kedge_error *);
kedge_status sandbox_leave(kedge_run *, const operation_t *, int worker, kedge_error *);
void sandbox_discard(kedge_run *, const operation_t *);

bool sandbox_holds(const kedge_run *, const sandbox_t *, const view_use_t *);
region_t sandbox_part(const sandbox_t *, const view_use_t *,
                      char *image); /* where a view lies in an image of the block */

/* findings.c: each gives KEDGE_ERROR_CHECK for a fault. */
kedge_status find_foreign_pointer(kedge_run *, const operation_t *, kedge_error *);
kedge_status find_stray_write(const kedge_run *, const operation_t *, const sandbox_t *, char *after, kedge_error *);
kedge_status find_unwritten(const kedge_run *, const operation_t *, const sandbox_t *, const view_use_t *, char *after,
                            kedge_error *);

#endif
