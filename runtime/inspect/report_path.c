/* Finds the path by walking back from the operation that ended last. Each step goes to whatever the current operation
 * waited for that ended latest. At a loop or a branch, the walk goes back through each iteration in the same way. */
#include "inspect/report_path.h"

#include "inspect/words.h"

#include <stdlib.h>

/* A launch is tiny if it runs for about as long as launching it takes. That is reported only if a run has many. */
enum { TINY_NS = 10000, MANY_TINY = 16 };

/* What the walks through all of a run's timelines share. */
typedef struct {
  const reported_plan_t *plan;
  const timeline_t *whole;
  arena_t *arena;
  bool many_tiny;
  uint64_t cursor;      /* All time after this has been accounted for. */
  uint64_t memory_from; /* From this time to the cursor, the path was delayed by the memory limit. */
  path_t found;
} finder_t;

/* The walk through one timeline: the whole run's, or an iteration's. */
typedef struct {
  finder_t *finder;
  const reported_scope_t *scope;
  const timeline_t *times;
  const program_t *program;
  uint64_t began;              /* None of its work could have started before this. */
  uint32_t *awaited;           /* for each operation, its predecessor that ended last */
  uint32_t *awaited_unlimited; /* the same, ignoring the edges that the memory limit added */
  uint32_t *host_awaited;      /* for each segment, the host work before it that ended last */
  uint32_t *before;            /* for each operation, the last one to end on its device before it began */
  bool *cross_run;             /* for each operation, whether it waits for the previous run */
  bool *visited;
  ARRAY(const timeline_t *) iterations;
  uint32_t *iterations_of; /* for each operation, a list of indices into those, with the latest first */
  list_cells_t cells;
} walk_t;

static const operation_t *op_at(const walk_t *walk, uint32_t op) { return &walk->program->ops.items[op]; }
static bool on_device(const walk_t *walk, uint32_t op) { return op_at(walk, op)->segment != NONE; }
static uint64_t end_of(const walk_t *walk, uint32_t op) { return op == NONE ? 0 : walk->times->ops[op].end; }
static uint32_t later(const walk_t *walk, uint32_t a, uint32_t b) { return end_of(walk, b) > end_of(walk, a) ? b : a; }

static bool is_tiny(const timeline_t *times, uint32_t op) {
  return times->program->ops.items[op].segment != NONE && times->ops[op].end - times->ops[op].start < TINY_NS;
}

/* What each operation waited for ----------------------------------------------------------------------------------- */

/* An operation that did no work, such as a join, is looked through. */
static void follow_edges(walk_t *walk, uint32_t op) {
  uint32_t segment = op_at(walk, op)->segment;
  FOR_RANGE (i, op_at(walk, op)->edges) {
    const edge_t *edge = &walk->program->edges.items[i];
    bool worked = op_worked(walk->times, edge->from);
    uint32_t from = worked ? edge->from : walk->awaited[edge->from];
    walk->awaited[op] = later(walk, walk->awaited[op], from);
    if (edge->reason == REASON_MEMORY) continue;
    walk->awaited_unlimited[op] =
        later(walk, walk->awaited_unlimited[op], worked ? from : walk->awaited_unlimited[edge->from]);
    if (segment != NONE && !on_device(walk, edge->from))
      walk->host_awaited[segment] = later(walk, walk->host_awaited[segment], from);
  }
}

typedef struct {
  memory_id_t device;
  uint64_t time;
  uint32_t op;
  bool starts;
} moment_t;

static int compare_moments(const void *left, const void *right) {
  const moment_t *a = left, *b = right;
  if (a->device != b->device) return a->device < b->device ? -1 : 1;
  if (a->time != b->time) return a->time < b->time ? -1 : 1;
  return a->starts - b->starts;
}

