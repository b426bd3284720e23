/* Reads the capture of an enqueue node's work, to tell whether a replay can be patched with it, and whether a device
 * loop can have it. */
#include "backend/cuda/slot.h"

#include <stdlib.h>

static bool attributes_alike(cuda_scope_t *scope, CUgraphNode built, CUgraphNode fresh) {
  static const CUlaunchAttributeID ATTRIBUTES[] = {CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW,
                                                   CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                                                   CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                                   CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
                                                   CU_LAUNCH_ATTRIBUTE_PRIORITY,
                                                   CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP,
                                                   CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN};
  for (size_t i = 0; i < COUNT_OF(ATTRIBUTES); i++) {
    CUlaunchAttributeValue before = {.pad = {0}}, now = {.pad = {0}};
    (void)CUDA(scope, cuGraphKernelNodeGetAttribute, built, ATTRIBUTES[i], &before);
    (void)CUDA(scope, cuGraphKernelNodeGetAttribute, fresh, ATTRIBUTES[i], &now);
    if (memcmp(before.pad, now.pad, sizeof now.pad) != 0) return false;
  }
  return true;
}

/* A patch may change the function, unless the two were compiled for different clusters. */
static bool functions_alike(cuda_scope_t *scope, CUgraphNode built, CUgraphNode fresh) {
  CUDA_KERNEL_NODE_PARAMS before = {0}, now = {0};
  (void)CUDA(scope, cuGraphKernelNodeGetParams, built, &before);
  (void)CUDA(scope, cuGraphKernelNodeGetParams, fresh, &now);
  if (before.func == now.func) return before.func || before.kern == now.kern;
  if (!before.func || !now.func) return false;
  kedge_dim cluster_before = cuda_compiled_cluster(scope, before.func);
  kedge_dim cluster_now = cuda_compiled_cluster(scope, now.func);
  return memcmp(&cluster_before, &cluster_now, sizeof cluster_now) == 0;
}

static bool nodes_alike(cuda_scope_t *scope, CUgraphNode built, CUgraphNode fresh) {
  CUgraphNodeType before, now;
  if (!CUDA(scope, cuGraphNodeGetType, built, &before) || !CUDA(scope, cuGraphNodeGetType, fresh, &now) ||
      before != now)
    return false;
  if (now == CU_GRAPH_NODE_TYPE_KERNEL)
    return attributes_alike(scope, built, fresh) && functions_alike(scope, built, fresh);
  if (now != CU_GRAPH_NODE_TYPE_GRAPH) return true;
  CUgraph built_child, fresh_child;
  return CUDA(scope, cuGraphChildGraphNodeGetGraph, built, &built_child) &&
         CUDA(scope, cuGraphChildGraphNodeGetGraph, fresh, &fresh_child) &&
         captures_patch_alike(scope, built_child, fresh_child);
}

/* A graph's nodes, and the kinds of its edges, in the order in which they were captured. */
typedef struct {
  size_t node_count, edge_count;
  CUgraphNode *nodes; /* followed by both ends of each edge */
  CUgraphEdgeData *edges;
} graph_listing_t;

static graph_listing_t list_graph(cuda_scope_t *scope, CUgraph graph) {
  graph_listing_t list = {0};
  (void)CUDA(scope, cuGraphGetNodes, graph, NULL, &list.node_count);
  (void)CUDA(scope, cuGraphGetEdges, graph, NULL, NULL, NULL, &list.edge_count);
  list.nodes = cuda_calloc(scope, list.node_count + 2 * list.edge_count, sizeof(CUgraphNode));
  list.edges = cuda_calloc(scope, list.edge_count, sizeof(CUgraphEdgeData));
  if (list.node_count) (void)CUDA(scope, cuGraphGetNodes, graph, list.nodes, &list.node_count);
  if (list.edge_count)
    (void)CUDA(scope, cuGraphGetEdges, graph, list.nodes + list.node_count,
               list.nodes + list.node_count + list.edge_count, list.edges, &list.edge_count);
  return list;
}

static void free_listing(graph_listing_t list) {
  free(list.nodes);
  free(list.edges);
}

/* The driver refuses a patch with another topology. It accepts one with other launch attributes, and keeps the old. */
bool captures_patch_alike(cuda_scope_t *scope, CUgraph built, CUgraph fresh) {
  graph_listing_t before = list_graph(scope, built), now = list_graph(scope, fresh);
  bool alike = before.edges && now.edges && before.node_count == now.node_count &&
               before.edge_count == now.edge_count &&
               memcmp(before.edges, now.edges, now.edge_count * sizeof(CUgraphEdgeData)) == 0;
  for (size_t i = 0; alike && i < now.node_count; i++) alike = nodes_alike(scope, before.nodes[i], now.nodes[i]);
  free_listing(before);
  free_listing(now);
  return alike && !scope->result;
}

static bool node_leaves_context(cuda_scope_t *scope, CUgraphNode node) { /* NOLINT(misc-no-recursion): as captured */
  CUgraphNodeType type;
  CUgraph child;
  CUDA_MEMCPY3D copy;
  if (!CUDA(scope, cuGraphNodeGetType, node, &type)) return false;
  if (type == CU_GRAPH_NODE_TYPE_GRAPH)
    return CUDA(scope, cuGraphChildGraphNodeGetGraph, node, &child) && capture_leaves_context(scope, child);
  return type == CU_GRAPH_NODE_TYPE_MEMCPY && CUDA(scope, cuGraphMemcpyNodeGetParams, node, &copy) &&
         cuda_copy_leaves_context(scope, &copy);
}

bool capture_leaves_context(cuda_scope_t *scope, CUgraph captured) { /* NOLINT(misc-no-recursion): likewise */
  graph_listing_t list = list_graph(scope, captured);
  bool leaves = false;
  for (size_t i = 0; list.nodes && !leaves && i < list.node_count; i++)
    leaves = node_leaves_context(scope, list.nodes[i]);
  free_listing(list);
  return leaves;
}
