/* Builds the CUDA Graph of a device loop. A body becomes the graph of a conditional node, and is a chain of its stages:
 *
 *   the first stage's work -> decision -> the next stage's work, in a conditional node if it may not run -> ... -> test
 *
 * A branch's `else` has a node of its own, since CUDA 12.4 has no node with two bodies.
 *
 * A conditional node never runs beside another node, and its body always has a kernel. CUDA asks for neither, but
 * driver 580 hung on a graph with several conditional nodes side by side, some of them empty. Either rule alone cured
 * that one graph. */
#include "backend/cuda/builtins.h"
#include "backend/cuda/loop.h"

#include <stdlib.h>

typedef struct {
  cuda_scope_t scope;
  cuda_loop_t *loop;
  const body_request_t *requests;
  kedge_status status; /* of the first segment that failed */
  kedge_error *error;
} builder_t;

/* The nodes of a graph that no other follows yet. */
typedef struct {
  CUgraph graph;
  struct tail {
    CUgraphNode node;
    bool is_kernel; /* An edge from it can be programmatic. */
  } * items;
  size_t count;
  bool has_kernel; /* anywhere in the graph, outside its conditional nodes */
} tails_t;

static bool has_failed(const builder_t *builder) { return builder->status || builder->scope.result; }
static CUcontext context_of(const builder_t *builder) {
  return builder->scope.cuda->devices[builder->scope.device].context;
}

static void set_only_tail(tails_t *tails, CUgraphNode node) {
  tails->items[0] = (struct tail){node};
  tails->count = 1;
}

/* Nodes ------------------------------------------------------------------------------------------------------------ */

/* Adds a kernel after all the tails, and makes it the only tail. A kernel that `waits` for its predecessor by itself
 * may start early. What follows it never does, since an indirect kernel could then read a record too soon. */
static void add_kernel(builder_t *builder, const CUDA_KERNEL_NODE_PARAMS *kernel, bool waits, tails_t *tails) {
  static const CUgraphEdgeData PROGRAMMATIC = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                               .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  cuda_scope_t *scope = &builder->scope;
  bool starts_early = waits && scope->cuda->base.machine.devices[scope->device].has_early_starts && tails->count == 1 &&
                      tails->items[0].is_kernel;
  CUgraphNode node = NULL, *after = cuda_calloc(scope, tails->count, sizeof(CUgraphNode));
  for (size_t i = 0; after && i < tails->count; i++) after[i] = tails->items[i].node;
  (void)CUDA(scope, cuGraphAddKernelNode, &node, tails->graph, after, starts_early ? 0 : tails->count, kernel);
  if (starts_early) (void)CUDA(scope, cuGraphAddDependencies, tails->graph, after, &node, &PROGRAMMATIC, 1);
  free(after);
  set_only_tail(tails, node);
  tails->has_kernel = true;
}

static void add_decision(builder_t *builder, uint32_t index, tails_t *tails) {
  void *parameters[] = {&builder->loop->device_cells};
  const CUDA_KERNEL_NODE_PARAMS kernel = {builder->loop->decisions[index], 1, 1, 1, 1, 1, 1, 0, parameters};
  add_kernel(builder, &kernel, true, tails);
}

static void ensure_kernel(builder_t *builder, tails_t *tails) {
  if (tails->has_kernel || has_failed(builder)) return;
  const cuda_device_t *device = &builder->scope.cuda->devices[builder->scope.device];
  builtin_arguments_t arguments;
  const CUDA_KERNEL_NODE_PARAMS idle = builtin_describe_idle(device, &arguments);
  add_kernel(builder, &idle, false, tails);
}

