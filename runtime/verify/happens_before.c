#include "verify/happens_before.h"

#include "verify/pair_map.h"

/* The state of a backend as it issues one run's segments in turn. */
typedef struct {
  happens_before_t *order;
  arena_t *arena;
  const program_t *program;
  uint32_t run, segment;
  bool replayed;
  uint32_t *recorders;       /* for each event, how many launches record it */
  uint32_t *latest_record;   /* for each event, the launch that recorded it last */
  uint32_t *lane_tail;       /* for each lane, its last launch */
  uint32_t *behind_last_run; /* for each lane, the last segment whose waits for the run before it has made */
  uint32_t *links_to; /* for each segment of this run, a list of the segments whose steps lead directly to its own */
  uint32_t *issued_before; /* for each segment of either run, the last segment that was found to have it in that list */
  list_cells_t cells;
  pair_map_t lane_waits; /* for two lanes, the last launch of the second that the first has waited for */
} issue_t;

/* Points ----------------------------------------------------------------------------------------------------------- */

static uint32_t points_per_run(const program_t *program) {
  return program->launches.count + program->steps.count + program->segments.count + 1;
}
static uint32_t launch_point(const program_t *program, uint32_t run, uint32_t index) {
  return run * points_per_run(program) + index;
}
static uint32_t step_point(const program_t *program, uint32_t run, uint32_t index) {
  return launch_point(program, run, program->launches.count) + index;
}
/* The segment has been issued, and the launches of the run before that it waits for have ended. */
static uint32_t cross_run_point(const issue_t *issue) {
  return step_point(issue->program, issue->run, issue->program->steps.count) + issue->segment;
}
static uint32_t end_point(const program_t *program, uint32_t run) { return (run + 1) * points_per_run(program) - 1; }

/* Numbers the segments of both runs. */
static uint32_t segment_id(const program_t *program, uint32_t run, uint32_t segment) {
  return run * program->segments.count + segment;
}

static void set_op_point(const issue_t *issue, uint32_t op, uint32_t point) {
  uint32_t *op_point = &issue->order->op_points[issue->run * issue->program->ops.count + op];
  if (*op_point != NONE) VERIFY_FAIL(issue->arena, "%s is performed twice", op_label(issue->program, op).text);
  *op_point = point;
}

static void add_edge(const issue_t *issue, uint32_t before, uint32_t after) {
  dag_add_edge(&issue->order->dag, before, after);
}

static const launch_t *launch_at(const issue_t *issue, uint32_t index) {
  return &issue->program->launches.items[index];
}

/* Returns the point that a wait for a launch's mark follows, or NONE. A wait refers to whoever recorded the event last,
 * so a mark counts only if no other launch records its event. The caller checks that the launch is issued before the
 * wait. */
static uint32_t mark_point(const issue_t *issue, uint32_t run, uint32_t index) {
  const launch_t *recorder = launch_at(issue, index);
  bool is_mark = recorder->marked && recorder->event != NONE && issue->recorders[recorder->event] == 1;
  return is_mark ? launch_point(issue->program, run, index) : NONE;
}

/* Steps ------------------------------------------------------------------------------------------------------------ */

/* Links a step of `from_run` to a step of the current run. The segments are the first steps. */
static void link_steps(issue_t *issue, uint32_t from_run, uint32_t from, uint32_t to) {
  const program_t *program = issue->program;
  add_edge(issue, step_point(program, from_run, from), step_point(program, issue->run, to));
  if (from < program->segments.count && to < program->segments.count)
    issue->links_to[to] =
        list_push(issue->arena, &issue->cells, segment_id(program, from_run, from), issue->links_to[to]);
}

