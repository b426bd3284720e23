/* Packing under a limit: tenants whose lives do not overlap in the program's order share space, and edges make that
 * order hold. */
#include "base/rect_map.h"
#include "plan/memory/rendezvous.h"

#include <stdlib.h>

typedef ARRAY(tenant_t *) tenant_list_t;

typedef struct {
  tenancy_t *tenancy;
  tenant_list_t tenants;
  tenant_list_t placed; /* those that are in the way, in address order */
  rendezvous_t meetings;
  size_t limit;
} squeezer_t;

static size_t end_of(const tenant_t *placed) { return placed->offset + placed->size; }

/* Names the peak, so that the figure in a refusal is the least that could do. */
static squeezed_t find_peak(const squeezer_t *squeezer) {
  planner_t *planner = squeezer->tenancy->planner;
  size_t *freed = SCRATCH(planner, size_t, planner->program->order.count), live = 0;
  squeezed_t peak = {.obstacle = NONE};
  uint32_t now = 0;
  FOR_EACH (each, squeezer->tenants) {
    for (; now < (*each)->birth; now++) live -= freed[now];
    if (__builtin_add_overflow(live, (*each)->size, &live)) return (squeezed_t){SIZE_MAX, *each, NONE};
    freed[(*each)->death] += (*each)->size;
    if (live > peak.size) peak = (squeezed_t){live, *each, NONE};
  }
  return peak;
}

/* Offsets ---------------------------------------------------------------------------------------------------------- */

/* The first gap at or above `offset` among the placed tenants whose space it cannot share. */
static size_t find_gap(squeezer_t *squeezer, const tenant_t *wanted, size_t offset) {
  FOR_EACH (each, squeezer->placed) {
    const tenant_t *other = *each;
    if (other->offset >= offset + wanted->size) break;
    if (end_of(other) > offset && ((other->birth <= wanted->death && wanted->birth <= other->death) ||
                                   !rendezvous_lets_share(&squeezer->meetings, other, wanted)))
      offset = end_of(other);
  }
  return offset;
}

/* One that has ended stays in the way only if it ended behind a rendezvous. */
static void forget_ended(squeezer_t *squeezer, const tenant_t *born) {
  uint32_t kept = 0;
  rendezvous_reach(&squeezer->meetings, born);
  FOR_EACH (each, squeezer->placed)
    if ((*each)->death >= born->birth || rendezvous_binds(&squeezer->meetings, *each))
      squeezer->placed.items[kept++] = *each;
  squeezer->placed.count = kept;
}

/* A tenant follows all that those before it in its space did, so it stands in for any that it covers. */
static void take_over(squeezer_t *squeezer, const tenant_t *heir) {
  uint32_t kept = 0;
  FOR_EACH (each, squeezer->placed) {
    const tenant_t *other = *each;
    if (other->offset < end_of(heir) && heir->offset < end_of(other))
      rendezvous_share(&squeezer->meetings, other, heir);
    if (other->offset < heir->offset || end_of(other) > end_of(heir)) squeezer->placed.items[kept++] = *each;
  }
  squeezer->placed.count = kept;
}

static void insert_by_address(tenant_list_t *placed, tenant_t *added) {
  uint32_t at = placed->count++;
  for (; at && placed->items[at - 1]->offset > added->offset; at--) placed->items[at] = placed->items[at - 1];
  placed->items[at] = added;
}

/* Gives a tenant's offset. `last_end` is where the one before it ends. */
typedef size_t offset_chooser_t(squeezer_t *, const tenant_t *, size_t last_end);

static size_t lowest(squeezer_t *squeezer, const tenant_t *next, size_t last_end) {
  (void)last_end;
  return find_gap(squeezer, next, 0);
}

/* Takes the space that has been free longest, so uploads can run ahead. */
static size_t in_a_ring(squeezer_t *squeezer, const tenant_t *next, size_t last_end) {
  size_t offset = find_gap(squeezer, next, last_end);
  return offset + next->size <= squeezer->limit ? offset : find_gap(squeezer, next, 0);
}

/* Keeps to the block's two ends, which fits any chain whose links fit in pairs. */
static size_t at_an_end(squeezer_t *squeezer, const tenant_t *next, size_t last_end) {
  size_t top = (squeezer->limit - next->size) / REPLICA_ALIGNMENT * REPLICA_ALIGNMENT;
  size_t offset = lowest(squeezer, next, last_end);
  return offset && find_gap(squeezer, next, top) == top ? top : offset;
}

