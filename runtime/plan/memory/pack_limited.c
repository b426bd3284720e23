/* Allocations whose live ranges do not overlap in the program's order may share space, and new edges then enforce that
 * order. The best packing is NP-hard to find, so heuristics are tried in turn. Those of holes.h come first,
 * since they are fast. The ones here compare each allocation with all that may be in its way, so they can also keep
 * rendezvous apart. */
#include "plan/memory/pack_limited.h"

#include "base/rect_map.h"
#include "plan/memory/holes.h"
#include "plan/memory/rendezvous.h"
#include "plan/tuning.h"

#include <stdlib.h>

typedef ARRAY(allocation_t *) allocation_list_t;

typedef struct {
  liveness_t *liveness;
  allocation_list_t queue;  /* all the allocations, in the order in which they are placed */
  allocation_list_t placed; /* those that may still be in the way, sorted by address */
  rendezvous_t rendezvous;
  size_t limit;
} packer_t;

static size_t end_of(const allocation_t *allocation) { return allocation->offset + allocation->size; }

packing_t find_peak(const liveness_t *liveness, range_t allocations) {
  planner_t *planner = liveness->planner;
  size_t *freed_after = SCRATCH(planner, size_t, planner->program->order.count);
  size_t live = 0;
  uint32_t position = 0;
  packing_t peak = {.obstacle = NONE};
  FOR_RANGE (i, allocations) {
    const allocation_t *allocation = &liveness->allocations.items[i];
    for (; position < allocation->first_use; position++) live -= freed_after[position];
    if (__builtin_add_overflow(live, allocation->size, &live)) return (packing_t){SIZE_MAX, allocation, NONE};
    freed_after[allocation->last_use] += allocation->size;
    if (live > peak.size) peak = (packing_t){live, allocation, NONE};
  }
  return peak;
}

/* Offsets ---------------------------------------------------------------------------------------------------------- */

static bool may_share(packer_t *packer, const allocation_t *placed, const allocation_t *next) {
  bool live_together = placed->first_use <= next->last_use && next->first_use <= placed->last_use;
  return !live_together && rendezvous_allows_sharing(&packer->rendezvous, placed, next);
}

/* Returns the lowest offset, from `offset` up, at which `next` overlaps nothing that it may not share with. */
static size_t find_gap(packer_t *packer, const allocation_t *next, size_t offset) {
  for (uint32_t i = 0; i < packer->placed.count; i++) {
    const allocation_t *placed = packer->placed.items[i];
    if (placed->offset >= offset + next->size) break;
    if (end_of(placed) > offset && !may_share(packer, placed, next)) offset = end_of(placed);
  }
  return offset;
}

/* An allocation that has ended before `next` begins stays in the way only if its end waits for a rendezvous. */
static void forget_ended(packer_t *packer, const allocation_t *next) {
  rendezvous_advance(&packer->rendezvous, next->first_use);
  uint32_t kept = 0;
  for (uint32_t i = 0; i < packer->placed.count; i++) {
    allocation_t *placed = packer->placed.items[i];
    if (placed->last_use >= next->first_use || rendezvous_delays_end(&packer->rendezvous, placed))
      packer->placed.items[kept++] = placed;
  }
  packer->placed.count = kept;
}

/* `next` now waits for all that the earlier users of its space waited for. So it stands in for any that it covers. */
static void take_over_space(packer_t *packer, const allocation_t *next) {
  uint32_t kept = 0;
  for (uint32_t i = 0; i < packer->placed.count; i++) {
    allocation_t *placed = packer->placed.items[i];
    bool overlaps = placed->offset < end_of(next) && next->offset < end_of(placed);
    bool is_covered = placed->offset >= next->offset && end_of(placed) <= end_of(next);
    if (overlaps) rendezvous_note_sharing(&packer->rendezvous, placed, next);
    if (!is_covered) packer->placed.items[kept++] = placed;
  }
  packer->placed.count = kept;
}

static void insert_by_address(allocation_list_t *placed, allocation_t *added) {
  uint32_t at = placed->count;
  for (; at > 0 && placed->items[at - 1]->offset > added->offset; at--) placed->items[at] = placed->items[at - 1];
  placed->items[at] = added;
  placed->count++;
}