static void add_steps(issue_t *issue) {
  const program_t *program = issue->program;
  uint32_t *counted = ARENA_NEW(issue->arena, uint32_t, program->steps.count);
  for (uint32_t index = 0; index < program->steps.count; index++) {
    const step_t *step = &program->steps.items[index];
    uint32_t point = step_point(program, issue->run, index);
    if (step->kind == STEP_HOST) set_op_point(issue, step->target, point);
    FOR_RANGE (i, step->next) {
      link_steps(issue, issue->run, index, program->links.items[i]);
      counted[program->links.items[i]]++;
    }
    if (issue->run > 0)
      FOR_RANGE (i, step->cross_run) link_steps(issue, 0, index, program->links.items[i]);
    if (!step->next.count) add_edge(issue, point, end_point(program, issue->run));
    if (step->kind == STEP_MARK && step->needs) add_edge(issue, mark_point(issue, issue->run, step->target), point);
  }
  for (uint32_t index = 0; index < program->steps.count; index++)
    if (counted[index] != program->steps.items[index].needs)
      VERIFY_FAIL(issue->arena, "step %u counts %u steps before it, and has %u", index,
                  program->steps.items[index].needs, counted[index]);
}

/* Launches --------------------------------------------------------------------------------------------------------- */

/* A wait for a launch of another segment or run counts only if a step makes sure that its segment was issued first. */
static void add_wait_for_mark(const issue_t *issue, uint32_t run, uint32_t awaited, uint32_t point) {
  if (issue->issued_before[segment_id(issue->program, run, launch_at(issue, awaited)->segment)] == issue->segment)
    add_edge(issue, mark_point(issue, run, awaited), point);
}

static void add_wait(issue_t *issue, uint32_t index, uint32_t needed) {
  const launch_t *recorder = launch_at(issue, needed);
  uint32_t point = launch_point(issue->program, issue->run, index);
  if (recorder->segment != issue->segment) {
    add_wait_for_mark(issue, issue->run, needed, point);
  } else if (issue->replayed) {
    add_edge(issue, launch_point(issue->program, issue->run, needed), point);
  } else if (recorder->event != NONE && issue->latest_record[recorder->event] != NONE) {
    uint32_t awaited = issue->latest_record[recorder->event];
    add_edge(issue, launch_point(issue->program, issue->run, awaited), point);
    pair_entry_t *last =
        pair_map_add(&issue->lane_waits, issue->arena, launch_at(issue, index)->lane, launch_at(issue, awaited)->lane);
    last->value = MAX(last->value, awaited);
  }
}

/* Whether a launch's lane puts it after an earlier launch of its segment: that one is on the same lane, or the lane has
 * waited for it or for something behind it. */
static bool lane_follows(const issue_t *issue, uint32_t index, uint32_t earlier) {
  uint32_t lane = launch_at(issue, index)->lane, other_lane = launch_at(issue, earlier)->lane;
  if (earlier < issue->program->segments.items[issue->segment].launches.first || earlier >= index) return false;
  if (lane == other_lane) return true;
  const pair_entry_t *last = pair_map_find(&issue->lane_waits, lane, other_lane);
  return last && earlier <= last->value && last->value < index;
}

/* A path along a lane can be long. So each need that the lanes are seen to meet gets an edge as a short cut. */
static void add_lane_order(issue_t *issue, uint32_t index) {
  const program_t *program = issue->program;
  const launch_t *launch = launch_at(issue, index);
  uint32_t point = launch_point(program, issue->run, index), tail = issue->lane_tail[launch->lane];
  if (tail != NONE && launch_at(issue, tail)->segment == issue->segment)
    add_edge(issue, launch_point(program, issue->run, tail), point);
  issue->lane_tail[launch->lane] = index;
  FOR_RANGE (i, launch->needs) {
    uint32_t needed = program->links.items[i];
    if (needed != tail && lane_follows(issue, index, needed))
      add_edge(issue, launch_point(program, issue->run, needed), point);
  }
}

static void record_event(const issue_t *issue, uint32_t index) {
  const program_t *program = issue->program;
  const launch_t *launch = launch_at(issue, index);
  uint32_t earlier = issue->latest_record[launch->event];
  if (earlier != NONE && launch_at(issue, earlier)->segment != issue->segment)
    VERIFY_FAIL(issue->arena, "two segments record event %u", launch->event);
  if (program->events.items[launch->event] != launch->device ||
      program->lanes.items[launch->lane].device != launch->device)
    VERIFY_FAIL(issue->arena, "launch %u has a lane or an event of another device", index);
  issue->latest_record[launch->event] = index;
}

