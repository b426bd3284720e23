/* Conditional nodes and their handles, as CUDA 12.4 has them: an "if" with no "else", and a "while". */
#include "driver.h"

typedef struct {
  object_t object; /* owned by its graph */
  CUcontext context;
  bool has_node;
  bool is_set, value; /* It has no default, so a kernel must set it before each time that its node looks at it. */
} condition_t;

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle *pHandle_out, CUgraph hGraph, CUcontext ctx,
                                        unsigned defaultLaunchValue, unsigned flags) {
  ENTER_CLAIMING(cuGraphConditionalHandleCreate, hGraph);
  REQUIRE(!defaultLaunchValue && !flags, "the double has no default values");
  REQUIRE(graph_root(hGraph) == hGraph, "the double has handles only in the outermost graph");
  object_of(CONTEXT, ctx);
  condition_t *made = object_new(CONDITION, sizeof *made, hGraph);
  made->context = ctx;
  *pHandle_out = (uintptr_t)made->object.handle;
  return CUDA_SUCCESS;
}

void conditions_delete(CUgraph owner) {
  object_t *ended;
  for (size_t cursor = 0; (ended = object_next(CONDITION, owner, &cursor));) object_delete(ended);
}

CUresult cuGraphAddNode(CUgraphNode *phGraphNode, CUgraph hGraph, const CUgraphNode *dependencies,
                        const CUgraphEdgeData *dependencyData, size_t numDependencies, CUgraphNodeParams *nodeParams) {
  ENTER_CLAIMING(cuGraphAddNode, hGraph);
  REQUIRE(nodeParams->type == CU_GRAPH_NODE_TYPE_CONDITIONAL && !dependencyData,
          "the double adds only conditional nodes so");
  CUDA_CONDITIONAL_NODE_PARAMS *given = &nodeParams->conditional;
  for (size_t i = sizeof *given; i < sizeof nodeParams->reserved1; i++)
    REQUIRE(!((const char *)nodeParams->reserved1)[i], "an unused byte of the parameters is not zero");
  condition_t *condition = object_of(CONDITION, address_of(given->handle));
  if (given->size != 1 || given->type > CU_GRAPH_COND_TYPE_WHILE || condition->has_node ||
      condition->context != given->ctx || condition->object.owner != graph_root(hGraph))
    return CUDA_ERROR_INVALID_VALUE;
  condition->has_node = true;
  work_t *added = work_new(WORK_CONDITIONAL, given->ctx);
  added->conditional.handle = condition->object.handle;
  added->conditional.repeats = given->type == CU_GRAPH_COND_TYPE_WHILE;
  added->conditional.graph = graph_new_body(hGraph);
  given->phGraph_out = &added->conditional.graph;
  return graph_add_node(phGraphNode, hGraph, dependencies, numDependencies, added);
}

/* Steps come after those that they follow, so one pass in each direction finds all that are ordered with this one. */
static bool runs_alone(const list_t *steps, size_t index) {
  bool *is_ordered = zeroed(steps->count * sizeof *is_ordered), is_alone = true;
  is_ordered[index] = true;
  for (size_t i = index + 1; i < steps->count; i++) {
    const step_t *step = steps->items[i];
    for (size_t j = 0; j < step->after_count; j++) is_ordered[i] |= is_ordered[step->after[j]];
  }
  for (size_t i = index + 1; i--;) {
    const step_t *step = steps->items[i];
    for (size_t j = 0; is_ordered[i] && j < step->after_count; j++) is_ordered[step->after[j]] = true;
  }
  for (size_t i = 0; i < steps->count; i++) is_alone &= is_ordered[i];
  free(is_ordered);
  return is_alone;
}

static bool has_kernel(const list_t *steps) {
  for (size_t i = 0; i < steps->count; i++)
    if (((const step_t *)steps->items[i])->work->kind == WORK_KERNEL) return true;
  return false;
}

/* CUDA allows both of these, but a real driver has hung on a graph that had both. */
static void refuse_risky_shape(const list_t *steps, size_t conditional) {
  const work_t *does = ((const step_t *)steps->items[conditional])->work;
  REQUIRE(runs_alone(steps, conditional), "a conditional node may run beside another node of its graph");
  REQUIRE(has_kernel(&does->conditional.body->child), "a conditional node's body has no kernel");
}

/* `body_context` is NULL outside any body. */
static bool steps_are_allowed(const list_t *steps, CUcontext body_context) {
  for (size_t i = 0; i < steps->count; i++) {
    const work_t *does = ((const step_t *)steps->items[i])->work;
    bool needs_host = does->kind == WORK_WORDS || does->kind == WORK_RECORD || does->kind == WORK_WAIT;
    if (body_context && (needs_host || (does->context && does->context != body_context))) return false;
    REQUIRE(!body_context || does->kind != WORK_COPY || !copy_leaves_context(does),
            "a conditional node copies memory of another context, on which a real driver has hung or faulted");
    if (does->kind == WORK_CHILD && !steps_are_allowed(&does->child, body_context)) return false;
    if (does->kind != WORK_CONDITIONAL) continue;
    if (!steps_are_allowed(&does->conditional.body->child, does->context)) return false;
    refuse_risky_shape(steps, i);
  }
  return true;
}

bool conditionals_allow(const list_t *steps, CUgraph instantiated) {
  const condition_t *condition;
  for (size_t cursor = 0; (condition = object_next(CONDITION, instantiated, &cursor));)
    if (!condition->has_node) return false;
  return steps_are_allowed(steps, NULL);
}

void condition_set(uint64_t handle, unsigned value, CUcontext setter) {
  condition_t *condition = object_of(CONDITION, address_of(handle));
  REQUIRE(condition->context == setter, "a kernel sets a conditional handle of another context");
  condition->is_set = true;
  condition->value = value;
}

bool conditional_runs_body(const work_t *node, bool has_run) {
  if (has_run && !node->conditional.repeats) return false;
  condition_t *condition = object_of(CONDITION, node->conditional.handle);
  REQUIRE(condition->is_set, "a conditional node comes before the kernel that sets its handle");
  condition->is_set = false;
  return condition->value;
}
