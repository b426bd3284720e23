/* What the passes that decide where data lies share. */
#ifndef KEDGE_PLAN_PLACE_H
#define KEDGE_PLAN_PLACE_H

#include "plan/planner.h"

/* earliest.c: moves each operation to the best of its `allowed` devices, if it has any. */
void place_earliest(planner_t *, const uint64_t *allowed);
/* owners.c: narrows `allowed` to the owners. NULL where no view is written twice, or the tallies would be too large. */
const uint64_t *place_owners(planner_t *, const uint64_t *allowed);

/* Whether a copy or a fill writes straight into its target's homes. It then has no memory until `move` splits it. */
bool place_writes_homes(const planner_t *, const operation_t *);

/* The part of its buffer that a home answers for. A store's other homes may hold it too. */
static inline rect_t home_owned(const planner_t *planner, uint32_t home) {
  const buffer_decl_t *buffer = planner_buffer(planner, planner_replica(planner, home)->buffer);
  return buffer->kind == BUFFER_STORE ? buffer->store->shards[home - buffer->homes.first].owned : buffer_area(buffer);
}

#endif
