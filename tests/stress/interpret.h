/* What a recipe must do, worked out from docs/guarantees.md element by element. It calls nothing in the library. */
#ifndef INTERPRET_H
#define INTERPRET_H

#include "recipe.h"

#include <kedge.h>

/* What follows from a graph alone. Node i has two phases: its own work is phase i, and its fold, if it reduces, is
 * phase MOST_NODES + i. */
typedef struct {
  bool cyclic, reads_unwritten;
  uint64_t skip_sources[2 * MOST_NODES]; /* for each phase, a mask of the nodes whose failure or skip skips it */
  uint64_t earlier[2 * MOST_NODES];      /* for each phase, a mask of the phases that are ordered before it */
} relations_t;

relations_t relations_of(const recipe_t *);

typedef struct {
  int calls, on_skips;
  int began, ended; /* on a counter that all of the recipe's callbacks share */
  uint32_t digest;
  kedge_outcome outcome;
} node_record_t;

typedef struct {
  node_record_t nodes[MOST_NODES];
  int on_dones, status_on_done;
  kedge_error error;
  int blamed; /* the node that the error names, or NEVER */
} run_record_t;

/* What the library did with a recipe. */
typedef struct {
  kedge_error planning;
  kedge_plan_info info;
  bool evicts; /* The plan uploads more than it would with no limit. */
  run_record_t runs[MOST_RUNS];
  uint32_t homes[MOST_BUFFERS][HOMES][MOST_CELLS];
} record_t;

typedef struct {
  char mismatch[768];     /* empty if the record is right */
  int exact, approximate; /* how many final elements had just one right value, and how many were unspecified */
} verdict_t;

verdict_t interpret(const recipe_t *, const record_t *);

#endif
