/* Walks back from the operation that ended last, each time to what released it: the latest of what it follows. */
#include "inspect/report_path.h"

#include "inspect/words.h"

#include <stdlib.h>

/* Launching takes about as long as a tiny launch runs. It takes many for that to matter. */
enum { TINY_NS = 10000, MANY_TINY = 16 };

typedef struct {
  const timeline *times;
  const program *program;
  arena *arena;
  uint32_t *awaited, *awaited_freely; /* each operation: the latest that it follows; and without memory edges */
  uint32_t *gate;                     /* each segment: the latest host work that it waits for */
  uint32_t *before;                   /* each operation: the last to end on its device before it began */
  bool *carried, *visited;
  bool many_tiny;
  uint64_t cursor;      /* all after this is accounted for */
  uint64_t memory_from; /* from here to the cursor, a memory edge held the path */
  stretches found;
} walk;

static const operation *op_at(const walk *self, uint32_t op) { return &self->program->ops.items[op]; }
static bool on_device(const walk *self, uint32_t op) { return op_at(self, op)->segment != NONE; }
static uint64_t end_of(const walk *self, uint32_t op) { return op == NONE ? 0 : self->times->ops[op].end; }
static uint32_t later(const walk *self, uint32_t a, uint32_t b) { return end_of(self, b) > end_of(self, a) ? b : a; }

static bool is_tiny(const walk *self, uint32_t op) {
  return on_device(self, op) && self->times->ops[op].end - self->times->ops[op].start < TINY_NS;
}

/* What each operation waited for ----------------------------------------------------------------------------------- */

static void follow_edges(walk *self, uint32_t op) {
  uint32_t segment = op_at(self, op)->segment;
  FOR_RANGE (i, op_at(self, op)->edges) {
    const edge *by = &self->program->edges.items[i];
    bool worked = op_worked(self->times, by->from);
    uint32_t from = worked ? by->from : self->awaited[by->from];
    self->awaited[op] = later(self, self->awaited[op], from);
    if (by->reason == REASON_MEMORY) continue;
    self->awaited_freely[op] = later(self, self->awaited_freely[op], worked ? from : self->awaited_freely[by->from]);
    if (segment != NONE && !on_device(self, by->from)) self->gate[segment] = later(self, self->gate[segment], from);
  }
}

typedef struct {
  memory_id device;
  uint64_t time;
  uint32_t op;
  bool starts;
} moment;

static int compare_moments(const void *left, const void *right) {
  const moment *a = left, *b = right;
  if (a->device != b->device) return a->device < b->device ? -1 : 1;
  return a->time != b->time ? (a->time < b->time ? -1 : 1) : a->starts - b->starts;
}

static void follow_devices(walk *self) {
  moment *moments = ARENA_NEW(self->arena, moment, 2 * (size_t)self->program->ops.count);
  size_t count = 0;
  for (uint32_t op = 0; op < self->program->ops.count; op++) {
    const op_time *time = &self->times->ops[op];
    if (!op_worked(self->times, op) || !on_device(self, op)) continue;
    moments[count++] = (moment){op_at(self, op)->memory, time->start, op, true};
    moments[count++] = (moment){op_at(self, op)->memory, MAX(time->end, time->start + 1), op, false};
  }
  if (count) qsort(moments, count, sizeof *moments, compare_moments);
  const moment *freed = NULL;
  for (size_t i = 0; i < count; i++) {
    if (!moments[i].starts) freed = &moments[i];
    else if (freed && freed->device == moments[i].device) self->before[moments[i].op] = freed->op;
  }
}

static bool has_many_tiny(const walk *self) {
  uint32_t count = 0;
  FOR_EACH (each, self->program->launches) {
    uint32_t op = launch_member(self->program, each, 0);
    count += op_worked(self->times, op) && is_tiny(self, op);
  }
  return count >= MANY_TINY;
}

/* Causes ----------------------------------------------------------------------------------------------------------- */

static cause copy_cause(route way) {
  if (memory_is_device(way.from) == memory_is_device(way.to))
    return memory_is_device(way.from) && way.from != way.to ? CAUSE_PEER_TRANSFER : CAUSE_LOCAL_COPY;
  return way.from == MEMORY_PAGEABLE ? CAUSE_PAGEABLE_UPLOAD
         : way.to == MEMORY_PAGEABLE ? CAUSE_PAGEABLE_DOWNLOAD
                                     : CAUSE_PINNED_TRANSFER;
}

