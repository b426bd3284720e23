/* Finds the path by walking back from the operation that ended last. Each step goes to whatever the current operation
 * waited for that ended latest. */
#include "inspect/report_path.h"

#include "inspect/words.h"

#include <stdlib.h>

/* A launch is tiny if it runs for about as long as launching it takes. That is reported only if a run has many. */
enum { TINY_NS = 10000, MANY_TINY = 16 };

typedef struct {
  const timeline_t *times;
  const program_t *program;
  arena_t *arena;
  uint32_t *awaited;           /* for each operation, its predecessor that ended last */
  uint32_t *awaited_unlimited; /* the same, ignoring the edges that the memory limit added */
  uint32_t *host_awaited;      /* for each segment, the host work before it that ended last */
  uint32_t *before;            /* for each operation, the last one to end on its device before it began */
  bool *cross_run;             /* for each operation, whether it waits for the previous run */
  bool *visited;
  bool many_tiny;
  uint64_t cursor;      /* All time after this has been accounted for. */
  uint64_t memory_from; /* From this time to the cursor, the path was delayed by the memory limit. */
  path_t found;
} walk_t;

static const operation_t *op_at(const walk_t *walk, uint32_t op) { return &walk->program->ops.items[op]; }
static bool on_device(const walk_t *walk, uint32_t op) { return op_at(walk, op)->segment != NONE; }
static uint64_t end_of(const walk_t *walk, uint32_t op) { return op == NONE ? 0 : walk->times->ops[op].end; }
static uint32_t later(const walk_t *walk, uint32_t a, uint32_t b) { return end_of(walk, b) > end_of(walk, a) ? b : a; }

static bool is_tiny(const walk_t *walk, uint32_t op) {
  return on_device(walk, op) && walk->times->ops[op].end - walk->times->ops[op].start < TINY_NS;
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
  moment_t *moments = ARENA_NEW(walk->arena, moment_t, 2 * (size_t)walk->program->ops.count);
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

static bool has_many_tiny(const walk_t *walk) {
  uint32_t count = 0;
  FOR_EACH (launch, walk->program->launches) {
    uint32_t op = launch_member(walk->program, launch, 0);
    if (op_worked(walk->times, op) && is_tiny(walk, op)) count++;
  }
  return count >= MANY_TINY;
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
  if (walk->many_tiny && is_tiny(walk, index)) return CAUSE_TINY_LAUNCHES;
  if (op->kind == OP_COPY) return copy_cause(copy_route(walk->program, op));
  if (op_info(op)->is_check) return CAUSE_CHECK;
  if (!op_info(op)->runs_user_code) return CAUSE_LOCAL_COPY;
  return op_info(op)->side == RUNS_ON_HOST ? CAUSE_CALLBACK : CAUSE_KERNEL;
}

/* The cause of the gap between the end of the predecessor and the start of the operation. */
static cause_t wait_cause(const walk_t *walk, uint32_t op, uint32_t predecessor) {
  if (walk->cross_run[op] && walk->times->index) return CAUSE_EARLIER_RUN;
  if (!on_device(walk, op)) return walk->times->ops[op].worker == THREAD_OF_LOOP ? CAUSE_LOOP : CAUSE_HAND_OVER;
  if (predecessor == NONE) return CAUSE_FIRST_LAUNCH;
  return walk->many_tiny && is_tiny(walk, op) ? CAUSE_TINY_LAUNCHES : CAUSE_HAND_OVER;
}

/* Walking ---------------------------------------------------------------------------------------------------------- */

static void account(walk_t *walk, uint64_t from, path_part_t part) {
  from = MAX(from, walk->times->submitted);
  if (from >= walk->cursor) return;
  part.ns = walk->cursor - from;
  walk->cursor = from;
  ARRAY_PUSH(walk->arena, walk->found, part);
}

/* Accounts for the time from `from` to the cursor. The memory limit takes the blame for as much of it as it delayed. */
static void charge(walk_t *walk, uint64_t from, uint32_t op, cause_t cause, bool waits) {
  account(walk, MAX(from, walk->memory_from), (path_part_t){.op = op, .cause = CAUSE_MEMORY, .waits = waits});
  account(walk, from, (path_part_t){.op = op, .cause = cause, .waits = waits});
}

/* Accounts for an operation and the wait before it. Returns the operation that it waited for, or NONE. */
static uint32_t step_back(walk_t *walk, uint32_t op) {
  const op_time_t *time = &walk->times->ops[op];
  uint32_t predecessor = walk->awaited[op], before = walk->before[op];
  uint64_t started = walk->times->started;
  walk->visited[op] = true;
  if (time->returned) charge(walk, time->returned, op, CAUSE_PENDING, false);
  charge(walk, time->start, op, work_cause(walk, op), false);

  uint64_t unlimited = MAX(end_of(walk, walk->awaited_unlimited[op]), started);
  if (end_of(walk, predecessor) > unlimited) walk->memory_from = MIN(walk->memory_from, unlimited);
  if (on_device(walk, op))
    predecessor = later(walk, later(walk, predecessor, walk->host_awaited[op_at(walk, op)->segment]), before);
  uint64_t ready = MAX(end_of(walk, predecessor), started);

  /* The callback that occupied the worker does not join the path, since any other worker would have done. */
  charge(walk, MAX(ready, time->worker == THREAD_OF_LOOP ? 0 : time->freed), op, wait_cause(walk, op, predecessor),
         true);
  charge(walk, ready, op, CAUSE_WORKERS, true);
  return predecessor;
}

path_t path_find(const timeline_t *times, arena_t *arena) {
  const program_t *program = times->program;
  uint32_t count = program->ops.count, last = NONE;
  walk_t walk = {.times = times,
                 .program = program,
                 .arena = arena,
                 .awaited = arena_indices(arena, count),
                 .awaited_unlimited = arena_indices(arena, count),
                 .host_awaited = arena_indices(arena, program->segments.count),
                 .before = arena_indices(arena, count),
                 .cross_run = ARENA_NEW(arena, bool, count),
                 .visited = ARENA_NEW(arena, bool, count),
                 .cursor = times->ended,
                 .memory_from = UINT64_MAX};
  FOR_EACH (edge, program->cross_run) walk.cross_run[edge->to] = true;
  FOR_EACH (op, program->order) {
    follow_edges(&walk, *op);
    if (op_worked(times, *op)) last = later(&walk, last, *op);
  }
  follow_devices(&walk);
  walk.many_tiny = has_many_tiny(&walk);

  uint64_t started = times->started ? times->started : times->ended;
  charge(&walk, MAX(end_of(&walk, last), started), NONE, CAUSE_HAND_OVER, true);
  /* The host's and a device's clocks can disagree a little, which could make the walk go in a circle. */
  for (uint32_t op = last; op != NONE && !walk.visited[op];) op = step_back(&walk, op);
  charge(&walk, started, NONE, CAUSE_HAND_OVER, true);
  if (times->load_began)
    account(&walk, times->load_began, (path_part_t){.op = NONE, .cause = CAUSE_CONSTANTS, .waits = true});
  account(&walk, times->submitted, (path_part_t){.op = NONE, .cause = CAUSE_EARLIER_RUN, .waits = true});

  for (uint32_t i = 0, end = walk.found.count; i + 1 < end; i++, end--) {
    path_part_t first = walk.found.items[i];
    walk.found.items[i] = walk.found.items[end - 1];
    walk.found.items[end - 1] = first;
  }
  return walk.found;
}
