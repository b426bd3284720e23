/* Graphs and their execs. Dependencies only ever go to a later node, so the order of adding is topological. */
#include "driver.h"

typedef struct {
  object_t object;
  list_t steps, nodes;
  CUgraph around; /* for the body of a conditional node: the graph that has the node, at this index */
  size_t node_index;
  CUgraphExec exec; /* its latest, while that lives */
} graph_t;

typedef struct {
  object_t object; /* owned by its graph */
  size_t index;
  size_t last_dependent; /* the index of the latest node that named it, or 0 */
  CUgraph child;         /* its own copy of a child graph, once that has been asked for */
} node_t;

typedef struct {
  object_t object;
  CUgraph source;
  work_t *steps; /* child work of its own, which no op holds, so patches reach later launches only */
  op_t *last_launch;
} exec_t;

/* Building ---------------------------------------------------------------------------------------------------- */

CUgraph graph_new(void) { return ((graph_t *)object_new(GRAPH, sizeof(graph_t), NULL))->object.handle; }

CUgraph graph_new_body(CUgraph around) {
  graph_t *body = object_of(GRAPH, graph_new());
  body->around = around;
  body->node_index = ((const graph_t *)object_of(GRAPH, around))->steps.count;
  return body->object.handle;
}

CUgraph graph_root(CUgraph handle) {
  while (((const graph_t *)object_of(GRAPH, handle))->around)
    handle = ((const graph_t *)object_of(GRAPH, handle))->around;
  return handle;
}

static bool has_conditional(const graph_t *asked) {
  for (size_t i = 0; i < asked->steps.count; i++)
    if (((const step_t *)asked->steps.items[i])->work->kind == WORK_CONDITIONAL) return true;
  return false;
}

static node_t *node_new(graph_t *owner, step_t *does) {
  node_t *made = object_new(NODE, sizeof *made, owner->object.handle);
  made->index = owner->steps.count;
  list_add(&owner->steps, does);
  list_add(&owner->nodes, made);
  return made;
}

void graph_append(CUgraph handle, work_t *appended) {
  graph_t *owner = object_of(GRAPH, handle);
  size_t count = owner->steps.count;
  step_t *added = step_new(appended, count ? 1 : 0);
  if (count) added->after[0] = count - 1;
  node_new(owner, added);
}

CUresult graph_add_node(CUgraphNode *handle, CUgraph to, const CUgraphNode *dependencies, size_t count, work_t *does) {
  step_t *added = step_new(does, count);
  node_t *made = node_new(object_of(GRAPH, to), added);
  for (size_t i = 0; i < count; i++) {
    node_t *before = object_of(NODE, dependencies[i]);
    REQUIRE(before->object.owner == to, "dependency %zu is a node of another graph", i);
    REQUIRE(before->last_dependent != made->index, "dependency %zu is a duplicate", i);
    before->last_dependent = made->index;
    added->after[i] = before->index;
  }
  *handle = made->object.handle;
  return CUDA_SUCCESS;
}

work_t *work_of_graph(CUgraph handle) { return work_of_steps(&((graph_t *)object_of(GRAPH, handle))->steps); }

CUresult cuGraphCreate(CUgraph *phGraph, unsigned flags) {
  ENTER(cuGraphCreate);
  if (flags) return CUDA_ERROR_INVALID_VALUE;
  *phGraph = graph_new();
  return CUDA_SUCCESS;
}

static void graph_delete(graph_t *ended) {
  for (size_t i = 0; i < ended->nodes.count; i++) {
    node_t *member = ended->nodes.items[i];
    if (member->child) graph_delete(object_of(GRAPH, member->child));
    const work_t *does = ((const step_t *)ended->steps.items[i])->work;
    if (does->kind == WORK_CONDITIONAL) graph_delete(object_of(GRAPH, does->conditional.graph));
    object_delete(&member->object);
  }
  conditions_delete(ended->object.handle);
  list_clear(&ended->nodes);
  steps_clear(&ended->steps);
  object_delete(&ended->object);
}

void graph_discard(CUgraph handle) { graph_delete(object_of(GRAPH, handle)); }

CUresult cuGraphDestroy(CUgraph hGraph) {
  ENTER_CLAIMING(cuGraphDestroy, hGraph);
  REQUIRE(graph_root(hGraph) == hGraph, "the graph belongs to a conditional node");
  graph_discard(hGraph);
  return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *phGraphNode, CUgraph hGraph, const CUgraphNode *dependencies,
                              size_t numDependencies, const CUDA_KERNEL_NODE_PARAMS *nodeParams) {
  ENTER_CLAIMING(cuGraphAddKernelNode, hGraph);
  work_t *launch;
  CUresult result = kernel_of_launch(nodeParams, &launch);
  return result ? result : graph_add_node(phGraphNode, hGraph, dependencies, numDependencies, launch);
}

