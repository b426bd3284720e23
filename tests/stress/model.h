/* What a live graph must do. The serial execution gives the values, and this adds how failures pass from node to node
 * and to the host. It calls nothing in the library, and knows nothing of chunks. */
#ifndef MODEL_H
#define MODEL_H

#include "script.h"
#include "serial.h"

/* What became of an addition, which is one node of the root as it was added once. */
typedef struct {
  kedge_outcome outcome; /* KEDGE_NODE_UNKNOWN if it is undecided, and so must not be added */
  kedge_status status;   /* These two are set if it failed. */
  int blamed;            /* the node itself, or one inside it */
} fate_t;

typedef struct {
  int spoiler;     /* the addition that failed to write it or was skipped, or NEVER */
  bool is_written; /* Some node was to write it since its buffer was added. */
  bool is_away;    /* The home need not have its latest value. */
} cell_state_t;

typedef struct {
  recipe_t recipe; /* Its first run is that of the step at hand, and has the homes in use. */
  serial_t serial;
  cell_state_t cells[MOST_BUFFERS][MOST_CELLS];
  fate_t fates[MOST_STEPS]; /* by step */
  int first_failure;        /* the earliest step to fail since the last finish, or NEVER */
  int last_finish;          /* a step, or NEVER */
} model_t;

/* The recipe must have edges only within bodies, and no cycle. */
void model_begin(model_t *, const recipe_t *);
/* Executes a node of the root as the model's recipe has it now, after those steps. `serial.nodes` then has its calls.
 */
void model_add(model_t *, int step, int node, const int *after, int after_count);
void model_acquire(model_t *, use_t);
void model_finish(model_t *, int step);
void model_drop(model_t *, int buffer, bool discards);

static inline int model_home(const model_t *model, int buffer) {
  return home_in(&model->recipe, model->recipe.runs, buffer);
}

#endif
