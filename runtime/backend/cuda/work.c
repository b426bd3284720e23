#include "backend/cuda/work.h"

/* Describing ------------------------------------------------------------------------------------------------------- */

static CUDA_KERNEL_NODE_PARAMS kernel_params(CUfunction function, kedge_dim grid, const node_decl_t *node,
                                             void **parameters) {
  return (CUDA_KERNEL_NODE_PARAMS){.func = function,
                                   .gridDimX = grid.x,
                                   .gridDimY = grid.y,
                                   .gridDimZ = grid.z,
                                   .blockDimX = node->block.x,
                                   .blockDimY = node->block.y,
                                   .blockDimZ = node->block.z,
                                   .sharedMemBytes = node->shared_bytes,
                                   .kernelParams = parameters};
}

static const cuda_functions_t *functions_of(const program_t *program, const operation_t *op) {
  return &cuda_kernel_of(program, op_node(program, op))->functions[op->memory];
}

/* The early and the checked variant take one argument more than the plain kernel, which ignores the extra pointer. */
static void describe_kernel(issuer_t *issuer, const operation_t *op, variant_t variant, cuda_work_t *work) {
  const program_t *program = issuer->program;
  const node_decl_t *node = op_node(program, op);
  cuda_segment_t *segment = issuer->segment;
  void **parameter = segment->parameters;
  record_write(program, node, &issuer->request->inputs, segment->record);
  FOR_RANGE (i, node->arguments)
    if (program->declared->arguments.items[i].role == ROLE_PARAMETER)
      *parameter++ = segment->record + program->arguments[i].offset;
  *parameter = &work->variant.release;
  launch_shape_t shape = node_launch_shape(program->declared, node, issuer->request->inputs.sizes);
  work->kernel = kernel_params(functions_of(program, op)->variants[variant], shape.grid, node, segment->parameters);
  work->kernel.sharedMemBytes = shape.shared_bytes;
  void *const *ledgers = issuer->request->inputs.ledgers;
  if (ledgers && ledgers[op->node]) {
    work->kernel.func = functions_of(program, op)->checked;
    *parameter = (void *)&ledgers[op->node];
  }
  if (kernel_groups_blocks(program, node))
    work->attributes = cuda_launch_attributes(&program->kernels[node->kernel], node);
}

/* A macro-defined kernel's batched entry has the blocks of all its members, one after the other. */
static void describe_batch(const issuer_t *issuer, const launch_t *batch, cuda_work_t *work) {
  const program_t *program = issuer->program;
  const node_decl_t *first = op_node(program, launch_op(program, batch));
  uint64_t blocks = 0, blocks_each = dim_volume(first->grid);
  FOR_RANGE (i, batch->members) {
    uint64_t member_blocks = dim_volume(op_node(program, &program->ops.items[program->links.items[i]])->grid);
    blocks += member_blocks;
    if (member_blocks != blocks_each) blocks_each = 0;
  }
  work->batch = (kedge_batch_){(char *)issuer->slot->tables[batch->device] + batch->table, batch_stride(program, batch),
                               batch->members.count, (uint32_t)blocks_each};
  work->pointers[0] = &work->batch;
  work->kernel = kernel_params(functions_of(program, launch_op(program, batch))->batched,
                               (kedge_dim){(unsigned)blocks, 1, 1}, first, work->pointers);
}

/* The indirect variant stacks its records' grids along z. */
static void describe_indirect(const issuer_t *issuer, const operation_t *first, const replay_node_t *prepared,
                              cuda_work_t *work) {
  const slot_replay_t *slot_replay = issuer->request->prepared;
  const replay_table_t *table = &slot_replay->replay->tables.items[prepared->table];
  const node_decl_t *node = op_node(issuer->program, first);
  work->variant.records = (uintptr_t)slot_replay->tables[table->device] + table->offset + prepared->first_record;
  work->variant.stride = slot_replay->replay->variants[node->kernel].record_size;
  work->variant.depth = prepared->grid.z;
  work->pointers[0] = &work->variant.records;
  work->pointers[1] = &work->variant.stride;
  work->pointers[2] = &work->variant.depth;
  work->pointers[3] = &work->variant.release;
  kedge_dim grid = {prepared->grid.x, prepared->grid.y, prepared->grid.z * prepared->record_count};
  work->kernel =
      kernel_params(functions_of(issuer->program, first)->variants[VARIANT_INDIRECT], grid, node, work->pointers);
}

