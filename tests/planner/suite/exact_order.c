/* Joins must change neither the order nor what is skipped. Random graphs of views with many pieces are compared with
 * brute force, which follows every element. */
#include "suite.h"

#include "base/hash_table.h"

#include <stdlib.h>

enum { SIDE = 44, NODES = 384, RUNS = 2, WORDS = RUNS * NODES / 64, SEEDS = 24, MOST_VIEWS = 2 };

/* The nodes of two runs. */
typedef struct {
  uint64_t words[WORDS];
} node_set_t;

typedef struct {
  node_set_t after;        /* the nodes that it is ordered after */
  node_set_t skipped_with; /* the nodes of its own run whose failure skips it */
} ancestry_t;

static void add_with_ancestors(node_set_t *set, uint32_t node, const node_set_t *ancestors) {
  if (node != NONE) set->words[node / 64] |= bit(node % 64);
  for (int i = 0; i < WORDS; i++) set->words[i] |= ancestors->words[i];
}

/* Random graphs ---------------------------------------------------------------------------------------------------- */

typedef enum { ROW, COLUMN, LOWER_COLUMN, HALF_ROW, CELL, PREFIX, SUFFIX, WINDOW, WHOLE, ANY, PATTERNS } pattern_t;

static kedge_view view_of(kedge_view matrix, pattern_t pattern, size_t step, uint64_t *seed) {
  size_t i = step % SIDE, x = random_below(seed, SIDE), y = random_below(seed, SIDE);
  switch (pattern) {
  case ROW: return kedge_rows(matrix, i, 1);
  case COLUMN: return kedge_slice(matrix, i, 1);
  case LOWER_COLUMN: return kedge_rows(kedge_slice(matrix, i, 1), i, SIDE - i);
  case HALF_ROW: return kedge_slice(kedge_rows(matrix, i, 1), step / SIDE % 2 * SIDE / 2, SIDE / 2);
  case CELL: return kedge_rows(kedge_slice(matrix, x, 1), y, 1);
  case PREFIX: return kedge_rows(matrix, 0, i + 1);
  case SUFFIX: return kedge_slice(matrix, i, SIDE - i);
  case WINDOW: return kedge_rows(matrix, i / 5, SIDE - SIDE / 5);
  case WHOLE: return matrix;
  default: return kedge_rows(kedge_slice(matrix, x / 4, SIDE - x / 2), y / 4, SIDE - y / 2);
  }
}

static kedge_arg any_use(kedge_view view, uint32_t mode) {
  if (mode == 0) return kedge_write(view);
  return mode == 1 ? kedge_update(view) : kedge_read(view);
}

/* The nodes come in phases, in which each view follows one pattern. With no devices, all nodes are callbacks. */
static void add_phases(scene_t *scene, kedge_view matrix, uint32_t devices, uint64_t *seed) {
  for (uint32_t added = 0; added < NODES;) {
    uint32_t patterns[MOST_VIEWS], modes[MOST_VIEWS];
    for (int i = 0; i < MOST_VIEWS; i++) {
      patterns[i] = random_below(seed, random_below(seed, 2) ? PATTERNS : COLUMN + 1);
      modes[i] = patterns[i] >= PREFIX && random_below(seed, 8) ? 2 : random_below(seed, 3);
    }
    size_t view_count = random_below(seed, 4) ? 1 : MOST_VIEWS;
    uint32_t length = random_below(seed, 3) ? SIDE : 1 + random_below(seed, 2 * SIDE);
    uint32_t stride = random_below(seed, 3) ? 1 : 7, place = random_below(seed, devices + 2);
    for (uint32_t step = 0; step < length && added < NODES; step++, added++) {
      kedge_arg views[MOST_VIEWS];
      for (size_t i = 0; i < view_count; i++)
        views[i] = any_use(view_of(matrix, patterns[i], (size_t)step * stride, seed), modes[i]);
      kedge_args args = {views, view_count};
      if (!devices || place == devices) scene_add_callback(scene, NULL, 1, args);
      else scene_add_enqueue(scene, NULL, place < devices ? KEDGE_DEVICE(place) : 0, 100, args);
    }
  }
}

/* Brute force ------------------------------------------------------------------------------------------------------ */

typedef struct {
  uint32_t writer;
  node_set_t users; /* the writer, the readers since, and all that those are ordered after */
} element_t;

#define FOR_ELEMENTS(element, elements, area)                                                                      \
  for (size_t y = (area).y0; y < (area).y1; y++)                                                                   \
    for (element_t * (element) = &(elements)[y * SIDE + (area).x0]; (element) < &(elements)[y * SIDE + (area).x1]; \
         (element)++)

