#include "exec/segment.h"

#include "exec/outcomes.h"
#include "exec/prepare.h"
#include "exec/rehearsal.h"
#include "exec/task.h"

/* Returns a request that says only what the segment must follow on the device. */
static launch_request_t request_order(const kedge_run *run, uint32_t index) {
  /* The previous run's backend slot is sure to exist only if this segment has waited for one of that run's steps. */
  const run_slot_t *previous = run->plan->program.segments.items[index].cross_run.count ? run->previous_slot : NULL;
  return (launch_request_t){.segment = index,
                            .previous = previous ? previous->backend_slot : NULL,
                            .after = run->after,
                            .after_count = run->after_count};
}

/* A replay launches all of a segment, so one with a skipped operation must go on streams. */
static bool skips_any(const kedge_run *run, const segment_t *segment) {
  const program_t *program = &run->plan->program;
  if (!atomic_load(&((kedge_run *)run)->has_skips)) return false;
  FOR_RANGE (index, segment->launches)
    FOR_RANGE (i, program->launches.items[index].members)
      if (op_must_skip(run, program->links.items[i])) return true;
  return false;
}

/* So must one in which this run's sizes leave a launch empty, since a node of a CUDA Graph cannot be. */
static bool has_empty_launch(const program_t *program, const segment_t *segment, const run_inputs_t *inputs) {
  if (!program->declared->sizes.count) return false;
  FOR_RANGE (index, segment->launches) {
    const launch_t *launch = &program->launches.items[index];
    if (launch->varies && op_is_empty(program, launch_op(program, launch), inputs)) return true;
  }
  return false;
}

static void note_replay_failure(void *run, uint32_t segment, const char *reason) {
  kedge_plan *plan = ((kedge_run *)run)->plan;
  mutex_lock(&plan->runtime->lock);
  replay_failures_add(&plan->replay_failures, segment, reason);
  mutex_unlock(&plan->runtime->lock);
}

kedge_status segment_launch(kedge_run *run, uint32_t segment_index, kedge_error *error) {
  assert(mutex_none_held_from(&run->plan->runtime->lock));
  kedge_plan *plan = run->plan;
  const segment_t *segment = &plan->program.segments.items[segment_index];
  launch_request_t request = request_order(run, segment_index);
  request.inputs = run_inputs_of(run);
  request.replay = run->replays && !segment->alone && !skips_any(run, segment) &&
                   !has_empty_launch(&plan->program, segment, &request.inputs);
  if (request.replay && segment->shifts && run->slot->shifted) {
    request.replay = false;
    note_replay_failure(run, segment_index,
                        "a binding's alignment moved the data of a batch: align bindings to 256 bytes");
  }
  request.fixed_allocations = run->fixed_allocations;
  request.timer = run->timer;
  request.run = run;
  request.admit = run_admit;
  request.rescue = run_rescue;
  request.fail = run_fail;
  request.enqueue = plan->program.guarded ? enqueue_and_rehearse : task_enqueue;
  request.prepared = preparation_for_slot(plan, run->slot);
  request.replay_failed = note_replay_failure;
  bool replayed = false;
  if (run->timeline) tracing_enter_segment(&plan->runtime->tracer, &plan->program, segment);
  kedge_status status = plan->runtime->backend->ops->launch(run->slot->backend_slot, &request, &replayed, error);
  if (run->timeline) tracing_leave_segment(&plan->runtime->tracer);
  atomic_fetch_add_explicit(replayed ? &plan->root->segments_replayed : &plan->root->segments_streamed, 1,
                            memory_order_relaxed);
  return status;
}

kedge_status segment_synchronize(kedge_run *run, uint32_t segment, kedge_error *error) {
  assert(mutex_none_held_from(&run->plan->runtime->lock));
  backend_t *backend = run->plan->runtime->backend;
  const launch_request_t followed = segment == NONE ? (launch_request_t){0} : request_order(run, segment);
  return backend->ops->synchronize(backend, run->slot->backend_slot, &followed, error);
}