/* The description is large, so only the fields that its kind uses are set. */
static void begin_describing(const launch_t *launch, work_kind_t kind, cuda_work_t *work) {
  work->kind = kind;
  work->launch = launch;
  work->attributes.count = 0;
}

void work_describe_op(issuer_t *issuer, const operation_t *op, cuda_work_t *work) {
  const launch_t *launch = &issuer->program->launches.items[op->launch];
  switch (op_is_empty(issuer->program, op, &issuer->request->inputs) ? OP_JOIN : op->kind) {
  case OP_JOIN: begin_describing(launch, WORK_NOTHING, work); break;
  case OP_ENQUEUE: begin_describing(launch, WORK_ENQUEUE, work); break;
  case OP_KERNEL:
    begin_describing(launch, WORK_KERNEL, work);
    describe_kernel(issuer, op, VARIANT_PLAIN, work);
    break;
  case OP_COPY:
    begin_describing(launch, WORK_COPY, work);
    data_work_describe(&work->data, issuer->program, op, &issuer->request->inputs);
    break;
  default: /* A fill or a fold. */
    begin_describing(launch, WORK_KERNEL, work);
    data_work_describe(&work->data, issuer->program, op, &issuer->request->inputs);
    work->kernel = builtin_describe(&issuer->slot->cuda->devices[op->memory], &work->data, &work->builtin);
  }
}

void work_describe(issuer_t *issuer, const launch_t *launch, const replay_node_t *optional, cuda_work_t *work) {
  const operation_t *first = launch_op(issuer->program, launch);
  variant_t variant = optional ? optional->variant : VARIANT_PLAIN;
  if (variant == VARIANT_PLAIN && launch->members.count == 1) {
    work_describe_op(issuer, first, work);
    return;
  }
  begin_describing(launch, WORK_KERNEL, work);
  work->variant.release = optional && optional->releases;
  if (variant == VARIANT_INDIRECT) describe_indirect(issuer, first, optional, work);
  else if (variant == VARIANT_EARLY) describe_kernel(issuer, first, VARIANT_EARLY, work);
  else describe_batch(issuer, launch, work);
}

/* On a stream ------------------------------------------------------------------------------------------------------ */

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

void work_issue(issuer_t *issuer, cuda_work_t *work, const cuda_stream_t *stream) {
  switch (work->kind) {
  case WORK_NOTHING: break;
  case WORK_KERNEL: launch_kernel(&issuer->scope, work, stream); break;
  case WORK_COPY: cuda_copy_async(&issuer->scope, stream, work->data.to, work->data.from); break;
  case WORK_ENQUEUE: enqueue_on_stream(issuer, work->launch); break;
  }
}

/* In a CUDA Graph -------------------------------------------------------------------------------------------------- */

static CUcontext current_context(const cuda_scope_t *scope) { return scope->cuda->devices[scope->device].context; }

/* Driver 580 lets a conditional node copy memory of another context, and then faults or hangs. That goes for portable
 * pinned memory too. So the host must drive such a loop. */
static const char LEAVES_CONTEXT[] = "copies memory of another device's CUDA context, which a CUDA loop cannot";

static bool prepare_copy_node(issuer_t *issuer, const data_work_t *data, CUDA_MEMCPY3D *copy) {
  cuda_grant_access(&issuer->scope, data->to);
  cuda_grant_access(&issuer->scope, data->from);
  *copy = cuda_copy_node(data->to, data->from);
  if (!issuer->is_in_loop || !cuda_copy_leaves_context(&issuer->scope, copy)) return true;
  issuer->obstacle = LEAVES_CONTEXT;
  return false;
}

