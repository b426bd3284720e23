/* Builds a segment's CUDA Graph node by node, or adds its nodes to a device loop. A prepared plan's replay says what
 * the nodes are. Otherwise each launch is a node. */
#include "backend/cuda/work.h"

#include <stdlib.h>

/* One node to add, in the same terms whether or not the plan was prepared. */
typedef struct {
  const uint32_t *launches, *needs; /* indices of launches */
  uint32_t launch_count, need_count;
  bool starts_early;
  const replay_node_t *prepared;
} planned_node_t;

typedef struct {
  issuer_t *issuer;
  graph_stage_t *stage; /* NULL unless it is in a device loop, which has no marks or priorities */
  patchables_t *patchables;
  CUgraphNode *nodes;         /* for each launch of the segment: the node that its successors follow */
  CUgraphNode *event_waits;   /* for each event: the node that waits for it, once there is one */
  CUgraphNode *last_stateful; /* for each lane: its last enqueue node with a stream state */
  CUgraphNode *after;         /* room for the nodes that one node follows */
  bool has_priorities;
} builder_t;

static const launch_t *launch_at(const builder_t *builder, uint32_t index) {
  return &builder->issuer->program->launches.items[index];
}

static CUgraphNode *node_of(const builder_t *builder, uint32_t launch) {
  return &builder->nodes[launch - builder->issuer->planned->launches.first];
}

/* Edges ------------------------------------------------------------------------------------------------------------ */

/* A launch of another segment is in another graph, so the way to follow it is to wait for its event. */
static CUgraphNode node_to_follow(builder_t *builder, uint32_t index) {
  issuer_t *issuer = builder->issuer;
  const launch_t *needed = launch_at(builder, index);
  if (needed->segment == issuer->request->segment) return *node_of(builder, index);
  CUgraphNode *wait = &builder->event_waits[needed->event];
  if (!*wait)
    (void)CUDA(&issuer->scope, cuGraphAddEventWaitNode, wait, issuer->graph, NULL, 0,
               issuer->slot->events[needed->event]->handle);
  return *wait;
}

static bool is_programmatic(const builder_t *builder, const planned_node_t *planned, uint32_t need) {
  return planned->starts_early && replay_edge_may_be_early(builder->issuer->program, launch_at(builder, need),
                                                           launch_at(builder, planned->launches[0]));
}

/* Adds a node to the `count` in `after`, and returns the new count. The driver refuses a repeated edge. */
static size_t follow_once(builder_t *builder, CUgraphNode node, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (builder->after[i] == node) return count;
  if (node) builder->after[count++] = node;
  return count;
}

/* Fills `after` with the nodes from which it has a full edge, and returns how many. In a stage, launches of another
 * segment may share a node, or have ended with an earlier stage. */
static size_t list_full_edges(builder_t *builder, const planned_node_t *planned) {
  graph_stage_t *stage = builder->stage;
  size_t count = 0;
  bool follows_any = false;
  for (uint32_t i = 0; i < planned->need_count; i++) {
    uint32_t need = planned->needs[i];
    if (stage ? !stage->nodes[need] : segment_keeps_out(builder->issuer->segment, launch_at(builder, need))) continue;
    follows_any = true;
    if (stage) stage->is_sink[need] = false;
    if (stage && launch_at(builder, need)->segment != builder->issuer->request->segment)
      count = follow_once(builder, stage->nodes[need], count);
    else if (!is_programmatic(builder, planned, need)) builder->after[count++] = node_to_follow(builder, need);
  }
  return stage && !follows_any ? follow_once(builder, stage->entry, count) : count;
}

/* A programmatic edge lets a kernel start before the one that it follows has ended, which hides most of the gap. */
static void add_programmatic_edges(builder_t *builder, const planned_node_t *planned, CUgraphNode node) {
  const CUgraphEdgeData programmatic = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                        .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  for (uint32_t i = 0; i < planned->need_count; i++)
    if (is_programmatic(builder, planned, planned->needs[i]))
      (void)CUDA(&builder->issuer->scope, cuGraphAddDependencies, builder->issuer->graph,
                 node_of(builder, planned->needs[i]), &node, &programmatic, 1);
}

static bool has_stream_state(const program_t *program, const launch_t *launch) {
  const operation_t *op = launch_op(program, launch);
  return op->kind == OP_ENQUEUE && op_node(program, op)->state != NONE;
}

