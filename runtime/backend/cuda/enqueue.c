/* Calls an enqueue node's function, on a stream or under capture. The caller holds the slot's `library_lanes`. */
#include "backend/cuda/slot.h"

static kedge_status find_open_state(issuer_t *issuer, const launch_t *launch, void **value, kedge_error *error) {
  const node_decl_t *node = op_node(issuer->program, launch_op(issuer->program, launch));
  const kedge_stream_state *declared = &issuer->program->declared->states.items[node->state];
  const cuda_lane_t *lane = &issuer->slot->lanes[launch->lane];
  stream_state_t *state = node->shares_state ? shared_states_get(lane->stream, declared) : &lane->states[node->state];
  if (!state) return error_no_memory(error);
  if (!state->open) {
    int code = declared->open(lane->stream->handle, declared->user, &state->value);
    cuda_restore_context(&issuer->scope);
    if (code) {
      error_set(error, KEDGE_ERROR_CALLBACK, "opening its stream state failed with code %d", code);
      error->code = code;
      return KEDGE_ERROR_CALLBACK;
    }
    state->open = true;
  }
  *value = state->value;
  return KEDGE_OK;
}

/* Gives the node's stream state, and opens that if need be. Returns false after failing the node. */
static bool open_state(issuer_t *issuer, const launch_t *launch, void **value) {
  const program_t *program = issuer->program;
  kedge_error error;
  *value = NULL;
  if (op_node(program, launch_op(program, launch))->state == NONE) return true;
  if (!find_open_state(issuer, launch, value, &error)) return true;
  issuer->request->fail(issuer->request->run, launch_member(program, launch, 0), &error);
  return false;
}

void enqueue_on_stream(issuer_t *issuer, const launch_t *launch) {
  const launch_request_t *request = issuer->request;
  uint32_t op = launch_member(issuer->program, launch, 0);
  void *state;
  if (!open_state(issuer, launch, &state)) return;
  kedge_error error;
  if (request->enqueue(request->run, op, issuer->slot->lanes[launch->lane].stream->handle, state, false, &error))
    request->fail(request->run, op, &error);
  cuda_restore_context(&issuer->scope);
}

CUgraph enqueue_capture(issuer_t *issuer, const launch_t *launch) {
  const launch_request_t *request = issuer->request;
  cuda_scope_t *scope = &issuer->scope;
  CUstream stream = issuer->slot->lanes[launch->lane].stream->handle;
  uint32_t op = launch_member(issuer->program, launch, 0);
  void *state;
  if (scope->result || !open_state(issuer, launch, &state)) return NULL;
  if (!CUDA(scope, cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED)) return NULL;
  kedge_error error;
  kedge_status status = request->enqueue(request->run, op, stream, state, true, &error);
  cuda_restore_context(scope);

  /* A call that a capture forbids also fails the function, but is not the node's failure: it may work on a stream. */
  CUgraph graph = NULL;
  if (!cuda_check(scope, scope->cuda->driver.cuStreamEndCapture(stream, &graph), "cuStreamEndCapture")) {
    issuer->obstacle = "did what a capture forbids, such as synchronizing: clear its `replayable`";
    return NULL;
  }
  if (!status) return graph;
  if (status == KEDGE_ERROR_UNSUPPORTED) issuer->obstacle = "abandoned its capture: clear its `replayable`";
  else request->fail(request->run, op, &error);
  CUDA_ANYWAY(scope, cuGraphDestroy, graph);
  return NULL;
}
