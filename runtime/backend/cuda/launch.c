/* Issues a segment on streams: on a plan's first run, when a node is skipped, and whenever it cannot be replayed. */
#include "backend/cuda/slot.h"

void issuer_describe(issuer *state, const operation *op, cuda_work *work) {
  const program *program = state->program;
  work->attributes.count = 0;
  if (op->kind != OP_KERNEL) {
    data_work_describe(&work->data, program, op, &state->request->inputs);
    work->kernel = op->kind == OP_COPY
                       ? (CUDA_KERNEL_NODE_PARAMS){0}
                       : builtin_describe(&state->slot->cuda->devices[op->memory], &work->data, &work->builtin);
    return;
  }
  const node_decl *node = op_node(program, op);
  if (node_groups_blocks(node)) work->attributes = cuda_launch_attributes(node);
  void **parameter = state->own->parameters;
  record_write(program, node, &state->request->inputs, state->own->record);
  FOR_RANGE (i, node->arguments)
    if (program->declared.arguments.items[i].role == ROLE_PARAMETER)
      *parameter++ = state->own->record + program->declared.arguments.items[i].offset;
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

void issuer_wait_to_enter(issuer *state, const cuda_stream *stream) {
  const launch_request *request = state->request;
  const cuda_slot *previous = (const cuda_slot *)request->previous;
  for (uint32_t i = 0; i < request->after_count; i++) cuda_wait(&state->scope, stream, (cuda_event *)request->after[i]);
  if (previous)
    FOR_RANGE (i, state->planned->carried)
      cuda_wait(&state->scope, stream, previous->events[linked_launch(state->program, i)->event]);
}

bool issuer_open_state(issuer *state, uint32_t op, const cuda_lane *on, void **value) {
  uint32_t index = op_node(state->program, &state->program->ops.items[op])->state;
  *value = NULL;
  if (index == NONE) return true;
  stream_state *own = &on->states[index];
  const kedge_stream_state *declared = &state->program->declared.states.items[index];
  int code = own->open ? 0 : declared->open(on->stream->handle, declared->user, &own->value);
  if (!own->open) cuda_resume(&state->scope);
  *value = own->value;
  if ((own->open = !code)) return true;
  kedge_error error;
  error_set(&error, KEDGE_ERROR_CALLBACK, "opening its stream state failed with code %d", code);
  error.code = code;
  state->request->fail(state->request->run, op, &error);
  return false;
}

static void issue_enqueue(issuer *state, uint32_t op, const cuda_lane *on) {
  const launch_request *request = state->request;
  kedge_error error;
  void *value;
  if (!issuer_open_state(state, op, on, &value)) return;
  if (request->enqueue(request->run, op, on->stream->handle, value, &error)) request->fail(request->run, op, &error);
  cuda_resume(&state->scope);
}

static void launch_kernel(cuda_scope *scope, cuda_work *work, const cuda_stream *stream) {
  const CUDA_KERNEL_NODE_PARAMS *kernel = &work->kernel;
  if (!work->attributes.count) {
    (void)CUDA(scope, LaunchKernel, kernel->func, kernel->gridDimX, kernel->gridDimY, kernel->gridDimZ,
               kernel->blockDimX, kernel->blockDimY, kernel->blockDimZ, kernel->sharedMemBytes, stream->handle,
               kernel->kernelParams, NULL);
    return;
  }
  const CUlaunchConfig config = {
      kernel->gridDimX,  kernel->gridDimY,       kernel->gridDimZ, kernel->blockDimX,      kernel->blockDimY,
      kernel->blockDimZ, kernel->sharedMemBytes, stream->handle,   work->attributes.items, work->attributes.count};
  (void)CUDA(scope, LaunchKernelEx, &config, kernel->func, kernel->kernelParams, NULL);
}

/* A launch that the driver refuses fails its own nodes, and keeps its turn. */
static void issue_work(issuer *state, cuda_work *work, range members, const cuda_stream *stream) {
  kedge_error error;
  if (work->kernel.func) launch_kernel(&state->scope, work, stream);
  else cuda_copy_async(&state->scope, stream, work->data.to, work->data.from);
  if (cuda_forgive(&state->scope, &error))
    FOR_RANGE (i, members) state->request->fail(state->request->run, state->program->links.items[i], &error);
}

static bool admits_all(const issuer *state, range members) {
  FOR_RANGE (i, members)
    if (!state->request->admit(state->request->run, state->program->links.items[i])) return false;
  return true;
}

/* A batch with a skipped member, or whose replicas have shifted, goes one by one. */
static void issue_members(issuer *state, const launch *self, const cuda_lane *on) {
  cuda_work work;
  bool shifted = self->shifts && state->request->inputs.shifted;
  if (self->members.count > 1 && !shifted && admits_all(state, self->members)) {
    batch_describe(state->slot, self, &work);
    issue_work(state, &work, self->members, on->stream);
    return;
  }
  FOR_RANGE (i, self->members) {
    uint32_t index = state->program->links.items[i];
    const operation *op = &state->program->ops.items[index];
    if (state->scope.result || !admits_all(state, (range){i, 1}) || op->kind == OP_JOIN) continue;
    if (op->kind == OP_ENQUEUE) {
      issue_enqueue(state, index, on);
      continue;
    }
    issuer_describe(state, op, &work);
    issue_work(state, &work, (range){i, 1}, on->stream);
  }
}

static void issue_progress(cuda_scope *scope, memory_operations operations, const cuda_stream *stream) {
  (void)CUDA(scope, StreamBatchMemOp, stream->handle, operations.count, operations.items, 0);
}

static void issue(issuer *state, const launch *self) {
  cuda_scope *scope = &state->scope;
  cuda_lane *on = &state->slot->lanes[self->lane];
  cuda_use(scope, self->device);
  if (self->opens_lane) issuer_wait_to_enter(state, on->stream);
  FOR_RANGE (i, self->waits) cuda_wait(scope, on->stream, state->slot->events[linked_launch(state->program, i)->event]);
  if (state->request->timer) timer_stamp(state, self, false);
  if (self->progress != NONE) issue_progress(scope, progress_before(state->slot, self), on->stream);
  if (!scope->result) issue_members(state, self, on);
  if (self->progress != NONE) issue_progress(scope, progress_after(state->slot, self), on->stream);
  if (state->request->timer) timer_stamp(state, self, true);
  if (self->event != NONE) cuda_record(scope, state->slot->events[self->event], on->stream);
  if (self->sink) atomic_store_explicit(&on->unfenced, true, memory_order_relaxed);
}

kedge_status cuda_launch(backend_slot *given, const launch_request *request, bool *replayed, kedge_error *error) {
  cuda_slot *slot = (cuda_slot *)given;
  const program *program = slot->program;
  const segment *planned = &program->segments.items[request->segment];
  issuer state = {cuda_enter(slot->cuda, program->lanes.items[planned->origin].device),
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
