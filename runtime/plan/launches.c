/* launches: lists each segment's device work as launches, and finds what each needs and who watches it. */
#include "plan/planner.h"

/* Device operations by segment, and within one in the program's order. */
static indices sort_by_segment(planner *planner) {
  const program *program = planner->program;
  uint32_t *starts = SCRATCH(planner, uint32_t, program->segments.count + 1);
  FOR_EACH (op, program->ops)
    if (op->segment != NONE) starts[op->segment + 1]++;
  for (uint32_t i = 0; i < program->segments.count; i++) starts[i + 1] += starts[i];
  indices sorted = {SCRATCH(planner, uint32_t, starts[program->segments.count]), starts[program->segments.count], 0};
  FOR_EACH (index, program->order)
    if (planner_op(planner, *index)->segment != NONE)
      sorted.items[starts[planner_op(planner, *index)->segment]++] = *index;
  return sorted;
}

static void add_launch(planner *planner, const uint32_t *members, uint32_t count, uint32_t *needed_by) {
  program *program = planner->program;
  const operation *first = planner_op(planner, members[0]);
  uint32_t index = program->launches.count;
  launch made = {.members = {program->links.count, count},
                 .segment = first->segment,
                 .event = NONE,
                 .device = first->memory,
                 .sink = true,
                 .varies = inputs_write(program, first, NULL, NULL) > 0};
  for (uint32_t i = 0; i < count; i++) ARRAY_PUSH(planner->keep, program->links, members[i]);

  made.needs.first = program->links.count;
  for (uint32_t i = 0; i < count; i++) {
    planner_op(planner, members[i])->launch = index;
    FOR_RANGE (j, planner_op(planner, members[i])->edges) {
      uint32_t needed = planner_op(planner, planner_edge(planner, j)->from)->launch;
      if (needed == NONE || needed_by[needed] == index) continue;
      needed_by[needed] = index;
      ARRAY_PUSH(planner->keep, program->links, needed);
      program->launches.items[needed].sink = false;
      program->launches.items[needed].marked |= program->launches.items[needed].segment != made.segment;
    }
  }
  made.needs.count = program->links.count - made.needs.first;
  range *siblings = &program->segments.items[made.segment].launches;
  if (!siblings->count++) siblings->first = index;
  ARRAY_PUSH(planner->keep, program->launches, made);
}

static launch *launch_of(const planner *planner, uint32_t op) {
  uint32_t index = planner_op(planner, op)->launch;
  return index == NONE ? NULL : &planner->program->launches.items[index];
}

void pass_launches(planner *planner) {
  const program *program = planner->program;
  indices sorted = sort_by_segment(planner);
  uint32_t *needed_by = arena_indices(&planner->scratch, sorted.count);
  FOR_EACH (index, sorted) add_launch(planner, index, 1, needed_by);

  FOR_EACH (each, program->edges) {
    launch *watched = planner_op(planner, each->to)->launch == NONE ? launch_of(planner, each->from) : NULL;
    if (watched) watched->marked = true, watched->sink = false;
  }
  FOR_EACH (each, program->carried)
    if (launch_of(planner, each->from)) launch_of(planner, each->from)->marked = true;
}
