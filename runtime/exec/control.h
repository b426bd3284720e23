/* Runs loops and branches from the host. To the run around it, a loop or a branch is one host step, which ends when the
 * last iteration of its body has.
 *
 * 1. control_begin reads the count or tests the branch's condition, and tells the body where its loans lie.
 * 2. `go_on` decides whether there is another iteration, and starts it as a run of the body's plan. A condition on
 *    elements has been tested by then: before the first iteration by `go_on`, and later by the body's last operation.
 * 3. When that run has ended, control_note_iteration goes back to 2. If nothing on the host depends on the iteration,
 *    it does so as soon as the run is issued, and the iterations queue up on the device.
 * 4. Where it can, `go_on` has a device run the iterations instead; see device_loop.h. If the device hands back, the
 * host finishes the iteration that it was in, and goes on from 3.
 * 5. With no iteration to start and none live, `go_on` notes the outcome and ends the step. */
#ifndef KEDGE_EXEC_CONTROL_H
#define KEDGE_EXEC_CONTROL_H

#include "exec/run.h"

/* A loan whose address differs from run to run. */
typedef struct {
  const view_use_t *lender; /* in the program around the body */
  uint32_t home;            /* among the body's replicas */
} bound_loan_t;
typedef ARRAY(bound_loan_t) bound_loans_t;

/* A loop or a branch, in one slot. */
typedef struct control {
  /* These do not change once the plan is made. */
  const control_decl_t *declared;
  uint32_t op;
  step_state_t *step; /* Its job is the one that calls `go_on`. */
  kedge_plan *bodies[2];
  bound_loans_t bound_loans[2];

  /* For a loop on the CUDA backend: the launcher that is made with the plan, and the one that preparing it adds. Each
   * is set once, when it is complete. */
  struct loop_launcher *_Atomic launchers[2];

  /* These belong to the job, and to a body's test, which runs only while the job waits for it. */
  size_t count, begun;  /* of iterations */
  bool holds;           /* the last test's result */
  kedge_error test;     /* why that test could not be made, or KEDGE_OK */
  resumption_t resumed; /* for the latest iteration, if a device has begun it and the host has not taken it over yet */
  struct loop_launcher *launched; /* whose fence the job waits for */

  /* The runtime's lock guards the rest. */
  kedge_plan *body; /* the one that is being run, or NULL */
  uint32_t which;   /* its index in `bodies` */
  bool is_busy;     /* the job is queued or running */
  bool is_over;     /* no further iteration will start */
  bool is_cut_short;
  bool awaits_end; /* A device will run the next iteration, and that cannot be queued behind a live one. */
  error_rank_t error_rank;
  kedge_error error;
} control_t;

static inline kedge_run *control_run(const control_t *control) { return control->step->slot->run; }

static inline control_t *control_of_op(const kedge_run *run, uint32_t op) {
  const indices_t *ops = &run->plan->control_ops;
  return &run->slot->controls[indices_rank(ops->items, ops->count, op)];
}

/* loans.c: tells one of the control's bodies, which has no live run, where its loans lie in the run around it. */
kedge_status control_lend(const control_t *, const kedge_plan *body, const kedge_run *around, kedge_error *);

/* Whether it is a loop that can go straight to a device, with no element to read first. A submit can then begin it,
 * which saves waking a worker. */
bool control_needs_no_worker(const control_t *);
/* Takes over the step of an admitted loop or branch, and ends it later. */
void control_begin(kedge_run *, uint32_t op, thread_context_t *);
/* Does the work of an operation for which op_is_loop_test holds. */
void control_test_in_body(kedge_run *iteration, uint32_t op, const thread_context_t *);

/* The caller of these holds the runtime's lock. */

/* Is called when an iteration has been issued, and again when it has ended. */
void control_note_iteration(kedge_run *iteration, thread_context_t *);
/* Passes the cancel of a started run on to its live iterations. */
void control_pass_on_cancel(kedge_run *, const kedge_error *reason, thread_context_t *);

/* Returns the oldest live iteration of one of a started run's operations, or NULL. */
static inline kedge_run *control_live_iteration(const kedge_run *run, uint32_t op) {
  if (run->plan->program.ops.items[op].kind != OP_CONTROL) return NULL;
  const kedge_plan *body = control_of_op(run, op)->body;
  return body ? body->oldest : NULL;
}

#endif
