/* Takes runs from state to state. These functions only defer or post the work that follows, so the caller must call
 * thread_run_deferred afterwards, once it holds no lock. */
#ifndef KEDGE_EXEC_LIFECYCLE_H
#define KEDGE_EXEC_LIFECYCLE_H

#include "exec/run.h"

/* The caller of these three holds the runtime's lock. */
void run_accept(kedge_run *, thread_context_t *);           /* queues a new run, and starts it if it can */
void run_accept_iteration(kedge_run *, thread_context_t *); /* The body's slot must have room for it. */
void run_cancel(kedge_run *, const kedge_error *reason, thread_context_t *);

/* The caller of the rest does not hold the runtime's lock. */

/* Cancels every run, and refuses later ones, because the runtime is being closed or has lost its device. */
void runs_stop_all(kedge_runtime *, const kedge_error *reason, thread_context_t *);
/* Stops a run that the backend has failed. If the device is lost, this stops all the others too. */
void run_fail_backend(kedge_run *, const kedge_error *, thread_context_t *);
/* Issues a run whose last step has ended. The run may have been freed by the time that this returns. */
void run_steps_done(kedge_run *, thread_context_t *);

#endif