static void follow_elements(const program_t *program, uint32_t node, element_t *elements, ancestry_t *nodes) {
  ancestry_t *own = &nodes[node];
  range_t uses = program->declared->nodes.items[node % NODES].uses;
  FOR_RANGE (i, uses) {
    const view_use_t *use = &program->uses.items[i];
    FOR_ELEMENTS(element, elements, use->area) {
      if (use->mode & MODE_WRITE) add_with_ancestors(&own->after, NONE, &element->users);
      if (!(use->mode & MODE_READ) || element->writer == NONE) continue;
      add_with_ancestors(&own->after, element->writer, &nodes[element->writer].after);
      if (element->writer / NODES == node / NODES)
        add_with_ancestors(&own->skipped_with, element->writer, &nodes[element->writer].skipped_with);
    }
  }
  FOR_RANGE (i, uses) FOR_ELEMENTS(element, elements, program->uses.items[i].area) {
      add_with_ancestors(&element->users, node, &own->after);
      if (program->uses.items[i].mode & MODE_WRITE) element->writer = node;
    }
}

static const ancestry_t *ancestry_by_elements(scene_t *scene) {
  ancestry_t *nodes = ARENA_NEW(&scene->arena, ancestry_t, (size_t)RUNS * NODES);
  element_t *elements = ARENA_NEW(&scene->arena, element_t, (size_t)SIDE * SIDE);
  for (int i = 0; i < SIDE * SIDE; i++) elements[i].writer = NONE;
  for (uint32_t node = 0; node < RUNS * NODES; node++) follow_elements(&scene->program, node, elements, nodes);
  return nodes;
}

/* The program ------------------------------------------------------------------------------------------------------ */

/* Each node is one operation, with the same index. */
static uint32_t node_in(uint32_t run, uint32_t op) { return op < NODES ? run * NODES + op : NONE; }

/* Returns the ancestry of each operation in a run. The second run needs that of the first. */
static const ancestry_t *ancestry_by_edges(scene_t *scene, const ancestry_t *first_run) {
  const program_t *program = &scene->program;
  uint32_t run = first_run ? 1 : 0;
  ancestry_t *ops = ARENA_NEW(&scene->arena, ancestry_t, program->ops.count);
  if (first_run)
    FOR_EACH (edge, program->cross_run)
      add_with_ancestors(&ops[edge->to].after, node_in(0, edge->from), &first_run[edge->from].after);
  FOR_EACH (op, program->order)
    FOR_RANGE (i, program->ops.items[*op].edges) {
      const edge_t *edge = &program->edges.items[i];
      add_with_ancestors(&ops[*op].after, node_in(run, edge->from), &ops[edge->from].after);
      if (edge->propagates_skip)
        add_with_ancestors(&ops[*op].skipped_with, node_in(run, edge->from), &ops[edge->from].skipped_with);
    }
  return ops;
}

static void expect_same(const ancestry_t *found, const ancestry_t *wanted, int seed) {
  for (uint32_t node = 0; node < NODES; node++) {
    if (memcmp(&found[node].after, &wanted[node].after, sizeof(node_set_t)) != 0)
      cr_assert_fail("seed %d: node %u has the wrong order", seed, node);
    if (memcmp(&found[node].skipped_with, &wanted[node].skipped_with, sizeof(node_set_t)) != 0)
      cr_assert_fail("seed %d: node %u has the wrong skips", seed, node);
  }
}

static scene_t *random_scene(int first_seed, uint32_t devices) {
  uint64_t seed = (uint64_t)first_seed << 20;
  scene_t *scene = nvlink_scene((int)MAX(devices, 1));
  scene->machine.max_in_flight = RUNS;
  add_phases(scene, scene_add_home(scene, "matrix", MEMORY_PINNED, SIDE, SIDE), devices, &seed);
  return scene;
}

Test(exact_order, within_and_between_runs) {
  uint32_t joins = 0;
  for (int seed = 0; seed < SEEDS; seed++) {
    scene_t *scene = random_scene(seed, 0);
    cr_assert(!scene_plan(scene, "cross_run"), "%s", scene->error.message);
    const ancestry_t *wanted = ancestry_by_elements(scene), *first_run = ancestry_by_edges(scene, NULL);
    expect_same(first_run, wanted, seed);
    expect_same(ancestry_by_edges(scene, first_run), wanted + NODES, seed);
    joins += scene->program.ops.count - NODES;
    scene_destroy(scene);
  }
  cr_expect_gt(joins, 5 * SEEDS, "only %u joins", joins);
}

Test(exact_order, transfers_add_no_order_and_no_skips) {
  for (int seed = 0; seed < SEEDS; seed++) {
    scene_t *scene = random_scene(seed, 1 + seed % 3);
    plan_and_verify(scene);
    expect_same(ancestry_by_edges(scene, NULL), ancestry_by_elements(scene), seed);
    scene_destroy(scene);
  }
}
