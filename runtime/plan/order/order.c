/* Looks for hazards three times over. The order pass orders nodes by their buffers. The move pass orders transfers by
 * the replicas that they touch. The cross_run pass orders one run after another by homes and tokens. */
#include "plan/order/order.h"

#include "plan/order/hazards.h"

/* Returns the hazard map in which a use takes part, or NONE if it takes no part. */
typedef uint32_t map_chooser_t(const planner_t *, const view_use_t *, const void *context);

/* An operation is skipped if a writer of what it reads does not succeed. The exception is a transfer from a home, since
 * a home always has some earlier value. That keeps the halos of a store equal to the rows that they mirror. A dormant
 * transfer is skipped only with the overwriter that it follows, for which the move pass adds an edge. */
static bool is_skipped_with_writers(const planner_t *planner, const operation_t *op) {
  if (op->dormant) return false;
  return !op_is_transfer(op) || !use_replica(planner->program, op_use(planner->program, op, 0))->is_home;
}

/* Scratch has a home only in a body that borrows it. */
static bool starts_unwritten(const planner_t *planner, uint32_t buffer) {
  return planner_buffer(planner, buffer)->kind == BUFFER_SCRATCH && !planner_homes(planner, buffer).count;
}

/* Reports an operation's accesses. Returns a use by which a node reads unwritten scratch, or NULL. A transfer may carry
 * unwritten parts along, since a view that a window or a body writes is fetched as a whole. */
static const view_use_t *add_accesses(hazards_t *hazards, uint32_t op, map_chooser_t *choose_map, const void *context) {
  const planner_t *planner = hazards->planner;
  range_t uses = planner_op(planner, op)->uses;
  bool propagates_skip = is_skipped_with_writers(planner, planner_op(planner, op));
  bool is_lowered = op < planner->program->lowered_count;
  FOR_RANGE (i, uses) {
    const view_use_t *use = planner_use(planner, i);
    if (!(use->mode & MODE_READ) || rect_empty(use->area)) continue;
    uint32_t map = choose_map(planner, use, context);
    if (map == NONE) continue;
    bool all_written = hazards_read(hazards, op, map, use, propagates_skip);
    if (!all_written && is_lowered && !use->may_be_unwritten && starts_unwritten(planner, use->buffer)) return use;
  }
  FOR_RANGE (i, uses) {
    const view_use_t *use = planner_use(planner, i);
    if (!(use->mode & MODES_THAT_STORE) || rect_empty(use->area)) continue;
    uint32_t map = choose_map(planner, use, context);
    if (map != NONE) hazards_write(hazards, op, map, use);
  }
  return NULL;
}

/* Between nodes ---------------------------------------------------------------------------------------------------- */

static uint32_t by_buffer(const planner_t *planner, const view_use_t *use, const void *context) {
  (void)planner;
  (void)context;
  return use->mode == MODE_CLOBBER ? NONE : use->buffer; /* Clobbering changes only one replica. */
}

void pass_order(planner_t *planner) {
  hazards_t hazards;
  hazards_init(&hazards, planner, &planner->program->edges, true);
  indices_t as_added = {0};
  ARRAY_RESERVE(&planner->scratch, as_added, planner->program->lowered_count);
  for (uint32_t op = 0; op < planner->program->lowered_count; op++) {
    const view_use_t *unwritten = add_accesses(&hazards, op, by_buffer, NULL);
    if (unwritten)
      PLANNER_REFUSE(planner, planner_op(planner, op)->node, KEDGE_ERROR_INVALID,
                     " reads %s %s, which no earlier node writes: fill it first",
                     program_buffer_label(planner->program, unwritten->buffer).text,
                     rect_label(hazards.unwritten).text);
    as_added.items[as_added.count++] = op;
  }
  sort_program(planner, as_added);
}

/* Between transfers ------------------------------------------------------------------------------------------------ */

static uint32_t by_replica(const planner_t *planner, const view_use_t *use, const void *context) {
  (void)planner;
  const bool *needs_transfers = context;
  return needs_transfers[use->buffer] ? use->replica : NONE;
}

void order_replicas(planner_t *planner, indices_t sequence, const bool *needs_transfers) {
  hazards_t hazards;
  hazards_init(&hazards, planner, &planner->program->edges, true);
  FOR_EACH (op, sequence) add_accesses(&hazards, *op, by_replica, needs_transfers);
}

/* Between runs ----------------------------------------------------------------------------------------------------- */

/* All runs of a plan share its tokens and its fixed homes. Bound homes are compared at each submit instead, and the
 * other replicas belong to one slot. */
static uint32_t by_shared_home(const planner_t *planner, const view_use_t *use, const void *context) {
  (void)context;
  if (planner_buffer(planner, use->buffer)->kind == BUFFER_TOKEN) return planner->program->replicas.count + use->buffer;
  return use->replica != NONE && planner_replica(planner, use->replica)->home ? use->replica : NONE;
}

/* Every run writes the same bytes, so no run needs to look back further than one. */
static void find_cross_run_edges(planner_t *planner, edge_list_t *cross_run, bool may_add_joins) {
  if (planner->machine->max_in_flight < 2) return;
  hazards_t hazards;
  hazards_init(&hazards, planner, cross_run, may_add_joins);
  for (hazards.scope = EARLIER_RUN; hazards.scope <= LATER_RUN; hazards.scope++)
    FOR_EACH (op, planner->program->order) add_accesses(&hazards, *op, by_shared_home, NULL);
}

void order_runs(planner_t *planner, edge_list_t *cross_run) { find_cross_run_edges(planner, cross_run, false); }

/* A join that only the next run follows comes last in the order. */
void pass_cross_run(planner_t *planner) {
  program_t *program = planner->program;
  uint32_t old_count = program->ops.count;
  find_cross_run_edges(planner, &program->cross_run, true);
  if (old_count == program->ops.count) return;
  indices_t preferred = program->order;
  ARRAY_COPY(&planner->scratch, preferred);
  sort_program(planner, preferred);
}
