/* The verifier's short cuts never change its answers. Each is compared with brute force on seeded random graphs. */
#include "verify/history.h"
#include "suite.h"

#include <stdlib.h>

enum { MOST_POINTS = 512, WORDS = MOST_POINTS / 64, SIDE = 48, PHASES = 5, MOST_JOINS = 4, LOST_ONE_IN = 500 };

/* Edges lead from lower points to higher ones, and a point gets all its edges before the next point is added. */
typedef struct {
  trap_t trap;
  machine_t machine;
  verifier_t verifier;
  happens_before_t order;
  uint64_t random;
  uint32_t point_count, access_count;
  uint64_t ancestors[MOST_POINTS][WORDS];
  uint32_t op_points[MOST_POINTS];
  access_t accesses[MOST_POINTS]; /* Each operation has one. */
} model_t;

static model_t *model_create(uint64_t seed) {
  model_t *model = calloc(1, sizeof *model);
  cr_assert(model);
  model->verifier.arena.trap = &model->trap;
  model->verifier.machine = &model->machine;
  model->random = seed << 32;
  model->order.op_points = model->op_points;
  dag_init(&model->order.dag, &model->verifier, MOST_POINTS);
  return model;
}

static void model_destroy(model_t *model) {
  arena_clear(&model->verifier.arena);
  free(model);
}

static uint32_t draw(model_t *model, uint32_t bound) { return random_below(&model->random, bound); }

static void add_edge(model_t *model, uint32_t from, uint32_t to) {
  dag_add_edge(&model->order.dag, from, to);
  for (int word = 0; word < WORDS; word++) model->ancestors[to][word] |= model->ancestors[from][word];
  model->ancestors[to][from / 64] |= bit(from % 64);
}

static bool precedes(const model_t *model, uint32_t from, uint32_t to) {
  return model->ancestors[to][from / 64] & bit(from % 64);
}

/* Paths ------------------------------------------------------------------------------------------------------------ */

/* The seed chooses how far edges reach. A few points have very many. */
static void add_random_edges(model_t *model) {
  uint32_t reach = 1 + draw(model, 100);
  for (uint32_t to = 1; to < MOST_POINTS; to++)
    for (uint32_t edges = draw(model, 50) ? draw(model, 4) : 40; edges; edges--)
      add_edge(model, to - 1 - draw(model, MIN(to, reach)), to);
  cr_assert(dag_finish(&model->order.dag));
}

Test(history, paths_and_meeting_points_are_those_of_the_transitive_closure) {
  for (uint64_t seed = 1; seed <= 30; seed++) {
    model_t *model = model_create(seed);
    dag_t *dag = &model->order.dag;
    add_random_edges(model);
    int wrong = 0;
    for (int question = 0; question < 300; question++) {
      uint32_t to = draw(model, MOST_POINTS), earlier = to;
      for (int i = 0; i < 10; i++) {
        uint32_t from = draw(model, MOST_POINTS / 4) * 4; /* Sources repeat, so remembered paths are used. */
        wrong += dag_reaches_soon(dag, from, to, 3) && !precedes(model, from, to);
        wrong += dag_reaches(dag, from, to) != precedes(model, from, to);
        if (!precedes(model, from, to)) continue;
        uint32_t meeting = dag_meeting_point(dag, earlier, from, to);
        wrong += meeting != from && !precedes(model, from, meeting);
        wrong += meeting != earlier && !precedes(model, earlier, meeting);
        wrong += meeting != to && !precedes(model, meeting, to);
        earlier = from;
      }
    }
    cr_expect_eq(wrong, 0, "seed %d", (int)seed);
    model_destroy(model);
  }
}

/* Conflicts -------------------------------------------------------------------------------------------------------- */

