/* The verifier's parts. They share no code with the passes, and read only what the executor and the backends read. */
#ifndef KEDGE_VERIFY_HAPPENS_BEFORE_H
#define KEDGE_VERIFY_HAPPENS_BEFORE_H

#include "verify/checks.h"

/* What is sure to happen before what, in two runs of a program side by side. Operation i of the second is i plus the
 * count of operations. */
typedef struct {
  arena_t *arena;
  const program_t *program;
  const char *mode; /* for messages */
  uint32_t point_count, run_points;
  uint32_t *first_cause; /* each point: a list of those directly before it */
  list_cells_t cells;
  uint32_t *time; /* each point: its place in one possible history */
  uint32_t *seen; /* each point: the last search that reached it */
  uint32_t search, target;
  indices_t frontier;
} causality_t;

/* verify_order.c */
void causality_build(causality_t *, arena_t *, const program_t *, bool replayed, int runs);
bool causality_orders(causality_t *, uint32_t before, uint32_t after); /* quick while `after` stays the same */
bool causality_ends(causality_t *, uint32_t op);                       /* before its run does */

#endif
