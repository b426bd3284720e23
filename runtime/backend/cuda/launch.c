/* Issues a segment on streams: on a plan's first run, when a node is skipped, and whenever it cannot be replayed. */
#include "backend/cuda/slot.h"

void issuer_describe(issuer_t *state, const operation_t *op, cuda_work_t *work) {
  const program_t *program = state->program;
  work->attributes.count = 0;
  if (op->kind != OP_KERNEL) {
    data_work_describe(&work->data, program, op, &state->request->inputs);
    work->kernel = op->kind == OP_COPY
                       ? (CUDA_KERNEL_NODE_PARAMS){0}
                       : builtin_describe(&state->slot->cuda->devices[op->memory], &work->data, &work->builtin);
    return;
  }
  const node_decl_t *node = op_node(program, op);
  if (node_groups_blocks(node)) work->attributes = cuda_launch_attributes(node);
  void **parameter = state->own->parameters;
  record_write(program, node, &state->request->inputs, state->own->record);
  FOR_RANGE (i, node->arguments)
    if (program->declared->arguments.items[i].role == ROLE_PARAMETER)
      *parameter++ = state->own->record + program->arguments[i].offset;
  work->kernel = (CUDA_KERNEL_NODE_PARAMS){
      .func = cuda_entries_of(program, node, op->memory)->plain,
      .gridDimX = node->grid.x,
      .gridDimY = node->grid.y,
      .gridDimZ = node->grid.z,
      .blockDimX = node->block.x,
      .blockDimY = node->block.y,
      .blockDimZ = node->block.z,
      .sharedMemBytes = node->shared_bytes,
      .kernelParams = state->own->parameters,
  };
}

void issuer_wait_to_enter(issuer_t *state, const cuda_stream_t *stream) {
  const launch_request_t *request = state->request;
  const cuda_slot_t *previous = (const cuda_slot_t *)request->previous;
  for (uint32_t i = 0; i < request->after_count; i++)
    cuda_wait(&state->scope, stream, (cuda_event_t *)request->after[i]);
  if (previous)
    FOR_RANGE (i, state->planned->cross_run)
      cuda_wait(&state->scope, stream, previous->events[linked_launch(state->program, i)->event]);
}

bool issuer_open_state(issuer_t *state, uint32_t op, const cuda_lane_t *on, void **value) {
  uint32_t index = op_node(state->program, &state->program->ops.items[op])->state;
  *value = NULL;
  if (index == NONE) return true;
  stream_state_t *stream_state = &on->states[index];
  const kedge_stream_state *declared = &state->program->declared->states.items[index];
  int code = stream_state->open ? 0 : declared->open(on->stream->handle, declared->user, &stream_state->value);
  if (!stream_state->open) cuda_resume(&state->scope);
  *value = stream_state->value;
  if ((stream_state->open = !code)) return true;
  kedge_error error;
  error_set(&error, KEDGE_ERROR_CALLBACK, "opening its stream state failed with code %d", code);
  error.code = code;
  state->request->fail(state->request->run, op, &error);
  return false;
}

static void issue_enqueue(issuer_t *state, uint32_t op, const cuda_lane_t *on) {
  const launch_request_t *request = state->request;
  kedge_error error;
  void *value;
  if (!issuer_open_state(state, op, on, &value)) return;
  if (request->enqueue(request->run, op, on->stream->handle, value, &error)) request->fail(request->run, op, &error);
  cuda_resume(&state->scope);
}

static void launch_kernel(cuda_scope_t *scope, cuda_work_t *work, const cuda_stream_t *stream) {
  const CUDA_KERNEL_NODE_PARAMS *kernel = &work->kernel;
  if (!work->attributes.count) {
    (void)CUDA(scope, cuLaunchKernel, kernel->func, kernel->gridDimX, kernel->gridDimY, kernel->gridDimZ,
               kernel->blockDimX, kernel->blockDimY, kernel->blockDimZ, kernel->sharedMemBytes, stream->handle,
               kernel->kernelParams, NULL);
    return;
  }
  const CUlaunchConfig config = {
      kernel->gridDimX,  kernel->gridDimY,       kernel->gridDimZ, kernel->blockDimX,      kernel->blockDimY,
      kernel->blockDimZ, kernel->sharedMemBytes, stream->handle,   work->attributes.items, work->attributes.count};
  (void)CUDA(scope, cuLaunchKernelEx, &config, kernel->func, kernel->kernelParams, NULL);
}

