/* The passes that decide which replicas exist, how bytes travel between them, and where each lies. */
#ifndef KEDGE_PLAN_MEMORY_MEMORY_H
#define KEDGE_PLAN_MEMORY_MEMORY_H

#include "plan/planner.h"

void pass_allocate(planner_t *);
void pass_move(planner_t *);
void pass_pack(planner_t *);

/* Pads and offsets the replicas, so that each is aligned as its home is. */
void layout_replicas(planner_t *);

#endif