static void follow_devices(walk_t *walk) {
  moment_t *moments = ARENA_NEW(walk->finder->arena, moment_t, 2 * (size_t)walk->program->ops.count);
  size_t count = 0;
  for (uint32_t op = 0; op < walk->program->ops.count; op++) {
    const op_time_t *time = &walk->times->ops[op];
    if (!op_worked(walk->times, op) || !on_device(walk, op)) continue;
    moments[count++] = (moment_t){op_at(walk, op)->memory, time->start, op, true};
    moments[count++] = (moment_t){op_at(walk, op)->memory, MAX(time->end, time->start + 1), op, false};
  }
  if (count) qsort(moments, count, sizeof *moments, compare_moments);
  const moment_t *freed = NULL;
  for (size_t i = 0; i < count; i++) {
    if (!moments[i].starts) freed = &moments[i];
    else if (freed && freed->device == moments[i].device) walk->before[moments[i].op] = freed->op;
  }
}

static size_t count_tiny(const timeline_t *times) { /* NOLINT(misc-no-recursion): MAX_NESTING deep */
  size_t count = 0;
  FOR_EACH (launch, times->program->launches) {
    uint32_t op = launch_member(times->program, launch, 0);
    if (op_worked(times, op) && is_tiny(times, op)) count++;
  }
  for (const timeline_t *inner = times->first_inner; inner; inner = inner->next) count += count_tiny(inner);
  return count;
}

static void list_iterations(walk_t *walk) {
  arena_t *arena = walk->finder->arena;
  for (const timeline_t *inner = walk->times->first_inner; inner; inner = inner->next) {
    uint32_t index = ARRAY_PUSH(arena, walk->iterations, inner);
    walk->iterations_of[inner->control] = list_push(arena, &walk->cells, index, walk->iterations_of[inner->control]);
  }
}

/* Fills in a walk's arrays. Returns the operation that ended last, or NONE. */
static uint32_t survey(walk_t *walk) {
  const program_t *program = walk->program;
  arena_t *arena = walk->finder->arena;
  uint32_t count = program->ops.count, last = NONE;
  walk->awaited = arena_indices(arena, count);
  walk->awaited_unlimited = arena_indices(arena, count);
  walk->host_awaited = arena_indices(arena, program->segments.count);
  walk->before = arena_indices(arena, count);
  walk->cross_run = ARENA_NEW(arena, bool, count);
  walk->visited = ARENA_NEW(arena, bool, count);
  walk->iterations_of = arena_indices(arena, count);
  FOR_EACH (edge, program->cross_run) walk->cross_run[edge->to] = true;
  FOR_EACH (op, program->order) {
    follow_edges(walk, *op);
    if (op_worked(walk->times, *op)) last = later(walk, last, *op);
  }
  follow_devices(walk);
  list_iterations(walk);
  return last;
}

/* Causes ----------------------------------------------------------------------------------------------------------- */

static cause_t copy_cause(route_t route) {
  if (memory_is_device(route.from) == memory_is_device(route.to))
    return memory_is_device(route.from) && route.from != route.to ? CAUSE_PEER_TRANSFER : CAUSE_LOCAL_COPY;
  if (route.from == MEMORY_PAGEABLE) return CAUSE_PAGEABLE_UPLOAD;
  return route.to == MEMORY_PAGEABLE ? CAUSE_PAGEABLE_DOWNLOAD : CAUSE_PINNED_TRANSFER;
}

static cause_t work_cause(const walk_t *walk, uint32_t index) {
  const operation_t *op = op_at(walk, index);
  if (walk->finder->many_tiny && is_tiny(walk->times, index)) return CAUSE_TINY_LAUNCHES;
  if (op->kind == OP_COPY) return copy_cause(copy_route(walk->program, op));
  if (op->kind == OP_SIZES) return CAUSE_SIZES;
  if (op->kind == OP_CONTROL) return CAUSE_CONTROL;
  if (op_info(op)->is_check) return CAUSE_CHECK;
  if (!op_info(op)->runs_user_code) return CAUSE_LOCAL_COPY;
  return op_info(op)->side == RUNS_ON_HOST ? CAUSE_CALLBACK : CAUSE_KERNEL;
}