/* Returns the node's own graph. `after` may be NULL. */
static CUgraph add_conditional(builder_t *builder, CUgraph graph, CUgraphNode after, uint32_t handle_cell,
                               CUgraphConditionalNodeType type, CUgraphNode *node) {
  cuda_scope_t *scope = &builder->scope;
  CUgraphNodeParams params;
  memset(&params, 0, sizeof params); /* The driver wants every unused byte to be zero. */
  params.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  params.conditional.type = type;
  params.conditional.size = 1;
  params.conditional.ctx = context_of(builder);
  (void)CUDA(scope, cuGraphConditionalHandleCreate, &params.conditional.handle, builder->loop->graph,
             context_of(builder), 0, 0);
  builder->loop->cells[handle_cell] = params.conditional.handle;
  return CUDA(scope, cuGraphAddNode, node, graph, &after, NULL, after ? 1 : 0, &params)
             ? params.conditional.phGraph_out[0]
             : NULL;
}

static void add_copy_of_cells(builder_t *builder, bool uploads, tails_t *tails) {
  const cuda_loop_t *loop = builder->loop;
  size_t bytes = loop->planned->cells.count * sizeof(uint64_t);
  const region_t on_host = region_of_bytes(loop->cells, bytes, MEMORY_PINNED);
  const region_t on_device = region_of_bytes(loop->device_cells, bytes, loop->planned->device);
  const CUDA_MEMCPY3D copy = uploads ? cuda_copy_node(on_device, on_host) : cuda_copy_node(on_host, on_device);
  CUgraphNode node = NULL;
  (void)CUDA(&builder->scope, cuGraphAddMemcpyNode, &node, tails->graph, &tails->items[0].node, tails->count, &copy,
             context_of(builder));
  set_only_tail(tails, node);
}

/* Stages ----------------------------------------------------------------------------------------------------------- */

kedge_status loop_end_segment(issuer_t *issuer, bool succeeded, kedge_error *error) {
  bool failed = !succeeded || issuer->scope.result;
  if (failed && !issuer_describe_obstacle(issuer, error))
    error_set(error, KEDGE_ERROR_UNSUPPORTED, "an enqueue node failed");
  kedge_status status = issuer_end(issuer, error);
  return status || !failed ? status : KEDGE_ERROR_UNSUPPORTED;
}

static void add_segment(builder_t *builder, uint32_t body, uint32_t segment, graph_stage_t *stage, tails_t *tails) {
  launch_request_t request = builder->requests[body].request;
  request.segment = segment;
  issuer_t issuer = issuer_begin((cuda_slot_t *)builder->requests[body].slot, &request);
  issuer.graph = tails->graph;
  issuer.is_in_loop = true;
  if (request.prepared) tables_upload_fixed(&issuer);
  patchables_free(&builder->loop->patchables[body][segment]); /* An earlier copy of an unrolled body left it empty. */
  bool added = graph_add_to_stage(&issuer, stage, &builder->loop->patchables[body][segment]);
  builder->status = loop_end_segment(&issuer, added, builder->error);
}

static CUgraphNode add_body(builder_t *, uint32_t index, CUgraph, CUgraphNode after);

/* Adds a stage's work after the graph's tail, if it has one: first the inner bodies, one after another, and then the
 * segments. The last nodes of that work become the tails. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING deep */
static void add_work(builder_t *builder, uint32_t body, const stage_t *planned, graph_stage_t *stage, tails_t *tails) {
  const device_loop_t *loop = builder->loop->planned;
  const program_t *program = loop->bodies.items[body].program;
  stage->entry = tails->count ? tails->items[0].node : NULL;
  memset(stage->last_stateful, 0, program->lanes.count * sizeof(CUgraphNode));
  tails->count = 0;
  FOR_RANGE (i, planned->inner) stage->entry = add_body(builder, loop->links.items[i], tails->graph, stage->entry);
  FOR_RANGE (i, planned->segments)
    if (!has_failed(builder)) add_segment(builder, body, loop->links.items[i], stage, tails);
  FOR_RANGE (i, planned->segments)
    FOR_RANGE (launch, program->segments.items[loop->links.items[i]].launches) {
      bool is_kernel = launch_is_simple_kernel(program, &program->launches.items[launch]);
      if (stage->is_sink[launch]) tails->items[tails->count++] = (struct tail){stage->nodes[launch], is_kernel};
      tails->has_kernel |= launch_op(program, &program->launches.items[launch])->kind == OP_KERNEL;
      stage->nodes[launch] = NULL;
    }
  if (!tails->count && stage->entry) set_only_tail(tails, stage->entry);
}

