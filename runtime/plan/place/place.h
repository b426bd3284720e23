/* Placement gives each operation a device, or the host. */
#ifndef KEDGE_PLAN_PLACE_PLACE_H
#define KEDGE_PLAN_PLACE_PLACE_H

#include "plan/planner.h"

void pass_place(planner_t *);
void pass_constants(planner_t *);

/* In the next two, `allowed` has a mask of devices for each operation. It is 0 where the device is not chosen here. */

/* Puts each operation on the best of its allowed devices. */
void place_by_heft(planner_t *, const uint64_t *allowed);
/* Returns a copy of `allowed` in which all writers of a view have the same single device. Returns NULL if no view has
 * two writers, or if the graph is too large to try. */
const uint64_t *place_by_owner(planner_t *, const uint64_t *allowed);

/* The devices on which any operation is allowed. */
static inline uint64_t place_candidates(const planner_t *planner, const uint64_t *allowed) {
  uint64_t devices = 0;
  FOR_EACH (op, planner->program->order) devices |= allowed[*op];
  return devices;
}

static inline double place_total_speed(const planner_t *planner, uint64_t devices) {
  double speed = 0;
  FOR_DEVICES (device, devices) speed += planner->machine->costs->speeds[device];
  return speed;
}

/* Whether a copy or a fill writes straight into its target's homes. If so, it has no memory until `move` splits it. */
bool place_writes_homes(const planner_t *, const operation_t *);

/* The part of its buffer that a home owns. For a store's shard, that leaves out the halo. */
static inline rect_t home_owned(const planner_t *planner, uint32_t home) {
  uint32_t index = planner_replica(planner, home)->buffer;
  const buffer_decl_t *buffer = planner_buffer(planner, index);
  if (buffer->kind != BUFFER_STORE) return planner_replica(planner, home)->area;
  return buffer->store->shards[home - planner_homes(planner, index).first].owned;
}

#endif
