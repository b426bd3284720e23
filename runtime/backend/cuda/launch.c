/* Launches a segment: as a replay if it can be one, and otherwise on streams. Streams serve a plan's first run, a run
 * that is traced or skips a node, and a segment whose CUDA Graph cannot be built or patched. */
#include "backend/cuda/work.h"

static void wait_for_previous_run(issuer_t *issuer, const cuda_stream_t *stream) {
  const cuda_slot_t *previous = (const cuda_slot_t *)issuer->request->previous;
  if (!previous) return;
  FOR_RANGE (i, issuer->planned->cross_run)
    cuda_wait(&issuer->scope, stream, previous->events[linked_launch(issuer->program, i)->event]);
}

void issuer_wait_to_enter(issuer_t *issuer, const cuda_stream_t *stream) {
  const launch_request_t *request = issuer->request;
  for (uint32_t i = 0; i < request->after_count; i++)
    cuda_wait(&issuer->scope, stream, (cuda_event_t *)request->after[i]);
  wait_for_previous_run(issuer, stream);
}

/* An enqueue node that is not replayable is a segment of its own, and is never in a CUDA Graph. So if it is on this
 * launch's lane, the stream already orders the two, and has already waited for the run's fences. In a chain of library
 * calls, that saves two of the three driver calls for each node. */
static void wait_for_earlier_work(issuer_t *issuer, const launch_t *launch, const cuda_stream_t *stream) {
  const program_t *program = issuer->program;
  bool has_entered = false;
  FOR_RANGE (i, launch->waits) {
    const launch_t *earlier = linked_launch(program, i);
    if (earlier->lane == launch->lane && program->segments.items[launch_op(program, earlier)->segment].alone)
      has_entered = true;
    else cuda_wait(&issuer->scope, stream, issuer->slot->events[earlier->event]);
  }
  if (!launch->opens_lane) return;
  if (has_entered) wait_for_previous_run(issuer, stream);
  else issuer_wait_to_enter(issuer, stream);
}

/* A launch that the driver refuses fails only its own members, and keeps its turn. */
static void fail_if_refused(issuer_t *issuer, range_t members) {
  kedge_error error;
  if (!cuda_clear_error(&issuer->scope, &error)) return;
  FOR_RANGE (i, members) issuer->request->fail(issuer->request->run, issuer->program->links.items[i], &error);
}

static bool admits_all(const issuer_t *issuer, range_t members) {
  FOR_RANGE (i, members)
    if (!issuer->request->admit(issuer->request->run, issuer->program->links.items[i])) return false;
  return true;
}

static void issue_rescue(issuer_t *issuer, uint32_t op, const cuda_stream_t *stream) {
  const rescue_t rescue = issuer->request->rescue(issuer->request->run, op);
  for (uint32_t i = 0; i < rescue.count && !issuer->scope.result; i++)
    cuda_copy_async(&issuer->scope, stream, rescue.copies[i].to, rescue.copies[i].from);
}

/* A batch goes member by member if one is skipped, or if its table holds addresses that this run has shifted. */
static void issue_members(issuer_t *issuer, const launch_t *launch, const cuda_stream_t *stream) {
  cuda_work_t work;
  bool shifted = launch->shifts && issuer->request->inputs.shifted;
  if (launch->members.count > 1 && !shifted && admits_all(issuer, launch->members)) {
    work_describe(issuer, launch, NULL, &work);
    work_issue(issuer, &work, stream);
    fail_if_refused(issuer, launch->members);
    return;
  }
  FOR_RANGE (i, launch->members) {
    const range_t member = {i, 1};
    uint32_t op = issuer->program->links.items[i];
    if (issuer->scope.result) return;
    if (admits_all(issuer, member)) {
      work_describe_op(issuer, &issuer->program->ops.items[op], &work);
      work_issue(issuer, &work, stream);
    } else if (op_has_on_skip(issuer->program, &issuer->program->ops.items[op])) {
      enqueue_on_stream(issuer, launch);
    } else {
      issue_rescue(issuer, op, stream);
    }
    fail_if_refused(issuer, member);
  }
}

static void issue_progress(cuda_scope_t *scope, memory_operations_t operations, const cuda_stream_t *stream) {
  (void)CUDA(scope, cuStreamBatchMemOp, stream->handle, operations.count, operations.items, 0);
}

static void issue_launch(issuer_t *issuer, const launch_t *launch) {
  cuda_scope_t *scope = &issuer->scope;
  cuda_slot_t *slot = issuer->slot;
  cuda_lane_t *lane = &slot->lanes[launch->lane];
  cuda_use(scope, launch->device);
  wait_for_earlier_work(issuer, launch, lane->stream);

  if (issuer->request->timer) timer_stamp(issuer, launch, false);
  if (launch->progress != NONE) issue_progress(scope, progress_before(slot, launch), lane->stream);
  if (!scope->result) issue_members(issuer, launch, lane->stream);
  if (launch->progress != NONE) issue_progress(scope, progress_after(slot, launch), lane->stream);
  if (issuer->request->timer) timer_stamp(issuer, launch, true);

  if (launch->event != NONE) cuda_record(scope, slot->events[launch->event], lane->stream);
  if (launch->sink) atomic_store_explicit(&lane->unfenced, true, memory_order_relaxed);
}

issuer_t issuer_begin(cuda_slot_t *slot, const launch_request_t *request) {
  const program_t *program = slot->program;
  const segment_t *planned = &program->segments.items[request->segment];
  if (planned->calls_user) mutex_lock(&slot->library_lanes);
  mutex_lock(&slot->segments[request->segment].lock);
  return (issuer_t){.scope = cuda_enter(slot->cuda, program->lanes.items[planned->origin].device),
                    .slot = slot,
                    .program = program,
                    .request = request,
                    .planned = planned,
                    .segment = &slot->segments[request->segment],
                    .obstacle_op = NONE};
}

kedge_status issuer_end(issuer_t *issuer, kedge_error *error) {
  mutex_unlock(&issuer->segment->lock);
  if (issuer->planned->calls_user) mutex_unlock(&issuer->slot->library_lanes);
  return cuda_leave(&issuer->scope, error);
}

kedge_status cuda_launch(backend_slot_t *slot, const launch_request_t *request, bool *replayed, kedge_error *error) {
  issuer_t issuer = issuer_begin((cuda_slot_t *)slot, request);
  *replayed = request->replay && !issuer.scope.result && replay_launch(&issuer);
  if (!*replayed)
    FOR_RANGE (index, issuer.planned->launches) issue_launch(&issuer, &issuer.program->launches.items[index]);
  return issuer_end(&issuer, error);
}

kedge_status cuda_build_replay(backend_slot_t *given, const launch_request_t *request, kedge_error *error) {
  cuda_slot_t *slot = (cuda_slot_t *)given;
  if (slot->program->segments.items[request->segment].calls_user) return KEDGE_OK;
  issuer_t issuer = issuer_begin(slot, request);
  if (!issuer.scope.result) replay_build_ahead(&issuer);
  return issuer_end(&issuer, error);
}
