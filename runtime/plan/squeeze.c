/* Packing under a limit: tenants whose lives do not overlap in the program's order share space, and edges make that
 * order hold. */
#include "base/rect_map.h"
#include "plan/rendezvous.h"

#include <stdlib.h>

typedef ARRAY(tenant *) tenant_list;

typedef struct {
  tenancy *tenancy;
  tenant_list tenants;
  tenant_list placed; /* those that are in the way, in address order */
  rendezvous meetings;
  size_t limit;
} squeezer;

static size_t end_of(const tenant *placed) { return placed->offset + placed->size; }

/* Names the peak, so that the figure in a refusal is the least that could do. */
static squeezed find_peak(const squeezer *self) {
  planner *planner = self->tenancy->planner;
  size_t *freed = SCRATCH(planner, size_t, planner->program->order.count), live = 0;
  squeezed peak = {.obstacle = NONE};
  uint32_t now = 0;
  FOR_EACH (each, self->tenants) {
    for (; now < (*each)->birth; now++) live -= freed[now];
    if (__builtin_add_overflow(live, (*each)->size, &live)) return (squeezed){SIZE_MAX, *each, NONE};
    freed[(*each)->death] += (*each)->size;
    if (live > peak.size) peak = (squeezed){live, *each, NONE};
  }
  return peak;
}

/* Offsets ---------------------------------------------------------------------------------------------------------- */

/* The first gap at or above `offset` among the placed tenants whose space it cannot share. */
static size_t find_gap(squeezer *self, const tenant *wanted, size_t offset) {
  FOR_EACH (each, self->placed) {
    const tenant *other = *each;
    if (other->offset >= offset + wanted->size) break;
    if (end_of(other) > offset && ((other->birth <= wanted->death && wanted->birth <= other->death) ||
                                   !rendezvous_lets_share(&self->meetings, other, wanted)))
      offset = end_of(other);
  }
  return offset;
}

/* One that has ended stays in the way only if it ended behind a rendezvous. */
static void forget_ended(squeezer *self, const tenant *born) {
  uint32_t kept = 0;
  rendezvous_reach(&self->meetings, born);
  FOR_EACH (each, self->placed)
    if ((*each)->death >= born->birth || rendezvous_binds(&self->meetings, *each)) self->placed.items[kept++] = *each;
  self->placed.count = kept;
}

/* A tenant follows all that those before it in its space did, so it stands in for any that it covers. */
static void take_over(squeezer *self, const tenant *heir) {
  uint32_t kept = 0;
  FOR_EACH (each, self->placed) {
    const tenant *other = *each;
    if (other->offset < end_of(heir) && heir->offset < end_of(other)) rendezvous_share(&self->meetings, other, heir);
    if (other->offset < heir->offset || end_of(other) > end_of(heir)) self->placed.items[kept++] = *each;
  }
  self->placed.count = kept;
}

static void insert_by_address(tenant_list *placed, tenant *added) {
  uint32_t at = placed->count++;
  for (; at && placed->items[at - 1]->offset > added->offset; at--) placed->items[at] = placed->items[at - 1];
  placed->items[at] = added;
}

/* Gives a tenant's offset. `last_end` is where the one before it ends. */
typedef size_t offset_chooser(squeezer *, const tenant *, size_t last_end);

static size_t lowest(squeezer *self, const tenant *next, size_t last_end) {
  (void)last_end;
  return find_gap(self, next, 0);
}

/* Takes the space that has been free longest, so uploads can run ahead. */
static size_t in_a_ring(squeezer *self, const tenant *next, size_t last_end) {
  size_t offset = find_gap(self, next, last_end);
  return offset + next->size <= self->limit ? offset : find_gap(self, next, 0);
}

/* Keeps to the block's two ends, which fits any chain whose links fit in pairs. */
static size_t at_an_end(squeezer *self, const tenant *next, size_t last_end) {
  size_t top = (self->limit - next->size) / REPLICA_ALIGNMENT * REPLICA_ALIGNMENT;
  size_t offset = lowest(self, next, last_end);
  return offset && find_gap(self, next, top) == top ? top : offset;
}