/* The accesses of one phase do not conflict with each other. */
static access_t access_in_phase(uint32_t kind, size_t i) {
  const access_t kinds[] = {{{0, SIDE, i, i + 1}, .writes = true},
                            {{i, i + 1, 0, SIDE}, .writes = true},
                            {{i, i + 1, i, SIDE}, .writes = true},
                            {{i, i + 1, 0, 1}, .writes = true},
                            {{i / 2, i / 2 + 1, i % 2, i % 2 + 1}, .writes = true},
                            {{0, SIDE, i % 2, i % 2 + 1}},
                            {{0, 1, 0, 1}},
                            {{0, SIDE, 0, SIDE}},
                            {{0, i + 1, 0, SIDE}},
                            {{i, i + SIDE / 2, 0, 1}}};
  return kinds[kind % COUNT_OF(kinds)];
}

/* Each point of `before` leads to one of some new joins, unless it is the stray or that edge is lost. */
static range_t add_joins(model_t *model, range_t before, uint32_t stray) {
  range_t joins = {model->point_count, 1 + draw(model, MOST_JOINS)};
  model->point_count += joins.count;
  FOR_RANGE (join, joins)
    FOR_RANGE (point, before)
      if (point % joins.count == join - joins.first && point != stray && draw(model, LOST_ONE_IN))
        add_edge(model, point, join);
  return joins;
}

/* A phase's operations take turns between two sets of joins, as on two devices. Some share a point, as in a batch. */
static range_t add_phase(model_t *model, range_t before, uint32_t kind) {
  uint32_t stray = before.first + draw(model, 8 * SIDE); /* Most are past the end, and so name no point. */
  const range_t joins[] = {add_joins(model, before, stray), add_joins(model, before, stray)};
  const uint32_t first = model->point_count;
  for (uint32_t i = 0; i < SIDE; i++) {
    if (!i || draw(model, 4)) {
      FOR_RANGE (join, joins[i % 2])
        if (draw(model, LOST_ONE_IN)) add_edge(model, join, model->point_count);
      model->point_count++;
    }
    uint32_t op = model->access_count++;
    model->op_points[op] = model->point_count - 1;
    model->accesses[op] = access_in_phase(kind, i);
    model->accesses[op].op = op;
  }
  return (range_t){first, model->point_count - first};
}

static bool races(const model_t *model, uint32_t earlier, uint32_t later) {
  const access_t *a = &model->accesses[earlier], *b = &model->accesses[later];
  return (a->writes || b->writes) && rect_overlaps(a->area, b->area) &&
         !precedes(model, model->op_points[earlier], model->op_points[later]);
}

/* Returns whether there is a race. The history must stop at the first access that has one, and name a true partner. */
static bool compare_with_all_pairs(model_t *model, int seed) {
  history_t history;
  history_init(&history, &model->order, 1);
  for (uint32_t op = 0; op < model->access_count; op++) {
    verdict_t verdict = history_check(&history, &model->accesses[op]);
    if (verdict.unordered != NONE) {
      cr_expect(races(model, verdict.unordered, op), "seed %d: access %u is wrongly refused", seed, op);
      return true;
    }
    for (uint32_t earlier = 0; earlier < op; earlier++)
      if (races(model, earlier, op)) cr_assert_fail("seed %d: the race of %u and %u is missed", seed, earlier, op);
    history_add(&history, &model->accesses[op], verdict);
  }
  return false;
}

Test(history, finds_exactly_the_races_that_comparing_all_pairs_finds) {
  enum { SEEDS = 1500 };
  int racy = 0;
  for (int seed = 1; seed <= SEEDS; seed++) {
    model_t *model = model_create((uint64_t)seed);
    range_t phase = {0};
    const uint32_t kinds[] = {draw(model, 1000), draw(model, 1000)};
    for (int i = 0; i < PHASES; i++) phase = add_phase(model, phase, draw(model, 4) ? kinds[i % 2] : draw(model, 1000));
    cr_assert(dag_finish(&model->order.dag));
    racy += compare_with_all_pairs(model, seed);
    model_destroy(model);
  }
  cr_expect(racy > SEEDS / 5 && racy < SEEDS * 4 / 5, "%d of %d graphs have a race", racy, SEEDS);
}
