/* A directed acyclic graph of points, which answers whether a path leads from one point to another.
 *
 * No method is known that does that for every graph in constant time and linear space. This one is always exact, and is
 * fast where the path is short, where it meets the longest path to its target, or where it runs along a path that
 * was found before. */
#ifndef KEDGE_VERIFY_DAG_H
#define KEDGE_VERIFY_DAG_H

#include "verify/checks.h"

typedef struct {
  uint32_t from, to;
} dag_edge_t;

/* For each point, the points that its edges lead to, or those that they come from. */
typedef struct {
  uint32_t *starts; /* for each point, and for one more: where its neighbours start */
  uint32_t *neighbours;
} adjacency_t;

/* A breadth-first search, which can be resumed. */
typedef struct {
  uint32_t number;       /* of the current search */
  uint32_t *last_search; /* for each point, the number of the last search that reached it */
  uint32_t *found_from;  /* for each point that was reached, its neighbour on the way back to the start */
  ARRAY(struct turn) queue;
  uint32_t head;
} search_t;

typedef struct {
  verifier_t *verifier;
  uint32_t point_count;
  ARRAY(dag_edge_t) edges;
  adjacency_t successors, predecessors; /* The predecessors are sorted. */
  struct place *places;                 /* for each point */

  uint32_t target;   /* of the latest question */
  search_t backward; /* from the target; all questions in a row about one target share it */
  search_t forward;  /* from the source of one question */
  indices_t path;    /* the points that are being given short cuts */
} dag_t;

void dag_init(dag_t *, verifier_t *, uint32_t point_count);
/* Does nothing if `from` is NONE. */
void dag_add_edge(dag_t *, uint32_t from, uint32_t to);
/* Comes after the last edge, and before the first question. Returns false if the edges form a cycle. */
bool dag_finish(dag_t *);

/* Whether a path of at least one edge leads from `from` to `to`. Questions in a row about one target are faster. */
bool dag_reaches(dag_t *, uint32_t from, uint32_t to);
/* The same, but it may also return false after about `steps` steps of searching. */
bool dag_reaches_soon(dag_t *, uint32_t from, uint32_t to, uint64_t steps);
/* Each of `a` and `b` must be `to`, or have been shown to reach it since the target last changed. Returns an early
 * point at which their paths to it have met. At the latest that is `to`. */
uint32_t dag_meeting_point(dag_t *, uint32_t a, uint32_t b, uint32_t to);
/* Returns, for each point, whether it is `to` or reaches it. */
const bool *dag_ancestors(dag_t *, uint32_t to);
/* Whether each edge of `other`, which has the same points, is implied by a path of `dag`. */
bool dag_implies(dag_t *dag, const dag_t *other);

#endif
