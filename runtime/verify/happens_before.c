/* Rebuilds the order that executing a program guarantees, from its steps, lanes, events and launches. The planner's
 * edges are not looked at.
 *
 * The points of a run are each operation's end, each launch's start and end, each step's end, and the run's end. */
#include "verify/happens_before.h"

static uint32_t op_point(const causality_t *order, uint32_t run, uint32_t op) { return run * order->run_points + op; }
static uint32_t launch_start(const causality_t *order, uint32_t run, uint32_t index) {
  return op_point(order, run, order->program->ops.count) + 2 * index;
}
static uint32_t launch_end(const causality_t *order, uint32_t run, uint32_t index) {
  return launch_start(order, run, index) + 1;
}
static uint32_t step_point(const causality_t *order, uint32_t run, uint32_t index) {
  const step_t *step = &order->program->steps.items[index];
  return step->kind == STEP_HOST ? op_point(order, run, step->target)
                                 : launch_start(order, run, order->program->launches.count) + index;
}
static uint32_t end_point(const causality_t *order, uint32_t run) { return (run + 1) * order->run_points - 1; }

static void cause(causality_t *order, uint32_t before, uint32_t after) {
  if (before != NONE)
    order->first_cause[after] = list_push(order->arena, &order->cells, before, order->first_cause[after]);
}

static const launch_t *launch_at(const causality_t *order, uint32_t index) {
  return &order->program->launches.items[index];
}

static bool steps_to(const causality_t *order, range_t links, uint32_t to) {
  FOR_RANGE (i, links)
    if (order->program->links.items[i] == to) return true;
  return false;
}

/* A wait binds to the latest record, so a mark counts only if it is the event's one recorder, and is launched first. */
static uint32_t marked_end(const causality_t *order, uint32_t run, uint32_t index, const uint32_t *recorders) {
  const launch_t *recorder = launch_at(order, index);
  return recorder->marked && recorder->event != NONE && recorders[recorder->event] == 1 ? launch_end(order, run, index)
                                                                                        : NONE;
}

static void add_steps(causality_t *order, uint32_t run, const uint32_t *recorders) {
  const program_t *program = order->program;
  uint32_t *counted = ARENA_NEW(order->arena, uint32_t, program->steps.count);
  for (uint32_t index = 0; index < program->steps.count; index++) {
    const step_t *step = &program->steps.items[index];
    FOR_RANGE (i, step->next)
      cause(order, step_point(order, run, index), step_point(order, run, program->links.items[i])),
          counted[program->links.items[i]]++;
    if (run)
      FOR_RANGE (i, step->cross_run)
        cause(order, step_point(order, 0, index), step_point(order, run, program->links.items[i]));
    if (!step->next.count) cause(order, step_point(order, run, index), end_point(order, run));
    if (step->kind == STEP_MARK && step->needs)
      cause(order, marked_end(order, run, step->target, recorders), step_point(order, run, index));
  }
  for (uint32_t index = 0; index < program->steps.count; index++)
    if (counted[index] != program->steps.items[index].needs)
      VERIFY_FAIL(order->arena, "step %u counts %u steps before it, and has %u", index,
                  program->steps.items[index].needs, counted[index]);
}

typedef struct {
  uint32_t run, segment;
  bool replayed;
  const uint32_t *recorders; /* each event: how many launches record it */
  uint32_t *latest_record;   /* each event: the launch */
  uint32_t *lane_tail;       /* each lane: the launch */
  uint32_t *launched_before; /* each segment: the last one found to follow it directly */
} issue_t;

static void add_entry(causality_t *order, const issue_t *at, uint32_t start) {
  const program_t *program = order->program;
  if (!at->run) return;
  FOR_RANGE (i, program->segments.items[at->segment].cross_run) {
    uint32_t index = program->links.items[i];
    if (steps_to(order, program->steps.items[launch_at(order, index)->segment].cross_run, at->segment))
      cause(order, marked_end(order, 0, index, at->recorders), start);
  }
}

static void add_wait(causality_t *order, const issue_t *at, uint32_t needed, uint32_t start) {
  const launch_t *recorder = launch_at(order, needed);
  if (recorder->segment != at->segment) {
    if (at->launched_before[recorder->segment] == at->segment)
      cause(order, marked_end(order, at->run, needed, at->recorders), start);
  } else if (at->replayed) {
    cause(order, launch_end(order, at->run, needed), start);
  } else if (recorder->event != NONE && at->latest_record[recorder->event] != NONE) {
    cause(order, launch_end(order, at->run, at->latest_record[recorder->event]), start);
  }
}

