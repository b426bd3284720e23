/* What a recipe must do, worked out from docs/guarantees.md element by element. It calls nothing in the library. */
#ifndef INTERPRET_H
#define INTERPRET_H

#include "recipe.h"

#include <kedge.h>

/* A node has three phases: it computes its late size, does its work, and folds what it has reduced. */
typedef enum { SIZES, WORK, FOLD, STAGES } stage_t;
enum { PHASES = STAGES * MOST_NODES };
__extension__ typedef unsigned __int128 phase_set_t;

static inline int phase_of(int node, stage_t stage) { return node * STAGES + (int)stage; }
static inline phase_set_t only_phase(int phase) { return (phase_set_t)1 << phase; }

/* What follows from a graph alone. Only the nodes of one body are related, and a control stands for all that is in it.
 */
typedef struct {
  bool cyclic, reads_unwritten;
  bool has_cycle_in_root;        /* One in a body is found only once the root has been fitted into its memory. */
  uint64_t skip_sources[PHASES]; /* for each phase, a mask of the nodes whose failure or skip skips it */
  phase_set_t earlier[PHASES];   /* for each phase, those that are ordered before it */
  int order[PHASES];             /* The first are the phases of all nodes, each after those that it follows. */
} relations_t;

relations_t relations_of(const recipe_t *);

typedef struct {
  int calls, on_skips;
  int first_began, began, ended; /* on a counter that all of the recipe's callbacks share; two are of the last call */
  uint32_t digest;               /* of the digests of all its calls */
  int cancelled_in_call;         /* counted from 1, or 0 if it did not cancel the run */
  kedge_outcome outcome;
  int iterations;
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
  int undecided;          /* how often a size or a condition had an unspecified element */
} verdict_t;

/* Notes a mismatch unless `right`, or the verdict has one already. */
void require(verdict_t *, bool right, const char *format, ...) __attribute__((format(printf, 3, 4)));

verdict_t interpret(const recipe_t *, const record_t *);

#endif