CUresult cuGraphAddMemcpyNode(CUgraphNode *phGraphNode, CUgraph hGraph, const CUgraphNode *dependencies,
                              size_t numDependencies, const CUDA_MEMCPY3D *copyParams, CUcontext ctx) {
  ENTER_CLAIMING(cuGraphAddMemcpyNode, hGraph);
  work_t *copy;
  CUresult result = copy_of_node(copyParams, ctx, &copy);
  return result ? result : graph_add_node(phGraphNode, hGraph, dependencies, numDependencies, copy);
}

CUresult cuGraphAddEmptyNode(CUgraphNode *phGraphNode, CUgraph hGraph, const CUgraphNode *dependencies,
                             size_t numDependencies) {
  ENTER_CLAIMING(cuGraphAddEmptyNode, hGraph);
  return graph_add_node(phGraphNode, hGraph, dependencies, numDependencies, work_new(WORK_EMPTY, NULL));
}

CUresult cuGraphAddEventRecordNode(CUgraphNode *phGraphNode, CUgraph hGraph, const CUgraphNode *dependencies,
                                   size_t numDependencies, CUevent event) {
  ENTER_CLAIMING(cuGraphAddEventRecordNode, hGraph);
  return graph_add_node(phGraphNode, hGraph, dependencies, numDependencies, work_of_event(WORK_RECORD, event));
}

CUresult cuGraphAddEventWaitNode(CUgraphNode *phGraphNode, CUgraph hGraph, const CUgraphNode *dependencies,
                                 size_t numDependencies, CUevent event) {
  ENTER_CLAIMING(cuGraphAddEventWaitNode, hGraph);
  return graph_add_node(phGraphNode, hGraph, dependencies, numDependencies, work_of_event(WORK_WAIT, event));
}

CUresult cuGraphAddChildGraphNode(CUgraphNode *phGraphNode, CUgraph hGraph, const CUgraphNode *dependencies,
                                  size_t numDependencies, CUgraph childGraph) {
  ENTER_CLAIMING(cuGraphAddChildGraphNode, hGraph);
  if (has_conditional(object_of(GRAPH, childGraph))) return CUDA_ERROR_NOT_SUPPORTED;
  return graph_add_node(phGraphNode, hGraph, dependencies, numDependencies, work_of_graph(childGraph));
}

CUresult cuGraphAddBatchMemOpNode(CUgraphNode *phGraphNode, CUgraph hGraph, const CUgraphNode *dependencies,
                                  size_t numDependencies, const CUDA_BATCH_MEM_OP_NODE_PARAMS *nodeParams) {
  ENTER_CLAIMING(cuGraphAddBatchMemOpNode, hGraph);
  return graph_add_node(phGraphNode, hGraph, dependencies, numDependencies,
                        work_of_words(nodeParams->paramArray, nodeParams->count, nodeParams->ctx));
}

static work_t *work_of_node(CUgraphNode handle) {
  const node_t *target = object_of(NODE, handle);
  return ((const step_t *)((const graph_t *)object_of(GRAPH, target->object.owner))->steps.items[target->index])->work;
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode hNode, CUkernelNodeAttrID attr, const CUkernelNodeAttrValue *value) {
  ENTER(cuGraphKernelNodeSetAttribute);
  work_t *launch = work_of_node(hNode);
  return value && launch->kind == WORK_KERNEL ? kernel_set_attribute(launch, attr, value) : CUDA_ERROR_INVALID_VALUE;
}

/* Only what the backend needs: one programmatic edge at a time. Its target must wait by itself, so it
 * orders as a full edge does. */
CUresult cuGraphAddDependencies(CUgraph hGraph, const CUgraphNode *from, const CUgraphNode *to,
                                const CUgraphEdgeData *edgeData, size_t numDependencies) {
  ENTER_CLAIMING(cuGraphAddDependencies, hGraph);
  REQUIRE(numDependencies == 1 && edgeData && edgeData->type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC,
          "the double adds only one programmatic edge");
  const node_t *before = object_of(NODE, *from), *after = object_of(NODE, *to);
  REQUIRE(before->object.owner == hGraph && after->object.owner == hGraph && before->index < after->index,
          "the edge does not lead to a later node of the graph");
  void **steps = ((graph_t *)object_of(GRAPH, hGraph))->steps.items;
  step_t *source = steps[before->index], *old = steps[after->index];
  REQUIRE(source->work->kind == WORK_KERNEL && old->work->kind == WORK_KERNEL &&
              source->work->context == old->work->context,
          "a programmatic edge joins two kernels of one context");
  REQUIRE(old->work->kernel.waits, "a programmatic edge leads to a kernel that does not wait before it loads");
  step_t *added = steps[after->index] = step_new(old->work, old->after_count + 1);
  for (size_t i = 0; i < old->after_count; i++) {
    REQUIRE(old->after[i] != before->index, "the edge is a duplicate");
    added->after[i] = old->after[i];
  }
  added->after[old->after_count] = before->index;
  free(old);
  return CUDA_SUCCESS;
}

