#include "plan/memory/valid_copies.h"

#include <stdlib.h>

void holders_init(holders_t *held, planner_t *planner) {
  *held = (holders_t){.planner = planner};
  rect_maps_init(&held->maps, &planner->scratch);
}

void holders_add(holders_t *held, uint32_t replica, rect_t area) {
  rect_map_cut(&held->maps, planner_replica(held->planner, replica)->buffer, area);
  for (uint32_t i = 0; i < held->maps.found.count; i++) {
    piece_value_t *value = &rect_map_found(&held->maps, i)->value;
    value->list = list_push(held->maps.arena, &held->cells, replica, value->list);
  }
}

void holders_replace(holders_t *held, uint32_t replica, rect_t area, uint32_t producer) {
  piece_value_t value = {producer, list_push(held->maps.arena, &held->cells, replica, NONE)};
  rect_map_assign(&held->maps, planner_replica(held->planner, replica)->buffer, area, value);
}

static int distance(const machine_t *machine, const replica_t *from, const replica_t *to) {
  enum { SAME_SIDE, PEER, PINNED, SLOW_PEER, PAGEABLE, THROUGH_HOST, NOT_FROM_HOME };
  /* A peer that is no faster than the host is spared, since one link would serve all the other devices. */
  int peer = machine->rates.peer_rate > machine->rates.host_rate ? PEER : SLOW_PEER;
  int devices = memory_is_device(from->memory) + memory_is_device(to->memory), hops;
  if (from->memory == to->memory || devices == 0) hops = SAME_SIDE;
  else if (devices == 2) hops = machine_connects(machine, from->memory, to->memory) ? peer : THROUGH_HOST;
  else hops = from->memory == MEMORY_PAGEABLE ? PAGEABLE : PINNED;
  /* A store's homes take from each other where they can, so they agree even when a writer is skipped. */
  if (to->is_home && to->buffer == from->buffer && !from->is_home) hops += NOT_FROM_HOME;
  return 2 * hops + !from->is_home;
}

/* Of equals, the earliest: it waits for the fewest transfers. */
static uint32_t nearest(const holders_t *held, uint32_t list, uint32_t target, bool missing_only) {
  const planner_t *planner = held->planner;
  uint32_t best = NONE;
  for (int least = INT32_MAX; list != NONE; list = held->cells.items[list].tail) {
    uint32_t holder = held->cells.items[list].head;
    if (holder == target) return missing_only ? NONE : holder;
    int far = distance(planner->machine, planner_replica(planner, holder), planner_replica(planner, target));
    if (far <= least) best = holder, least = far;
  }
  return best;
}

static int compare(size_t a, size_t b) { return (a > b) - (a < b); }

static int by_origin(const supply_t *a, const supply_t *b) {
  return a->producer != b->producer ? compare(a->producer, b->producer) : compare(a->source, b->source);
}

static int along_rows(const void *first, const void *second) {
  const supply_t *a = first, *b = second;
  return by_origin(a, b)            ? by_origin(a, b)
         : a->area.y0 != b->area.y0 ? compare(a->area.y0, b->area.y0)
                                    : compare(a->area.x0, b->area.x0);
}

static int along_columns(const void *first, const void *second) {
  const supply_t *a = first, *b = second;
  return by_origin(a, b)            ? by_origin(a, b)
         : a->area.x0 != b->area.x0 ? compare(a->area.x0, b->area.x0)
                                    : compare(a->area.y0, b->area.y0);
}

/* Merges neighbours of one origin that together make a rectangle. */
static void merge(supplies_t *found, int (*order)(const void *, const void *)) {
  if (found->count < 2) return;
  qsort(found->items, found->count, sizeof(supply_t), order);
  supply_t *last = found->items;
  for (const supply_t *next = last + 1; next < found->items + found->count; next++) {
    rect_t both = rect_around(last->area, next->area);
    if (by_origin(last, next) == 0 && rect_size(both) == rect_size(last->area) + rect_size(next->area))
      last->area = both;
    else *++last = *next;
  }
  found->count = (uint32_t)(last + 1 - found->items);
}

static void find(holders_t *held, uint32_t buffer, rect_t area, uint32_t target, bool missing_only, supplies_t *found) {
  found->count = 0;
  rect_map_find(&held->maps, buffer, area);
  for (uint32_t i = 0; i < held->maps.found.count; i++) {
    const piece_t *part = rect_map_found(&held->maps, i);
    supply_t needed = {rect_common(part->area, area), missing_only ? part->value.owner : NONE,
                       nearest(held, part->value.list, target, missing_only)};
    if (needed.source != NONE) ARRAY_PUSH(held->maps.arena, *found, needed);
  }
  merge(found, along_rows);
  merge(found, along_columns);
}

void holders_find_missing(holders_t *held, rect_t area, uint32_t target, supplies_t *found) {
  find(held, planner_replica(held->planner, target)->buffer, area, target, true, found);
}

void holders_find_source(holders_t *held, uint32_t buffer, rect_t area, uint32_t target, supplies_t *found) {
  find(held, buffer, area, target, false, found);
}
