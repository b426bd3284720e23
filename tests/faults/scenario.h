/* A scenario uses one runtime from its opening to its closing, in stages. A stage that gives an error may be tried
 * again. A wrong result ends the program. */
#ifndef FAULTS_SCENARIO_H
#define FAULTS_SCENARIO_H

#include <kedge.h>

enum { SCENARIO_COUNT = 4 };

typedef struct {
  kedge_runtime *runtime;
  kedge_store *store;
  kedge_graph *graph;
  kedge_plan *loader; /* fills the store, with no host work */
  kedge_plan *mixed;  /* every kind of node, on two devices */
  kedge_view external;
  int *pinned, pageable[SCENARIO_COUNT], copied[SCENARIO_COUNT], sum;
  int round; /* each run gets values of its own, so that a stale result is a wrong one */
} scenario_t;

typedef struct {
  const char *name;
  kedge_status (*call)(scenario_t *);
} scenario_stage_t;

extern const scenario_stage_t SCENARIO_SETUP[]; /* ends with a NULL name */

kedge_status scenario_run(scenario_t *);     /* the loader, then two runs of the mixed plan at once */
kedge_status scenario_prepare(scenario_t *); /* the mixed plan */
void scenario_end(scenario_t *);

#endif
