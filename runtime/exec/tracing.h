/* Records a run's timeline. All but tracing_submit and tracing_note_freed are only for a run that has one. */
#ifndef KEDGE_EXEC_TRACING_H
#define KEDGE_EXEC_TRACING_H

#include "exec/run.h"

kedge_status tracing_submit(kedge_run *, kedge_error *);
void tracing_start(kedge_run *);
void tracing_keep_outcomes(kedge_run *); /* before the slot goes to another run */
void tracing_finish(kedge_run *);        /* once no work of it is left; calls the backend only if it started */

/* Around host work, on the thread that does it. A pending callback ends later. */
void tracing_enter(kedge_run *, uint32_t op, const actor_t *);
void tracing_leave(kedge_run *, uint32_t op, bool pending);
void tracing_end(kedge_run *, uint32_t op);

/* After any run's host work, since a traced run may be waiting for the worker. */
static inline void tracing_note_freed(kedge_runtime *runtime, actor_t *actor) {
  if (atomic_load_explicit(&runtime->traced_runs, memory_order_relaxed)) actor->freed = uv_hrtime();
}

void tracing_enter_segment(kedge_run *, const segment_t *);
void tracing_leave_segment(kedge_run *);

#endif
