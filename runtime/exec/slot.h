/* A slot is all that one run in flight needs: scratch memory, and the state of each step and task. A plan has
 * `max_in_flight` slots, and its runs reuse them. */
#ifndef KEDGE_EXEC_SLOT_H
#define KEDGE_EXEC_SLOT_H

#include "check/context.h"
#include "exec/rescue.h"
#include "threads/poller.h"

typedef struct run_slot run_slot_t;

/* The state of one of the program's steps, in one slot. */
typedef struct {
  /* A mark's step is polled as this watch. Every other kind of step uses only the job inside the watch. */
  _Alignas(CACHE_LINE) watch_t watch;
  run_slot_t *slot;

  /* How many steps must still end before this one begins. Each subtracts one with acquire and release order, so the
   * thread that reaches zero sees all that they wrote. That thread begins the step, and resets the count for the slot's
   * next run. steps_link adds to the count, under the runtime's lock, before the run's first step begins. */
  atomic_uint dependencies_left;

  /* The sequence number of the last run in which the step ended. It is stored with release order, so a thread that sees
   * its run's number may read the step's outcome. If the next run follows the step, it is stored under the runtime's
   * lock, so that steps_link and step_end agree on who counts that dependency. */
  _Atomic uint64_t ended_in;
} step_state_t;

typedef struct {
  kedge_task visible;        /* what the user's function gets */
  struct task *_Atomic task; /* A checked handle loses it when it is finished, or when its task ends. */
  bool is_checked;           /* see checked_handles.h */
} task_handle_t;

/* A call of a callback or an enqueue node. */
typedef struct task {
  task_handle_t own_handle; /* serves every call */
  task_handle_t *handle;    /* that of this call: the same, or a checked one */
  kedge_run *run;
  uint32_t op;
  bool skipped;            /* it is the node's on_skip that was called */
  bool spans_are_constant; /* the handle's `args` are right for any run that does not skip the node */
  bool is_captured;        /* this call of an enqueue node is captured for a replay */
  bool abandons_capture;   /* it has called kedge_task_abandon_capture */
  char *record;            /* the values among its arguments */
  char *message;           /* from kedge_task_fail, or NULL */

  /* A call starts with two references: one until it has returned KEDGE_PENDING, and one until kedge_task_finish. A
   * queued call of on_cancel has a third, which is added only while the count is not zero. The thread that takes the
   * count to zero ends the step, and sees `result`. A call that is not pending leaves the count at two. */
  atomic_int references;
  /* Only the kedge_task_finish that exchanges this from false has any effect. */
  atomic_bool finished;
  int result;
  struct task *next, **link; /* in its run's `cancellable_tasks`, under the runtime's lock */
} task_t;

struct run_slot {
  /* These two are written under the runtime's lock. A step reads `run` without it, since the slot takes no other run
   * until all the steps have ended. */
  kedge_run *run; /* the latest run to start here, while it is live */
  int live_runs;  /* more than one only if each follows the one before it by a fence */

  /* The rest belongs to the run whose steps are under way. */
  void *blocks[MEMORY_COUNT];
  slot_memory_t memory;
  uint64_t *allocations; /* for each replica that a run binds: which allocation its home lies in */
  step_state_t *steps;
  task_t *tasks;
  uint8_t *outcomes;     /* for each operation: an OUTCOME_* */
  bool outcomes_set;     /* some outcome is not OUTCOME_FINE, so the next run must clear them */
  rescues_t rescues;     /* The steps share it, under its own lock. */
  bool shifted;          /* the bindings of `run` have shifted a replica */
  program_t *clipped;    /* in check mode, if buffers have run shapes; otherwise NULL */
  char **moved;          /* see check_context_t */
  sandbox_t **sandboxes; /* see check_context_t */
  void **ledgers;        /* see check_context_t */

  /* These two never change. Each slot has plans of its own for the bodies, since those have its addresses. */
  struct control *controls; /* one for each of the plan's `control_ops` */
  ARRAY(kedge_plan *) bodies;

  /* It is set once, by slot_ensure_backend, and is NULL before that. */
  backend_slot_t *_Atomic backend_slot;
};

/* Allocates all of a plan's slots. It runs under the plan's trap. A body that borrows its blocks has them in
 * `lent_blocks`, which is NULL for any other plan. */
void slots_create(kedge_plan *, int count, void *const *lent_blocks);
void slots_destroy(kedge_plan *);

/* Makes the slot's streams and events, unless it has them. */
kedge_status slot_ensure_backend(kedge_plan *, run_slot_t *, kedge_error *);
/* Writes the address of each replica as it was planned, before any run has bound or shifted one. */
void slot_planned_bases(const program_t *, const run_slot_t *, char **bases);

/* The value that `dependencies_left` starts from. A step that follows no other waits for the start of its run. */
static inline unsigned step_dependencies(const step_t *step) { return MAX(step->needs, 1); }

#endif
