/* A plan: a program, the slots that it runs in, and its live runs. */
#ifndef KEDGE_EXEC_PLAN_H
#define KEDGE_EXEC_PLAN_H

#include "exec/home_memory.h"
#include "exec/kernels.h"
#include "exec/slot.h"
#include "inspect/report_replay.h"

enum { MAX_IN_FLIGHT = 1024, MAX_QUEUED = 1 << 20 };

/* A use of a home that later runs may have to wait for; see run_order.c. */
typedef struct home_claim {
  tree_node_t node;
  const home_span_t *home;
  kedge_plan *plan;
  kedge_run *run; /* the run that binds the home, or NULL for a fixed home of the plan */
  bool withdrawn; /* it is a fixed home's claim, and is in no tree now */
  struct home_claim *next_withdrawn;
} home_claim_t;

struct kedge_plan {
  /* These do not change once the plan is made. */
  kedge_runtime *runtime;
  const declaration_t *declared; /* the whole graph; if that has loops or branches, the program has only one scope */
  kedge_plan *root;              /* the user's plan, which is this one unless it is a body's; see bodies.h */
  struct control *control;       /* for a body: the loop or branch that runs it; otherwise NULL */
  bool borrows_kernels;          /* from the plan around it, or from a live graph */
  bool borrows_blocks;           /* It is a body whose blocks on the devices are workspaces of that loop or branch. */
  trap_t trap;
  arena_t arena;
  program_t program;
  plan_kernels_t kernels;
  kedge_plan_info info;
  unsigned dump_number;                   /* what KEDGE_DUMP calls it, or 0 */
  size_t memory_limit, host_memory_limit; /* as the user gave them */
  bool replays;                           /* its runs may replay segments as CUDA Graphs */
  bool uses_devices;                      /* it or one of its bodies has device work */
  bool has_on_skip;                       /* some node has an on_skip */
  home_set_t homes;                       /* the fixed homes, sorted by address */
  indices_t externals;                    /* the buffers that a run binds */
  const home_usage_t *usages;             /* for each buffer */
  struct plan_constants *constants;       /* NULL unless the graph has a constant */
  indices_t roots;                        /* the steps that follow no other */
  indices_t cross_run_steps;              /* the steps that the next run follows */
  uint32_t sink_count;                    /* how many steps have no step that follows them */
  uint32_t *task_of;                      /* for each node: its index among a slot's tasks, or NONE */
  indices_t control_ops;                  /* the operations that are loops or branches */
  ARRAY(run_slot_t) slots;
  group_queue_t *worker_queues; /* the plan's part of each worker's queue */
  group_queue_t *loop_queue;    /* the plan's part of the mailbox */

  /* kedge_plan_prepare sets this once, while it holds `preparing`. What it points to is complete by then, and never
   * changes, so a run may read it at any time. */
  struct preparation *_Atomic preparation;
  mutex_t preparing;
  mutex_t creating_slot; /* held while a slot's `backend_slot` is made, which a run and a prepare may both want */

  /* These are statistics, and order nothing. */
  atomic_size_t segments_streamed, segments_replayed;

  /* The runtime's lock guards the rest. */
  int references; /* the user's, and one for each run that is live or that the user has not released */
  uint64_t submitted, started;
  uint64_t constants_checked; /* the runtime's `constants_added` when the plan was last found to write no constant */
  replay_failures_t replay_failures;
  uint32_t queued, spare_count;
  kedge_run *oldest, *newest; /* the ends of the list of its live runs */
  tree_t live_runs;           /* the same runs, by sequence number */
  home_claim_t *claims;       /* one for each fixed home */
  home_claim_t *withdrawn_claims;
  kedge_run *next_to_start; /* the oldest queued run */
  kedge_run *last_started;  /* NULL once that run has ended */
  kedge_run *spare_runs;    /* released runs, linked by `older`, for later submits to reuse */
  kedge_plan *next_active, **active_link;
};

/* Returns an empty plan with one reference, or NULL if memory ran out. */
kedge_plan *plan_new(kedge_runtime *);

/* Plans one scope of the graph, or all of it, into the plan's arena. It verifies the program if the runtime asks for
 * that, and describes it in the plan's `info`. The planner's refusal springs the plan's trap. */
typedef struct {
  const declaration_t *scope;
  machine_t machine;
  const program_t *around; /* for a body: the program around it, and the operation there of its loop or branch */
  uint32_t control_op;
  const range_t *users; /* for verify_body */
  bool is_dumped;
  arena_t unguarded; /* in check mode, for the program that is only verified and described; the caller clears it */
  bool over_limit;   /* The planner found that the scope does not fit. */
} scope_request_t;

program_t plan_compile(kedge_plan *, scope_request_t *);

/* Frees a plan that has no references left, or does nothing for NULL. The caller must not hold the runtime's lock. */
void plan_free(kedge_plan *);

#endif