/* What rendezvous keep in the way would pile up past the limit, so with them a try ends there. */
static squeezed_t fit(squeezer_t *squeezer, offset_chooser_t *choose, bool by_birth) {
  squeezed_t result = {.obstacle = NONE};
  size_t last_end = squeezer->placed.count = 0;
  rendezvous_restart(&squeezer->meetings);
  FOR_EACH (each, squeezer->tenants) {
    tenant_t *next = *each;
    if (by_birth) forget_ended(squeezer, next);
    squeezer->meetings.obstacle = NONE;
    next->offset = choose(squeezer, next, last_end);
    last_end = end_of(next);
    if (last_end > result.size) result = (squeezed_t){last_end, next, squeezer->meetings.obstacle};
    if (squeezer->meetings.roles && last_end > squeezer->limit) break;
    if (squeezer->meetings.roles) take_over(squeezer, next);
    insert_by_address(&squeezer->placed, next);
  }
  return result;
}

static int by_falling_size(const void *first, const void *second) {
  const tenant_t *a = *(tenant_t *const *)first, *b = *(tenant_t *const *)second;
  if (a->size != b->size) return a->size > b->size ? -1 : 1;
  return a < b ? -1 : 1;
}

/* Rendezvous can be followed only by birth. */
static squeezed_t find_offsets(squeezer_t *squeezer) {
  squeezed_t result = fit(squeezer, in_a_ring, true);
  if (result.size > squeezer->limit) result = fit(squeezer, at_an_end, true);
  if (result.size <= squeezer->limit) return result;
  bool by_birth = squeezer->meetings.roles;
  if (!by_birth) qsort(squeezer->tenants.items, squeezer->tenants.count, sizeof(tenant_t *), by_falling_size);
  return fit(squeezer, lowest, by_birth);
}

/* Edges ------------------------------------------------------------------------------------------------------------ */

static void add_memory_edge(planner_t *planner, uint32_t from, uint32_t to, const tenant_t *later) {
  planner_add_edge(planner, &planner->program->edges,
                   (edge_t){from, to, planner_replica(planner, later->replica)->buffer, REASON_MEMORY, false});
}

static void order_tenants(tenancy_t *state, const tenant_t *earlier, const tenant_t *later) {
  planner_t *planner = state->planner;
  uint32_t hub = earlier->closers.count == 1 ? state->ends.items[earlier->closers.first]
                 : later->openers.count == 1 ? state->ends.items[later->openers.first]
                                             : planner_add_join(planner);
  FOR_RANGE (i, earlier->closers)
    if (state->ends.items[i] != hub) add_memory_edge(planner, state->ends.items[i], hub, later);
  FOR_RANGE (i, later->openers)
    if (state->ends.items[i] != hub) add_memory_edge(planner, hub, state->ends.items[i], later);
}

static void order_by_address(tenancy_t *state, range_t tenants) {
  rect_maps_t last_tenants;
  rect_maps_init(&last_tenants, &state->planner->scratch);
  FOR_RANGE (i, tenants) state->all.items[i].asker = NONE;
  FOR_RANGE (i, tenants) {
    const tenant_t *later = &state->all.items[i];
    rect_t bytes = {later->offset, later->offset + later->size, 0, 1};
    tenancy_search(state, i, NULL, NULL);
    rect_map_cut(&last_tenants, 0, bytes);
    for (uint32_t j = 0; j < last_tenants.found.count; j++) {
      uint32_t earlier = rect_map_found(&last_tenants, j)->value.owner;
      if (earlier != NONE && !tenancy_precedes(state, earlier, i))
        order_tenants(state, &state->all.items[earlier], later);
    }
    rect_map_merge(&last_tenants, 0, bytes, (piece_value_t){i, NONE});
  }
}

squeezed_t tenancy_squeeze(tenancy_t *state, range_t tenants, size_t limit) {
  planner_t *planner = state->planner;
  squeezer_t squeezer = {.tenancy = state, .limit = limit};
  ARRAY_RESERVE(&planner->scratch, squeezer.tenants, tenants.count);
  ARRAY_RESERVE(&planner->scratch, squeezer.placed, tenants.count);
  FOR_RANGE (i, tenants) ARRAY_PUSH(&planner->scratch, squeezer.tenants, &state->all.items[i]);
  squeezed_t result = find_peak(&squeezer);
  if (result.size > limit) return result;
  rendezvous_init(&squeezer.meetings, state);
  result = find_offsets(&squeezer);
  if (result.size <= limit) order_by_address(state, tenants);
  return result;
}
