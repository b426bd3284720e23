#include "observe/tracing.h"

#include <stdlib.h>

timeline_t *tracing_submit(tracer_t *tracer, const program_t *program, int workers) {
  nvtx_load(&tracer->nvtx);
  timeline_t *timeline = calloc(1, sizeof(timeline_t) + program->ops.count * sizeof(op_time_t));
  if (!timeline) return NULL;
  *timeline = (timeline_t){
      .program = program, .workers = workers, .submitted = uv_hrtime(), .ops = (op_time_t *)(timeline + 1)};
  return timeline;
}

timeline_t *tracing_begin_iteration(tracer_t *tracer, timeline_t *whole, const timeline_t *around,
                                    const program_t *body) {
  /* A loop may have billions of iterations. This many operations take about 10 MB. */
  enum { MOST_INNER_OPS = 1 << 18, OPS_FOR_EACH_TIMELINE = 4 };
  bool has_room =
      around && atomic_fetch_add(&whole->inner_ops, body->ops.count + OPS_FOR_EACH_TIMELINE) < MOST_INNER_OPS;
  timeline_t *timeline = has_room ? tracing_submit(tracer, body, whole->workers) : NULL;
  if (!timeline && !atomic_fetch_add(&whole->untraced_iterations, 1)) whole->untraced_from = uv_hrtime();
  return timeline;
}

void tracing_add_iteration(timeline_t *around, timeline_t *iteration) {
  if (around->last_inner) around->last_inner->next = iteration;
  else around->first_inner = iteration;
  around->last_inner = iteration;
}

void timeline_free(timeline_t *optional) { /* NOLINT(misc-no-recursion): MAX_NESTING deep */
  while (optional) {
    timeline_t *next = optional->next;
    timeline_free(optional->first_inner);
    free(optional);
    optional = next;
  }
}

void tracing_start(tracer_t *tracer, timeline_t *timeline, uint32_t slot) {
  timeline->slot = slot;
  atomic_fetch_add(&tracer->traced_runs, 1);
  timeline->started = uv_hrtime();
}

/* A timeline does not tell the reasons for a skip apart. */
void tracing_keep_outcomes(timeline_t *timeline, const uint8_t *outcomes) {
  for (uint32_t i = 0; i < timeline->program->ops.count; i++)
    timeline->ops[i].outcome = MIN(outcomes[i], OUTCOME_SKIPPED);
}

void tracing_finish(tracer_t *tracer, timeline_t *timeline, uint64_t sequence, uint64_t index) {
  timeline->sequence = sequence;
  timeline->index = index;
  timeline->ended = uv_hrtime();
  if (timeline->started) {
    atomic_fetch_sub(&tracer->traced_runs, 1);
    return;
  }
  for (uint32_t i = 0; i < timeline->program->ops.count; i++) timeline->ops[i].outcome = OUTCOME_SKIPPED;
}

void tracing_share_launch_times(timeline_t *timeline) {
  const program_t *program = timeline->program;
  FOR_EACH (launch, program->launches) {
    const op_time_t first = timeline->ops[launch_member(program, launch, 0)];
    FOR_RANGE (i, launch->members) {
      op_time_t *member = &timeline->ops[program->links.items[i]];
      bool ran = member->outcome != OUTCOME_SKIPPED;
      member->start = ran ? first.start : 0;
      member->end = ran ? first.end : 0;
    }
  }
}

void tracing_enter(const tracer_t *tracer, timeline_t *timeline, uint32_t op, const thread_context_t *thread) {
  op_time_t *time = &timeline->ops[op];
  if (tracer->nvtx.push) tracer->nvtx.push(op_label(timeline->program, op).text);
  if (thread->role == THREAD_WORKER) time->worker = thread->index;
  else time->worker = op_info(&timeline->program->ops.items[op])->calls_user ? THREAD_OF_EVENT_LOOP : THREAD_PASSING;
  time->freed = thread->free_since;
  time->start = uv_hrtime();
}

void tracing_leave(const tracer_t *tracer, timeline_t *timeline, uint32_t op, bool pending) {
  if (pending) timeline->ops[op].returned = uv_hrtime();
  else timeline->ops[op].end = uv_hrtime();
  if (tracer->nvtx.pop) tracer->nvtx.pop();
}

void tracing_end_pending(timeline_t *timeline, uint32_t op) { timeline->ops[op].end = uv_hrtime(); }

void tracing_enter_segment(const tracer_t *tracer, const program_t *program, const segment_t *segment) {
  if (!tracer->nvtx.push) return;
  uint32_t first = launch_member(program, &program->launches.items[segment->launches.first], 0);
  char name[2 * sizeof(label_t)];
  (void)snprintf(name, sizeof name, segment->launches.count > 1 ? "launch %s and %u more" : "launch %s",
                 op_label(program, first).text, segment->launches.count - 1);
  tracer->nvtx.push(name);
}

void tracing_leave_segment(const tracer_t *tracer) {
  if (tracer->nvtx.pop) tracer->nvtx.pop();
}