static void add_launch(causality_t *order, const issue_t *at, uint32_t index) {
  const program_t *program = order->program;
  const launch_t *launch = launch_at(order, index);
  uint32_t start = launch_start(order, at->run, index), end = launch_end(order, at->run, index),
           tail = at->lane_tail[launch->lane];
  cause(order, step_point(order, at->run, at->segment), start);
  if (!at->replayed && tail != NONE && launch_at(order, tail)->segment == at->segment)
    cause(order, launch_end(order, at->run, tail), start);
  if (at->replayed || launch->opens_lane) add_entry(order, at, start);
  FOR_RANGE (i, at->replayed ? launch->needs : launch->waits) add_wait(order, at, program->links.items[i], start);
  FOR_RANGE (i, launch->members) {
    cause(order, start, op_point(order, at->run, program->links.items[i]));
    cause(order, op_point(order, at->run, program->links.items[i]), end);
  }
  if (launch->sink) cause(order, end, end_point(order, at->run));
  at->lane_tail[launch->lane] = index;
  if (launch->event == NONE) return;
  uint32_t earlier = at->latest_record[launch->event];
  if (earlier != NONE && launch_at(order, earlier)->segment != at->segment)
    VERIFY_FAIL(order->arena, "two segments record event %u", launch->event);
  if (program->events.items[launch->event] != launch->device ||
      program->lanes.items[launch->lane].device != launch->device)
    VERIFY_FAIL(order->arena, "launch %u has a lane or an event of another device", index);
  at->latest_record[launch->event] = index;
}

static void add_run(causality_t *order, uint32_t run, bool replayed) {
  const program_t *program = order->program;
  uint32_t *recorders = ARENA_NEW(order->arena, uint32_t, program->events.count);
  FOR_EACH (each, program->launches)
    if (each->event != NONE) recorders[each->event]++;
  add_steps(order, run, recorders);
  issue_t at = {run,
                0,
                replayed,
                recorders,
                arena_indices(order->arena, program->events.count),
                arena_indices(order->arena, program->lanes.count),
                arena_indices(order->arena, program->segments.count)};
  for (; at.segment < program->segments.count; at.segment++) {
    uint32_t first = step_point(order, run, 0); /* segments are the first steps */
    for (uint32_t list = order->first_cause[step_point(order, run, at.segment)]; list != NONE;
         list = order->cells.items[list].tail)
      if (order->cells.items[list].head - first < program->segments.count)
        at.launched_before[order->cells.items[list].head - first] = at.segment;
    FOR_RANGE (index, program->segments.items[at.segment].launches) add_launch(order, &at, index);
  }
}

/* Numbers the points from the last to happen down to the first. If some are left, they wait for each other. */
static void find_times(causality_t *order) {
  uint32_t *effects = ARENA_NEW(order->arena, uint32_t, order->point_count), left = order->point_count;
  indices_t ready = {0};
  FOR_EACH (cell, order->cells) effects[cell->head]++;
  for (uint32_t point = 0; point < order->point_count; point++)
    if (!effects[point]) ARRAY_PUSH(order->arena, ready, point);
  for (uint32_t at = 0; at < ready.count; at++) {
    order->time[ready.items[at]] = --left;
    for (uint32_t list = order->first_cause[ready.items[at]]; list != NONE; list = order->cells.items[list].tail)
      if (!--effects[order->cells.items[list].head]) ARRAY_PUSH(order->arena, ready, order->cells.items[list].head);
  }
  if (left) VERIFY_FAIL(order->arena, "%s it would hang", order->mode);
}

void causality_build(causality_t *order, arena_t *arena, const program_t *program, bool replayed, int runs) {
  uint32_t run_points = program->ops.count + 2 * program->launches.count + program->steps.count + 1,
           count = run_points * (uint32_t)runs;
  *order = (causality_t){.arena = arena,
                         .program = program,
                         .mode = replayed ? "on replay" : "on streams",
                         .point_count = count,
                         .run_points = run_points,
                         .first_cause = arena_indices(arena, count),
                         .time = arena_indices(arena, count),
                         .seen = arena_indices(arena, count),
                         .target = NONE};
  for (int run = 0; run < runs; run++) add_run(order, (uint32_t)run, replayed);
  find_times(order);
}

/* The frontier is a heap with the latest point on top, so a search goes no further back than it must. */
static void frontier_add(causality_t *order, uint32_t point) {
  uint32_t at = ARRAY_PUSH(order->arena, order->frontier, point), *heap = order->frontier.items;
  for (; at && order->time[heap[(at - 1) / 2]] < order->time[point]; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
  heap[at] = point;
  order->seen[point] = order->search;
}

static uint32_t frontier_take(causality_t *order) {
  uint32_t *heap = order->frontier.items, top = heap[0], count = --order->frontier.count, moved = heap[count], at = 0;
  for (uint32_t child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && order->time[heap[child + 1]] > order->time[heap[child]];
    if (order->time[heap[child]] < order->time[moved]) break;
    heap[at] = heap[child];
  }
  heap[at] = moved;
  return top;
}

static bool precedes(causality_t *order, uint32_t before, uint32_t after) {
  if (order->target != after) {
    order->search++;
    order->target = after;
    order->frontier.count = 0;
    frontier_add(order, after);
  }
  while (order->seen[before] != order->search && order->frontier.count &&
         order->time[order->frontier.items[0]] > order->time[before])
    for (uint32_t list = order->first_cause[frontier_take(order)]; list != NONE; list = order->cells.items[list].tail)
      if (order->seen[order->cells.items[list].head] != order->search)
        frontier_add(order, order->cells.items[list].head);
  return order->seen[before] == order->search;
}

static uint32_t point_of(const causality_t *order, uint32_t op) {
  return op_point(order, op / order->program->ops.count, op % order->program->ops.count);
}

bool causality_orders(causality_t *order, uint32_t before, uint32_t after) {
  return precedes(order, point_of(order, before), point_of(order, after));
}

bool causality_ends(causality_t *order, uint32_t op) {
  return precedes(order, point_of(order, op), end_point(order, 0));
}