/* Returns an offset for `next`. `last_end` is the end of the allocation that was placed before it. */
typedef size_t heuristic_t(packer_t *, const allocation_t *next, size_t last_end);

static size_t first_fit(packer_t *packer, const allocation_t *next, size_t last_end) {
  (void)last_end;
  return find_gap(packer, next, 0);
}

/* Uses the block as a ring. That takes the space that has been free the longest, so uploads can run ahead of kernels.
 */
static size_t next_fit(packer_t *packer, const allocation_t *next, size_t last_end) {
  size_t offset = find_gap(packer, next, last_end);
  return offset + next->size <= packer->limit ? offset : find_gap(packer, next, 0);
}

/* Prefers the two ends of the block. That fits any chain in which each buffer fits beside the next. */
static size_t fit_at_either_end(packer_t *packer, const allocation_t *next, size_t last_end) {
  size_t highest = (packer->limit - next->size) / REPLICA_ALIGNMENT * REPLICA_ALIGNMENT;
  size_t lowest = first_fit(packer, next, last_end);
  return lowest > 0 && find_gap(packer, next, highest) == highest ? highest : lowest;
}

/* Places the whole queue by one heuristic. `by_first_use` says whether the queue is in that order. */
static packing_t try_heuristic(packer_t *packer, heuristic_t *choose_offset, bool by_first_use) {
  rendezvous_t *rendezvous = &packer->rendezvous;
  packing_t packing = {.obstacle = NONE};
  size_t last_end = 0;
  size_t comparisons_left = PACK_COMPARISONS_BASE + (size_t)PACK_COMPARISONS_EACH * packer->queue.count;
  packer->placed.count = 0;
  rendezvous_restart(rendezvous);
  for (uint32_t i = 0; i < packer->queue.count; i++) {
    allocation_t *next = packer->queue.items[i];
    if (by_first_use) forget_ended(packer, next);
    rendezvous->last_obstacle = NONE;
    next->offset = choose_offset(packer, next, last_end);
    last_end = end_of(next);
    if (last_end > packing.size) packing = (packing_t){last_end, next, rendezvous->last_obstacle};
    if (rendezvous_matter(rendezvous)) {
      /* Allocations that rendezvous keep in the way would pile up from here on, so the attempt ends at once. */
      if (last_end > packer->limit) break;
      take_over_space(packer, next);
    } else if (__builtin_sub_overflow(comparisons_left, packer->placed.count, &comparisons_left)) {
      return (packing_t){SIZE_MAX, next, NONE};
    }
    insert_by_address(&packer->placed, next);
  }
  return packing;
}

static int by_falling_size(const void *first, const void *second) {
  const allocation_t *a = *(allocation_t *const *)first, *b = *(allocation_t *const *)second;
  if (a->size != b->size) return a->size > b->size ? -1 : 1;
  return a < b ? -1 : 1;
}

static packing_t find_offsets(packer_t *packer, range_t allocations) {
  packing_t packing = {.obstacle = NONE};
  if (rendezvous_matter(&packer->rendezvous)) {
    packing = try_heuristic(packer, next_fit, true);
  } else {
    packing.size = pack_into_holes(packer->liveness, allocations, packer->limit, FREE_LATE);
    if (packing.size > packer->limit)
      packing.size = pack_into_holes(packer->liveness, allocations, packer->limit, FREE_AT_ONCE);
  }
  if (packing.size > packer->limit) packing = try_heuristic(packer, fit_at_either_end, true);
  if (packing.size <= packer->limit) return packing;
  /* Placing the largest first packs best, but rendezvous can be tracked only in the order of first use. */
  if (rendezvous_matter(&packer->rendezvous)) return try_heuristic(packer, first_fit, true);
  qsort(packer->queue.items, packer->queue.count, sizeof(allocation_t *), by_falling_size);
  return try_heuristic(packer, first_fit, false);
}

/* Edges ------------------------------------------------------------------------------------------------------------ */

