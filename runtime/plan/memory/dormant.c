/* Suppose that A writes x on device 0, and B overwrites x on device 1. No transfer reads A's result, so if B were
 * skipped, that result would never reach home. So a dormant transfer from device 0 to device 1 follows B. It does
 * nothing if B succeeds. Otherwise it puts A's result where B's would have been, and the write-back takes it from
 * there. */
#include "plan/memory/movement.h"
#include "plan/place/place.h"

static bool any_home_lacks(movement_t *movement, uint32_t buffer, rect_t area) {
  FOR_RANGE (home, planner_homes(movement->planner, buffer)) {
    rect_t stored = rect_common(planner_replica(movement->planner, home)->area, area);
    if (rect_empty(stored)) continue;
    valid_copies_find_missing(&movement->valid, stored, home, &movement->fetches);
    if (movement->fetches.count) return true;
  }
  return false;
}

static bool overwrites_home(const movement_t *movement, const view_use_t *use) {
  return !(use->mode & MODE_READ) && planner_homes(movement->planner, use->buffer).count;
}

void move_save_slivers(movement_t *movement, view_use_t use) {
  if (!overwrites_home(movement, &use) || !valid_copies_has_slivers(&movement->valid, use.buffer, use.area, NONE) ||
      !hubs_may_be_homes(&movement->hubs))
    return;
  FOR_RANGE (home, planner_homes(movement->planner, use.buffer)) {
    rect_t stored = rect_common(planner_replica(movement->planner, home)->area, use.area);
    if (!rect_empty(stored)) move_fetch_area(movement, home, stored);
  }
}

/* A view that crosses many slivers is slow to search. If the homes have all of it, as after move_save_slivers, it has
 * no result to lose. */
static bool may_lose_results(movement_t *movement, const view_use_t *use) {
  if (valid_copies_has_slivers(&movement->valid, use->buffer, use->area, NONE) &&
      !any_home_lacks(movement, use->buffer, use->area))
    return false;
  return valid_copies_lacks_results(&movement->valid, use->replica, use->area);
}

void move_note_write(movement_t *movement, uint32_t index, const view_use_t *use) {
  planner_t *planner = movement->planner;
  if (overwrites_home(movement, use) && may_lose_results(movement, use)) {
    valid_copies_find_sources(&movement->valid, use->buffer, use->area, use->replica, &movement->overwritten);
    FOR_EACH (old, movement->overwritten)
      if (old->source != use->replica && any_home_lacks(movement, use->buffer, old->area))
        ARRAY_PUSH(&planner->scratch, movement->dormant, (dormant_t){old->area, old->source, use->replica});
  }
  valid_copies_replace(&movement->valid, use->replica, use->area, index);
}

/* What follows the writer follows its dormant transfer too. So the transfer stays on the host if the writer and its
 * result are there, and a run without skips makes no further trip between the host and a device. */
static void emit_dormant(movement_t *movement, uint32_t writer, dormant_t dormant) {
  planner_t *planner = movement->planner;
  const view_use_t ends[] = {use_of(planner, dormant.source, dormant.area, MODE_READ),
                             use_of(planner, dormant.target, dormant.area, MODE_WRITE)};
  memory_id_t from = memory_of(planner, &ends[0]), to = memory_of(planner, &ends[1]);
  memory_id_t writer_memory = planner_op(planner, writer)->memory;
  bool stays_on_host = writer_memory != MEMORY_NONE && !memory_is_device(writer_memory) && !memory_is_device(to);
  operation_t op = {.kind = OP_JOIN, .node = NONE, .whole = NONE, .dormant = true};
  op.memory = stays_on_host ? to : copy_performer(planner->machine, from, to);
  move_emit(movement, op, ends, 2);
  planner_add_part_edge(planner, writer, planner->program->ops.count - 1);
}

void move_emit_dormant(movement_t *movement, uint32_t writer) {
  planner_t *planner = movement->planner;
  FOR_EACH (dormant, movement->dormant) {
    const replica_t source = *planner_replica(planner, dormant->source);
    if (!machine_connects(planner->machine, source.memory, planner_replica(planner, dormant->target)->memory)) {
      uint32_t staging = planner_add_replica(planner, source.buffer, dormant->area, MEMORY_PINNED);
      emit_dormant(movement, writer, (dormant_t){dormant->area, dormant->source, staging});
      dormant->source = staging;
    }
    emit_dormant(movement, writer, *dormant);
  }
  movement->dormant.count = 0;
}
