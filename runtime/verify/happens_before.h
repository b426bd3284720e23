/* The happens-before relation that executing a program guarantees. It is rebuilt from the program's steps, launches,
 * lanes and events, and never looks at the planner's edges.
 *
 * It is a graph of points in time. A run has a point for the end of each operation, for the start and the end of each
 * launch, for the end of each step, and for its own end. The graph covers one run, or two in a row. */
#ifndef KEDGE_VERIFY_HAPPENS_BEFORE_H
#define KEDGE_VERIFY_HAPPENS_BEFORE_H

#include "verify/checks.h"

typedef struct {
  arena_t *arena;
  const program_t *program;
  const char *mode; /* "on streams" or "on replay", for messages */
  uint32_t point_count, points_per_run;
  uint32_t *predecessors; /* for each point, a list of the points directly before it */
  list_cells_t cells;
  uint32_t *time; /* for each point, its position in one topological order */

  /* A search goes backwards from a target, only as far as a question needs. The next question resumes it. */
  uint32_t search, target;
  uint32_t *last_search; /* for each point, the number of the last search that reached it */
  indices_t frontier;    /* a heap, with the latest point on top */
} happens_before_t;

/* Springs the arena's trap if the program is malformed, or would hang. */
void happens_before_build(happens_before_t *, arena_t *, const program_t *, bool replayed, int runs);
/* Whether one operation is sure to end before another. The second run's operations are numbered after the first's.
 * Questions in a row about the same `after` are fast. */
bool happens_before(happens_before_t *, uint32_t before, uint32_t after);
/* Whether an operation of the first run is sure to end before that run does. */
bool happens_before_end(happens_before_t *, uint32_t op);

#endif
