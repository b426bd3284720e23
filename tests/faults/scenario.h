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
  kedge_plan *loader;  /* fills the store, with no host work */
  kedge_plan *mixed;   /* every kind of node, on two devices */
  kedge_plan *looping; /* a loop that a device can run, and a branch within a loop that the host must */
  kedge_view external;
  int *pinned, pageable[SCENARIO_COUNT], copied[SCENARIO_COUNT], sum, counts[2];
  int round; /* each run gets values of its own, so that a stale result is a wrong one */
} scenario_t;

typedef struct {
  const char *name;
  kedge_status (*call)(scenario_t *);
} scenario_stage_t;

/* Each ends with a NULL name. The first begins with scenario_open, and the others need only that. */
extern const scenario_stage_t SCENARIO_SETUP[], SCENARIO_LOOPS_SETUP[], SCENARIO_LIVE_SETUP[];

kedge_status scenario_open(scenario_t *);
kedge_status scenario_run(scenario_t *);     /* the loader, then two runs of the mixed plan at once */
kedge_status scenario_prepare(scenario_t *); /* the mixed plan */
kedge_status scenario_run_loops(scenario_t *);
kedge_status scenario_prepare_loops(scenario_t *);
void scenario_end(scenario_t *);

/* Adds a kernel that adds an int to each element of one row. */
kedge_node scenario_add_addition(kedge_graph *, kedge_view to, kedge_arg value, int device);
int scenario_open_state(void *stream, void *user, void **state);

#endif
