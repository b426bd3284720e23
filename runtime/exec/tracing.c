#include "exec/tracing.h"

#include <stdlib.h>

static const nvtx_t *ranges_of(const kedge_run *run) { return &run->plan->runtime->nvtx; }

kedge_status tracing_submit(kedge_run *run, kedge_error *error) {
  kedge_plan *plan = run->plan;
  nvtx_load(&plan->runtime->nvtx);
  run->timeline = calloc(1, sizeof(timeline_t) + plan->program.ops.count * sizeof(op_time_t));
  if (!run->timeline) return error_no_memory(error);
  *run->timeline = (timeline_t){.program = &plan->program,
                                .workers = plan->runtime->workers.count,
                                .submitted = uv_hrtime(),
                                .ops = (op_time_t *)(run->timeline + 1)};
  return KEDGE_OK;
}

void tracing_start(kedge_run *run) {
  backend_t *backend = run->plan->runtime->backend;
  run->timeline->slot = (uint32_t)(run->slot - run->plan->slots.items);
  atomic_fetch_add(&run->plan->runtime->traced_runs, 1);
  run->timeline->started = uv_hrtime();
  run->timer = backend->ops->start_timer(backend, &run->plan->program, run->timeline->ops);
}

void tracing_keep_outcomes(kedge_run *run) {
  for (uint32_t i = 0; i < run->plan->program.ops.count; i++)
    run->timeline->ops[i].outcome = MIN(run->slot->outcomes[i], OUTCOME_SKIPPED);
}

/* A launch's times are its first member's. One that was skipped only kept its turn. */
static void share_times(const timeline_t *timeline, const launch_t *timed) {
  const op_time_t first = timeline->ops[launch_member(timeline->program, timed, 0)];
  FOR_RANGE (i, timed->members) {
    op_time_t *member = &timeline->ops[timeline->program->links.items[i]];
    bool ran = member->outcome != OUTCOME_SKIPPED;
    member->start = ran ? first.start : 0;
    member->end = ran ? first.end : 0;
  }
}

void tracing_finish(kedge_run *run) {
  timeline_t *timeline = run->timeline;
  timeline->sequence = run->sequence;
  timeline->index = run->index;
  timeline->ended = uv_hrtime();
  if (timeline->started) atomic_fetch_sub(&run->plan->runtime->traced_runs, 1);
  if (run->timer) run->plan->runtime->backend->ops->read_timer(run->timer);
  FOR_EACH (each, timeline->program->launches) share_times(timeline, each);
  for (uint32_t i = 0; !timeline->started && i < timeline->program->ops.count; i++)
    timeline->ops[i].outcome = OUTCOME_SKIPPED;
}

void tracing_enter(kedge_run *run, uint32_t op, const actor_t *actor) {
  op_time_t *time = &run->timeline->ops[op];
  if (ranges_of(run)->push) ranges_of(run)->push(op_label(&run->plan->program, op).text);
  time->worker = actor->kind == ACTOR_WORKER ? actor->index : THREAD_OF_LOOP;
  time->freed = actor->freed;
  time->start = uv_hrtime();
}

void tracing_leave(kedge_run *run, uint32_t op, bool pending) {
  op_time_t *time = &run->timeline->ops[op];
  *(pending ? &time->returned : &time->end) = uv_hrtime();
  if (ranges_of(run)->pop) ranges_of(run)->pop();
}

void tracing_end(kedge_run *run, uint32_t op) { run->timeline->ops[op].end = uv_hrtime(); }

void tracing_enter_segment(kedge_run *run, const segment_t *launched) {
  if (!ranges_of(run)->push) return;
  const program_t *program = &run->plan->program;
  uint32_t first = launch_member(program, &program->launches.items[launched->launches.first], 0);
  char name[2 * sizeof(label_t)];
  (void)snprintf(name, sizeof name, launched->launches.count > 1 ? "launch %s and %u more" : "launch %s",
                 op_label(program, first).text, launched->launches.count - 1);
  ranges_of(run)->push(name);
}

void tracing_leave_segment(kedge_run *run) {
  if (ranges_of(run)->pop) ranges_of(run)->pop();
}

kedge_status kedge_run_write_trace(const kedge_run *run, FILE *out, kedge_error *error) {
  DEFER_CANCELLATION();
  if (!run || !out) return error_set(error, KEDGE_ERROR_INVALID, "the %s is NULL", run ? "file" : "run");
  kedge_status status = runtime_check(run->plan->runtime, error);
  if (status) return status;
  if (!run->timeline)
    return error_set(error, KEDGE_ERROR_INVALID, "the run was not traced: submit it with `trace`, or set KEDGE_TRACE");
  if (atomic_load(&((kedge_run *)run)->state) < RUN_DRAINED)
    return error_set(error, KEDGE_ERROR_INVALID, "the run has not ended: wait for it, or write its trace in on_done");
  return trace_write(run->timeline, run->plan->runtime->process, out, error);
}