/* A launch that the driver refuses fails its own nodes, and keeps its turn. */
static void issue_work(issuer_t *state, cuda_work_t *work, range_t members, const cuda_stream_t *stream) {
  kedge_error error;
  if (work->kernel.func) launch_kernel(&state->scope, work, stream);
  else cuda_copy_async(&state->scope, stream, work->data.to, work->data.from);
  if (cuda_clear_error(&state->scope, &error))
    FOR_RANGE (i, members) state->request->fail(state->request->run, state->program->links.items[i], &error);
}

static bool admits_all(const issuer_t *state, range_t members) {
  FOR_RANGE (i, members)
    if (!state->request->admit(state->request->run, state->program->links.items[i])) return false;
  return true;
}

/* A batch with a skipped member, or whose replicas have shifted, goes one by one. */
static void issue_members(issuer_t *state, const launch_t *launch, const cuda_lane_t *on) {
  cuda_work_t work;
  bool shifted = launch->shifts && state->request->inputs.shifted;
  if (launch->members.count > 1 && !shifted && admits_all(state, launch->members)) {
    batch_describe(state->slot, launch, &work);
    issue_work(state, &work, launch->members, on->stream);
    return;
  }
  FOR_RANGE (i, launch->members) {
    uint32_t index = state->program->links.items[i];
    const operation_t *op = &state->program->ops.items[index];
    if (state->scope.result || !admits_all(state, (range_t){i, 1}) || op->kind == OP_JOIN) continue;
    if (op->kind == OP_ENQUEUE) {
      issue_enqueue(state, index, on);
      continue;
    }
    issuer_describe(state, op, &work);
    issue_work(state, &work, (range_t){i, 1}, on->stream);
  }
}

static void issue_progress(cuda_scope_t *scope, memory_operations_t operations, const cuda_stream_t *stream) {
  (void)CUDA(scope, cuStreamBatchMemOp, stream->handle, operations.count, operations.items, 0);
}

static void issue(issuer_t *state, const launch_t *launch) {
  cuda_scope_t *scope = &state->scope;
  cuda_lane_t *on = &state->slot->lanes[launch->lane];
  cuda_use(scope, launch->device);
  if (launch->opens_lane) issuer_wait_to_enter(state, on->stream);
  FOR_RANGE (i, launch->waits)
    cuda_wait(scope, on->stream, state->slot->events[linked_launch(state->program, i)->event]);
  if (state->request->timer) timer_stamp(state, launch, false);
  if (launch->progress != NONE) issue_progress(scope, progress_before(state->slot, launch), on->stream);
  if (!scope->result) issue_members(state, launch, on);
  if (launch->progress != NONE) issue_progress(scope, progress_after(state->slot, launch), on->stream);
  if (state->request->timer) timer_stamp(state, launch, true);
  if (launch->event != NONE) cuda_record(scope, state->slot->events[launch->event], on->stream);
  if (launch->sink) atomic_store_explicit(&on->unfenced, true, memory_order_relaxed);
}

kedge_status cuda_launch(backend_slot_t *given, const launch_request_t *request, bool *replayed, kedge_error *error) {
  cuda_slot_t *slot = (cuda_slot_t *)given;
  const program_t *program = slot->program;
  const segment_t *planned = &program->segments.items[request->segment];
  issuer_t state = {cuda_enter(slot->cuda, program->lanes.items[planned->origin].device),
                    slot,
                    program,
                    request,
                    planned,
                    &slot->segments[request->segment]};
  if (planned->calls_user) uv_mutex_lock(&slot->libraries);
  *replayed = request->replay && !state.scope.result && replay_launch(&state);
  if (!*replayed)
    FOR_RANGE (index, planned->launches) issue(&state, &program->launches.items[index]);
  if (planned->calls_user) uv_mutex_unlock(&slot->libraries);
  return cuda_leave(&state.scope, error);
}
