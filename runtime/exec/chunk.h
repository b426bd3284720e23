/* What the executor does for live graphs, which run their nodes in chunks. A chunk's declaration has an external buffer
 * for each buffer of each node. The live graph has checked what it binds to them, and says which runs a run must
 * follow. */
#ifndef KEDGE_EXEC_CHUNK_H
#define KEDGE_EXEC_CHUNK_H

#include "exec/run.h"

/* build.c. The plan borrows the kernels, which must outlive it, and retains the declaration. */
kedge_status chunk_plan_create(kedge_runtime *, const declaration_t *, plan_kernels_t, size_t memory_limit,
                               kedge_plan **, kedge_error *);

/* The rest is in chunk.c. */

/* Refuses what planning or a submit would, whatever memory there is. It allocates none on a device. */
kedge_status chunk_check(kedge_runtime *, const declaration_t *, const plan_kernels_t *, const char *params,
                         kedge_error *);

typedef struct {
  char *address;
  uint64_t allocation; /* tells this allocation from any earlier one at the same address */
} chunk_binding_t;

typedef struct {
  const char *params;
  const chunk_binding_t *bindings; /* for each buffer; only those of the external ones count */
  void *const *users;              /* for each node whose own `user` is NULL; it must last until the run's on_done */
  uint64_t ticket;                 /* for the one node that may draw one */

  /* The name comes from chunk_new_name. The run follows each run that is named in `follows` and has not ended. */
  uint64_t name;
  const uint64_t *follows;
  uint32_t follows_count;
  const kedge_stream *stream; /* NULL, or one of the host's that it follows too */

  const kedge_error *skip_cause; /* If this is set, its nodes are skipped, and their on_skip is told this. */
  void (*on_done)(const kedge_error *, void *user);
  void *user; /* Its tasks do not get this as their `run_user`. */
  /* If this is set, `on_done` calls none of the user's code while a thread waits for a latch with the same client. So
   * that thread may call it, which saves waking a worker. */
  const void *client;
  /* The caller has more to do. So if the run goes on streams, which takes long, an idle worker should issue it. */
  bool prefers_worker;
} chunk_run_t;

/* Submits a run of the plan. The handle is set before on_done can be called. */
kedge_status chunk_submit(kedge_plan *, const chunk_run_t *, kedge_run **, kedge_error *);
/* Gives the error of a run so far. */
error_rank_t chunk_error(kedge_run *, kedge_error *);
/* Is like kedge_run_join, but a node's failure is no error. */
kedge_status chunk_join(kedge_run *, kedge_stream, kedge_error *);
uint64_t chunk_new_name(kedge_runtime *);
void run_retain(kedge_run *); /* for kedge_run_release */

#endif