/* Nodes ------------------------------------------------------------------------------------------------------------ */

static void raise_priority(builder_t *builder, CUgraphNode kernel) {
  cuda_scope_t *scope = &builder->issuer->scope;
  const CUkernelNodeAttrValue priority = {.priority = scope->cuda->devices[scope->device].highest_priority};
  (void)CUDA(scope, cuGraphKernelNodeSetAttribute, kernel, CU_KERNEL_NODE_ATTRIBUTE_PRIORITY, &priority);
  builder->has_priorities = true;
}

/* The kernel that sets a flag needs priority, or a successor that fills the GPU would hold it back. */
static void add_mark(builder_t *builder, const launch_t *launch, CUgraphNode after) {
  issuer_t *issuer = builder->issuer;
  cuda_scope_t *scope = &issuer->scope;
  cuda_event_t *event = issuer->slot->events[launch->event];
  CUgraphNode mark = NULL;
  if (!event->done_flag) {
    (void)CUDA(scope, cuGraphAddEventRecordNode, &mark, issuer->graph, &after, 1, event->handle);
    return;
  }
  void *parameters[] = {&event->done_flag};
  const CUDA_KERNEL_NODE_PARAMS set_flag = builtin_describe_flag(&scope->cuda->devices[launch->device], parameters);
  (void)CUDA(scope, cuGraphAddKernelNode, &mark, issuer->graph, &after, 1, &set_flag);
  raise_priority(builder, mark);
}

static CUgraphNode add_progress(issuer_t *issuer, memory_operations_t operations, const CUgraphNode *after,
                                size_t count) {
  cuda_scope_t *scope = &issuer->scope;
  const CUDA_BATCH_MEM_OP_NODE_PARAMS batch = {scope->cuda->devices[scope->device].context, operations.count,
                                               operations.items};
  CUgraphNode node = NULL;
  (void)CUDA(scope, cuGraphAddBatchMemOpNode, &node, issuer->graph, after, count, &batch);
  return node;
}

static void keep_patchable(builder_t *builder, const launch_t *launch, const replay_node_t *prepared,
                           CUgraphNode node) {
  issuer_t *issuer = builder->issuer;
  const operation_t *op = launch_op(issuer->program, launch);
  size_t size = inputs_write(issuer->program, op, NULL, NULL);
  char *inputs = cuda_calloc(&issuer->scope, size, 1);
  if (!inputs) return;
  inputs_write(issuer->program, op, &issuer->request->inputs, inputs);
  builder->patchables->items[builder->patchables->count++] = (patchable_t){launch, prepared, node, size, inputs};
}

static bool add_node(builder_t *builder, const planned_node_t *planned) {
  issuer_t *issuer = builder->issuer;
  const launch_t *first = launch_at(builder, planned->launches[0]);
  if (!builder->stage && segment_keeps_out(issuer->segment, first)) return true;
  bool stateful = has_stream_state(issuer->program, first);
  issuer->obstacle_op = launch_member(issuer->program, first, 0);
  cuda_use(&issuer->scope, first->device);

  size_t count = list_full_edges(builder, planned);
  /* Nodes that share a stream state are chained, as they are on their lane. */
  if (stateful) count = follow_once(builder, builder->last_stateful[first->lane], count);
  if (first->progress != NONE) {
    builder->after[0] = add_progress(issuer, progress_before(issuer->slot, first), builder->after, count);
    count = 1;
  }
  cuda_work_t work;
  work_describe(issuer, first, planned->prepared, &work);
  CUgraphNode node = work_add_node(issuer, &work, builder->after, count);
  if (!node) return false;
  add_programmatic_edges(builder, planned, node);
  bool is_indirect = planned->prepared && planned->prepared->variant == VARIANT_INDIRECT;
  if (first->varies && !is_indirect) keep_patchable(builder, first, planned->prepared, node);

  CUgraphNode last = node;
  if (first->progress != NONE) last = add_progress(issuer, progress_after(issuer->slot, first), &node, 1);
  if (stateful) builder->last_stateful[first->lane] = last;
  if (builder->stage) builder->stage->is_sink[planned->launches[0]] = true;
  bool high_priority = false;
  for (uint32_t i = 0; i < planned->launch_count; i++) {
    const launch_t *launch = launch_at(builder, planned->launches[i]);
    *node_of(builder, planned->launches[i]) = last;
    if (builder->stage) continue;
    high_priority |= launch->high_priority;
    if (launch->marked) add_mark(builder, launch, last);
  }
  if (high_priority && work.kind == WORK_KERNEL) raise_priority(builder, node);
  builder->has_priorities |= high_priority; /* A captured kernel has the priority of its lane. */
  return !issuer->scope.result;
}

