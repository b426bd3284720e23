/* Constant homes, and their copies on the devices.
 *
 * 1. kedge_plan_create names the graph's constants to the runtime. From then until the last plan that names a constant
 *    is destroyed, no plan or run that writes its bytes is accepted.
 * 2. The planner chooses the copies that the plan reads, and prefers those that the runtime has. constants_attach gives
 *    each its memory.
 * 3. A run whose copies are not all loaded has workers load them before its first step; see constant_loads.c.
 *
 * constants.c does the first two. The runtime's lock guards every field below that can change. */
#ifndef KEDGE_EXEC_CONSTANTS_H
#define KEDGE_EXEC_CONSTANTS_H

#include "exec/run.h"

typedef struct constant constant_t;

/* A copy of a rectangle of a constant home, on one device. Plans share it. Check mode also keeps one in pageable memory
 * for what a plan reads from the home itself, only to compare the two. */
typedef struct constant_copy {
  copy_shape_t shape;
  void *block;
  region_t from, to;

  int references;
  tree_node_t node;
  tree_t *shared_in; /* its constant's copies, where later plans find it; NULL once no plan names the constant */
  SLIST_ENTRY(constant_copy) among_unused;

  /* It is loaded chunk by chunk, and the chunks before `chunks_loaded` are sure to have arrived. */
  size_t chunks_loaded;
  struct plan_constants *loader; /* the plan that is loading it now, or NULL */
  size_t next_chunk;             /* the first that the loader has not begun */
} constant_copy_t;

typedef struct {
  job_t job;
  kedge_plan *plan;
} load_job_t;

/* A plan has this if its graph has a constant. It lies in the plan's arena. */
typedef struct plan_constants {
  constant_t **named; /* for each declared buffer: its constant, or NULL; all NULL once the plan is destroyed */
  uint32_t buffer_count;
  uint64_t named_after; /* the number of the last run that may write one of them */
  /* The plan has a reference to each of these. `copies` has one for each of the program's `constant_copies`, and then
   * those of check mode. `offered` are those that the planner may choose, and is empty once the plan is made. */
  ARRAY(constant_copy_t *) copies, offered;
  indices_t copied_buffers; /* for each of the `copies`, its buffer in the declaration */

  atomic_bool all_loaded; /* Once this is set, it stays set, and a run may read it without the lock. */

  /* The load that is under way. A plan has at most one, since a load claims every copy that the plan lacks. */
  kedge_run *loading_run; /* NULL if it is kedge_plan_prepare that loads */
  uint32_t next_copy;
  bool failed;
  load_job_t *jobs; /* one for each worker */
  int jobs_left;
  LIST_HEAD(, kedge_run) waiting; /* the runs that need a copy which this load has claimed */
} plan_constants_t;

/* constants.c. The first two run under the plan's trap. */

/* Refuses a graph that writes a constant of another plan. Names the graph's own constants, and tells the planner which
 * copies they have. */
void constants_name(kedge_plan *, const declaration_t *, machine_t *);
/* Gives the program's copies their addresses. It fails with KEDGE_ERROR_INVALID if a copy has bytes between its views
 * that cannot be read. */
void constants_attach(kedge_plan *, program_t *);
/* Lets go of the constants when the plan is destroyed. Its runs may go on, and keep their copies. */
void constants_forget(kedge_plan *);
void constants_release(kedge_plan *); /* when the plan is freed */
/* Whether a constant shares a byte with the home. The caller holds the runtime's lock. */
bool constants_have(const kedge_runtime *, const home_span_t *);
/* Refuses a run that would write a constant. The caller holds the runtime's lock. */
kedge_status constants_refuse_run(const kedge_run *, kedge_error *);

/* constant_loads.c */

static inline bool constants_need_loading(const kedge_plan *plan) {
  return plan->constants && !atomic_load(&plan->constants->all_loaded);
}

/* Loads what the run's plan lacks, and then starts the run's steps. The run must follow no unfinished work. */
void constants_load_and_start(kedge_run *, thread_context_t *);
/* Lets a cancelled run go on without a worker, as steps_reclaim_cancelled does. The caller holds the runtime's lock. */
void constants_reclaim_cancelled(kedge_run *, thread_context_t *);
/* Loads on the calling thread, unless that would have to wait for a run. */
kedge_status constants_load_ahead(kedge_plan *, kedge_error *);

#endif
