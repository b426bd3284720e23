/* In check mode, the guard pass puts each operation that runs the user's code between two host operations. The guard
 * before it copies its views into sandboxes, and the inspection after it looks at what it did to them. */
#include "plan/order/order.h"

typedef struct {
  uint32_t guard, inspection;
} checks_t;

static uint32_t add_check(planner_t *planner, uint32_t checked, op_kind_t kind) {
  const operation_t *op = planner_op(planner, checked);
  return planner_add_op(planner, (operation_t){.kind = kind,
                                               .node = op->node,
                                               .whole = checked,
                                               .uses = op->uses,
                                               .memory = MEMORY_PAGEABLE,
                                               .cancellable = kind == OP_GUARD && op->cancellable});
}

void pass_guard(planner_t *planner) {
  program_t *program = planner->program;
  if (!planner->machine->guards) return;
  const uint32_t old_edge_count = program->edges.count;
  checks_t *checks = SCRATCH(planner, checks_t, program->ops.count);
  indices_t preferred = {0};
  FOR_EACH (index, program->order) {
    /* An operation without checks stands for both, so its edges stay as they are. */
    checks_t around = {*index, *index};
    if (op_info(planner_op(planner, *index))->runs_user_code) {
      around.guard = add_check(planner, *index, OP_GUARD);
      around.inspection = add_check(planner, *index, OP_INSPECT);
      planner_add_part_edge(planner, around.guard, *index);
      planner_add_part_edge(planner, *index, around.inspection);
    }
    checks[*index] = around;
    ARRAY_PUSH(&planner->scratch, preferred, around.inspection);
  }
  for (uint32_t i = 0; i < old_edge_count; i++) {
    edge_t *edge = planner_edge(planner, i);
    edge->from = checks[edge->from].inspection;
    edge->to = checks[edge->to].guard;
  }
  program->guarded = true;
  sort_program(planner, preferred);
}
