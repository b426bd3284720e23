/* Fills in the timeline of a traced run, and shows its host work to profilers as NVTX ranges. The backend adds the
 * times of device work to the same timeline. */
#ifndef KEDGE_OBSERVE_TRACING_H
#define KEDGE_OBSERVE_TRACING_H

#include "model/timeline.h"
#include "observe/nvtx.h"
#include "threads/job.h"

/* What the traced runs of one runtime share. */
typedef struct {
  nvtx_t nvtx;
  /* How many traced runs have started and not finished. It only spares untraced work a reading of the clock, so a stale
   * value costs at most one missing time in a trace. */
  atomic_int traced_runs;
} tracer_t;

/* Returns the timeline for a run that is being submitted, or NULL if memory ran out. */
timeline_t *tracing_submit(tracer_t *, const program_t *, int workers);
/* The same for an iteration of a body. It also returns NULL once the run's trace is full, or if `around` is NULL. */
timeline_t *tracing_begin_iteration(tracer_t *, timeline_t *whole, const timeline_t *around, const program_t *body);
/* Hands the finished timeline of an iteration to the one around it. Calls for one `around` must take turns. */
void tracing_add_iteration(timeline_t *around, timeline_t *iteration);
void timeline_free(timeline_t *optional);
void tracing_start(tracer_t *, timeline_t *, uint32_t slot);
/* Copies the outcome of each operation. Call it before the run's slot goes to another run. */
void tracing_keep_outcomes(timeline_t *, const uint8_t *outcomes);
/* Notes the end of a run that has no work left, or that never started. */
void tracing_finish(tracer_t *, timeline_t *, uint64_t sequence, uint64_t index);
/* The backend times only the first member of a launch. Once it has done so, this gives the times to the others. */
void tracing_share_launch_times(timeline_t *);

/* These two go around host work, on the thread that does it. A pending callback ends later, in tracing_end_pending. */
void tracing_enter(const tracer_t *, timeline_t *, uint32_t op, const thread_context_t *);
void tracing_leave(const tracer_t *, timeline_t *, uint32_t op, bool pending);
void tracing_end_pending(timeline_t *, uint32_t op);

/* These two go around the launch of a segment. */
void tracing_enter_segment(const tracer_t *, const program_t *, const segment_t *);
void tracing_leave_segment(const tracer_t *);

/* Call this after the host work of any run, traced or not, since a traced run may be waiting for the thread. */
static inline void tracing_note_thread_free(tracer_t *tracer, thread_context_t *thread) {
  if (atomic_load_explicit(&tracer->traced_runs, memory_order_relaxed)) thread->free_since = uv_hrtime();
}

#endif
