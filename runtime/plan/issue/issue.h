/* The passes that decide how operations are issued: in which segments and launches, on which lanes, by which steps. */
#ifndef KEDGE_PLAN_ISSUE_ISSUE_H
#define KEDGE_PLAN_ISSUE_ISSUE_H

#include "plan/planner.h"

void pass_segment(planner_t *);
void pass_batch(planner_t *);
void pass_launches(planner_t *);
void pass_priority(planner_t *);
void pass_lanes(planner_t *);
void pass_steps(planner_t *);

#endif
