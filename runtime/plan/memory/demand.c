#include "plan/memory/demand.h"

#include "plan/order/order.h"

/* Clears the flag of the last operation that writes each replica of a buffer with a home. */
static void demand_last_writes(planner_t *planner, bool *can_wait) {
  const program_t *program = planner->program;
  bool *written_later = SCRATCH(planner, bool, program->replicas.count);
  for (uint32_t position = program->order.count; position--;) {
    uint32_t op = program->order.items[position];
    FOR_RANGE (i, planner_op(planner, op)->uses) {
      const view_use_t *use = planner_use(planner, i);
      if (!(use->mode & MODE_WRITE) || use->replica == NONE || written_later[use->replica]) continue;
      written_later[use->replica] = true;
      if (planner_homes(planner, use->buffer).count) can_wait[op] = false;
    }
  }
}

void sort_by_demand(planner_t *planner, demand_t demand) {
  const program_t *program = planner->program;
  bool *can_wait = SCRATCH(planner, bool, program->ops.count);
  FOR_EACH (edge, program->edges)
    if (edge->propagates_skip) can_wait[edge->from] = true;
  if (demand == DEMAND_OF_RESULTS) demand_last_writes(planner, can_wait);
  indices_t results = {0};
  FOR_EACH (op, program->order)
    if (!can_wait[*op]) ARRAY_PUSH(&planner->scratch, results, *op);
  sort_program(planner, results);
}

indices_t order_save(planner_t *planner) {
  indices_t saved = planner->program->order;
  ARRAY_COPY(&planner->scratch, saved);
  return saved;
}

void order_restore(planner_t *planner, indices_t saved) {
  for (uint32_t i = 0; i < saved.count; i++) planner->program->order.items[i] = saved.items[i];
}