static CUgraph prepare_child_graph(issuer_t *issuer, const launch_t *launch) {
  CUgraph captured = enqueue_capture(issuer, launch);
  if (!captured || !issuer->is_in_loop || !capture_leaves_context(&issuer->scope, captured)) return captured;
  issuer->obstacle = LEAVES_CONTEXT;
  CUDA_ANYWAY(&issuer->scope, cuGraphDestroy, captured);
  return NULL;
}

CUgraphNode work_add_node(issuer_t *issuer, const cuda_work_t *work, const CUgraphNode *after, size_t after_count) {
  cuda_scope_t *scope = &issuer->scope;
  CUgraph graph = issuer->graph;
  CUgraphNode node = NULL;
  if (work->kind == WORK_NOTHING) {
    (void)CUDA(scope, cuGraphAddEmptyNode, &node, graph, after, after_count);
  } else if (work->kind == WORK_KERNEL) {
    (void)CUDA(scope, cuGraphAddKernelNode, &node, graph, after, after_count, &work->kernel);
    for (unsigned i = 0; i < work->attributes.count; i++)
      (void)CUDA(scope, cuGraphKernelNodeSetAttribute, node, work->attributes.items[i].id,
                 &work->attributes.items[i].value);
  } else if (work->kind == WORK_COPY) {
    CUDA_MEMCPY3D copy;
    if (!prepare_copy_node(issuer, &work->data, &copy)) return NULL;
    (void)CUDA(scope, cuGraphAddMemcpyNode, &node, graph, after, after_count, &copy, current_context(scope));
  } else {
    CUgraph captured = prepare_child_graph(issuer, work->launch);
    if (!captured) return NULL;
    (void)CUDA(scope, cuGraphAddChildGraphNode, &node, graph, after, after_count, captured);
    CUDA_ANYWAY(scope, cuGraphDestroy, captured);
  }
  return scope->result ? NULL : node;
}

static bool patch_enqueue(issuer_t *issuer, const launch_t *launch, CUgraphNode node) {
  cuda_scope_t *scope = &issuer->scope;
  CUgraph built, fresh = prepare_child_graph(issuer, launch);
  if (!fresh) return false;
  bool patched = CUDA(scope, cuGraphChildGraphNodeGetGraph, node, &built) &&
                 captures_patch_alike(scope, built, fresh) &&
                 CUDA(scope, cuGraphExecChildGraphNodeSetParams, issuer->exec, node, fresh);
  CUDA_ANYWAY(scope, cuGraphDestroy, fresh);
  if (!patched) issuer->obstacle = "enqueued other work or launch attributes than before, which a patch cannot change";
  return patched;
}

static bool patch_copy(issuer_t *issuer, const data_work_t *data, CUgraphNode node) {
  cuda_scope_t *scope = &issuer->scope;
  CUDA_MEMCPY3D copy;
  if (!prepare_copy_node(issuer, data, &copy)) return false;
  if (copy.Height == 1)
    return CUDA(scope, cuGraphExecMemcpyNodeSetParams, issuer->exec, node, &copy, current_context(scope));
  issuer->obstacle = "copies rows with gaps, and CUDA cannot patch such a copy: bind the same home, or pack its rows";
  return false;
}

bool work_patch_node(issuer_t *issuer, const cuda_work_t *work, CUgraphNode node) {
  switch (work->kind) {
  case WORK_KERNEL: return CUDA(&issuer->scope, cuGraphExecKernelNodeSetParams, issuer->exec, node, &work->kernel);
  case WORK_COPY: return patch_copy(issuer, &work->data, node);
  case WORK_ENQUEUE: return patch_enqueue(issuer, work->launch, node);
  default: return true;
  }
}
