#include "plan/memory/valid_copies.h"

#include <stdlib.h>

void valid_copies_init(valid_copies_t *copies, planner_t *planner) {
  *copies = (valid_copies_t){.planner = planner};
  rect_maps_init(&copies->maps, &planner->scratch);
}

void valid_copies_add(valid_copies_t *copies, uint32_t replica, rect_t area) {
  rect_map_cut(&copies->maps, planner_replica(copies->planner, replica)->buffer, area);
  for (uint32_t i = 0; i < copies->maps.found.count; i++) {
    piece_value_t *value = &rect_map_found(&copies->maps, i)->value;
    value->list = list_push(copies->maps.arena, &copies->cells, replica, value->list);
  }
}

void valid_copies_replace(valid_copies_t *copies, uint32_t replica, rect_t area, uint32_t producer) {
  piece_value_t value = {producer, list_push(copies->maps.arena, &copies->cells, replica, NONE)};
  rect_map_assign(&copies->maps, planner_replica(copies->planner, replica)->buffer, area, value);
}

/* Lists share their tails, so the cells before the replica's are copied. */
static uint32_t list_without(valid_copies_t *copies, uint32_t list, uint32_t replica) {
  uint32_t reversed = NONE, at = list;
  for (; at != NONE && copies->cells.items[at].head != replica; at = copies->cells.items[at].tail)
    reversed = list_push(copies->maps.arena, &copies->cells, copies->cells.items[at].head, reversed);
  if (at == NONE) return list;
  uint32_t result = copies->cells.items[at].tail;
  FOR_LIST (later, copies->cells, reversed) result = list_push(copies->maps.arena, &copies->cells, later, result);
  return result;
}

void valid_copies_drop(valid_copies_t *copies, uint32_t replica, rect_t area, uint32_t kept) {
  rect_map_cut(&copies->maps, planner_replica(copies->planner, replica)->buffer, area);
  for (uint32_t i = 0; i < copies->maps.found.count; i++) {
    piece_value_t *value = &rect_map_found(&copies->maps, i)->value;
    if (kept == NONE || value->owner != kept) value->list = list_without(copies, value->list, replica);
  }
}

/* The nearest copy ------------------------------------------------------------------------------------------------- */

/* From the best to the worst. */
typedef enum {
  LINK_LOCAL,
  LINK_PEER,
  LINK_PINNED,
  LINK_SLOW_PEER,
  LINK_PAGEABLE,
  LINK_THROUGH_HOST,
  LINK_COUNT
} link_t;

static link_t link_between(const machine_t *machine, memory_id_t from, memory_id_t to) {
  if (from == to || (!memory_is_device(from) && !memory_is_device(to))) return LINK_LOCAL;
  if (!memory_is_device(from) || !memory_is_device(to)) return from == MEMORY_PAGEABLE ? LINK_PAGEABLE : LINK_PINNED;
  if (!machine_connects(machine, from, to)) return LINK_THROUGH_HOST;
  /* If a peer is no faster than the host, the host is better: the peer's one link would serve all other devices. */
  return machine->rates.peer_rate > machine->rates.host_rate ? LINK_PEER : LINK_SLOW_PEER;
}

/* Ranks a source, lowest best. Over the same link, a home beats another replica. */
static int distance(const machine_t *machine, const replica_t *from, const replica_t *to) {
  int rank = (int)link_between(machine, from->memory, to->memory);
  /* A store's homes copy from each other whenever they can, so that they agree even if a writer is skipped. */
  if (to->is_home && to->buffer == from->buffer && !from->is_home) rank += LINK_COUNT;
  return 2 * rank + (from->is_home ? 0 : 1);
}

/* Returns `target` itself if the list has it. Of equally near replicas it takes the one that was valid first, since
 * that one waits for the fewest transfers. */
static uint32_t nearest(const valid_copies_t *copies, uint32_t list, uint32_t target) {
  const planner_t *planner = copies->planner;
  uint32_t best = NONE;
  int best_distance = INT32_MAX;
  FOR_LIST (source, copies->cells, list) {
    if (source == target) return target;
    int away = distance(planner->machine, planner_replica(planner, source), planner_replica(planner, target));
    if (away <= best_distance) {
      best = source;
      best_distance = away;
    }
  }
  return best;
}

/* It cuts the map rather than search it, since the write that comes next needs that cut anyway. */
bool valid_copies_lacks_results(valid_copies_t *copies, uint32_t replica, rect_t area) {
  rect_map_cut(&copies->maps, planner_replica(copies->planner, replica)->buffer, area);
  for (uint32_t i = 0; i < copies->maps.found.count; i++) {
    piece_value_t value = rect_map_found(&copies->maps, i)->value;
    if (value.owner != NONE && nearest(copies, value.list, replica) != replica) return true;
  }
  return false;
}