/* The cause of the gap between the end of the predecessor and the start of the operation. */
static cause_t wait_cause(const walk_t *walk, uint32_t op, uint32_t predecessor) {
  if (walk->cross_run[op] && walk->times->index) return CAUSE_EARLIER_RUN;
  if (!on_device(walk, op))
    return walk->times->ops[op].worker == THREAD_OF_EVENT_LOOP ? CAUSE_EVENT_LOOP : CAUSE_HAND_OVER;
  if (predecessor == NONE) return CAUSE_FIRST_LAUNCH;
  return walk->finder->many_tiny && is_tiny(walk->times, op) ? CAUSE_TINY_LAUNCHES : CAUSE_HAND_OVER;
}

/* Walking ---------------------------------------------------------------------------------------------------------- */

static void account(const walk_t *walk, uint64_t from, uint32_t op, cause_t cause, bool waits) {
  finder_t *finder = walk->finder;
  from = MAX(from, finder->whole->submitted);
  if (from >= finder->cursor) return;
  ARRAY_PUSH(finder->arena, finder->found, (path_part_t){finder->cursor - from, walk->scope, 1, op, cause, waits});
  finder->cursor = from;
}

/* Accounts for the time from `from` to the cursor. The memory limit takes the blame for as much of it as it delayed. */
static void charge(const walk_t *walk, uint64_t from, uint32_t op, cause_t cause, bool waits) {
  account(walk, MAX(from, walk->finder->memory_from), op, CAUSE_MEMORY, waits);
  account(walk, from, op, cause, waits);
}

static uint64_t end_of_work(const timeline_t *times) {
  uint64_t end = times->started;
  for (uint32_t op = 0; op < times->program->ops.count; op++)
    if (op_worked(times, op)) end = MAX(end, times->ops[op].end);
  return end;
}

static void walk_back(walk_t *, uint32_t last);

/* Accounts for a loop or a branch. What lies between the work of its iterations is the host's driving of it. Iterations
 * may be queued on a device long before their turn, so each counts from the end of the one before it. */
static void walk_iterations(const walk_t *walk, uint32_t op) { /* NOLINT(misc-no-recursion): MAX_NESTING deep */
  finder_t *finder = walk->finder;
  const list_cell_t *cells = walk->cells.items;
  uint32_t latest = walk->iterations_of[op];
  uint64_t traced_until =
      latest == NONE ? walk->times->ops[op].start : end_of_work(walk->iterations.items[cells[latest].head]);
  if (finder->whole->untraced_from)
    account(walk, MAX(traced_until, finder->whole->untraced_from), op, CAUSE_UNTRACED, false);
  for (uint32_t cell = latest; cell != NONE; cell = cells[cell].tail) {
    const timeline_t *times = walk->iterations.items[cells[cell].head];
    walk_t inner = {finder, reported_body_of_iteration(finder->plan, walk->times, times), times, times->program,
                    times->started};
    if (cells[cell].tail != NONE)
      inner.began = MAX(inner.began, end_of_work(walk->iterations.items[cells[cells[cell].tail].head]));
    charge(walk, end_of_work(times), op, CAUSE_CONTROL, false);
    walk_back(&inner, survey(&inner));
  }
}

/* Accounts for an operation and the wait before it. Returns the operation that it waited for, or NONE. */
static uint32_t step_back(walk_t *walk, uint32_t op) { /* NOLINT(misc-no-recursion): likewise */
  finder_t *finder = walk->finder;
  const op_time_t *time = &walk->times->ops[op];
  uint32_t predecessor = walk->awaited[op], before = walk->before[op];
  walk->visited[op] = true;
  if (op_at(walk, op)->kind == OP_CONTROL) walk_iterations(walk, op);
  else if (time->returned) charge(walk, time->returned, op, CAUSE_PENDING, false);
  charge(walk, time->start, op, work_cause(walk, op), false);

  uint64_t unlimited = MAX(end_of(walk, walk->awaited_unlimited[op]), walk->began);
  if (end_of(walk, predecessor) > unlimited) finder->memory_from = MIN(finder->memory_from, unlimited);
  if (on_device(walk, op))
    predecessor = later(walk, later(walk, predecessor, walk->host_awaited[op_at(walk, op)->segment]), before);
  uint64_t ready = MAX(end_of(walk, predecessor), walk->began);
  /* The wait for an iteration's first launch is left to its loop or branch. */
  if (walk->scope->control && predecessor == NONE && on_device(walk, op)) return NONE;

  /* The callback that occupied the worker does not join the path, since any other worker would have done. */
  charge(walk, MAX(ready, time->worker >= 0 ? time->freed : 0), op, wait_cause(walk, op, predecessor), true);
  charge(walk, ready, op, CAUSE_WORKERS, true);
  return predecessor;
}