/* Reading ----------------------------------------------------------------------------------------------------- */

static CUgraphNode node_handle(const graph_t *owner, size_t index) {
  return ((node_t *)owner->nodes.items[index])->object.handle;
}

CUresult cuGraphGetNodes(CUgraph hGraph, CUgraphNode *nodes, size_t *numNodes) {
  ENTER_CLAIMING(cuGraphGetNodes, hGraph);
  const graph_t *listed = object_of(GRAPH, hGraph);
  for (size_t i = 0; nodes && i < *numNodes && i < listed->nodes.count; i++) nodes[i] = node_handle(listed, i);
  *numNodes = listed->nodes.count;
  return CUDA_SUCCESS;
}

/* The double does not remember which edges are programmatic, and a capture has none. */
CUresult cuGraphGetEdges(CUgraph hGraph, CUgraphNode *from, CUgraphNode *to, CUgraphEdgeData *edgeData,
                         size_t *numEdges) {
  ENTER_CLAIMING(cuGraphGetEdges, hGraph);
  const graph_t *listed = object_of(GRAPH, hGraph);
  size_t count = 0;
  for (size_t i = 0; i < listed->steps.count; i++) {
    const step_t *target = listed->steps.items[i];
    for (size_t j = 0; j < target->after_count; j++, count++) {
      if (!from || count >= *numEdges) continue;
      from[count] = node_handle(listed, target->after[j]);
      to[count] = node_handle(listed, i);
      edgeData[count] = (CUgraphEdgeData){0};
    }
  }
  *numEdges = count;
  return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode hNode, CUgraphNodeType *type) {
  ENTER(cuGraphNodeGetType);
  static const CUgraphNodeType TYPES[] = {[WORK_EMPTY] = CU_GRAPH_NODE_TYPE_EMPTY,
                                          [WORK_KERNEL] = CU_GRAPH_NODE_TYPE_KERNEL,
                                          [WORK_COPY] = CU_GRAPH_NODE_TYPE_MEMCPY,
                                          [WORK_MEMSET] = CU_GRAPH_NODE_TYPE_MEMSET,
                                          [WORK_WORDS] = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP,
                                          [WORK_RECORD] = CU_GRAPH_NODE_TYPE_EVENT_RECORD,
                                          [WORK_WAIT] = CU_GRAPH_NODE_TYPE_WAIT_EVENT,
                                          [WORK_CHILD] = CU_GRAPH_NODE_TYPE_GRAPH,
                                          [WORK_CONDITIONAL] = CU_GRAPH_NODE_TYPE_CONDITIONAL};
  *type = TYPES[work_of_node(hNode)->kind];
  return CUDA_SUCCESS;
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode hNode, CUgraph *phGraph) {
  ENTER(cuGraphChildGraphNodeGetGraph);
  node_t *parent = object_of(NODE, hNode);
  if (work_of_node(hNode)->kind != WORK_CHILD) return CUDA_ERROR_INVALID_VALUE;
  if (!parent->child) {
    parent->child = graph_new();
    work_t *copy = work_of_steps(&work_of_node(hNode)->child);
    for (size_t i = 0; i < copy->child.count; i++) node_new(object_of(GRAPH, parent->child), copy->child.items[i]);
    list_clear(&copy->child);
    work_release(copy);
  }
  *phGraph = parent->child;
  return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode hNode, CUDA_KERNEL_NODE_PARAMS *nodeParams) {
  ENTER(cuGraphKernelNodeGetParams);
  const work_t *launch = work_of_node(hNode);
  if (launch->kind != WORK_KERNEL) return CUDA_ERROR_INVALID_VALUE;
  *nodeParams = (CUDA_KERNEL_NODE_PARAMS){.func = launch->kernel.function}; /* The backend reads no more. */
  return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetAttribute(CUgraphNode hNode, CUkernelNodeAttrID attr, CUkernelNodeAttrValue *value_out) {
  ENTER(cuGraphKernelNodeGetAttribute);
  const work_t *launch = work_of_node(hNode);
  if (launch->kind != WORK_KERNEL) return CUDA_ERROR_INVALID_VALUE;
  memset(value_out, 0, sizeof *value_out);
  if (attr == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) value_out->cooperative = launch->kernel.attributes.cooperative;
  if (attr == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
    memcpy(&value_out->clusterDim, &launch->kernel.attributes.cluster, sizeof(kedge_dim));
  return CUDA_SUCCESS;
}

CUresult cuGraphMemcpyNodeGetParams(CUgraphNode hNode, CUDA_MEMCPY3D *nodeParams) {
  ENTER(cuGraphMemcpyNodeGetParams);
  const work_t *copy = work_of_node(hNode);
  if (copy->kind != WORK_COPY) return CUDA_ERROR_INVALID_VALUE;
  *nodeParams = (CUDA_MEMCPY3D){.srcMemoryType = CU_MEMORYTYPE_UNIFIED, /* The backend reads only the addresses. */
                                .srcDevice = (uintptr_t)copy->copy.from.data,
                                .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                                .dstDevice = (uintptr_t)copy->copy.to.data};
  return CUDA_SUCCESS;
}

/* Execs ------------------------------------------------------------------------------------------------------- */

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long flags) {
  ENTER_CLAIMING(cuGraphInstantiateWithFlags, hGraph);
  context_current();
  if (flags & ~(unsigned long long)CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY) return CUDA_ERROR_INVALID_VALUE;
  graph_t *source = object_of(GRAPH, hGraph);
  if (source->exec && has_conditional(source)) return CUDA_ERROR_NOT_SUPPORTED;
  work_t *steps = work_of_graph(hGraph);
  if (!conditionals_allow(&steps->child, hGraph)) {
    work_release(steps);
    return CUDA_ERROR_INVALID_VALUE;
  }
  exec_t *made = object_new(EXEC, sizeof *made, NULL);
  made->source = hGraph;
  made->steps = steps;
  source->exec = made->object.handle;
  *phGraphExec = made->object.handle;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
  ENTER_CLAIMING(cuGraphExecDestroy, hGraphExec);
  exec_t *ended = object_of(EXEC, hGraphExec);
  graph_t *source;
  for (size_t cursor = 0; (source = object_next(GRAPH, NULL, &cursor));)
    if (source->exec == hGraphExec) source->exec = NULL;
  work_release(ended->steps);
  op_hold(&ended->last_launch, NULL);
  object_delete(&ended->object);
  return CUDA_SUCCESS;
}

CUresult cuGraphUpload(CUgraphExec hGraphExec, CUstream hStream) {
  ENTER_CLAIMING(cuGraphUpload, hGraphExec);
  object_of(EXEC, hGraphExec);
  stream_in_use(hStream);
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
  ENTER_CLAIMING(cuGraphLaunch, hGraphExec);
  exec_t *launched = object_of(EXEC, hGraphExec);
  op_hold(&launched->last_launch, stream_issue(stream_in_use(hStream), launched->steps, launched->last_launch));
  return CUDA_SUCCESS;
}

/* The exec's copy of the steps of its graph, or of a body within that. */
static const list_t *steps_in_exec(const exec_t *within, CUgraph handle) {
  const graph_t *original = object_of(GRAPH, handle);
  if (!original->around) return &within->steps->child;
  const step_t *node = steps_in_exec(within, original->around)->items[original->node_index];
  return &node->work->conditional.body->child;
}

static CUresult patch(CUgraphExec handle, CUgraphNode node_handle, work_t *fresh) {
  const exec_t *patched = object_of(EXEC, handle);
  const node_t *target = object_of(NODE, node_handle);
  REQUIRE(graph_root(target->object.owner) == patched->source &&
              target->index < steps_in_exec(patched, target->object.owner)->count,
          "the node is not one that the exec was instantiated from");
  step_t *its = steps_in_exec(patched, target->object.owner)->items[target->index];
  if (!work_may_replace(its->work, fresh)) {
    work_release(fresh);
    return CUDA_ERROR_INVALID_VALUE;
  }
  work_keep_attributes(its->work, fresh);
  work_release(its->work);
  its->work = fresh;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec hGraphExec, CUgraphNode hNode,
                                        const CUDA_KERNEL_NODE_PARAMS *nodeParams) {
  ENTER_CLAIMING(cuGraphExecKernelNodeSetParams, hGraphExec);
  work_t *launch;
  CUresult result = kernel_of_launch(nodeParams, &launch);
  return result ? result : patch(hGraphExec, hNode, launch);
}

CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec hGraphExec, CUgraphNode hNode, const CUDA_MEMCPY3D *copyParams,
                                        CUcontext ctx) {
  ENTER_CLAIMING(cuGraphExecMemcpyNodeSetParams, hGraphExec);
  work_t *copy;
  CUresult result = copy_of_node(copyParams, ctx, &copy);
  return result ? result : patch(hGraphExec, hNode, copy);
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec hGraphExec, CUgraphNode hNode, CUgraph childGraph) {
  ENTER_CLAIMING(cuGraphExecChildGraphNodeSetParams, hGraphExec);
  return patch(hGraphExec, hNode, work_of_graph(childGraph));
}
