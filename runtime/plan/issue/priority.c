/* urge: marks the launches on the critical path, which then get priority on their device. */
#include "plan/cost.h"
#include "plan/issue/issue.h"

/* An operation is critical if it could slip by less than half an average one. Where most are, priority is no help. */
void pass_priority(planner_t *planner) {
  const program_t *program = planner->program;
  if (program->launches.count < 3) return;
  const double *ranks = cost_ranks(program, planner->machine, &planner->scratch);
  double *ends = SCRATCH(planner, double, program->ops.count),
         *paths = SCRATCH(planner, double, program->launches.count);
  double longest = 0, total = 0;
  FOR_EACH (index, program->order) {
    const operation_t *op = planner_op(planner, *index);
    double start = 0, cost = cost_of_op(program, planner->machine, op);
    FOR_RANGE (i, op->edges) start = MAX(start, ends[planner_edge(planner, i)->from]);
    ends[*index] = start + cost;
    longest = MAX(longest, start + ranks[*index]);
    total += cost;
    if (op_info(op)->side == RUNS_ON_DEVICE)
      if (op->launch != NONE) paths[op->launch] = MAX(paths[op->launch], start + ranks[*index]);
  }
  double critical = longest - total / program->ops.count / 2;
  uint32_t computing = 0, high_priority = 0;
  for (uint32_t i = 0; i < program->launches.count; i++)
    computing += paths[i] > 0, high_priority += paths[i] > critical;
  for (uint32_t i = 0; high_priority <= computing / 2 && i < program->launches.count; i++)
    program->launches.items[i].high_priority = paths[i] > critical;
}