/* The host's and a device's clocks can disagree a little, which could make the walk go in a circle. */
static void walk_back(walk_t *walk, uint32_t last) { /* NOLINT(misc-no-recursion): likewise */
  for (uint32_t op = last; op != NONE && !walk->visited[op];) op = step_back(walk, op);
}

/* The whole -------------------------------------------------------------------------------------------------------- */

static void reverse(path_t *path) {
  for (uint32_t i = 0, end = path->count; i + 1 < end; i++, end--) {
    path_part_t first = path->items[i];
    path->items[i] = path->items[end - 1];
    path->items[end - 1] = first;
  }
}

static int compare_kinds(const path_part_t *a, const path_part_t *b) {
  if (a->scope != b->scope) return a->scope < b->scope ? -1 : 1;
  if (a->op != b->op) return a->op < b->op ? -1 : 1;
  return a->cause != b->cause ? a->cause - b->cause : a->waits - b->waits;
}

static int compare_kinds_and_positions(const void *left, const void *right) {
  const path_part_t *a = *(path_part_t *const *)left, *b = *(path_part_t *const *)right;
  int order = compare_kinds(a, b);
  return order ? order : (a > b) - (a < b);
}

static bool may_recur(const path_part_t *part) {
  return part->scope->control || (part->op != NONE && part->scope->program->ops.items[part->op].kind == OP_CONTROL);
}

/* Turns "a, b, a, b" into "a twice, b twice". */
static void merge_recurring(path_t *path, arena_t *arena) {
  ARRAY(path_part_t *) sorted = {0};
  FOR_EACH (part, *path)
    if (may_recur(part)) ARRAY_PUSH(arena, sorted, part);
  if (!sorted.count) return;
  qsort(sorted.items, sorted.count, sizeof *sorted.items, compare_kinds_and_positions);
  path_part_t *first = sorted.items[0];
  for (uint32_t i = 1; i < sorted.count; i++) {
    path_part_t *part = sorted.items[i];
    if (compare_kinds(first, part) != 0) {
      first = part;
      continue;
    }
    first->ns += part->ns;
    first->count++;
    part->count = 0;
  }
  uint32_t kept = 0;
  FOR_EACH (part, *path)
    if (part->count) path->items[kept++] = *part;
  path->count = kept;
}

path_t path_find(const reported_plan_t *plan, const timeline_t *times, arena_t *arena) {
  finder_t finder = {plan, times, arena, count_tiny(times) >= MANY_TINY, times->ended, .memory_from = UINT64_MAX};
  walk_t walk = {&finder, reported_root(plan), times, times->program, times->started};
  uint32_t last = survey(&walk);
  uint64_t started = times->started ? times->started : times->ended;
  charge(&walk, MAX(end_of(&walk, last), started), NONE, CAUSE_HAND_OVER, true);
  walk_back(&walk, last);
  charge(&walk, started, NONE, CAUSE_HAND_OVER, true);
  if (times->load_began) account(&walk, times->load_began, NONE, CAUSE_CONSTANTS, true);
  account(&walk, times->submitted, NONE, CAUSE_EARLIER_RUN, true);
  reverse(&finder.found);
  merge_recurring(&finder.found, arena);
  return finder.found;
}
