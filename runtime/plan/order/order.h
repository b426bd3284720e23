/* The passes that derive edges, and the sorting that must follow any change to the edges. */
#ifndef KEDGE_PLAN_ORDER_ORDER_H
#define KEDGE_PLAN_ORDER_ORDER_H

#include "plan/planner.h"

void pass_order(planner_t *);
void pass_guard(planner_t *);
void pass_cross_run(planner_t *);

/* Adds the edges that keep the operations of `sequence` in that order wherever they conflict on a replica. It looks
 * only at the buffers for which `needs_transfers` is set. */
void order_replicas(planner_t *, indices_t sequence, const bool *needs_transfers);

/* Finds the edges from one run to the next, and leaves the program as it is. There are none unless runs can overlap. */
void order_runs(planner_t *, edge_list_t *cross_run);

/* Groups the edges by the operation at which they end, and rebuilds the program's `order`. That follows `preferred` as
 * far as the edges allow, and ends with the operations that `preferred` does not lead to. Refuses a cycle. */
void sort_program(planner_t *, indices_t preferred);

/* Sorts operations by a small key, keeping the order of equals. It may move the array to scratch memory. */
void sort_by(planner_t *, indices_t *ops, uint32_t (*key)(const void *context, uint32_t op), const void *context);

#endif
