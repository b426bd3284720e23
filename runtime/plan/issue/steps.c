/* steps: the graph that the executor counts dependencies over. Its steps are host operations, segments, and the marks
 * that the host waits for. */
#include "plan/issue/issue.h"

typedef struct {
  uint32_t from, to;
} pair_t;
typedef ARRAY(pair_t) pairs_t;

typedef struct {
  planner_t *planner;
  uint32_t *mark_step; /* each launch */
  pairs_t next, cross_run, carried_marks;
} stepper_t;

static uint32_t add_step(planner_t *planner, step_kind_t kind, uint32_t target) {
  return ARRAY_PUSH(planner->keep, planner->program->steps, (step_t){.kind = kind, .target = target});
}

static void add_pair(stepper_t *state, pairs_t *list, uint32_t from, uint32_t to) {
  ARRAY_PUSH(&state->planner->scratch, *list, (pair_t){from, to});
}

/* Segments are the first steps, so they share their numbers. */
static uint32_t step_of(const operation_t *op) { return op->segment == NONE ? op->step : op->segment; }

/* The host must see device work end. A device only needs it launched, and then waits for its mark. */
static uint32_t step_awaited(stepper_t *state, const edge_t *by) {
  const operation_t *from = planner_op(state->planner, by->from), *to = planner_op(state->planner, by->to);
  if (from->segment == NONE || to->segment != NONE) return step_of(from);
  uint32_t *mark = &state->mark_step[from->launch];
  if (*mark == NONE)
    add_pair(state, &state->next, from->segment, *mark = add_step(state->planner, STEP_MARK, from->launch));
  return *mark;
}

/* Puts the pairs' ends in `links`, each once, and returns their range for each of `count` starts. */
static range_t *group(planner_t *planner, pairs_t list, uint32_t count, uint32_t end_count) {
  indices_t *links = &planner->program->links;
  range_t *groups = SCRATCH(planner, range_t, count);
  uint32_t *heads = arena_indices(&planner->scratch, count), *tails = SCRATCH(planner, uint32_t, list.count);
  uint32_t *seen_from = arena_indices(&planner->scratch, list.count ? end_count : 0);
  for (uint32_t i = list.count; i--;) tails[i] = heads[list.items[i].from], heads[list.items[i].from] = i;
  for (uint32_t from = 0; from < count; from++) {
    groups[from].first = links->count;
    for (uint32_t i = heads[from]; i != NONE; i = tails[i]) {
      /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): `heads` holds only indices of pairs */
      if (seen_from[list.items[i].to] == from) continue;
      seen_from[list.items[i].to] = from;
      ARRAY_PUSH(planner->keep, *links, list.items[i].to);
    }
    groups[from].count = links->count - groups[from].first;
  }
  return groups;
}

static void find_pairs(stepper_t *state) {
  const planner_t *planner = state->planner;
  FOR_EACH (each, planner->program->edges) {
    uint32_t from = step_awaited(state, each), to = step_of(planner_op(planner, each->to));
    if (from != to) add_pair(state, &state->next, from, to);
  }
  FOR_EACH (each, planner->program->cross_run) {
    const operation_t *from = planner_op(planner, each->from), *to = planner_op(planner, each->to);
    add_pair(state, &state->cross_run, step_awaited(state, each), step_of(to));
    if (from->segment != NONE && to->segment != NONE) add_pair(state, &state->carried_marks, to->segment, from->launch);
  }
}

void pass_steps(planner_t *planner) {
  program_t *program = planner->program;
  stepper_t state = {.planner = planner, .mark_step = arena_indices(&planner->scratch, program->launches.count)};
  for (uint32_t i = 0; i < program->segments.count; i++) add_step(planner, STEP_SEGMENT, i);
  FOR_EACH (index, program->order) {
    operation_t *op = planner_op(planner, *index);
    if (op->segment != NONE) continue;
    op->step = add_step(planner, STEP_HOST, *index);
    program->has_host_work |= op->kind != OP_JOIN || op_has_on_skip(program, op);
  }
  find_pairs(&state);

  uint32_t count = program->steps.count;
  const range_t *next = group(planner, state.next, count, count),
                *cross_run = group(planner, state.cross_run, count, count);
  const range_t *marks = group(planner, state.carried_marks, program->segments.count, program->launches.count);
  for (uint32_t i = 0; i < count; i++) {
    program->steps.items[i].next = next[i];
    program->steps.items[i].cross_run = cross_run[i];
    FOR_RANGE (j, next[i]) program->steps.items[program->links.items[j]].needs++;
    if (i < program->segments.count) program->segments.items[i].cross_run = marks[i];
  }
}