static cause work_cause(const walk *self, uint32_t index) {
  const operation *op = op_at(self, index);
  if (self->many_tiny && is_tiny(self, index)) return CAUSE_TINY_LAUNCHES;
  switch (op->kind) {
  case OP_COPY: return copy_cause(copy_route(self->program, op));
  case OP_CALLBACK: return CAUSE_CALLBACK;
  case OP_KERNEL:
  case OP_ENQUEUE: return CAUSE_KERNEL;
  case OP_GUARD:
  case OP_INSPECT: return CAUSE_CHECK;
  default: return CAUSE_LOCAL_COPY;
  }
}

/* Why nothing of the path ran between `ready` and the operation's start. */
static cause wait_cause(const walk *self, uint32_t op, uint32_t holder) {
  if (self->carried[op] && self->times->index) return CAUSE_EARLIER_RUN;
  if (!on_device(self, op)) return self->times->ops[op].worker == THREAD_OF_LOOP ? CAUSE_LOOP : CAUSE_HAND_OVER;
  if (holder == NONE) return CAUSE_FIRST_LAUNCH;
  return self->many_tiny && is_tiny(self, op) ? CAUSE_TINY_LAUNCHES : CAUSE_HAND_OVER;
}

/* Walking ---------------------------------------------------------------------------------------------------------- */

static void account(walk *self, uint64_t from, stretch spent) {
  from = MAX(from, self->times->submitted);
  if (from >= self->cursor) return;
  spent.ns = self->cursor - from;
  self->cursor = from;
  ARRAY_PUSH(self->arena, self->found, spent);
}

/* Accounts for the time back to `from`. */
static void charge(walk *self, uint64_t from, uint32_t op, cause why, bool waits) {
  account(self, MAX(from, self->memory_from), (stretch){.op = op, .cause = CAUSE_MEMORY, .waits = waits});
  account(self, from, (stretch){.op = op, .cause = why, .waits = waits});
}

/* Returns the operation that held this one, or NONE. */
static uint32_t step_back(walk *self, uint32_t op) {
  const op_time *time = &self->times->ops[op];
  uint32_t holder = self->awaited[op], before = self->before[op];
  uint64_t started = self->times->started;
  self->visited[op] = true;
  if (time->returned) charge(self, time->returned, op, CAUSE_PENDING, false);
  charge(self, time->start, op, work_cause(self, op), false);

  uint64_t unlimited = MAX(end_of(self, self->awaited_freely[op]), started);
  if (end_of(self, holder) > unlimited) self->memory_from = MIN(self->memory_from, unlimited);
  if (on_device(self, op)) holder = later(self, later(self, holder, self->gate[op_at(self, op)->segment]), before);
  uint64_t ready = MAX(end_of(self, holder), started);

  /* The callback that had the worker is no part of the chain: any other worker would have done. */
  charge(self, MAX(ready, time->worker == THREAD_OF_LOOP ? 0 : time->freed), op, wait_cause(self, op, holder), true);
  charge(self, ready, op, CAUSE_WORKERS, true);
  return holder;
}

stretches path_find(const timeline *times, arena *arena) {
  const program *program = times->program;
  uint32_t count = program->ops.count, last = NONE;
  walk self = {.times = times,
               .program = program,
               .arena = arena,
               .awaited = arena_indices(arena, count),
               .awaited_freely = arena_indices(arena, count),
               .gate = arena_indices(arena, program->segments.count),
               .before = arena_indices(arena, count),
               .carried = ARENA_NEW(arena, bool, count),
               .visited = ARENA_NEW(arena, bool, count),
               .cursor = times->ended,
               .memory_from = UINT64_MAX};
  FOR_EACH (each, program->carried) self.carried[each->to] = true;
  FOR_EACH (op, program->order) {
    follow_edges(&self, *op);
    if (op_worked(times, *op)) last = later(&self, last, *op);
  }
  follow_devices(&self);
  self.many_tiny = has_many_tiny(&self);

  uint64_t started = times->started ? times->started : times->ended;
  charge(&self, MAX(end_of(&self, last), started), NONE, CAUSE_HAND_OVER, true);
  /* Two clocks can disagree a little, and so seem to close a circle. */
  for (uint32_t op = last; op != NONE && !self.visited[op];) op = step_back(&self, op);
  charge(&self, started, NONE, CAUSE_HAND_OVER, true);
  account(&self, times->submitted, (stretch){.op = NONE, .cause = CAUSE_EARLIER_RUN, .waits = true});

  for (uint32_t i = 0, end = self.found.count; i + 1 < end; i++, end--) {
    stretch first = self.found.items[i];
    self.found.items[i] = self.found.items[end - 1];
    self.found.items[end - 1] = first;
  }
  return self.found;
}
