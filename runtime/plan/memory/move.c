/* The move pass inserts transfers. It walks the program in order, and tracks which replicas have a valid copy of each
 * part of a buffer. Before each read it fetches the parts that the reader's replica lacks, and at the end it writes
 * back the parts that each home lacks. A replica that is evicted or clobbered saves its results first. Copy and fill
 * nodes are split into parts by where their bytes lie. Last, it orders all these operations by the hazards on their
 * replicas. */
#include "plan/memory/limits.h"
#include "plan/memory/memory.h"
#include "plan/memory/movement.h"
#include "plan/order/order.h"

static bool is_tracked(const movement_t *movement, const view_use_t *use, int mode) {
  return use->replica != NONE && (use->mode & mode) && movement->needs_transfers[use->buffer];
}

/* A body keeps all its loans valid, also where they overlap. */
static void note_other_loans(movement_t *movement, range_t uses) {
  FOR_RANGE (i, uses) {
    const view_use_t *use = planner_use(movement->planner, i);
    if (!is_tracked(movement, use, MODE_WRITE)) continue;
    valid_copies_find_missing(&movement->valid, use->area, use->replica, &movement->fetches);
    FOR_EACH (part, movement->fetches) valid_copies_add(&movement->valid, use->replica, part->area);
  }
}

/* Fetches what an operation reads, and then notes what it writes and clobbers. */
static void visit_op(movement_t *movement, uint32_t index) {
  const planner_t *planner = movement->planner;
  range_t uses = planner_op(planner, index)->uses;
  FOR_RANGE (i, uses)
    if (is_tracked(movement, planner_use(planner, i), MODE_READ)) move_fetch_view(movement, *planner_use(planner, i));
  FOR_RANGE (i, uses)
    if (is_tracked(movement, planner_use(planner, i), MODE_WRITE))
      move_save_slivers(movement, *planner_use(planner, i));
  FOR_RANGE (i, uses) {
    const view_use_t *use = planner_use(planner, i);
    if (is_tracked(movement, use, MODE_WRITE)) move_note_write(movement, index, use);
  }
  if (planner_op(planner, index)->kind == OP_CONTROL) note_other_loans(movement, uses);
  FOR_RANGE (i, uses) {
    const view_use_t *use = planner_use(planner, i);
    if (is_tracked(movement, use, MODE_CLOBBER)) move_drop(movement, use->replica, use->area, true, index);
  }
}

/* Performs the evictions that come before a position of the order. */
static void evict_before(movement_t *movement, uint32_t position) {
  const evictions_t evictions = movement->planner->program->evictions;
  for (; movement->evicted < evictions.count; movement->evicted++) {
    const eviction_t *eviction = &evictions.items[movement->evicted];
    if (eviction->position > position) return;
    move_drop(movement, eviction->replica, planner_replica(movement->planner, eviction->replica)->area, eviction->saves,
              NONE);
  }
}

/* A buffer needs transfers if two of its replicas can have the same element, or if a node that is split touches it.
 * Replicas in one memory never have the same element, unless they are homes or tiles, or are evicted. Returns whether
 * any buffer needs transfers. */
static bool find_buffers_to_transfer(movement_t *movement) {
  planner_t *planner = movement->planner;
  uint32_t *first_replica = arena_indices(&planner->scratch, planner->program->buffers.count);
  bool any = false;
  for (uint32_t i = 0; i < planner->program->replicas.count; i++) {
    const replica_t *replica = planner_replica(planner, i);
    if (first_replica[replica->buffer] == NONE) first_replica[replica->buffer] = i;
    const replica_t *first = planner_replica(planner, first_replica[replica->buffer]);
    bool is_apart = first == replica || (!first->is_home && first->memory == replica->memory);
    if (is_apart && !replica->is_tile) continue;
    movement->needs_transfers[replica->buffer] = true;
    any = true;
  }
  FOR_EACH (eviction, planner->program->evictions) {
    movement->needs_transfers[planner_replica(planner, eviction->replica)->buffer] = true;
    any = true;
  }
  FOR_EACH (op, planner->program->ops) {
    if (!op_needs_split(op)) continue;
    FOR_RANGE (i, op->uses) movement->needs_transfers[planner_use(planner, i)->buffer] = true;
    any = true;
  }
  return any;
}

