/* A run is one execution of a plan. docs/runs.md follows a run from kedge_plan_submit to the backend and back, and has
 * the rules for threads and locks. Read it first. This file has the state of a run, and run.c its memory. */
#ifndef KEDGE_EXEC_RUN_H
#define KEDGE_EXEC_RUN_H

#include "exec/plan.h"
#include "exec/tuning.h"

/* A run only ever goes to a later state. It is *live* until it has ended. */
typedef enum {
  RUN_QUEUED,  /* it waits for a slot, or for earlier runs */
  RUN_STARTED, /* it has a slot, and its steps are under way */
  RUN_ISSUED,  /* all its steps have ended, but device work that they launched may go on */
  RUN_DRAINED, /* its device work has ended too */
  RUN_ENDED,   /* its on_done has returned */
} run_state_t;

/* A run reports its error of the highest rank. A higher rank says more about what can be trusted: after a cancel or a
 * node's failure the other results are at home, but after a failure of the backend they may be left on a device. */
typedef enum { RANK_NO_ERROR, RANK_CANCEL, RANK_NODE, RANK_BACKEND, RANK_DEVICE_LOST } error_rank_t;

/* Where in a device loop an iteration was begun that the host must finish. All zero means that it was not. */
typedef struct {
  const struct loop_launcher *launcher;
  uint32_t body;
} resumption_t;

typedef LIST_HEAD(sleepers, waiter) sleepers_t;

struct kedge_run {
  watch_t watch; /* polls its fences; the job inside takes the run from each state to the next */

  /* The submit sets these. */
  kedge_plan *plan;
  kedge_run *root;  /* the user's run: this one, unless it is an iteration of a body, which control.c sets up */
  size_t iteration; /* the number of such an iteration */
  resumption_t resumed;
  uint64_t sequence; /* its place among the runtime's runs, from 1; for an iteration, among those of its body */
  uint64_t index;    /* its place among the plan's runs, from 0 */
  void (*on_done)(const kedge_error *, void *);
  void *user;
  bool on_loop;
  uint64_t *tickets;
  size_t *sizes; /* the value of each size; iterations share these and the params with the user's run */
  char *params;
  home_set_t bound;           /* its bindings, sorted by address */
  home_set_t claimed;         /* what orders it among runs: those bindings, or for a chunk the bytes in `named` */
  home_claim_t *claims;       /* one for each of those */
  uint64_t fixed_allocations; /* see homes_check_again */
  timeline_t *timeline;       /* NULL unless the run is traced; complete once it is drained */

  /* These are only for a chunk of a live graph; see chunk.h. */
  home_span_t *named;
  uint32_t named_capacity;
  void *const *node_users;
  const void *client;
  bool starts_skipped, prefers_worker;

  /* These are set by the time that its first step begins. */
  run_slot_t *slot;
  bool replays;
  backend_timer_t *timer;
  const run_slot_t *previous_slot; /* that of the plan's run before this one, if that run was live in another slot */
  backend_event_t **after;         /* the fences that it follows: first the host's streams', then earlier runs' */
  size_t after_capacity;
  uint32_t after_count;
  uint32_t stream_count; /* how many of those fences came from the host's streams */

  backend_event_t *fence; /* after all its device work, or NULL; set under the runtime's lock when it is issued */

  /* The steps that no step follows and that have not ended, and one more while steps_start is at work. The thread that
   * takes it to zero calls run_steps_done. */
  atomic_uint sinks_left;
  /* These three only ever go from false to true. `has_skips` is set after an outcome or either of the other flags, so a
   * step that finds it false need look at nothing else. The other two are set under the runtime's lock, and a step that
   * just misses one runs as if the cancel had come a moment later. */
  atomic_bool has_skips;
  atomic_bool cancelled;
  atomic_bool backend_failed; /* nothing more is launched */

  /* It is written under the runtime's lock, and after everything that the new state promises. So a thread that reads it
   * without the lock may rely on that: for example, on `error` once the run has ended. */
  _Atomic run_state_t state;

