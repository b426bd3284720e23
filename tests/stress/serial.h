/* The serial execution of a recipe's runs. Each element has one right value, unless it comes from what a failed node
 * was to write, or from scratch around a window.
 *
 * Two things cannot be worked out, and are taken from the library's record. One is how far a run had come when it was
 * cancelled. The other is the outcome of an *undecided* node: a node of the root in which a size or a condition has
 * read an unspecified element. All that such a node may write is then unspecified too. */
#ifndef SERIAL_H
#define SERIAL_H

#include "interpret.h"

typedef struct {
  uint32_t latest;
  bool exact; /* It must have the value `latest`. Otherwise it is unspecified. */
} cell_t;

typedef struct {
  kedge_outcome outcome; /* of its last turn, or KEDGE_NODE_UNKNOWN if it has had none */
  int calls, on_skips, iterations;
  bool has_run_a_body;
  uint32_t digest; /* of the digests of all its calls */
  bool has_read_unspecified;

  /* These are of the turn at hand. */
  int shift, iteration;
  cell_t inputs; /* their digest */
} node_state_t;

typedef struct {
  const recipe_t *recipe;
  const record_t *record;
  relations_t relations;
  cell_t cells[MOST_BUFFERS][HOMES][MOST_CELLS];

  /* These are of the run at hand. */
  int run;
  bool is_cancelled;
  recipe_t in_run;
  node_state_t nodes[MOST_NODES];
  uint64_t undecided; /* a bit for each such node */
  int blamed;         /* the earliest-added node that has failed by its own fault, or NEVER */
  kedge_status status;
} serial_t;

void serial_execute(serial_t *, int run);
/* Executes one node of the root, which nothing outside it skips, in the run at hand. If the node is undecided, this
 * returns KEDGE_NODE_UNKNOWN and leaves it half done. */
kedge_outcome serial_execute_node(serial_t *, int index);

static inline bool is_undecided(const serial_t *serial, int node) {
  return serial->undecided & BIT(root_stand_in(serial->recipe, node));
}

/* Whether the library calls the node's function exactly once in each turn. */
static inline bool counts_calls(const node_recipe_t *node) {
  return node->kind == CALLBACK || (node->kind >= ENQUEUED_COPY && !node->replayable);
}

#endif
