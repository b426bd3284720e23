/* The priority pass finds the kernels and enqueue nodes on the critical path, by the cost model. Their launches get
 * lanes of high priority, so that a device prefers them to work that can wait. */
#include "plan/cost.h"
#include "plan/issue/issue.h"
#include "plan/tuning.h"

void pass_priority(planner_t *planner) {
  const program_t *program = planner->program;
  if (program->launches.count < 3) return;
  /* An operation's entry is its own cost until the walk below reaches it. */
  double *earliest_finish = SCRATCH(planner, double, program->ops.count);
  const double *ranks = cost_ranks(program, planner->machine, &planner->scratch, earliest_finish);
  /* For each launch that computes, the cost of the longest path through it. For any other launch, 0. */
  double *longest_through = SCRATCH(planner, double, program->launches.count);
  double critical_path = 0, total_cost = 0;
  FOR_EACH (index, program->order) {
    const operation_t *op = planner_op(planner, *index);
    double start = 0;
    FOR_RANGE (i, op->edges) start = MAX(start, earliest_finish[planner_edge(planner, i)->from]);
    double cost = earliest_finish[*index];
    double path = start + ranks[*index];
    earliest_finish[*index] = start + cost;
    critical_path = MAX(critical_path, path);
    total_cost += cost;
    if (op->launch != NONE && op_info(op)->runs_user_code)
      longest_through[op->launch] = MAX(longest_through[op->launch], path);
  }

  double threshold = critical_path - CRITICAL_SLACK * (total_cost / program->ops.count);
  uint32_t computing = 0, critical = 0;
  for (uint32_t i = 0; i < program->launches.count; i++) {
    if (longest_through[i] > 0) computing++;
    if (longest_through[i] > threshold) critical++;
  }
  if (critical > computing / 2) return; /* Priority does not help if most launches have it. */
  for (uint32_t i = 0; i < program->launches.count; i++)
    program->launches.items[i].high_priority = longest_through[i] > threshold;
}
