#include "verify/happens_before.h"

/* Points ----------------------------------------------------------------------------------------------------------- */

static uint32_t op_point(const happens_before_t *order, uint32_t run, uint32_t op) {
  return run * order->points_per_run + op;
}
static uint32_t launch_start(const happens_before_t *order, uint32_t run, uint32_t index) {
  return op_point(order, run, order->program->ops.count) + 2 * index;
}
static uint32_t launch_end(const happens_before_t *order, uint32_t run, uint32_t index) {
  return launch_start(order, run, index) + 1;
}
static uint32_t step_point(const happens_before_t *order, uint32_t run, uint32_t index) {
  const step_t *step = &order->program->steps.items[index];
  return step->kind == STEP_HOST ? op_point(order, run, step->target)
                                 : launch_start(order, run, order->program->launches.count) + index;
}
static uint32_t end_point(const happens_before_t *order, uint32_t run) { return (run + 1) * order->points_per_run - 1; }

/* Building --------------------------------------------------------------------------------------------------------- */

/* Does nothing if `before` is NONE. */
static void add_edge(happens_before_t *order, uint32_t before, uint32_t after) {
  if (before != NONE)
    order->predecessors[after] = list_push(order->arena, &order->cells, before, order->predecessors[after]);
}

static const launch_t *launch_at(const happens_before_t *order, uint32_t index) {
  return &order->program->launches.items[index];
}

static bool links_contain(const happens_before_t *order, range_t links, uint32_t to) {
  FOR_RANGE (i, links)
    if (order->program->links.items[i] == to) return true;
  return false;
}

/* Returns the point that a wait for a launch's mark follows, or NONE. A wait refers to whoever recorded the event last,
 * so a mark counts only if no other launch records its event. The caller checks that the launch is issued before the
 * wait. */
static uint32_t marked_end(const happens_before_t *order, uint32_t run, uint32_t index, const uint32_t *recorders) {
  const launch_t *recorder = launch_at(order, index);
  return recorder->marked && recorder->event != NONE && recorders[recorder->event] == 1 ? launch_end(order, run, index)
                                                                                        : NONE;
}

static void add_steps(happens_before_t *order, uint32_t run, const uint32_t *recorders) {
  const program_t *program = order->program;
  uint32_t *counted = ARENA_NEW(order->arena, uint32_t, program->steps.count);
  for (uint32_t index = 0; index < program->steps.count; index++) {
    const step_t *step = &program->steps.items[index];
    FOR_RANGE (i, step->next) {
      add_edge(order, step_point(order, run, index), step_point(order, run, program->links.items[i]));
      counted[program->links.items[i]]++;
    }
    if (run > 0)
      FOR_RANGE (i, step->cross_run)
        add_edge(order, step_point(order, 0, index), step_point(order, run, program->links.items[i]));
    if (!step->next.count) add_edge(order, step_point(order, run, index), end_point(order, run));
    if (step->kind == STEP_MARK && step->needs)
      add_edge(order, marked_end(order, run, step->target, recorders), step_point(order, run, index));
  }
  for (uint32_t index = 0; index < program->steps.count; index++)
    if (counted[index] != program->steps.items[index].needs)
      VERIFY_FAIL(order->arena, "step %u counts %u steps before it, and has %u", index,
                  program->steps.items[index].needs, counted[index]);
}

/* The state of a backend as it issues one run's segments in turn. */
typedef struct {
  uint32_t run, segment;
  bool replayed;
  const uint32_t *recorders; /* for each event, how many launches record it */
  uint32_t *latest_record;   /* for each event, the launch that recorded it last */
  uint32_t *lane_tail;       /* for each lane, its last launch */
  uint32_t *issued_before;   /* for each segment, the last segment that was found to be issued directly after it */
} issue_t;