static void add_memory_edge(planner_t *planner, uint32_t from, uint32_t to, const allocation_t *later) {
  if (from == to) return;
  planner_add_edge(planner, &planner->program->edges,
                   (edge_t){from, to, planner_replica(planner, later->replica)->buffer, REASON_MEMORY, false});
}

/* The operations through which edges enter an allocation's live range and leave it, or NONE while there is none. */
typedef struct {
  uint32_t entry, exit;
} joins_t;

/* Returns an operation that follows all of an allocation's last users, or that comes before all its first users. The
 * edges between two allocations go through these, so that their number is a sum and not a product. */
static uint32_t find_or_add_join(liveness_t *liveness, const allocation_t *allocation, bool is_exit, uint32_t *join) {
  range_t users = is_exit ? allocation->last_users : allocation->first_users;
  if (users.count == 1) return liveness->users.items[users.first];
  if (*join != NONE) return *join;
  *join = planner_add_join(liveness->planner);
  FOR_RANGE (i, users) {
    uint32_t user = liveness->users.items[i];
    add_memory_edge(liveness->planner, is_exit ? user : *join, is_exit ? *join : user, allocation);
  }
  return *join;
}

/* Puts all last users of one allocation before all first users of another. */
static void order_allocations(liveness_t *liveness, joins_t *joins, uint32_t first, uint32_t second) {
  planner_t *planner = liveness->planner;
  const allocation_t *earlier = &liveness->allocations.items[first], *later = &liveness->allocations.items[second];
  const uint32_t *users = liveness->users.items;
  if ((uint64_t)earlier->last_users.count * later->first_users.count > JOIN_THRESHOLD) {
    uint32_t exit = find_or_add_join(liveness, earlier, true, &joins[first].exit);
    add_memory_edge(planner, exit, find_or_add_join(liveness, later, false, &joins[second].entry), later);
    return;
  }
  FOR_RANGE (i, earlier->last_users)
    FOR_RANGE (j, later->first_users) add_memory_edge(planner, users[i], users[j], later);
}

/* Orders each allocation after the previous users of its bytes, unless the existing edges do so already. */
static void order_shared_space(liveness_t *liveness, range_t allocations) {
  rect_maps_t block; /* one row of bytes, in which a piece's `owner` is the last allocation that had it */
  rect_maps_init(&block, &liveness->planner->scratch);
  joins_t *joins = SCRATCH(liveness->planner, joins_t, (size_t)allocations.first + allocations.count);
  FOR_RANGE (i, allocations) {
    liveness->allocations.items[i].found_by = NONE;
    joins[i] = (joins_t){NONE, NONE};
  }
  FOR_RANGE (i, allocations) {
    const allocation_t *later = &liveness->allocations.items[i];
    rect_t bytes = {later->offset, end_of(later), 0, 1};
    liveness_search(liveness, i, NULL, NULL);
    rect_map_cut(&block, 0, bytes);
    for (uint32_t j = 0; j < block.found.count; j++) {
      uint32_t earlier = rect_map_found(&block, j)->value.owner;
      if (earlier != NONE && !liveness_precedes(liveness, earlier, i)) order_allocations(liveness, joins, earlier, i);
    }
    rect_map_merge(&block, 0, bytes, (piece_value_t){i, NONE});
  }
}

packing_t pack_limited(liveness_t *liveness, range_t allocations, size_t limit) {
  planner_t *planner = liveness->planner;
  packer_t packer = {.liveness = liveness, .limit = limit};
  ARRAY_RESERVE(&planner->scratch, packer.queue, allocations.count);
  ARRAY_RESERVE(&planner->scratch, packer.placed, allocations.count);
  FOR_RANGE (i, allocations) ARRAY_PUSH(&planner->scratch, packer.queue, &liveness->allocations.items[i]);
  packing_t peak = find_peak(liveness, allocations);
  if (peak.size > limit) return peak;
  if (!rendezvous_init(&packer.rendezvous, liveness)) return (packing_t){SIZE_MAX, peak.highest, OBSTACLE_TOO_MANY};
  packing_t packing = find_offsets(&packer, allocations);
  if (packing.size <= limit) order_shared_space(liveness, allocations);
  return packing;
}
