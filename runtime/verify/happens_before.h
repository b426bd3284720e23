/* The happens-before relation that executing a program guarantees. It is rebuilt from the program's steps, launches,
 * lanes and events, and never looks at the planner's edges.
 *
 * It is a graph of points, in which an edge means that one point ends before another starts. A run has a point for each
 * launch, for each step, for each segment's waits for the run before, and for its own end. The graph covers one run, or
 * two in a row. The second run's operations are numbered after the first's. */
#ifndef KEDGE_VERIFY_HAPPENS_BEFORE_H
#define KEDGE_VERIFY_HAPPENS_BEFORE_H

#include "verify/dag.h"

typedef struct {
  dag_t dag;
  const char *mode;    /* "on streams" or "on replay", for messages */
  uint32_t *op_points; /* for each operation of each run: the launch or the step that performs it */
  uint32_t first_end;  /* the point at which the first run ends */
} happens_before_t;

/* Springs the trap if the program is malformed, or would hang. Both modes have the same points. */
void happens_before_build(happens_before_t *, verifier_t *, bool replayed, uint32_t runs);

#endif
