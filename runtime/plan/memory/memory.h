/* The passes that decide which replicas exist, how bytes travel between them, and where each lies. */
#ifndef KEDGE_PLAN_MEMORY_MEMORY_H
#define KEDGE_PLAN_MEMORY_MEMORY_H

#include "plan/planner.h"

void pass_allocate(planner_t *);
void pass_evict(planner_t *);
void pass_move(planner_t *);
void pass_pack(planner_t *);

/* Pads and offsets the replicas, so that each is aligned as its home is. */
void layout_replicas(planner_t *);
/* Few bindings shift a replica. So a plan that fits only without room to shift is still made, and its submits refuse
 * such bindings. Returns whether this saved any space. */
bool layout_give_up_room_to_shift(planner_t *, uint32_t replica);

#endif
