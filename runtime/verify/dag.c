/* A question is answered by two searches that take turns, one forwards from the source and one backwards from the
 * target, until they meet. Two things spare them long paths.
 *
 * Each point has as its parent the predecessor with the longest path behind it. That makes a forest, which is numbered
 * so that one comparison shows whether a point lies on the *trunk* of another: its parent, its parent's parent, and so
 * on. So the forward search can stop at the target's trunk, however far the target is.
 *
 * Each point of a path that has been found gets a *short cut* to the later point of that path with the most successors,
 * since other targets are the likeliest to follow that one. So when many targets follow the top of one tree of joins,
 * the forward search jumps from a leaf to that top. */
#include "verify/dag.h"

#include "verify/tuning.h"

typedef struct place {
  uint32_t level;     /* the length of the longest path to the point */
  range_t subtree;    /* the numbers of the points below it in the forest; the first is its own */
  uint32_t short_cut; /* a descendant, or NONE */
} place_t;

/* A point in a search's queue, with the first of its edges that the search has not followed. */
typedef struct turn {
  uint32_t point, edge;
} turn_t;

static range_t neighbours_of(const adjacency_t *adjacency, uint32_t point) {
  return (range_t){adjacency->starts[point], adjacency->starts[point + 1] - adjacency->starts[point]};
}

/* Building --------------------------------------------------------------------------------------------------------- */

void dag_init(dag_t *dag, verifier_t *verifier, uint32_t point_count) {
  *dag = (dag_t){.verifier = verifier, .point_count = point_count, .target = NONE};
}

void dag_add_edge(dag_t *dag, uint32_t from, uint32_t to) {
  if (from != NONE) ARRAY_PUSH(&dag->verifier->arena, dag->edges, (dag_edge_t){from, to});
}

/* Two counting sorts. Each start first marks the end of its list, and moves down as the list is filled. */
static void sort_edges(dag_t *dag) {
  arena_t *arena = &dag->verifier->arena;
  adjacency_t *successors = &dag->successors, *predecessors = &dag->predecessors;
  *successors = (adjacency_t){ARENA_NEW(arena, uint32_t, dag->point_count + 1), arena_indices(arena, dag->edges.count)};
  *predecessors =
      (adjacency_t){ARENA_NEW(arena, uint32_t, dag->point_count + 1), arena_indices(arena, dag->edges.count)};
  FOR_EACH (edge, dag->edges) {
    successors->starts[edge->from]++;
    predecessors->starts[edge->to]++;
  }
  for (uint32_t point = 0; point < dag->point_count; point++) {
    successors->starts[point + 1] += successors->starts[point];
    predecessors->starts[point + 1] += predecessors->starts[point];
  }
  for (uint32_t i = dag->edges.count; i--;) {
    dag_edge_t edge = dag->edges.items[i];
    successors->starts[edge.from]--;
    successors->neighbours[successors->starts[edge.from]] = edge.to;
  }
  for (uint32_t from = dag->point_count; from--;)
    FOR_RANGE (i, neighbours_of(successors, from)) {
      uint32_t to = successors->neighbours[i];
      predecessors->starts[to]--;
      predecessors->neighbours[predecessors->starts[to]] = from;
    }
  dag->verifier->work += dag->point_count + dag->edges.count;
}

/* Sorts the points by level, and finds their parents. Points that wait for each other are left out. */
static indices_t sort_points(dag_t *dag, uint32_t *parents) {
  arena_t *arena = &dag->verifier->arena;
  uint32_t *edges_seen = ARENA_NEW(arena, uint32_t, dag->point_count);
  indices_t sorted = {0};
  ARRAY_RESERVE(arena, sorted, dag->point_count);
  for (uint32_t point = 0; point < dag->point_count; point++)
    if (!neighbours_of(&dag->predecessors, point).count) ARRAY_PUSH(arena, sorted, point);
  for (uint32_t at = 0; at < sorted.count; at++) {
    uint32_t point = sorted.items[at];
    FOR_RANGE (i, neighbours_of(&dag->successors, point)) {
      uint32_t next = dag->successors.neighbours[i];
      edges_seen[next]++;
      if (edges_seen[next] < neighbours_of(&dag->predecessors, next).count) continue;
      parents[next] = point;
      dag->places[next].level = dag->places[point].level + 1;
      ARRAY_PUSH(arena, sorted, next);
    }
  }
  return sorted;
}

