/* Adds the transfers of the move pass: those that fetch what a node reads, and those that save its results. */
#include "plan/memory/movement.h"
#include "plan/place/place.h"
#include "plan/tuning.h"

memory_id_t copy_performer(const machine_t *machine, memory_id_t from, memory_id_t to) {
  if (from == MEMORY_PAGEABLE || to == MEMORY_PAGEABLE) return MEMORY_PAGEABLE;
  if (!memory_is_device(from)) return to;
  if (!memory_is_device(to)) return from;
  return from == to || (machine->devices[to].peers & bit(from)) ? to : from;
}

void move_emit(movement_t *movement, operation_t prototype, const view_use_t *uses, uint32_t count) {
  planner_t *planner = movement->planner;
  prototype.uses = (range_t){planner->program->uses.count, count};
  for (uint32_t i = 0; i < count; i++) ARRAY_PUSH(planner->keep, planner->program->uses, uses[i]);
  uint32_t index = planner_add_op(planner, prototype);
  ARRAY_PUSH(&planner->scratch, movement->sequence, index);
}

/* Adds a copy between two connected memories. If workers perform it, it is cut into chunks. */
static void emit_chunks(movement_t *movement, operation_t prototype, view_use_t from, view_use_t to) {
  const planner_t *planner = movement->planner;
  prototype.memory = copy_performer(planner->machine, memory_of(planner, &from), memory_of(planner, &to));
  if (op_moves_window(planner->program, &prototype)) { /* Only a run knows which bytes go where. */
    move_emit(movement, prototype, (view_use_t[]){from, to}, 2);
    return;
  }
  size_t max_elements = SIZE_MAX;
  if (!memory_is_device(prototype.memory))
    max_elements = MAX(1, HOST_COPY_CHUNK_BYTES / planner_buffer(planner, from.buffer)->element_size);
  size_t width = MIN(rect_width(from.area), max_elements);
  size_t height = MIN(rect_height(from.area), max_elements / MAX(width, 1));
  for (size_t y = from.area.y0; y < from.area.y1; y += height)
    for (size_t x = from.area.x0; x < from.area.x1; x += width) {
      view_use_t ends[] = {from, to};
      ends[0].area = rect_common(from.area, (rect_t){x, x + width, y, y + height});
      ends[1].area = rect_translate(ends[0].area, from.area, to.area);
      move_emit(movement, prototype, ends, 2);
    }
}

static operation_t transfer_prototype(bool cancellable) {
  return (operation_t){.kind = OP_COPY, .node = NONE, .whole = NONE, .cancellable = cancellable};
}

void move_emit_copy(movement_t *movement, operation_t prototype, view_use_t from, view_use_t to) {
  planner_t *planner = movement->planner;
  if (!machine_connects(planner->machine, memory_of(planner, &from), memory_of(planner, &to))) {
    uint32_t staging = planner_add_replica(planner, from.buffer, from.area, MEMORY_PINNED);
    emit_chunks(movement, transfer_prototype(false), from, use_of(planner, staging, from.area, MODE_WRITE));
    valid_copies_add(&movement->valid, staging, from.area);
    from.replica = staging;
  }
  emit_chunks(movement, prototype, from, to);
}

static void emit_fetch(movement_t *movement, uint32_t target, fetch_t fetch) {
  const planner_t *planner = movement->planner;
  /* Bytes that no node has written never need to reach a home, so a cancel may skip their transfer. The exception
   * is a halo that was clobbered. */
  bool cancellable = fetch.producer == NONE && !planner_replica(planner, target)->is_home;
  move_emit_copy(movement, transfer_prototype(cancellable), use_of(planner, fetch.source, fetch.area, MODE_READ),
                 use_of(planner, target, fetch.area, MODE_WRITE));
  valid_copies_add(&movement->valid, target, fetch.area);
}

void move_fetch_area(movement_t *movement, uint32_t target, rect_t area) {
  valid_copies_find_fetches(&movement->valid, area, target, &movement->fetches);
  FOR_EACH (fetch, movement->fetches) emit_fetch(movement, target, *fetch);
}

bool move_fill_hubs(movement_t *movement, const view_use_t *use, memory_id_t memory) {
  if (!hubs_choose(&movement->hubs, use, memory)) return false;
  FOR_EACH (hub, movement->hubs.chosen) move_fetch_area(movement, hub->replica, hub->area);
  return true;
}

void move_fetch_view(movement_t *movement, view_use_t use) {
  const planner_t *planner = movement->planner;
  bool wants_hubs = valid_copies_has_slivers(&movement->valid, use.buffer, use.area, use.replica) &&
                    hubs_may_serve(&movement->hubs, &use);
  if (!wants_hubs || !move_fill_hubs(movement, &use, memory_of(planner, &use))) {
    move_fetch_area(movement, use.replica, use.area);
    return;
  }
  /* These copies also cover what the replica had already, and are skipped with any of the view's producers. So later
   * readers of those parts must take them from a hub. */
  if (use.mode == MODE_READ) valid_copies_drop(&movement->valid, use.replica, use.area, NONE);
  FOR_EACH (hub, movement->hubs.chosen)
    emit_chunks(movement, transfer_prototype(false), use_of(planner, hub->replica, hub->area, MODE_READ),
                use_of(planner, use.replica, hub->area, MODE_WRITE));
}

/* Saving results --------------------------------------------------------------------------------------------------- */

void move_write_back(movement_t *movement, uint32_t target, fetch_t fetch) {
  uint32_t first_new = movement->sequence.count;
  emit_fetch(movement, target, fetch);
  if (fetch.producer == NONE) return;
  /* They are pushed in reverse, so that the list has them in order. */
  uint32_t *list = &movement->write_backs[fetch.producer];
  for (uint32_t i = movement->sequence.count; i > first_new; i--)
    *list = list_push(&movement->planner->scratch, &movement->cells, movement->sequence.items[i - 1], *list);
}

/* A result goes to the homes that own it. Scratch has none, so it spills to a new replica in pinned memory. */
static void save_result(movement_t *movement, fetch_t result) {
  planner_t *planner = movement->planner;
  uint32_t buffer = planner_replica(planner, result.source)->buffer;
  if (!planner_homes(planner, buffer).count)
    move_write_back(movement, planner_add_replica(planner, buffer, result.area, MEMORY_PINNED), result);
  FOR_RANGE (home, planner_homes(planner, buffer)) {
    rect_t owned = rect_common(home_owned(planner, home), result.area);
    if (rect_empty(owned)) continue;
    valid_copies_find_missing(&movement->valid, owned, home, &movement->fetches);
    FOR_EACH (missing, movement->fetches)
      move_write_back(movement, home, (fetch_t){missing->area, result.producer, result.source});
  }
}

void move_drop(movement_t *movement, uint32_t replica, rect_t area, bool saves, uint32_t kept) {
  if (saves) {
    valid_copies_find_results(&movement->valid, replica, area, &movement->results);
    FOR_EACH (result, movement->results)
      if (result->producer != kept) save_result(movement, *result);
  }
  valid_copies_drop(&movement->valid, replica, area, kept);
}
