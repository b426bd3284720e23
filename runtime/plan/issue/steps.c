/* The steps pass makes the small graph that the executor counts dependencies in. Its steps are the host operations, the
 * segments, and the marks that the host waits for. For a kernel, then a callback, then another kernel, it is:
 *
 *   issue segment 0 -> see the first kernel's mark -> run the callback -> issue segment 1 */
#include "plan/issue/issue.h"

typedef struct {
  uint32_t from, to;
} pair_t;
typedef ARRAY(pair_t) pairs_t;

typedef struct {
  planner_t *planner;
  uint32_t *mark_step;     /* for each launch; NONE until the host is found to wait for it */
  pairs_t next;            /* from a step to a step of the same run */
  pairs_t cross_run;       /* from a step to a step of the next run */
  pairs_t cross_run_marks; /* from a segment to a launch of the previous run that it waits for on the device */
} step_graph_t;

static uint32_t add_step(planner_t *planner, step_kind_t kind, uint32_t target) {
  return ARRAY_PUSH(planner->keep, planner->program->steps, (step_t){.kind = kind, .target = target});
}

static void add_pair(step_graph_t *graph, pairs_t *pairs, uint32_t from, uint32_t to) {
  ARRAY_PUSH(&graph->planner->scratch, *pairs, (pair_t){from, to});
}

/* A segment's step has the segment's index. */
static uint32_t step_of(const operation_t *op) { return op->segment == NONE ? op->step : op->segment; }

/* Returns the step that the end of an edge must wait for. Host work must see device work finish, which takes a mark
 * step. Device work only needs earlier device work to have been issued, since it then waits for an event. */
static uint32_t awaited_step(step_graph_t *graph, const edge_t *edge) {
  const operation_t *from = planner_op(graph->planner, edge->from), *to = planner_op(graph->planner, edge->to);
  if (from->segment == NONE || to->segment != NONE) return step_of(from);
  uint32_t *mark = &graph->mark_step[from->launch];
  if (*mark == NONE) {
    *mark = add_step(graph->planner, STEP_MARK, from->launch);
    add_pair(graph, &graph->next, from->segment, *mark);
  }
  return *mark;
}

static void find_pairs(step_graph_t *graph) {
  const planner_t *planner = graph->planner;
  FOR_EACH (edge, planner->program->edges) {
    uint32_t to = step_of(planner_op(planner, edge->to));
    if (planner_op(planner, edge->from)->segment != to) add_pair(graph, &graph->next, awaited_step(graph, edge), to);
  }
  FOR_EACH (edge, planner->program->cross_run) {
    const operation_t *from = planner_op(planner, edge->from), *to = planner_op(planner, edge->to);
    add_pair(graph, &graph->cross_run, awaited_step(graph, edge), step_of(to));
    if (from->segment != NONE && to->segment != NONE)
      add_pair(graph, &graph->cross_run_marks, to->segment, from->launch);
  }
}

/* Turns pairs into adjacency lists without repeats, in the program's `links`. Returns the range of each `from`. */
static const range_t *to_adjacency_lists(planner_t *planner, pairs_t pairs, uint32_t from_count, uint32_t to_count) {
  uint32_t *first_pair = arena_indices(&planner->scratch, from_count);
  uint32_t *next_pair = SCRATCH(planner, uint32_t, pairs.count);
  for (uint32_t i = pairs.count; i--;) {
    next_pair[i] = first_pair[pairs.items[i].from];
    first_pair[pairs.items[i].from] = i;
  }
  indices_t *links = &planner->program->links;
  range_t *ranges = SCRATCH(planner, range_t, from_count);
  uint32_t *last_listed_by = arena_indices(&planner->scratch, pairs.count ? to_count : 0);
  for (uint32_t from = 0; from < from_count; from++) {
    ranges[from].first = links->count;
    for (uint32_t i = first_pair[from]; i != NONE; i = next_pair[i]) {
      /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): `first_pair` has only indices of pairs */
      uint32_t to = pairs.items[i].to;
      if (last_listed_by[to] == from) continue;
      last_listed_by[to] = from;
      ARRAY_PUSH(planner->keep, *links, to);
    }
    ranges[from].count = links->count - ranges[from].first;
  }
  return ranges;
}

void pass_steps(planner_t *planner) {
  program_t *program = planner->program;
  step_graph_t graph = {.planner = planner, .mark_step = arena_indices(&planner->scratch, program->launches.count)};
  for (uint32_t i = 0; i < program->segments.count; i++) add_step(planner, STEP_SEGMENT, i);
  FOR_EACH (index, program->order) {
    operation_t *op = planner_op(planner, *index);
    if (op->segment != NONE) continue;
    op->step = add_step(planner, STEP_HOST, *index);
    bool is_idle = op->kind == OP_JOIN ? !op->dormant && !op_has_on_skip(program, op) : op_only_counts(op);
    if (!is_idle) program->has_host_work = true;
  }
  find_pairs(&graph);

  uint32_t step_count = program->steps.count;
  const range_t *next = to_adjacency_lists(planner, graph.next, step_count, step_count);
  const range_t *cross_run = to_adjacency_lists(planner, graph.cross_run, step_count, step_count);
  const range_t *marks =
      to_adjacency_lists(planner, graph.cross_run_marks, program->segments.count, program->launches.count);
  for (uint32_t i = 0; i < step_count; i++) {
    program->steps.items[i].next = next[i];
    program->steps.items[i].cross_run = cross_run[i];
    FOR_RANGE (j, next[i]) program->steps.items[program->links.items[j]].needs++;
  }
  for (uint32_t i = 0; i < program->segments.count; i++) program->segments.items[i].cross_run = marks[i];
}
