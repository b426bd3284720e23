#include "exec/rescue.h"

#include "backend/host.h"
#include "exec/actual_copies.h"
#include "exec/outcomes.h"

#include <stdlib.h>

typedef struct rescue_log {
  trap_t trap; /* Once it has sprung, `copies` may be half updated, and so every later rescue of the run fails too. */
  arena_t arena;
  actual_copies_t copies;
} rescue_log_t;

void rescues_init(rescues_t *rescues) {
  mutex_init(&rescues->lock);
  rescues->log = NULL;
}

void rescues_destroy(rescues_t *rescues) { mutex_destroy(&rescues->lock); }

void rescues_clear(rescues_t *rescues) {
  if (!rescues->log) return;
  arena_clear(&rescues->log->arena);
  free(rescues->log);
  rescues->log = NULL;
}

typedef struct {
  const kedge_run *run;
  uint32_t transfer;
  rescue_t result;
} question_t;

static region_t region_of_part(const question_t *question, uint32_t end, rect_t area) {
  const program_t *program = &question->run->plan->program;
  view_use_t part = *op_use(program, &program->ops.items[question->transfer], end);
  part.area = area;
  return use_region(program, &part,
                    &(run_inputs_t){.bases = question->run->slot->memory.bases, .sizes = question->run->sizes});
}

/* Grows `area` over the parts from `next` on, for as long as it stays a rectangle. Returns the first part that is left.
 * So the results of many nodes on the slices of a view take one copy. */
static uint32_t absorb_neighbours(versioned_areas_t parts, uint32_t next, rect_t *area) {
  for (; next < parts.count; next++) {
    rect_t both = rect_around(*area, parts.items[next].area);
    if (rect_size(both) != rect_size(*area) + rect_size(parts.items[next].area)) break;
    *area = both;
  }
  return next;
}

static void answer(void *context) {
  question_t *question = context;
  const run_slot_t *slot = question->run->slot;
  rescue_log_t *log = slot->rescues.log;
  if (!log->copies.program)
    actual_copies_init(&log->copies, &log->arena, &question->run->plan->program, slot->outcomes);
  const versioned_areas_t parts = actual_copies_find_stranded(&log->copies, question->transfer);
  ARRAY(region_copy_t) copies = {0};
  uint32_t next = 0;
  while (next < parts.count) {
    rect_t area = parts.items[next].area;
    next = absorb_neighbours(parts, next + 1, &area);
    region_copy_t copy = {.to = region_of_part(question, 1, area), .from = region_of_part(question, 0, area)};
    if (!region_bytes(copy.to)) continue; /* It lies beyond the buffer's shape in this run. */
    regions_flatten(&copy.to, &copy.from);
    ARRAY_PUSH(&log->arena, copies, copy);
  }
  question->result = (rescue_t){copies.items, copies.count};
}

/* Returns false if memory has run out. */
static bool ask(rescues_t *rescues, question_t *question) {
  assert(mutex_is_held(&rescues->lock));
  if (!rescues->log) rescues->log = calloc(1, sizeof *rescues->log);
  rescue_log_t *log = rescues->log;
  if (!log || log->trap.error.status) return false;
  log->arena.trap = &log->trap;
  return trap_call(&log->trap, answer, question) == KEDGE_OK;
}

rescue_t run_rescue(void *run_context, uint32_t index) {
  kedge_run *run = run_context;
  const operation_t *op = &run->plan->program.ops.items[index];
  /* A transfer is cancellable only if no node was to write its bytes. */
  if (!op_can_rescue(op) || op->cancellable || atomic_load(&run->backend_failed)) return (rescue_t){0};
  rescues_t *rescues = &run->slot->rescues;
  question_t question = {.run = run, .transfer = index};
  mutex_lock(&rescues->lock);
  bool answered = ask(rescues, &question);
  mutex_unlock(&rescues->lock);
  if (!answered) {
    kedge_error error;
    error_set(&error, KEDGE_ERROR_NO_MEMORY,
              "out of memory after a skip, so earlier results may not have reached home");
    run_fail(run, index, &error);
  }
  return question.result;
}
