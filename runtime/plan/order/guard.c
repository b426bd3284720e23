/* guard: in check mode, puts each node that runs the user's code between two operations on the host. The first gives it
 * guarded copies of its views, and the second looks at what it did to them. */
#include "plan/order/order.h"

static uint32_t add_guard(planner_t *planner, uint32_t guarded, op_kind_t kind) {
  const operation_t *op = planner_op(planner, guarded);
  return planner_add_op(
      planner,
      (operation_t){.kind = kind, .node = op->node, .whole = guarded, .uses = op->uses, .memory = MEMORY_PAGEABLE});
}

void pass_guard(planner_t *planner) {
  program_t *program = planner->program;
  if (!planner->machine->guards) return;
  uint32_t edge_count = program->edges.count, *entries = arena_indices(&planner->scratch, program->ops.count);
  indices_t preferred = {0};
  FOR_EACH (index, program->order) {
    if (!op_info(planner_op(planner, *index))->runs_user_code) {
      ARRAY_PUSH(&planner->scratch, preferred, *index);
      continue;
    }
    uint32_t entry = entries[*index] = add_guard(planner, *index, OP_GUARD),
             inspection = add_guard(planner, *index, OP_INSPECT);
    planner_add_edge(planner, &program->edges,
                     (edge_t){.from = entry, .to = *index, .reason = REASON_PART, .propagates_skip = true});
    planner_add_edge(planner, &program->edges,
                     (edge_t){.from = *index, .to = inspection, .reason = REASON_PART, .propagates_skip = true});
    ARRAY_PUSH(&planner->scratch, preferred, inspection);
  }
  for (uint32_t i = 0; i < edge_count; i++) {
    edge_t *edge = planner_edge(planner, i);
    if (entries[edge->from] != NONE) edge->from = entries[edge->from] + 1;
    if (entries[edge->to] != NONE) edge->to = entries[edge->to];
  }
  program->guarded = true;
  sort_program(planner, preferred);
}
