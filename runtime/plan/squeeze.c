/* Packing under a limit: tenants whose lives do not overlap in the program's order share space, and edges make that
 * order hold. */
#include "base/rect_map.h"
#include "plan/tenants.h"

#include <stdlib.h>

typedef ARRAY(tenant *) tenant_list;

/* Transfers have no name, so a refusal names the node that comes next. */
static _Noreturn void refuse(const tenancy *state, const tenant *last, size_t needed) {
  planner *planner = state->planner;
  const indices order = planner->program->order;
  uint32_t node = NONE;
  for (uint32_t i = 0; node == NONE; i++)
    node = planner_op(planner, order.items[(last->birth + i) % order.count])->node;
  const replica *held = planner_replica(planner, last->replica);
  size_t runs = (size_t)planner->machine->max_in_flight;
  PLANNER_REFUSE(
      planner, node, KEDGE_ERROR_NO_MEMORY,
      " needs %zu bytes on device %d, with %s and what is still in use, for %zu run%s in flight, but may have %zu: "
      "split the node into tiles, or raise memory_limit",
      needed > SIZE_MAX / runs ? SIZE_MAX : needed * runs, held->memory,
      buffer_label(planner->declared, held->buffer).text, runs, runs == 1 ? "" : "s",
      planner->machine->devices[held->memory].memory_limit);
}

/* Names the peak, so that the figure in the refusal is the least that could do. */
static void refuse_if_too_full(const tenancy *state, tenant_list tenants, size_t limit) {
  size_t *freed = SCRATCH(state->planner, size_t, state->planner->program->order.count), live = 0, peak = 0;
  const tenant *at_peak = NULL;
  uint32_t now = 0;
  FOR_EACH (each, tenants) {
    for (; now < (*each)->birth; now++) live -= freed[now];
    if (__builtin_add_overflow(live, (*each)->size, &live)) refuse(state, *each, SIZE_MAX);
    freed[(*each)->death] += (*each)->size;
    if (live > peak) peak = live, at_peak = *each;
  }
  if (peak > limit) refuse(state, at_peak, peak);
}

/* The first gap at or above `offset` among the placed tenants, which are in address order, that live when it does. */
static size_t find_gap(tenant_list placed, const tenant *wanted, size_t offset) {
  FOR_EACH (each, placed) {
    const tenant *other = *each;
    if (other->offset >= offset + wanted->size) break;
    if (other->birth <= wanted->death && wanted->birth <= other->death)
      offset = MAX(offset, other->offset + other->size);
  }
  return offset;
}

static void insert_by_address(tenant_list *placed, tenant *added) {
  uint32_t at = placed->count++;
  for (; at && placed->items[at - 1]->offset > added->offset; at--) placed->items[at] = placed->items[at - 1];
  placed->items[at] = added;
}

static void forget_dead(tenant_list *placed, uint32_t now) {
  uint32_t kept = 0;
  FOR_EACH (each, *placed)
    if ((*each)->death >= now) placed->items[kept++] = *each;
  placed->count = kept;
}

/* As a ring, tenants come by birth and each takes the space that has been free longest, so uploads can run ahead.
 * Otherwise each goes as low as it can. Returns the tenant that ends highest. */
static const tenant *fit(planner *planner, tenant_list tenants, size_t limit, bool ring) {
  tenant_list placed = {0};
  ARRAY_RESERVE(&planner->scratch, placed, tenants.count);
  const tenant *highest = tenants.items[0];
  size_t from = 0;
  FOR_EACH (each, tenants) {
    tenant *next = *each;
    if (ring) forget_dead(&placed, next->birth);
    next->offset = find_gap(placed, next, from);
    if (from && next->offset + next->size > limit) next->offset = find_gap(placed, next, 0);
    if (ring) from = next->offset + next->size;
    insert_by_address(&placed, next);
    if (next->offset + next->size > highest->offset + highest->size) highest = next;
  }
  return highest;
}

/* Tenants come by birth and keep to the block's two ends, which fits any chain whose links fit in pairs. */
static const tenant *fit_at_ends(planner *planner, tenant_list tenants, size_t limit) {
  tenant_list placed = {0};
  ARRAY_RESERVE(&planner->scratch, placed, tenants.count);
  const tenant *highest = tenants.items[0];
  FOR_EACH (each, tenants) {
    tenant *next = *each;
    size_t top = (limit - next->size) / REPLICA_ALIGNMENT * REPLICA_ALIGNMENT;
    forget_dead(&placed, next->birth);
    next->offset = find_gap(placed, next, 0);
    if (next->offset && find_gap(placed, next, top) == top) next->offset = top;
    insert_by_address(&placed, next);
    if (next->offset + next->size > highest->offset + highest->size) highest = next;
  }
  return highest;
}

static int by_falling_size(const void *first, const void *second) {
  const tenant *a = *(tenant *const *)first, *b = *(tenant *const *)second;
  if (a->size != b->size) return a->size > b->size ? -1 : 1;
  return a < b ? -1 : 1;
}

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

size_t tenancy_squeeze(tenancy *state, range tenants, size_t limit) {
  planner *planner = state->planner;
  tenant_list list = {0};
  ARRAY_RESERVE(&planner->scratch, list, tenants.count);
  FOR_RANGE (i, tenants) ARRAY_PUSH(&planner->scratch, list, &state->all.items[i]);
  refuse_if_too_full(state, list, limit);

  const tenant *highest = fit(planner, list, limit, true);
  if (highest->offset + highest->size > limit) highest = fit_at_ends(planner, list, limit);
  if (highest->offset + highest->size > limit) {
    qsort(list.items, list.count, sizeof(tenant *), by_falling_size);
    highest = fit(planner, list, limit, false);
  }
  if (highest->offset + highest->size > limit) refuse(state, highest, highest->offset + highest->size);
  order_by_address(state, tenants);
  return highest->offset + highest->size;
}
