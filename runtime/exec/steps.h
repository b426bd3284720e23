/* Runs the steps of a started run. A step is host work, the launch of a segment, or the wait for a mark. Each step
 * counts the steps that it follows, and the thread that ends the last of those begins it. */
#ifndef KEDGE_EXEC_STEPS_H
#define KEDGE_EXEC_STEPS_H

#include "exec/run.h"

/* Makes the run's steps wait for those steps of the plan's previous run that they follow and that have not ended.
 * `previous` may be NULL. The caller holds the runtime's lock. */
void steps_link(kedge_run *, kedge_run *previous);
/* Fills in the run's slot, and begins the steps that follow no other. */
void steps_start(kedge_run *, thread_context_t *);
/* Ends a step, and begins those that waited only for it. The run may have been freed by the time that this returns. */
void step_end(step_state_t *, thread_context_t *);
/* Takes those steps of a cancelled run out of the queues that will only be skipped, so that the run can end without
 * waiting for a worker or for the user's loop. The caller holds the runtime's lock. */
void steps_reclaim_cancelled(kedge_run *, thread_context_t *);
/* Blocks until the device work in the run's slot has ended, for a run whose marks and fence cannot be trusted. Unless
 * `segment` is NONE, this also waits for the work of other runs and streams that the segment follows. */
void steps_wait_for_device(kedge_run *, uint32_t segment, thread_context_t *);

#endif
