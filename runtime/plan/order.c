/* order and carry: edges from rectangles. Nodes are ordered by their buffers, transfers by the replicas that they
 * touch, and one run after another by homes and tokens. */
#include "plan/hazards.h"

/* Says in which map a use takes part, or NONE. */
typedef uint32_t map_chooser(const planner *, const view_use *, const void *context);

/* A home always holds some earlier value, so a transfer from one is never skipped. That keeps a store's halos equal. */
static bool is_fed(const planner *planner, const operation *op) {
  return !op_is_transfer(op) || !use_replica(planner->program, op_use(planner->program, op, 0))->is_home;
}

/* Returns a use that reads what nothing wrote in scratch, or NULL. */
static const view_use *track(hazards *tracker, uint32_t index, uint32_t id, map_chooser *choose, const void *context) {
  const planner *planner = tracker->planner;
  range uses = planner_op(planner, index)->uses;
  bool feeds = is_fed(planner, planner_op(planner, index));
  for (int mode = MODE_READ; mode <= MODE_WRITE; mode++)
    FOR_RANGE (i, uses) {
      const view_use *use = planner_use(planner, i);
      uint32_t map = (use->mode & mode) && !rect_empty(use->area) ? choose(planner, use, context) : NONE;
      if (map == NONE) continue;
      if (mode == MODE_WRITE) hazards_write(tracker, id, map, use);
      else if (!hazards_read(tracker, id, map, use, feeds) &&
               planner_buffer(planner, use->buffer)->kind == BUFFER_SCRATCH)
        return use;
    }
  return NULL;
}

static uint32_t by_buffer(const planner *planner, const view_use *use, const void *context) {
  (void)planner, (void)context;
  return use->buffer;
}

void pass_order(planner *planner) {
  hazards tracker;
  hazards_init(&tracker, planner, &planner->program->edges, true);
  indices as_added = {0};
  ARRAY_RESERVE(&planner->scratch, as_added, planner->program->lowered_count);
  for (uint32_t op = 0; op < planner->program->lowered_count; op++) {
    const view_use *unwritten = track(&tracker, op, op, by_buffer, NULL);
    if (unwritten)
      PLANNER_REFUSE(planner, planner_op(planner, op)->node, KEDGE_ERROR_INVALID,
                     " reads %s %s, which no earlier node writes: fill it first",
                     buffer_label(planner->declared, unwritten->buffer).text, rect_label(tracker.unwritten).text);
    as_added.items[as_added.count++] = op;
  }
  sort_program(planner, as_added);
}

static uint32_t by_moved_replica(const planner *planner, const view_use *use, const void *moved) {
  (void)planner;
  return ((const bool *)moved)[use->buffer] ? use->replica : NONE;
}

void order_replicas(planner *planner, indices sequence, const bool *moved) {
  hazards tracker;
  hazards_init(&tracker, planner, &planner->program->edges, true);
  FOR_EACH (op, sequence) track(&tracker, *op, *op, by_moved_replica, moved);
}

/* What all runs of a plan share. Bindings are compared at each submit instead. */
static uint32_t by_shared_home(const planner *planner, const view_use *use, const void *context) {
  (void)context;
  if (planner_buffer(planner, use->buffer)->kind == BUFFER_TOKEN) return planner->program->replicas.count + use->buffer;
  return use->replica != NONE && planner_replica(planner, use->replica)->home ? use->replica : NONE;
}

/* Orders two runs as one sequence, and keeps the edges that cross. Every run writes the same bytes, so a run need not
 * look further back than one. */
void order_runs(planner *planner, edge_list *carried) {
  const program *program = planner->program;
  if (planner->machine->max_in_flight < 2) return;
  hazards tracker;
  hazards_init(&tracker, planner, carried, false);
  uint32_t count = program->ops.count, kept = 0;
  for (uint32_t first_id = 0, run = 0; run < 2; run++, first_id = count)
    FOR_EACH (op, program->order) {
      track(&tracker, *op, first_id + *op, by_shared_home, NULL);
      for (uint32_t i = kept; i < carried->count; i++) {
        edge found = carried->items[i];
        if (found.from >= count || found.to < count) continue;
        found.to -= count;
        carried->items[kept++] = found;
      }
      carried->count = kept;
    }
}

void pass_carry(planner *planner) { order_runs(planner, &planner->program->carried); }