static void write_back(movement_t *movement, uint32_t home) {
  planner_t *planner = movement->planner;
  valid_copies_find_missing(&movement->valid, planner_replica(planner, home)->area, home, &movement->fetches);
  FOR_EACH (fetch, movement->fetches) move_write_back(movement, home, *fetch);
}

static bool delays_write_backs(const planner_t *planner) {
  const eviction_strategy_t *on_devices = eviction_strategy(planner, 0),
                            *on_host = eviction_strategy(planner, MEMORY_PAGEABLE);
  return (on_devices && on_devices->late_write_backs) || (on_host && on_host->late_write_backs);
}

/* Follows the sequence, but puts each write-back right after its producer. Only its first mention counts. */
static void sort_with_early_write_backs(movement_t *movement) {
  planner_t *planner = movement->planner;
  indices_t preferred = {0};
  FOR_EACH (op, movement->sequence) {
    ARRAY_PUSH(&planner->scratch, preferred, *op);
    if (*op >= planner->program->lowered_count) continue;
    FOR_LIST (transfer, movement->cells, movement->write_backs[*op]) ARRAY_PUSH(&planner->scratch, preferred, transfer);
  }
  sort_program(planner, preferred);
}

/* A node that has begun must finish, so a cancel may not skip a transfer that its parts or its folds read from. */
static void protect_transfers_from_cancel(planner_t *planner) {
  for (uint32_t position = planner->program->order.count; position--;) {
    const operation_t *op = planner_op(planner, planner->program->order.items[position]);
    if (op->cancellable) continue;
    FOR_RANGE (i, op->edges) {
      const edge_t *edge = planner_edge(planner, i);
      operation_t *from = planner_op(planner, edge->from);
      if (edge->propagates_skip && op_is_transfer(from)) from->cancellable = false;
    }
  }
}

void pass_move(planner_t *planner) {
  const program_t *program = planner->program;
  movement_t movement = {.planner = planner, .needs_transfers = SCRATCH(planner, bool, program->buffers.count)};
  valid_copies_init(&movement.valid, planner);
  hubs_init(&movement.hubs, planner);
  if (!find_buffers_to_transfer(&movement)) return;
  movement.write_backs = arena_indices(&planner->scratch, program->lowered_count);

  /* A run begins with every home valid. The homes are the first replicas. */
  uint32_t home_count = 0;
  while (home_count < program->replicas.count && planner_replica(planner, home_count)->is_home) home_count++;
  for (uint32_t home = 0; home < home_count; home++)
    if (movement.needs_transfers[planner_replica(planner, home)->buffer])
      valid_copies_add(&movement.valid, home, planner_replica(planner, home)->area);

  for (uint32_t position = 0; position < program->order.count; position++) {
    uint32_t op = program->order.items[position];
    evict_before(&movement, position);
    if (op_needs_split(planner_op(planner, op))) move_split(&movement, op);
    else visit_op(&movement, op);
    ARRAY_PUSH(&planner->scratch, movement.sequence, op);
    move_emit_dormant(&movement, op);
  }
  evict_before(&movement, program->order.count);
  for (uint32_t home = 0; home < home_count; home++)
    if (movement.needs_transfers[planner_replica(planner, home)->buffer]) write_back(&movement, home);

  order_replicas(planner, movement.sequence, movement.needs_transfers);
  if (delays_write_backs(planner)) sort_program(planner, movement.sequence);
  else sort_with_early_write_backs(&movement);
  protect_transfers_from_cancel(planner);
}