  /* The runtime's lock guards the rest. */
  int references;           /* the user's, and one while it is live */
  kedge_run *older, *newer; /* its neighbours among the plan's live runs */
  tree_node_t among_live_runs;
  kedge_run *ahead_in_slot, *behind_in_slot; /* its neighbours among the slot's live runs, which end in order */
  run_slot_t *follower;           /* the slot of the plan's next run, if steps there wait for steps of this run */
  LIST_HEAD(, kedge_run) blocked; /* the runs that wait for this one to be issued or to end */
  kedge_run *blocker;             /* the run that this one waits for in that way, or NULL */
  LIST_ENTRY(kedge_run) among_blocked;
  sleepers_t sleepers;   /* the threads that are asleep in a wait for it */
  bool follows_by_fence; /* it started behind runs that were only issued, and must not end before them */
  bool awaits_load;      /* it waits for another load of a constant that it reads */
  LIST_ENTRY(kedge_run) among_awaiting_load;
  task_t *cancellable_tasks; /* its pending tasks that have an on_cancel */

  /* These let a report find a deadlock through a callback that submits a run. */
  kedge_run *parent;               /* the live run whose callback submitted this one, or NULL */
  uint32_t parent_op;              /* that callback */
  LIST_HEAD(, kedge_run) children; /* the live runs that this run's callbacks submitted */
  LIST_ENTRY(kedge_run) among_children;

  /* Only the user's run has these four. They cover its iterations too. */
  size_t *iterations;        /* for each body: how many have begun */
  size_t *device_iterations; /* how many of those a device began */
  uint8_t *node_outcomes;    /* for each node, once a run with skips is issued */
  bool outcomes_kept;        /* the run had skips, so `node_outcomes` is NULL only if memory ran out */

  bool is_incomplete; /* It is issued, and one of its operations failed or was skipped. */
  error_rank_t error_rank;
  kedge_error error; /* This comes last, so that a submit need not clear all of its long message. */
};

/* Returns a cleared run for a submit, or NULL if memory ran out. This takes the runtime's lock. */
kedge_run *run_new(kedge_plan *);
/* Allocates the first run of a new plan ahead of its submit, if memory allows. */
void run_reserve(kedge_plan *);
void run_free(kedge_run *);
/* Drops a reference to the run. The caller holds the runtime's lock. If that was the last reference to the plan too,
 * this returns the plan, which the caller must free after unlocking. Otherwise it returns NULL. */
kedge_plan *run_drop(kedge_run *);

/* Makes room in `after` for the fences of this many streams, and for those of earlier runs. False: out of memory. */
bool run_reserve_fences(kedge_run *, size_t stream_count);
/* Releases the fences in `after`. */
void run_release_fences(kedge_run *);

/* Adds a fence to `after`, which takes over the caller's reference. */
static inline void run_add_fence(kedge_run *run, backend_event_t *fence) {
  assert(run->after_count < run->after_capacity);
  run->after[run->after_count] = fence;
  run->after_count++;
}

static inline run_state_t run_state(const kedge_run *run) { return atomic_load(&((kedge_run *)run)->state); }

/* Gives an iteration what it shares with the run around it. */
static inline void run_inherit(kedge_run *iteration, const kedge_run *around) {
  iteration->root = around->root;
  iteration->index = around->index;
  iteration->user = around->user;
  iteration->sizes = around->sizes;
  iteration->params = around->params;
  iteration->fixed_allocations = around->fixed_allocations;
}

/* A cancel skips nothing in an iteration, so that a loop stops only where its results are whole. */
static inline bool run_skips_for_cancel(const kedge_run *run) {
  return run->root == run && atomic_load(&((kedge_run *)run)->cancelled);
}

static inline run_inputs_t run_inputs_of(const kedge_run *run) {
  return (run_inputs_t){run->slot->memory.bases, run->params, run->slot->moved,  run->slot->shifted,
                        run->slot->allocations,  run->sizes,  run->slot->ledgers};
}

static inline check_context_t run_check_context(const kedge_run *run, int worker) {
  return (check_context_t){.program = run->slot->clipped ? run->slot->clipped : &run->plan->program,
                           .backend = run->plan->runtime->backend,
                           .pool = &run->plan->runtime->pool,
                           .worker = worker,
                           .params = run->params,
                           .sizes = run->sizes,
                           .bases = run->slot->memory.bases,
                           .moved = run->slot->moved,
                           .sandboxes = run->slot->sandboxes,
                           .ledgers = run->slot->ledgers};
}

#endif