/* What rendezvous keep in the way would pile up past the limit, so with them a try ends there. */
static squeezed fit(squeezer *self, offset_chooser *choose, bool by_birth) {
  squeezed result = {.obstacle = NONE};
  size_t last_end = self->placed.count = 0;
  rendezvous_restart(&self->meetings);
  FOR_EACH (each, self->tenants) {
    tenant *next = *each;
    if (by_birth) forget_ended(self, next);
    self->meetings.obstacle = NONE;
    next->offset = choose(self, next, last_end);
    last_end = end_of(next);
    if (last_end > result.size) result = (squeezed){last_end, next, self->meetings.obstacle};
    if (self->meetings.roles && last_end > self->limit) break;
    if (self->meetings.roles) take_over(self, next);
    insert_by_address(&self->placed, next);
  }
  return result;
}

static int by_falling_size(const void *first, const void *second) {
  const tenant *a = *(tenant *const *)first, *b = *(tenant *const *)second;
  if (a->size != b->size) return a->size > b->size ? -1 : 1;
  return a < b ? -1 : 1;
}

/* Rendezvous can be followed only by birth. */
static squeezed find_offsets(squeezer *self) {
  squeezed result = fit(self, in_a_ring, true);
  if (result.size > self->limit) result = fit(self, at_an_end, true);
  if (result.size <= self->limit) return result;
  bool by_birth = self->meetings.roles;
  if (!by_birth) qsort(self->tenants.items, self->tenants.count, sizeof(tenant *), by_falling_size);
  return fit(self, lowest, by_birth);
}

/* Edges ------------------------------------------------------------------------------------------------------------ */

static void add_memory_edge(planner *planner, uint32_t from, uint32_t to, const tenant *later) {
  planner_add_edge(planner, &planner->program->edges,
                   (edge){from, to, planner_replica(planner, later->replica)->buffer, REASON_MEMORY, false});
}

static void order_tenants(tenancy *state, const tenant *earlier, const tenant *later) {
  planner *planner = state->planner;
  uint32_t hub = earlier->closers.count == 1 ? state->ends.items[earlier->closers.first]
                 : later->openers.count == 1 ? state->ends.items[later->openers.first]
                                             : planner_add_join(planner);
  FOR_RANGE (i, earlier->closers)
    if (state->ends.items[i] != hub) add_memory_edge(planner, state->ends.items[i], hub, later);
  FOR_RANGE (i, later->openers)
    if (state->ends.items[i] != hub) add_memory_edge(planner, hub, state->ends.items[i], later);
}

static void order_by_address(tenancy *state, range tenants) {
  rect_maps last_tenants;
  rect_maps_init(&last_tenants, &state->planner->scratch);
  FOR_RANGE (i, tenants) state->all.items[i].asker = NONE;
  FOR_RANGE (i, tenants) {
    const tenant *later = &state->all.items[i];
    rect bytes = {later->offset, later->offset + later->size, 0, 1};
    tenancy_search(state, i, NULL, NULL);
    rect_map_cut(&last_tenants, 0, bytes);
    for (uint32_t j = 0; j < last_tenants.found.count; j++) {
      uint32_t earlier = rect_map_found(&last_tenants, j)->value.owner;
      if (earlier != NONE && !tenancy_precedes(state, earlier, i))
        order_tenants(state, &state->all.items[earlier], later);
    }
    rect_map_merge(&last_tenants, 0, bytes, (piece_value){i, NONE});
  }
}

squeezed tenancy_squeeze(tenancy *state, range tenants, size_t limit) {
  planner *planner = state->planner;
  squeezer self = {.tenancy = state, .limit = limit};
  ARRAY_RESERVE(&planner->scratch, self.tenants, tenants.count);
  ARRAY_RESERVE(&planner->scratch, self.placed, tenants.count);
  FOR_RANGE (i, tenants) ARRAY_PUSH(&planner->scratch, self.tenants, &state->all.items[i]);
  squeezed result = find_peak(&self);
  if (result.size > limit) return result;
  rendezvous_init(&self.meetings, state);
  result = find_offsets(&self);
  if (result.size <= limit) order_by_address(state, tenants);
  return result;
}
