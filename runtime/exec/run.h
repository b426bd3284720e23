/* Plans, their slots and their runs.
 *
 * A run is queued, then started in a slot, where its steps count each other down. When only launched device work is
 * left it is issued, and the slot can take a run that follows it by events. When that work is seen to end it is
 * drained, and once on_done has returned it has ended. Until then it is live. */
#ifndef KEDGE_EXEC_RUN_H
#define KEDGE_EXEC_RUN_H

#include "exec/home_memory.h"
#include "inspect/report_replay.h"
#include "model/timeline.h"

enum { MAX_IN_FLIGHT = 1024, MAX_QUEUED = 1 << 20, MOST_FENCES = 8, MOST_SPARE_RUNS = 4096 };

typedef struct run_slot run_slot_t;

typedef struct {
  _Alignas(CACHE_LINE) watch_t watch; /* its job serves every kind of step */
  run_slot_t *slot;
  atomic_uint waits;
  _Atomic uint64_t ended_in; /* the sequence number of the last run in which it ended */
} step_state_t;

/* A call of a callback or an enqueue node. */
typedef struct task {
  kedge_task visible;
  kedge_run *run;
  uint32_t op;
  bool skipped; /* it is on_skip that was called */
  bool settled; /* its spans are right for any run, unless it is skipped */
  char *record, *message;

  atomic_int holds; /* of a pending task: its call, its finish, and an on_cancel that is due */
  atomic_bool finished;
  int result;
  struct task *next, **link; /* among its run's tasks that a cancel must tell */
} task_t;

/* A use of a home that later runs may have to wait for; see run_order.c. */
typedef struct home_claim {
  tree_node_t node;
  const home_span_t *home;
  kedge_plan *plan;
  kedge_run *run; /* that binds the home, or NULL if it is a fixed home of the plan */
  bool withdrawn; /* it is a fixed home's, and in no tree */
  struct home_claim *next_withdrawn;
} home_claim_t;

/* All that one run in flight needs. */
struct run_slot {
  kedge_run *run; /* the latest to start here, while it is live */
  int live_runs;  /* several only if each follows the last by events */
  void *blocks[MEMORY_COUNT];
  slot_memory_t memory;
  uint64_t *allocations; /* of each replica that a run binds */
  step_state_t *steps;
  task_t *tasks;
  uint8_t *outcomes; /* of each operation */
  bool outcomes_set;
  bool shifted;               /* the bindings of `run` have shifted a replica */
  char **moved;               /* check mode: each use */
  struct sandbox **sandboxes; /* and each node */
  backend_slot_t *device;     /* prepared at its first run */
};

struct kedge_plan {
  kedge_runtime *runtime;
  trap_t trap;
  arena_t arena;
  program_t program;
  kedge_plan_info info;
  bool replays, has_on_skip;
  home_set_t homes;           /* the fixed ones, sorted */
  indices_t externals;        /* the buffers that a run binds */
  const home_usage_t *usages; /* each buffer */
  indices_t roots;            /* the steps that follow none */
  indices_t cross_run_steps;  /* the steps that the next run follows */
  uint32_t sink_count;        /* the steps that none follows */
  uint32_t *task_of;          /* each node: its index among a slot's tasks */
  ARRAY(run_slot_t) slots;
  plan_queue_t *worker_queues; /* its ready jobs, for each worker */
  plan_queue_t *loop_queue;    /* and in the mailbox */
  atomic_size_t segments_streamed, segments_replayed;

  /* Under the runtime's lock. */
  int references; /* the user's, and each run's */
  uint64_t submitted, started;
  replay_failures_t replay_failures;
  uint32_t queued, spare_count;
  kedge_run *oldest, *newest; /* its live runs */
  tree_t live_runs;           /* the same, by sequence number */
  home_claim_t *claims;       /* one for each fixed home */
  home_claim_t *withdrawn_claims;
  kedge_run *next_to_start, *last_started, *spare_runs;
  kedge_plan *next_active, **active_link;
};

typedef enum { RUN_QUEUED, RUN_STARTED, RUN_ISSUED, RUN_DRAINED, RUN_ENDED } run_state_t;

/* A run reports its error of the highest rank. A higher rank says more about what can be trusted: after a cancel or a
 * node's failure the other results are at home, but after a failure of the backend they may be left on a device. */
typedef enum { RANK_NO_ERROR, RANK_CANCEL, RANK_NODE, RANK_BACKEND, RANK_DEVICE_LOST } error_rank_t;

struct kedge_run {
  watch_t watch; /* its job takes the run from each state to the next */
  kedge_plan *plan;
  uint64_t sequence, index; /* among the runtime's runs, from 1, and among the plan's, from 0 */
  void (*on_done)(const kedge_error *, void *);
  void *user;
  bool on_loop;
  uint64_t *tickets;
  char *params;
  home_set_t bound;           /* its bindings, sorted */
  home_claim_t *claims;       /* one for each binding */
  uint64_t fixed_allocations; /* see homes_check_again */
  timeline_t *timeline;       /* NULL unless it is traced; complete once it is drained */

