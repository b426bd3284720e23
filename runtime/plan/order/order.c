/* order and carry: edges from rectangles. Nodes are ordered by their buffers, transfers by the replicas that they
 * touch, and one run after another by homes and tokens. */
#include "plan/order/hazards.h"

/* Says in which map a use takes part, or NONE. */
typedef uint32_t map_chooser_t(const planner_t *, const view_use_t *, const void *context);

/* A home always holds some earlier value, so a transfer from one is never skipped. That keeps a store's halos equal. */
static bool is_fed(const planner_t *planner, const operation_t *op) {
  return !op_is_transfer(op) || !use_replica(planner->program, op_use(planner->program, op, 0))->is_home;
}

/* Returns a use that reads what nothing wrote in scratch, or NULL. */
static const view_use_t *track(hazards_t *tracker, uint32_t index, uint32_t id, map_chooser_t *choose,
                               const void *context) {
  const planner_t *planner = tracker->planner;
  range_t uses = planner_op(planner, index)->uses;
  bool propagates_skip = is_fed(planner, planner_op(planner, index));
  for (int mode = MODE_READ; mode <= MODE_WRITE; mode++)
    FOR_RANGE (i, uses) {
      const view_use_t *use = planner_use(planner, i);
      uint32_t map = (use->mode & mode) && !rect_empty(use->area) ? choose(planner, use, context) : NONE;
      if (map == NONE) continue;
      if (mode == MODE_WRITE) hazards_write(tracker, id, map, use);
      else if (!hazards_read(tracker, id, map, use, propagates_skip) &&
               planner_buffer(planner, use->buffer)->kind == BUFFER_SCRATCH)
        return use;
    }
  return NULL;
}

static uint32_t by_buffer(const planner_t *planner, const view_use_t *use, const void *context) {
  (void)planner, (void)context;
  return use->buffer;
}

void pass_order(planner_t *planner) {
  hazards_t tracker;
  hazards_init(&tracker, planner, &planner->program->edges, true);
  indices_t as_added = {0};
  ARRAY_RESERVE(&planner->scratch, as_added, planner->program->lowered_count);
  for (uint32_t op = 0; op < planner->program->lowered_count; op++) {
    const view_use_t *unwritten = track(&tracker, op, op, by_buffer, NULL);
    if (unwritten)
      PLANNER_REFUSE(planner, planner_op(planner, op)->node, KEDGE_ERROR_INVALID,
                     " reads %s %s, which no earlier node writes: fill it first",
                     program_buffer_label(planner->program, unwritten->buffer).text,
                     rect_label(tracker.unwritten).text);
    as_added.items[as_added.count++] = op;
  }
  sort_program(planner, as_added);
}

static uint32_t by_moved_replica(const planner_t *planner, const view_use_t *use, const void *moved) {
  (void)planner;
  return ((const bool *)moved)[use->buffer] ? use->replica : NONE;
}

void order_replicas(planner_t *planner, indices_t sequence, const bool *moved) {
  hazards_t tracker;
  hazards_init(&tracker, planner, &planner->program->edges, true);
  FOR_EACH (op, sequence) track(&tracker, *op, *op, by_moved_replica, moved);
}

/* What all runs of a plan share. Bindings are compared at each submit instead. */
static uint32_t by_shared_home(const planner_t *planner, const view_use_t *use, const void *context) {
  (void)context;
  if (planner_buffer(planner, use->buffer)->kind == BUFFER_TOKEN) return planner->program->replicas.count + use->buffer;
  return use->replica != NONE && planner_replica(planner, use->replica)->home ? use->replica : NONE;
}

/* Orders two runs as one sequence, and keeps the edges that cross. Every run writes the same bytes, so a run need not
 * look further back than one. */
void order_runs(planner_t *planner, edge_list_t *cross_run) {
  const program_t *program = planner->program;
  if (planner->machine->max_in_flight < 2) return;
  hazards_t tracker;
  hazards_init(&tracker, planner, cross_run, false);
  uint32_t count = program->ops.count, kept = 0;
  for (uint32_t first_id = 0, run = 0; run < 2; run++, first_id = count)
    FOR_EACH (op, program->order) {
      track(&tracker, *op, first_id + *op, by_shared_home, NULL);
      for (uint32_t i = kept; i < cross_run->count; i++) {
        edge_t found = cross_run->items[i];
        if (found.from >= count || found.to < count) continue;
        found.to -= count;
        cross_run->items[kept++] = found;
      }
      cross_run->count = kept;
    }
}

void pass_cross_run(planner_t *planner) { order_runs(planner, &planner->program->cross_run); }