static void add_launch(issue_t *issue, uint32_t index) {
  const program_t *program = issue->program;
  const launch_t *launch = launch_at(issue, index);
  if (launch->segment != issue->segment) VERIFY_FAIL(issue->arena, "launch %u is issued with another segment", index);
  uint32_t point = launch_point(program, issue->run, index);
  FOR_RANGE (i, launch->members) set_op_point(issue, program->links.items[i], point);

  if (issue->replayed || launch->opens_lane) issue->behind_last_run[launch->lane] = issue->segment;
  bool follows_last_run = issue->run > 0 && issue->behind_last_run[launch->lane] == issue->segment;
  add_edge(issue, follows_last_run ? cross_run_point(issue) : step_point(program, issue->run, issue->segment), point);
  range_t awaited = issue->replayed ? launch->needs : launch->waits;
  FOR_RANGE (i, awaited) add_wait(issue, index, program->links.items[i]);
  if (!issue->replayed) add_lane_order(issue, index);
  if (launch->sink) add_edge(issue, point, end_point(program, issue->run));
  if (launch->event != NONE) record_event(issue, index);
}

static void add_segment(issue_t *issue) {
  const program_t *program = issue->program;
  const segment_t *segment = &program->segments.items[issue->segment];
  FOR_LIST (earlier, issue->cells, issue->links_to[issue->segment]) issue->issued_before[earlier] = issue->segment;
  if (issue->run > 0) {
    add_edge(issue, step_point(program, issue->run, issue->segment), cross_run_point(issue));
    FOR_RANGE (i, segment->cross_run) add_wait_for_mark(issue, 0, program->links.items[i], cross_run_point(issue));
  }
  FOR_RANGE (index, segment->launches) add_launch(issue, index);
}

/* Runs ------------------------------------------------------------------------------------------------------------- */

static void add_run(happens_before_t *order, verifier_t *verifier, uint32_t run, bool replayed) {
  const program_t *program = verifier->program;
  arena_t *arena = &verifier->arena;
  issue_t issue = {.order = order,
                   .arena = arena,
                   .program = program,
                   .run = run,
                   .replayed = replayed,
                   .recorders = ARENA_NEW(arena, uint32_t, program->events.count),
                   .latest_record = arena_indices(arena, program->events.count),
                   .lane_tail = arena_indices(arena, program->lanes.count),
                   .behind_last_run = arena_indices(arena, program->lanes.count),
                   .links_to = arena_indices(arena, program->segments.count),
                   .issued_before = arena_indices(arena, segment_id(program, run + 1, 0))};
  FOR_EACH (launch, program->launches)
    if (launch->event != NONE) issue.recorders[launch->event]++;
  ARRAY_RESERVE(arena, issue.cells, program->segments.count);
  add_steps(&issue);
  for (; issue.segment < program->segments.count; issue.segment++) add_segment(&issue);
}

void happens_before_build(happens_before_t *order, verifier_t *verifier, bool replayed, uint32_t runs) {
  const program_t *program = verifier->program;
  *order = (happens_before_t){.mode = replayed ? "on replay" : "on streams",
                              .op_points = arena_indices(&verifier->arena, (size_t)runs * program->ops.count),
                              .first_end = end_point(program, 0)};
  dag_init(&order->dag, verifier, runs * points_per_run(program));
  for (uint32_t run = 0; run < runs; run++) add_run(order, verifier, run, replayed);
  for (uint32_t op = 0; op < program->ops.count; op++)
    if (order->op_points[op] == NONE) VERIFY_FAIL(&verifier->arena, "nothing performs %s", op_label(program, op).text);
  if (!dag_finish(&order->dag)) VERIFY_FAIL(&verifier->arena, "%s it would hang", order->mode);
}