/* A wait for a launch of the previous run counts only if a step makes sure that its segment was issued first. */
static void add_cross_run_waits(happens_before_t *order, const issue_t *issue, uint32_t start) {
  const program_t *program = order->program;
  if (!issue->run) return;
  FOR_RANGE (i, program->segments.items[issue->segment].cross_run) {
    uint32_t index = program->links.items[i];
    if (links_contain(order, program->steps.items[launch_at(order, index)->segment].cross_run, issue->segment))
      add_edge(order, marked_end(order, 0, index, issue->recorders), start);
  }
}

static void add_wait(happens_before_t *order, const issue_t *issue, uint32_t needed, uint32_t start) {
  const launch_t *recorder = launch_at(order, needed);
  if (recorder->segment != issue->segment) {
    if (issue->issued_before[recorder->segment] == issue->segment)
      add_edge(order, marked_end(order, issue->run, needed, issue->recorders), start);
  } else if (issue->replayed) {
    add_edge(order, launch_end(order, issue->run, needed), start);
  } else if (recorder->event != NONE && issue->latest_record[recorder->event] != NONE) {
    add_edge(order, launch_end(order, issue->run, issue->latest_record[recorder->event]), start);
  }
}

static void add_launch(happens_before_t *order, const issue_t *issue, uint32_t index) {
  const program_t *program = order->program;
  const launch_t *launch = launch_at(order, index);
  uint32_t start = launch_start(order, issue->run, index), end = launch_end(order, issue->run, index);
  uint32_t tail = issue->lane_tail[launch->lane];
  add_edge(order, step_point(order, issue->run, issue->segment), start);
  if (!issue->replayed && tail != NONE && launch_at(order, tail)->segment == issue->segment)
    add_edge(order, launch_end(order, issue->run, tail), start);
  if (issue->replayed || launch->opens_lane) add_cross_run_waits(order, issue, start);
  range_t awaited = issue->replayed ? launch->needs : launch->waits;
  FOR_RANGE (i, awaited) add_wait(order, issue, program->links.items[i], start);
  FOR_RANGE (i, launch->members) {
    add_edge(order, start, op_point(order, issue->run, program->links.items[i]));
    add_edge(order, op_point(order, issue->run, program->links.items[i]), end);
  }
  if (launch->sink) add_edge(order, end, end_point(order, issue->run));
  issue->lane_tail[launch->lane] = index;
  if (launch->event == NONE) return;
  uint32_t earlier = issue->latest_record[launch->event];
  if (earlier != NONE && launch_at(order, earlier)->segment != issue->segment)
    VERIFY_FAIL(order->arena, "two segments record event %u", launch->event);
  if (program->events.items[launch->event] != launch->device ||
      program->lanes.items[launch->lane].device != launch->device)
    VERIFY_FAIL(order->arena, "launch %u has a lane or an event of another device", index);
  issue->latest_record[launch->event] = index;
}

static void add_run(happens_before_t *order, uint32_t run, bool replayed) {
  const program_t *program = order->program;
  uint32_t *recorders = ARENA_NEW(order->arena, uint32_t, program->events.count);
  FOR_EACH (launch, program->launches)
    if (launch->event != NONE) recorders[launch->event]++;
  add_steps(order, run, recorders);
  issue_t issue = {.run = run,
                   .replayed = replayed,
                   .recorders = recorders,
                   .latest_record = arena_indices(order->arena, program->events.count),
                   .lane_tail = arena_indices(order->arena, program->lanes.count),
                   .issued_before = arena_indices(order->arena, program->segments.count)};
  for (; issue.segment < program->segments.count; issue.segment++) {
    /* The segments are the first steps, so their points are consecutive. */
    uint32_t first = step_point(order, run, 0);
    FOR_LIST (point, order->cells, order->predecessors[step_point(order, run, issue.segment)])
      if (point >= first && point - first < program->segments.count) issue.issued_before[point - first] = issue.segment;
    FOR_RANGE (index, program->segments.items[issue.segment].launches) add_launch(order, &issue, index);
  }
}