/* Merging fetches -------------------------------------------------------------------------------------------------- */

static int compare(size_t a, size_t b) { return (a > b) - (a < b); }

static int compare_origins(const fetch_t *a, const fetch_t *b) {
  return a->producer != b->producer ? compare(a->producer, b->producer) : compare(a->source, b->source);
}

static int along_rows(const void *first, const void *second) {
  const fetch_t *a = first, *b = second;
  if (compare_origins(a, b)) return compare_origins(a, b);
  return a->area.y0 != b->area.y0 ? compare(a->area.y0, b->area.y0) : compare(a->area.x0, b->area.x0);
}

static int along_columns(const void *first, const void *second) {
  const fetch_t *a = first, *b = second;
  if (compare_origins(a, b)) return compare_origins(a, b);
  return a->area.x0 != b->area.x0 ? compare(a->area.x0, b->area.x0) : compare(a->area.y0, b->area.y0);
}

/* Merges neighbours in the given order that have the same producer and source, and together make a rectangle. */
static void merge_neighbours(fetches_t *fetches, int (*order)(const void *, const void *)) {
  if (fetches->count < 2) return;
  qsort(fetches->items, fetches->count, sizeof(fetch_t), order);
  uint32_t kept = 1;
  for (uint32_t i = 1; i < fetches->count; i++) {
    fetch_t *last = &fetches->items[kept - 1];
    const fetch_t *next = &fetches->items[i];
    rect_t both = rect_around(last->area, next->area);
    if (compare_origins(last, next) == 0 && rect_size(both) == rect_size(last->area) + rect_size(next->area))
      last->area = both;
    else fetches->items[kept++] = *next;
  }
  fetches->count = kept;
}

static void find_fetches(valid_copies_t *copies, uint32_t buffer, rect_t area, uint32_t target, bool only_missing,
                         fetches_t *fetches) {
  fetches->count = 0;
  rect_map_find(&copies->maps, buffer, area);
  for (uint32_t i = 0; i < copies->maps.found.count; i++) {
    const piece_t *piece = rect_map_found(&copies->maps, i);
    uint32_t source = nearest(copies, piece->value.list, target);
    if (source == NONE || (only_missing && source == target)) continue;
    fetch_t fetch = {rect_common(piece->area, area), only_missing ? piece->value.owner : NONE, source};
    ARRAY_PUSH(copies->maps.arena, *fetches, fetch);
  }
  merge_neighbours(fetches, along_rows);
  merge_neighbours(fetches, along_columns);
}

void valid_copies_find_missing(valid_copies_t *copies, rect_t area, uint32_t target, fetches_t *fetches) {
  find_fetches(copies, planner_replica(copies->planner, target)->buffer, area, target, true, fetches);
}

void valid_copies_find_sources(valid_copies_t *copies, uint32_t buffer, rect_t area, uint32_t target,
                               fetches_t *fetches) {
  find_fetches(copies, buffer, area, target, false, fetches);
}

/* The replica that a result was written to is the last of its list, for as long as it has the result. */
static bool must_save(const valid_copies_t *copies, uint32_t list, uint32_t replica) {
  const planner_t *planner = copies->planner;
  bool is_scratch = !planner_homes(planner, planner_replica(planner, replica)->buffer).count;
  uint32_t oldest = NONE;
  bool is_host_copy = false;
  FOR_LIST (copy, copies->cells, list) {
    oldest = copy;
    if (!is_scratch || memory_is_device(planner_replica(planner, copy)->memory)) continue;
    if (copy != replica) return false;
    is_host_copy = true;
  }
  return oldest == replica || is_host_copy;
}

void valid_copies_find_results(valid_copies_t *copies, uint32_t replica, rect_t area, fetches_t *fetches) {
  fetches->count = 0;
  rect_map_find(&copies->maps, planner_replica(copies->planner, replica)->buffer, area);
  for (uint32_t i = 0; i < copies->maps.found.count; i++) {
    const piece_t *piece = rect_map_found(&copies->maps, i);
    if (piece->value.owner == NONE || !must_save(copies, piece->value.list, replica)) continue;
    ARRAY_PUSH(copies->maps.arena, *fetches, (fetch_t){rect_common(piece->area, area), piece->value.owner, replica});
  }
  merge_neighbours(fetches, along_rows);
  merge_neighbours(fetches, along_columns);
}
