/* One runtime's life, in stages. A stage that gives an error may be tried again; a wrong result ends the program. */
#ifndef FAULTS_LIFE_H
#define FAULTS_LIFE_H

#include <kedge.h>

enum { LIFE_COUNT = 4 };

typedef struct {
  kedge_runtime *runtime;
  kedge_store *store;
  kedge_graph *graph;
  kedge_plan *loader; /* fills the store, with no host work */
  kedge_plan *mixed;  /* every kind of node, on two devices */
  kedge_view external;
  int *pinned, pageable[LIFE_COUNT], sum;
  int round; /* each run gets values of its own, so that a stale result is a wrong one */
} life_t;

typedef struct {
  const char *name;
  kedge_status (*call)(life_t *);
} life_stage_t;

extern const life_stage_t LIFE_SETUP[]; /* ends with a NULL name */

kedge_status life_run(life_t *); /* the loader, then two runs of the mixed plan at once */
void life_end(life_t *);

#endif