/* Numbers the forest in preorder. */
static void number_forest(dag_t *dag, indices_t sorted, const uint32_t *parents) {
  for (uint32_t at = sorted.count; at--;) {
    uint32_t point = sorted.items[at];
    dag->places[point].short_cut = NONE;
    dag->places[point].subtree.count++;
    if (parents[point] != NONE) dag->places[parents[point]].subtree.count += dag->places[point].subtree.count;
  }
  uint32_t *next_child = ARENA_NEW(&dag->verifier->arena, uint32_t, dag->point_count);
  uint32_t next_root = 0;
  FOR_EACH (point, sorted) {
    range_t *subtree = &dag->places[*point].subtree;
    uint32_t *next = parents[*point] == NONE ? &next_root : &next_child[parents[*point]];
    subtree->first = *next;
    *next += subtree->count;
    next_child[*point] = subtree->first + 1;
  }
}

static search_t new_search(dag_t *dag) {
  return (search_t){.last_search = ARENA_NEW(&dag->verifier->arena, uint32_t, dag->point_count),
                    .found_from = ARENA_NEW(&dag->verifier->arena, uint32_t, dag->point_count)};
}

bool dag_finish(dag_t *dag) {
  sort_edges(dag);
  dag->places = ARENA_NEW(&dag->verifier->arena, place_t, dag->point_count);
  uint32_t *parents = arena_indices(&dag->verifier->arena, dag->point_count);
  indices_t sorted = sort_points(dag, parents);
  if (sorted.count < dag->point_count) return false;
  number_forest(dag, sorted, parents);
  dag->backward = new_search(dag);
  dag->forward = new_search(dag);
  return true;
}

/* Searching -------------------------------------------------------------------------------------------------------- */

static bool has_reached(const search_t *search, uint32_t point) { return search->last_search[point] == search->number; }
static bool has_ended(const search_t *search) { return search->head == search->queue.count; }

static void reach(dag_t *dag, search_t *search, uint32_t point, uint32_t found_from) {
  search->last_search[point] = search->number;
  search->found_from[point] = found_from;
  ARRAY_PUSH(&dag->verifier->arena, search->queue, (turn_t){point, 0});
}

static void restart(dag_t *dag, search_t *search, uint32_t start) {
  search->number++;
  search->queue.count = 0;
  search->head = 0;
  reach(dag, search, start, NONE);
}

static void aim_at(dag_t *dag, uint32_t target) {
  dag->target = target;
  restart(dag, &dag->backward, target);
}

/* Follows one edge. Returns the point at its end if that is new and below `level_limit`, and otherwise NONE. */
static uint32_t advance(dag_t *dag, search_t *search, const adjacency_t *adjacency, uint32_t level_limit) {
  if (has_ended(search)) return NONE;
  turn_t turn = search->queue.items[search->head];
  range_t edges = neighbours_of(adjacency, turn.point);
  uint32_t next = edges.count ? adjacency->neighbours[edges.first + turn.edge] : NONE;
  turn.edge++;
  search->queue.items[search->head] = turn;
  bool has_more = turn.edge < edges.count, has_had_turn = turn.edge % EDGES_PER_TURN == 0;
  if (!has_more || has_had_turn) search->head++;
  if (has_more && has_had_turn) ARRAY_PUSH(&dag->verifier->arena, search->queue, turn);
  if (next == NONE || has_reached(search, next) || dag->places[next].level >= level_limit) return NONE;
  reach(dag, search, next, turn.point);
  return next;
}

/* A point is on its own trunk. */
static bool is_on_trunk(const dag_t *dag, uint32_t point, uint32_t of) {
  range_t subtree = dag->places[point].subtree;
  return dag->places[of].subtree.first - subtree.first < subtree.count;
}

static bool has_edge(const dag_t *dag, uint32_t from, uint32_t to) {
  range_t edges = neighbours_of(&dag->predecessors, to);
  const uint32_t *predecessors = dag->predecessors.neighbours + edges.first;
  uint32_t rank = indices_rank(predecessors, edges.count, from);
  return rank < edges.count && predecessors[rank] == from;
}

/* Whether the point is known to reach the target without a search. If so, the backward search takes it in. */
static bool is_known(dag_t *dag, uint32_t point) {
  if (has_reached(&dag->backward, point)) return true;
  if (!is_on_trunk(dag, point, dag->target) && !has_edge(dag, point, dag->target)) return false;
  reach(dag, &dag->backward, point, dag->target);
  return true;
}

/* The forward search has just reached the point, and goes on by its short cuts. Returns the first of these points that
 * is known to reach the target, or NONE. */
static uint32_t follow_short_cuts(dag_t *dag, uint32_t point) {
  while (!is_known(dag, point)) {
    dag->verifier->work++;
    uint32_t next = dag->places[point].short_cut;
    if (next == NONE || has_reached(&dag->forward, next) || dag->places[next].level >= dag->places[dag->target].level)
      return NONE;
    reach(dag, &dag->forward, next, point);
    point = next;
  }
  return point;
}