static bool add_prepared_nodes(builder_t *builder) {
  const replay_t *replay = builder->issuer->request->prepared->replay;
  FOR_RANGE (i, replay->segments.items[builder->issuer->request->segment].nodes) {
    const replay_node_t *node = &replay->nodes.items[i];
    const planned_node_t planned = {.launches = replay->links.items + node->launches.first,
                                    .needs = replay->links.items + node->needs.first,
                                    .launch_count = node->launches.count,
                                    .need_count = node->needs.count,
                                    .starts_early = node->starts_early,
                                    .prepared = node};
    if (!add_node(builder, &planned)) return false;
  }
  return true;
}

static bool add_each_launch(builder_t *builder) {
  const program_t *program = builder->issuer->program;
  FOR_RANGE (index, builder->issuer->planned->launches) {
    const launch_t *launch = launch_at(builder, index);
    const operation_t *op = launch_op(program, launch);
    bool waits = op->kind == OP_KERNEL && program->kernels[op_node(program, op)->kernel].waits;
    const planned_node_t planned = {.launches = &index,
                                    .needs = program->links.items + launch->needs.first,
                                    .launch_count = 1,
                                    .need_count = launch->needs.count,
                                    .starts_early = waits && launch->needs.count == 1};
    if (!add_node(builder, &planned)) return false;
  }
  return true;
}

/* The whole graph -------------------------------------------------------------------------------------------------- */

static size_t count_most_needs(const issuer_t *issuer) {
  size_t most = 0;
  if (!issuer->request->prepared) {
    FOR_RANGE (i, issuer->planned->launches) most = MAX(most, issuer->program->launches.items[i].needs.count);
    return most;
  }
  const replay_t *replay = issuer->request->prepared->replay;
  FOR_RANGE (i, replay->segments.items[issuer->request->segment].nodes)
    most = MAX(most, replay->nodes.items[i].needs.count);
  return most;
}

static bool add_segment(builder_t *builder) {
  issuer_t *issuer = builder->issuer;
  size_t varying = 0;
  FOR_RANGE (i, issuer->planned->launches) varying += issuer->program->launches.items[i].varies;
  builder->patchables->items = cuda_calloc(&issuer->scope, varying, sizeof(patchable_t));
  builder->after = cuda_calloc(&issuer->scope, count_most_needs(issuer) + 2, sizeof(CUgraphNode));
  bool added = builder->after && (issuer->request->prepared ? add_prepared_nodes(builder) : add_each_launch(builder));
  free(builder->after);
  return added;
}

bool graph_add_to_stage(issuer_t *issuer, graph_stage_t *stage, patchables_t *patchables) {
  return add_segment(&(builder_t){.issuer = issuer,
                                  .stage = stage,
                                  .patchables = patchables,
                                  .nodes = stage->nodes + issuer->planned->launches.first,
                                  .last_stateful = stage->last_stateful});
}

bool graph_build(issuer_t *issuer) {
  const program_t *program = issuer->program;
  cuda_scope_t *scope = &issuer->scope;
  cuda_segment_t *segment = issuer->segment;
  builder_t builder = {issuer, .patchables = &segment->patchables};
  builder.nodes = cuda_calloc(scope, issuer->planned->launches.count, sizeof(CUgraphNode));
  builder.event_waits = cuda_calloc(scope, program->events.count, sizeof(CUgraphNode));
  builder.last_stateful = cuda_calloc(scope, program->lanes.count, sizeof(CUgraphNode));
  bool built = CUDA(scope, cuGraphCreate, &segment->graph, 0);
  issuer->graph = segment->graph;
  if (built) built = add_segment(&builder);
  free(builder.nodes);
  free(builder.event_waits);
  free(builder.last_stateful);
  cuda_use(scope, program->lanes.items[issuer->planned->origin].device);
  if (!built) return false;
  issuer->obstacle_op = NONE;
  return CUDA(scope, cuGraphInstantiateWithFlags, &segment->exec, segment->graph,
              builder.has_priorities ? CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY : 0);
}
