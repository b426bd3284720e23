/* The replicas that share one memory's block, as `pack` sees them. */
#ifndef KEDGE_PLAN_TENANTS_H
#define KEDGE_PLAN_TENANTS_H

#include "plan/memory/memory.h"

typedef struct {
  uint32_t replica;
  uint32_t birth, death; /* positions in the program's order */
  size_t size, offset;
  /* Every operation that touches it is or follows an opener, and is or precedes a closer. Ranges of `ends`. */
  range_t openers, closers;
  uint32_t asker;   /* the last tenant whose ancestors were searched */
  uint32_t sighted; /* how often that search met a closer of this one */
} tenant_t;

typedef struct {
  planner_t *planner;
  ARRAY(tenant_t) all; /* by memory, then birth */
  indices_t ends;
  uint32_t *first_closed; /* each operation: a list of the tenants that it closes */
  list_cells_t cells;
  uint32_t *seen, search_count; /* each operation: the last search to meet it */
  indices_t queue;
} tenancy_t;

void tenancy_init(tenancy_t *, planner_t *);

static inline memory_id_t tenant_memory(const tenancy_t *state, uint32_t index) {
  return planner_replica(state->planner, state->all.items[index].replica)->memory;
}

/* Searches a tenant's near ancestors for tenants of its memory that have ended before it begins, and hands each to
 * `found`, if any, until that returns true. Returns whether it did. */
bool tenancy_search(tenancy_t *, uint32_t asker, bool (*found)(void *context, uint32_t ended), void *context);
bool tenancy_precedes(const tenancy_t *, uint32_t ended, uint32_t asker); /* as far as the last search has shown */

#define EARLIER_RUN (NONE - 1)

typedef struct {
  size_t size;             /* the bytes used, or needed */
  const tenant_t *highest; /* the one that needs the last of them */
  uint32_t obstacle;       /* what kept it from lower space: a rendezvous, EARLIER_RUN or NONE */
} squeezed_t;

/* squeeze.c: packs one device's tenants, and if they then fit within `limit`, adds the edges that this takes. */
squeezed_t tenancy_squeeze(tenancy_t *, range_t tenants, size_t limit);

#endif