  run_slot_t *slot;
  bool replays;
  backend_timer_t *timer;
  const run_slot_t *previous_slot; /* of the run before, if that was live in another slot */
  backend_event_t **after;         /* the fences that it follows: of the host's streams, then of earlier runs */
  size_t after_capacity;
  uint32_t after_count, stream_count;
  backend_event_t *fence;
  atomic_uint sinks_left;
  atomic_bool has_skips; /* something failed or was skipped, so outcomes must be looked at */
  atomic_bool cancelled;
  atomic_bool backend_failed; /* the backend failed it, so nothing more is launched */

  /* Under the runtime's lock. */
  _Atomic run_state_t state;
  int references; /* the user's, and one while it is live */
  kedge_run *older, *newer;
  tree_node_t among_live_runs;
  kedge_run *ahead_in_slot, *behind_in_slot; /* live runs, which end in that order */
  run_slot_t *follower;                      /* of the plan's next run, which counts this one's carriers */
  LIST_HEAD(, kedge_run) blocked;            /* the runs that wait for its next change of state */
  kedge_run *blocker;                        /* the run that it waits for in that way, or NULL */
  LIST_ENTRY(kedge_run) among_blocked;
  LIST_HEAD(, waiter) sleepers; /* the threads that wait for it */
  bool follows_by_fence;        /* it started behind runs that were only issued */
  task_t *to_tell;
  /* For the report: the live run whose callback submitted this one, that callback, and the runs that its own did. */
  kedge_run *parent;
  uint32_t parent_op;
  LIST_HEAD(, kedge_run) children;
  LIST_ENTRY(kedge_run) among_children;
  uint8_t *node_outcomes; /* a troubled run's, once it is issued */
  bool outcomes_kept;
  error_rank_t error_rank;
  kedge_error error; /* last, so that a submit need not clear all of it */
};

/* plan.c */
void plan_free(kedge_plan *); /* once it has no references */

/* slot.c. The first runs under the plan's trap. */
void slots_create(kedge_plan *, int count);
void slots_destroy(kedge_plan *);

/* bindings.c */
kedge_status run_bind(kedge_run *, const kedge_run_desc *, kedge_error *);
kedge_status run_follow_streams(kedge_run *, const kedge_run_desc *, kedge_error *);
void run_drop_fences(kedge_run *);

/* lifecycle.c. The first three need the runtime's lock, and leave the rest of the work to the actor. */
void run_accept(kedge_run *, actor_t *);
void run_cancel(kedge_run *, const kedge_error *reason, actor_t *);
void runs_cancel_all(kedge_runtime *, const kedge_error *reason, actor_t *);
void run_steps_done(kedge_run *, actor_t *);
void run_break(kedge_run *, const kedge_error *, actor_t *);

/* run.c. Needs the lock. Returns the plan if that is to be freed now, after unlocking. */
kedge_plan *run_drop(kedge_run *);
void run_free(kedge_run *);
void run_reserve(kedge_plan *); /* allocates the first run of a new plan ahead of its submit, if memory allows */

/* wait.c. Needs the lock, and follows each change of the run's state. */
void run_wake_sleepers(kedge_run *);

/* steps.c */
void steps_link(kedge_run *, kedge_run *previous); /* needs the lock */
void steps_start(kedge_run *, actor_t *);
void step_end(step_state_t *, actor_t *);
/* Takes a cancelled run's steps out of the queues, where they are only to be skipped. Needs the lock. */
void steps_reclaim_cancelled(kedge_run *, actor_t *);
/* For a run whose events cannot be trusted: waits for its slot's work, and for what a segment follows, unless NONE. */
void run_wait_for_device(kedge_run *, uint32_t segment, actor_t *);
kedge_status run_copy(const kedge_run *, int worker, region_t to, region_t from, kedge_error *); /* and waits for it */

/* outcomes.c */
bool op_must_skip(const kedge_run *, uint32_t op); /* whether the operation is to be skipped */
bool run_admit(void *run, uint32_t op);            /* the opposite, and notes a skip */
void run_skip(kedge_run *, uint32_t op);
kedge_status run_skip_cause(kedge_run *, uint32_t op, kedge_error *);
void run_fail(void *run_context, uint32_t op, const kedge_error *);
error_rank_t rank_of_stop(const kedge_error *reason); /* of what stops a whole run */
void run_keep_outcomes(kedge_run *);                  /* before the slot goes to another run */

/* task.c */
void task_call(kedge_run *, uint32_t op, bool skipped, actor_t *); /* ends the step, now or when the task finishes */
kedge_status task_enqueue(void *run_context, uint32_t op, void *stream, void *state, kedge_error *);
void tasks_tell_cancel(kedge_run *, actor_t *); /* needs the lock */

/* A step that follows none waits for the start of its run. */
static inline unsigned step_waits(const step_t *counted) { return MAX(counted->needs, 1); }

static inline run_inputs_t run_inputs_of(const kedge_run *run) {
  return (run_inputs_t){run->slot->memory.bases, run->params, run->slot->moved, run->slot->shifted,
                        run->slot->allocations};
}

#endif
