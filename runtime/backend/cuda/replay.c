/* Replays a segment as a CUDA Graph. The graph is built at the first replay, or when the plan is prepared, and is
 * patched where a later run's inputs differ. */
#include "backend/cuda/work.h"
#include "backend/tuning.h"

#include <stdlib.h>

void patchables_free(patchables_t *patchables) {
  for (uint32_t i = 0; i < patchables->count; i++) free(patchables->items[i].inputs);
  free(patchables->items);
  *patchables = (patchables_t){0};
}

void replay_discard(cuda_scope_t *scope, cuda_segment_t *segment) {
  if (segment->exec) CUDA_ANYWAY(scope, cuGraphExecDestroy, segment->exec);
  if (segment->graph) CUDA_ANYWAY(scope, cuGraphDestroy, segment->graph);
  patchables_free(&segment->patchables);
  segment->exec = NULL;
  segment->graph = NULL;
  segment->launched = false;
}

/* Building and patching -------------------------------------------------------------------------------------------- */

/* A CUDA Graph refers to the allocations behind its addresses, and launching it after one has been freed crashes. */
static bool is_current(const issuer_t *issuer) {
  const cuda_segment_t *segment = issuer->segment;
  return segment->exec && segment->built_for == issuer->request->prepared &&
         segment->fixed_allocations == issuer->request->fixed_allocations;
}

static bool rebuild(issuer_t *issuer) {
  replay_discard(&issuer->scope, issuer->segment);
  issuer->segment->built_for = issuer->request->prepared;
  issuer->segment->fixed_allocations = issuer->request->fixed_allocations;
  if (issuer->request->prepared) tables_upload_fixed(issuer);
  return graph_build(issuer);
}

bool replay_patch(issuer_t *issuer, const patchables_t *patchables) {
  const program_t *program = issuer->program;
  cuda_segment_t *segment = issuer->segment;
  for (uint32_t i = 0; i < patchables->count; i++) {
    const patchable_t *patchable = &patchables->items[i];
    inputs_write(program, launch_op(program, patchable->launch), &issuer->request->inputs, segment->record);
    if (memcmp(patchable->inputs, segment->record, patchable->size) == 0) continue;
    memcpy(patchable->inputs, segment->record, patchable->size);
    issuer->obstacle_op = launch_member(program, patchable->launch, 0);
    cuda_use(&issuer->scope, patchable->launch->device);
    cuda_work_t work;
    work_describe(issuer, patchable->launch, patchable->prepared, &work);
    if (!work_patch_node(issuer, &work, patchable->node)) return false;
  }
  return true;
}

bool issuer_describe_obstacle(issuer_t *issuer, kedge_error *reason) {
  kedge_error cause = {0};
  bool call_failed = cuda_clear_error(&issuer->scope, &cause);
  if (issuer->scope.result || (!call_failed && !issuer->obstacle)) return false;
  label_t subject = {"its CUDA Graph"};
  if (issuer->obstacle_op != NONE) subject = op_label(issuer->program, issuer->obstacle_op);
  const char *obstacle = issuer->obstacle ? issuer->obstacle : "was refused by the driver";
  if (call_failed) error_set(reason, KEDGE_ERROR_UNSUPPORTED, "%s %s (%s)", subject.text, obstacle, cause.message);
  else error_set(reason, KEDGE_ERROR_UNSUPPORTED, "%s %s", subject.text, obstacle);
  return true;
}

/* Each failure doubles the runs until the next try, so a segment that can never be replayed costs next to nothing. */
static void back_off(cuda_segment_t *segment) {
  segment->backoff_runs = (1U << segment->failures) - 1;
  segment->failures = MIN(segment->failures + 1, MOST_BACKOFF_DOUBLINGS);
  segment->replays_in_a_row = 0;
}

/* The driver looks up the memory that a node names, so such a node must wait for a run's bindings. An indirect variant
 * names only its table. A copy or a fill of a window has no shape until a run gives its sizes. */
static bool needs_a_run(const issuer_t *issuer) {
  const program_t *program = issuer->program;
  const replay_t *replay = issuer->request->prepared->replay;
  FOR_RANGE (i, replay->segments.items[issuer->request->segment].nodes) {
    const replay_node_t *node = &replay->nodes.items[i];
    const launch_t *launch = replay_node_launch(program, replay, node, 0);
    if (segment_keeps_out(issuer->segment, launch)) continue;
    const operation_t *op = launch_op(program, launch);
    if (node->variant != VARIANT_INDIRECT && op_takes_bindings(program, op)) return true;
    if (op_moves_window(program, op)) return true;
  }
  return false;
}

