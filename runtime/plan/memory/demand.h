/* Orders a program by demand: each operation comes only once a result needs it. Graphs are often added stage by stage,
 * which keeps all of a stage's outputs live at once. With a stage of A's, and then a stage of B's that read them:
 *
 *   as added    A1 A2 A3 B1 B2 B3     three outputs are live
 *   by demand   A1 B1 A2 B2 A3 B3     one is live
 *
 * In the same way, a right-looking factorization becomes a left-looking one, and several sweeps of a stencil become one
 * wavefront. The edges do not change, so neither does the result. */
#ifndef KEDGE_PLAN_MEMORY_DEMAND_H
#define KEDGE_PLAN_MEMORY_DEMAND_H

#include "plan/planner.h"

typedef enum {
  DEMAND_OF_SINKS,  /* The results are those of the operations whose outputs no other operation reads. */
  DEMAND_OF_RESULTS /* So is the last write to each replica of a buffer that has a home. */
} demand_t;

/* The results keep the order that they have. */
void sort_by_demand(planner_t *, demand_t);

/* Returns a copy of the program's order, in scratch memory, which order_restore brings back. */
indices_t order_save(planner_t *);
void order_restore(planner_t *, indices_t saved);

#endif
