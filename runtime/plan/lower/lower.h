/* Lowering turns the declaration into the first form of the program. */
#ifndef KEDGE_PLAN_LOWER_LOWER_H
#define KEDGE_PLAN_LOWER_LOWER_H

#include "plan/planner.h"

void pass_lower(planner_t *);

/* Checks the node with this index against its kernel, if it has one, and lays out the node's record. */
void signature_bind(planner_t *, uint32_t index);

#endif