/* Takes one step of each search. Returns a point that both have reached, or NONE. */
static uint32_t step_both(dag_t *dag) {
  uint32_t ahead = advance(dag, &dag->forward, &dag->successors, dag->places[dag->target].level);
  if (ahead != NONE) ahead = follow_short_cuts(dag, ahead);
  if (ahead != NONE) return ahead;
  uint32_t behind = advance(dag, &dag->backward, &dag->predecessors, NONE);
  return behind != NONE && has_reached(&dag->forward, behind) ? behind : NONE;
}

/* The backward search takes in the path that the forward search has found to `meeting`. */
static void keep_path(dag_t *dag, uint32_t meeting) {
  for (uint32_t later = meeting; dag->forward.found_from[later] != NONE; later = dag->forward.found_from[later])
    if (!has_reached(&dag->backward, dag->forward.found_from[later]))
      reach(dag, &dag->backward, dag->forward.found_from[later], later);
}

/* It looks at no more than `most` points of the path from `from`. */
static void add_short_cuts(dag_t *dag, uint32_t from, uint64_t most) {
  dag->path.count = 0;
  for (uint32_t point = from; point != dag->target && dag->path.count < most; point = dag->backward.found_from[point])
    ARRAY_PUSH(&dag->verifier->arena, dag->path, point);
  uint32_t busiest = NONE;
  for (uint32_t i = dag->path.count; i--;) {
    uint32_t point = dag->path.items[i];
    if (busiest != NONE) dag->places[point].short_cut = busiest;
    if (busiest == NONE ||
        neighbours_of(&dag->successors, point).count > neighbours_of(&dag->successors, busiest).count)
      busiest = point;
  }
}

/* The forward search alone makes the answer exact: it ends only when it has tested each descendant of `from` that is on
 * a lower level than the target for an edge to the target. */
static bool search_between(dag_t *dag, uint32_t from, uint64_t most_steps) {
  if (is_known(dag, from)) return true;
  restart(dag, &dag->forward, from);
  uint32_t meeting = follow_short_cuts(dag, from);
  uint64_t steps = 0;
  for (; meeting == NONE && steps < most_steps && !has_ended(&dag->forward); steps++) meeting = step_both(dag);
  dag->verifier->work += steps;
  if (meeting == NONE) return false;
  keep_path(dag, meeting);
  add_short_cuts(dag, from, (uint64_t)dag->forward.queue.count + MOST_STEPS_ALONG_PATH);
  return true;
}

bool dag_reaches_soon(dag_t *dag, uint32_t from, uint32_t to, uint64_t steps) {
  dag->verifier->work++;
  if (dag->places[from].level >= dag->places[to].level) return false;
  if (dag->target != to) aim_at(dag, to);
  return search_between(dag, from, steps);
}

bool dag_reaches(dag_t *dag, uint32_t from, uint32_t to) { return dag_reaches_soon(dag, from, to, UINT64_MAX); }

/* Moves the earlier point towards the target, until one of the two is on the other's trunk. A point on the target's
 * trunk waits there for the other. */
uint32_t dag_meeting_point(dag_t *dag, uint32_t a, uint32_t b, uint32_t to) {
  for (int step = 0; step < MOST_STEPS_ALONG_PATH && a != to && b != to; step++) {
    dag->verifier->work++;
    if (is_on_trunk(dag, a, b)) return b;
    if (is_on_trunk(dag, b, a)) return a;
    bool a_is_earlier = dag->places[a].level < dag->places[b].level;
    if (is_on_trunk(dag, b, to) || (a_is_earlier && !is_on_trunk(dag, a, to))) a = dag->backward.found_from[a];
    else b = dag->backward.found_from[b];
  }
  return to;
}

const bool *dag_ancestors(dag_t *dag, uint32_t to) {
  aim_at(dag, to);
  while (!has_ended(&dag->backward)) advance(dag, &dag->backward, &dag->predecessors, NONE);
  bool *ancestors = ARENA_NEW(&dag->verifier->arena, bool, dag->point_count);
  FOR_EACH (turn, dag->backward.queue) ancestors[turn->point] = true;
  return ancestors;
}

bool dag_implies(dag_t *dag, const dag_t *other) {
  for (uint32_t to = 0; to < other->point_count; to++)
    FOR_RANGE (i, neighbours_of(&other->predecessors, to))
      if (!dag_reaches(dag, other->predecessors.neighbours[i], to)) return false;
  return true;
}
