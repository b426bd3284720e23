/* Splits copy and fill nodes into parts, one for each pair of replicas that their bytes lie in. */
#include "plan/memory/movement.h"
#include "plan/place/place.h"

/* Lists in `fetches` where a copy node finds its source. A hub gets whole rows, which in a copy between the shards of
 * one store could undo what the part for another shard has written. */
static void find_copy_sources(movement_t *movement, const view_use_t *from, const view_use_t *to) {
  bool may_undo_part = from->buffer == to->buffer && movement->targets.count > 1;
  if (may_undo_part || !valid_copies_has_slivers(&movement->valid, from->buffer, from->area, NONE) ||
      !move_fill_hubs(movement, from, memory_of(movement->planner, to))) {
    valid_copies_find_sources(&movement->valid, from->buffer, from->area, to->replica, &movement->fetches);
    return;
  }
  movement->fetches.count = 0;
  FOR_EACH (hub, movement->hubs.chosen)
    ARRAY_PUSH(&movement->planner->scratch, movement->fetches, (fetch_t){hub->area, NONE, hub->replica});
}

/* Adds the parts of a copy or a fill that write `to`, which lies in one replica. */
static void emit_parts(movement_t *movement, uint32_t index, view_use_t to) {
  const planner_t *planner = movement->planner;
  const operation_t whole = *planner_op(planner, index);
  operation_t part = {.kind = whole.kind, .node = whole.node, .whole = index};
  if (whole.kind == OP_FILL) {
    part.memory = memory_of(planner, &to);
    move_emit(movement, part, &to, 1);
  } else {
    const view_use_t source = *op_use(planner->program, &whole, 0);
    rect_t target = op_use(planner->program, &whole, 1)->area;
    view_use_t from = source;
    from.area = rect_translate(to.area, target, source.area);
    find_copy_sources(movement, &from, &to);
    FOR_EACH (fetch, movement->fetches)
      move_emit_copy(movement, part, use_of(planner, fetch->source, fetch->area, MODE_READ),
                     use_of(planner, to.replica, rect_translate(fetch->area, source.area, target), MODE_WRITE));
  }
}

/* A window may take any piece of its bounds to any piece of the other end. So each such pair gets a part, which does
 * what falls to it in each run. `to` lies in one replica, and keeps the rest of its contents. */
static void emit_window_parts(movement_t *movement, uint32_t index, view_use_t to) {
  const planner_t *planner = movement->planner;
  const operation_t whole = *planner_op(planner, index);
  operation_t part = {.kind = whole.kind, .node = whole.node, .whole = index, .memory = memory_of(planner, &to)};
  to.window = 0;
  if (to.mode & MODE_READ) move_fetch_area(movement, to.replica, to.area);
  if (whole.kind == OP_FILL) {
    move_emit(movement, part, &to, 1);
    return;
  }
  const view_use_t source = *op_use(planner->program, &whole, 0);
  valid_copies_find_sources(&movement->valid, source.buffer, source.area, to.replica, &movement->fetches);
  FOR_EACH (fetch, movement->fetches)
    move_emit_copy(movement, part, use_of(planner, fetch->source, fetch->area, MODE_READ), to);
}

/* If there is only one part, the node's own operation does its work, and the part is removed. It was added last. */
static void absorb_only_part(movement_t *movement, uint32_t index) {
  program_t *program = movement->planner->program;
  operation_t *whole = &program->ops.items[index];
  const operation_t *part = &program->ops.items[program->ops.count - 1];
  for (uint32_t i = 0; i < part->uses.count; i++)
    program->uses.items[whole->uses.first + i].replica = op_use(program, part, i)->replica;
  whole->memory = part->memory;
  program->uses.count = part->uses.first;
  program->ops.count--;
  movement->sequence.count--;
}

/* Puts the parts between two joins, so that they run or are skipped together. The first join is new, and takes over the
 * node's incoming edges. The node's own operation becomes the second. */
static void enclose_parts(movement_t *movement, uint32_t index, uint32_t first_part) {
  planner_t *planner = movement->planner;
  uint32_t start = planner_add_join(planner);
  planner_op(planner, start)->cancellable = true;
  operation_t *whole = planner_op(planner, index);
  whole->cancellable = false;
  whole->kind = OP_JOIN;
  whole->memory = MEMORY_NONE;
  FOR_RANGE (i, whole->uses) planner_use(planner, i)->replica = NONE;
  FOR_RANGE (i, whole->edges) planner_edge(planner, i)->to = start;
  for (uint32_t part = first_part; part < start; part++) {
    if (planner_op(planner, part)->whole != index) continue; /* It is a transfer into a staging replica or a hub. */
    planner_add_part_edge(planner, start, part);
    planner_add_part_edge(planner, part, index);
  }
}

bool op_needs_split(const operation_t *op) {
  return op->kind == OP_COPY || (op->kind == OP_FILL && op->memory == MEMORY_NONE);
}

void move_split(movement_t *movement, uint32_t index) {
  planner_t *planner = movement->planner;
  range_t uses = planner_op(planner, index)->uses;
  const view_use_t to = *planner_use(planner, uses.first + uses.count - 1);
  move_save_slivers(movement, to);
  uint32_t first_part = planner->program->ops.count;
  bool has_window = op_moves_window(planner->program, planner_op(planner, index));
  movement->targets.count = 0;
  if (to.replica != NONE) {
    ARRAY_PUSH(&planner->scratch, movement->targets, to);
  } else {
    FOR_RANGE (home, planner_homes(planner, to.buffer)) {
      rect_t owned = rect_common(home_owned(planner, home), to.area);
      if (!rect_empty(owned)) ARRAY_PUSH(&planner->scratch, movement->targets, use_of(planner, home, owned, to.mode));
    }
  }
  FOR_EACH (target, movement->targets) (has_window ? emit_window_parts : emit_parts)(movement, index, *target);
  /* The bounds of two windows may overlap, so no part counts as written until all have found their sources. */
  FOR_EACH (target, movement->targets) move_note_write(movement, index, target);

  uint32_t part_count = 0;
  for (uint32_t i = first_part; i < planner->program->ops.count; i++)
    if (planner_op(planner, i)->whole == index) part_count++;
  if (part_count == 1) absorb_only_part(movement, index);
  else enclose_parts(movement, index, first_part);
}