/* NOLINTNEXTLINE(misc-no-recursion): likewise */
static void add_stage(builder_t *builder, uint32_t body, const stage_t *planned, graph_stage_t *stage, tails_t *tails) {
  if (planned->decision != NONE) add_decision(builder, planned->decision, tails);
  else if (planned != &builder->loop->planned->stages.items[builder->loop->planned->bodies.items[body].stages.first])
    return;
  if (planned->handle == NONE) {
    add_work(builder, body, planned, stage, tails);
    return;
  }
  CUgraphNode node = NULL;
  tails_t within = {.items = tails->items};
  within.graph =
      add_conditional(builder, tails->graph, tails->items[0].node, planned->handle, CU_GRAPH_COND_TYPE_IF, &node);
  add_work(builder, body, planned, stage, &within);
  ensure_kernel(builder, &within);
  set_only_tail(tails, node);
}

/* NOLINTNEXTLINE(misc-no-recursion): likewise */
static CUgraphNode add_body(builder_t *builder, uint32_t index, CUgraph graph, CUgraphNode after) {
  cuda_scope_t *scope = &builder->scope;
  const device_loop_t *loop = builder->loop->planned;
  const device_body_t *body = &loop->bodies.items[index];
  const program_t *program = body->program;
  if (has_failed(builder)) return NULL;
  CUgraphNode node = NULL;
  CUgraphConditionalNodeType type = body->test == NONE ? CU_GRAPH_COND_TYPE_IF : CU_GRAPH_COND_TYPE_WHILE;
  tails_t tails = {add_conditional(builder, graph, after, body->handle, type, &node)};
  graph_stage_t stage = {.nodes = cuda_calloc(scope, program->launches.count, sizeof(CUgraphNode))};
  stage.is_sink = cuda_calloc(scope, program->launches.count, sizeof(bool));
  stage.last_stateful = cuda_calloc(scope, program->lanes.count, sizeof(CUgraphNode));
  tails.items = cuda_calloc(scope, program->launches.count + 1, sizeof *tails.items);
  for (uint32_t copy = 0; copy < body->copies; copy++) {
    FOR_RANGE (i, body->stages)
      if (!has_failed(builder)) add_stage(builder, index, &loop->stages.items[i], &stage, &tails);
    if (!has_failed(builder) && body->test != NONE) add_decision(builder, body->test, &tails);
  }
  ensure_kernel(builder, &tails);
  free(stage.nodes);
  free(stage.is_sink);
  free(stage.last_stateful);
  free(tails.items);
  return node;
}

kedge_status loop_build_graph(cuda_loop_t *loop, const body_request_t *requests, kedge_error *error) {
  builder_t builder = {cuda_enter(loop->cuda, loop->planned->device), loop, requests, KEDGE_OK, error};
  (void)CUDA(&builder.scope, cuGraphCreate, &loop->graph, 0);
  tails_t tails = {loop->graph, &(struct tail){NULL}};
  add_copy_of_cells(&builder, true, &tails);
  add_decision(&builder, 0, &tails);
  set_only_tail(&tails, add_body(&builder, 0, loop->graph, tails.items[0].node));
  if (!builder.status) {
    add_copy_of_cells(&builder, false, &tails);
    (void)CUDA(&builder.scope, cuGraphInstantiateWithFlags, &loop->exec, loop->graph, 0);
  }
  kedge_status status = cuda_leave(&builder.scope, builder.status ? NULL : error);
  return builder.status ? builder.status : status;
}