/* Sorts the points topologically, from the last to the first. Any that are left over wait for each other. */
static void find_times(happens_before_t *order) {
  uint32_t *successor_counts = ARENA_NEW(order->arena, uint32_t, order->point_count);
  uint32_t left = order->point_count;
  indices_t ready = {0};
  FOR_EACH (cell, order->cells) successor_counts[cell->head]++;
  for (uint32_t point = 0; point < order->point_count; point++)
    if (!successor_counts[point]) ARRAY_PUSH(order->arena, ready, point);
  for (uint32_t at = 0; at < ready.count; at++) {
    left--;
    order->time[ready.items[at]] = left;
    FOR_LIST (point, order->cells, order->predecessors[ready.items[at]]) {
      successor_counts[point]--;
      if (!successor_counts[point]) ARRAY_PUSH(order->arena, ready, point);
    }
  }
  if (left) VERIFY_FAIL(order->arena, "%s it would hang", order->mode);
}

void happens_before_build(happens_before_t *order, arena_t *arena, const program_t *program, bool replayed, int runs) {
  uint32_t points_per_run = program->ops.count + 2 * program->launches.count + program->steps.count + 1;
  uint32_t count = points_per_run * (uint32_t)runs;
  *order = (happens_before_t){.arena = arena,
                              .program = program,
                              .mode = replayed ? "on replay" : "on streams",
                              .point_count = count,
                              .points_per_run = points_per_run,
                              .predecessors = arena_indices(arena, count),
                              .time = arena_indices(arena, count),
                              .last_search = arena_indices(arena, count),
                              .target = NONE};
  for (int run = 0; run < runs; run++) add_run(order, (uint32_t)run, replayed);
  find_times(order);
}

/* Searching -------------------------------------------------------------------------------------------------------- */

static void frontier_add(happens_before_t *order, uint32_t point) {
  uint32_t at = ARRAY_PUSH(order->arena, order->frontier, point);
  uint32_t *heap = order->frontier.items;
  for (; at && order->time[heap[(at - 1) / 2]] < order->time[point]; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
  heap[at] = point;
  order->last_search[point] = order->search;
}

static uint32_t frontier_take(happens_before_t *order) {
  uint32_t *heap = order->frontier.items;
  order->frontier.count--;
  const uint32_t count = order->frontier.count, top = heap[0], moved = heap[count];
  uint32_t at = 0;
  while (2 * at + 1 < count) {
    uint32_t child = 2 * at + 1;
    if (child + 1 < count && order->time[heap[child + 1]] > order->time[heap[child]]) child++;
    if (order->time[heap[child]] < order->time[moved]) break;
    heap[at] = heap[child];
    at = child;
  }
  heap[at] = moved;
  return top;
}

/* No path leads from `before` to a point with an earlier time, so the search stops there. */
static bool precedes(happens_before_t *order, uint32_t before, uint32_t after) {
  if (order->target != after) {
    order->search++;
    order->target = after;
    order->frontier.count = 0;
    frontier_add(order, after);
  }
  while (order->last_search[before] != order->search && order->frontier.count &&
         order->time[order->frontier.items[0]] > order->time[before]) {
    uint32_t latest = frontier_take(order);
    FOR_LIST (point, order->cells, order->predecessors[latest])
      if (order->last_search[point] != order->search) frontier_add(order, point);
  }
  return order->last_search[before] == order->search;
}

static uint32_t point_of(const happens_before_t *order, uint32_t op) {
  return op_point(order, op / order->program->ops.count, op % order->program->ops.count);
}

bool happens_before(happens_before_t *order, uint32_t before, uint32_t after) {
  return precedes(order, point_of(order, before), point_of(order, after));
}

bool happens_before_end(happens_before_t *order, uint32_t op) {
  return precedes(order, point_of(order, op), end_point(order, 0));
}
