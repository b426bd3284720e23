/* Walks the program with a budget for each memory. It opens a replica when an operation needs it. When the budget is
 * full, it evicts the replica whose next use is furthest away, which is Belady's rule. With a budget of two:
 *
 *   Operation   Uses   Evicts             Open afterwards
 *   1           a                         a
 *   2           b                         a b
 *   3           c      b, needed by 5     a c
 *   4           a                         a c
 *   5           b      c, never needed    a b
 *
 * The walk changes nothing in the program, so it can be tried with several orders. */
#ifndef KEDGE_PLAN_MEMORY_RESIDENCY_H
#define KEDGE_PLAN_MEMORY_RESIDENCY_H

#include "plan/planner.h"

typedef struct {
  size_t usual; /* the bytes that the open replicas may take */
  size_t most;  /* the bytes that they may take in order to keep one that the current operation copies from */
} budget_t;

typedef struct {
  evictions_t evictions; /* They end with all that is still open after the last operation. */
  double microseconds;   /* a rough estimate of a run's time, for comparing orders */
} residency_t;

/* `budgets` has one for each memory that has an eviction strategy. */
residency_t residency_walk(planner_t *, const budget_t *budgets);

/* Lists the replicas, other than homes, that an operation uses in one memory, each once. Returns the space that they
 * take. */
size_t replicas_of_op(planner_t *, const operation_t *, memory_id_t, indices_t *replicas);

#endif