/* A graph that cannot be built now is left to the first run, which reports why. */
void replay_build_ahead(issuer_t *issuer) {
  cuda_scope_t *scope = &issuer->scope;
  issuer->segment->failures = 0;
  issuer->segment->backoff_runs = 0;
  if (is_current(issuer) || needs_a_run(issuer)) return;
  CUstream origin = issuer->slot->lanes[issuer->planned->origin].stream->handle;
  if (rebuild(issuer) && CUDA(scope, cuGraphUpload, issuer->segment->exec, origin)) return;
  replay_discard(scope, issuer->segment);
  cuda_clear_error(scope, NULL);
}

/* Launching -------------------------------------------------------------------------------------------------------- */

/* Other segments use the same stream states, so the graph takes its turn on each library lane: it follows them before
 * it is launched, and they follow it afterwards. */
static void order_library_lanes(issuer_t *issuer, const cuda_stream_t *origin, bool launched) {
  if (launched) cuda_record(&issuer->scope, origin->tail, origin);
  FOR_RANGE (index, issuer->planned->launches) {
    const launch_t *launch = &issuer->program->launches.items[index];
    const cuda_lane_t *lane = &issuer->slot->lanes[launch->lane];
    if (!launch->opens_lane || !lane->states) continue;
    if (launched) cuda_wait(&issuer->scope, lane->stream, origin->tail);
    else cuda_follow(&issuer->scope, origin, lane->stream);
  }
}

/* Puts a copy that stays out of the graph on the stream, and its mark if it has one. Passing from the multiprocessors
 * to a copy engine takes microseconds, so a kernel does a small copy that follows the graph. A copy before the graph is
 * left to the driver, which is as fast there. */
static void copy_on_stream(issuer_t *issuer, const launch_t *copy, const cuda_stream_t *stream) {
  const size_t most_bytes = issuer->program->runs_overlap ? MOST_BYTES_COPIED_BY_KERNEL : MOST_BYTES_COPIED_ALONE;
  cuda_work_t work;
  work_describe(issuer, copy, NULL, &work);
  if (copy == issuer->segment->copy_after)
    builtin_copy(&issuer->scope, stream, work.data.to, work.data.from, most_bytes);
  else work_issue(issuer, &work, stream);
  if (copy->marked) cuda_record(&issuer->scope, issuer->slot->events[copy->event], stream);
}

static void launch_graph(issuer_t *issuer) {
  const program_t *program = issuer->program;
  cuda_lane_t *origin = &issuer->slot->lanes[issuer->planned->origin];
  bool shares_states = issuer->planned->calls_user && program->declared->states.count && program->segments.count > 1;
  FOR_RANGE (i, issuer->planned->done_flags) atomic_store(slot_word(issuer->slot, i), FLAG_AWAITED);
  const launch_t *before = issuer->segment->copy_before, *after = issuer->segment->copy_after;
  const bool has_tables = issuer->request->prepared != NULL;
  if (has_tables && !before) tables_upload_varying(issuer, origin->stream);
  issuer_wait_to_enter(issuer, origin->stream);
  if (before) copy_on_stream(issuer, before, origin->stream);
  if (has_tables && before) tables_upload_varying(issuer, origin->stream); /* They are written while that copy runs. */
  if (shares_states) order_library_lanes(issuer, origin->stream, false);
  cuda_use(&issuer->scope, origin->stream->device);
  (void)CUDA(&issuer->scope, cuGraphLaunch, issuer->segment->exec, origin->stream->handle);
  if (shares_states) order_library_lanes(issuer, origin->stream, true);
  if (after) copy_on_stream(issuer, after, origin->stream);
  if (issuer->segment->has_sink) atomic_store_explicit(&origin->unfenced, true, memory_order_relaxed);
}

static void note_first_launch(const issuer_t *issuer) {
  issuer->segment->launched = true;
  FOR_RANGE (index, issuer->planned->launches) {
    const launch_t *launch = &issuer->program->launches.items[index];
    if (launch->marked) atomic_store(&issuer->slot->events[launch->event]->recorded, true);
  }
}

bool replay_launch(issuer_t *issuer) {
  cuda_segment_t *segment = issuer->segment;
  if (segment->backoff_runs) {
    segment->backoff_runs--;
    return false;
  }
  issuer->exec = segment->exec;
  bool ready = is_current(issuer) ? replay_patch(issuer, &segment->patchables) : rebuild(issuer);
  if (!ready) {
    kedge_error reason;
    if (issuer_describe_obstacle(issuer, &reason))
      issuer->request->replay_failed(issuer->request->run, issuer->request->segment, reason.message);
    replay_discard(&issuer->scope, segment);
    back_off(segment);
    return false;
  }
  launch_graph(issuer);
  if (issuer->scope.result) replay_discard(&issuer->scope, segment);
  else if (!segment->launched) note_first_launch(issuer);
  segment->replays_in_a_row++;
  if (segment->replays_in_a_row == REPLAYS_TO_END_BACKOFF) segment->failures = 0;
  return true;
}
