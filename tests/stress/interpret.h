/* What a recipe must do, worked out from docs/guarantees.md element by element. It calls nothing in the library. */
#ifndef INTERPRET_H
#define INTERPRET_H

#include "recipe.h"

#include <kedge.h>

/* What follows from a graph alone. A reducing node has two moments, its own and its fold's; other nodes have one. */
typedef struct {
  bool cyclic, reads_unwritten;
  uint64_t feeders[2 * MOST_NODES]; /* by moment: the nodes whose failure or skip makes it skipped */
  uint64_t earlier[2 * MOST_NODES]; /* by moment: those that are ordered before it */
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
  run_record_t runs[MOST_RUNS];
  uint32_t homes[MOST_BUFFERS][HOMES][MOST_CELLS];
} record_t;

typedef struct {
  char complaint[768];    /* empty if the record is right */
  int exact, approximate; /* elements at the end that had one right value, and more */
} verdict_t;

verdict_t interpret(const recipe_t *, const record_t *);

#endif
