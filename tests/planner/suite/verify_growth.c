/* The verifier's work grows about linearly with the program. Work is counted, so these tests need no clock. Most of it
 * is walks down trees, whose depth grows too. So at ten times the nodes, the work for each operation and edge may
 * double. If the cost were n^1.5, that would triple. The benchmark has the target for time. */
#include "replay_suite.h"
#include "shapes.h"

enum { NODES = 400 };

static double work_per_item(const program_t *program, uint64_t work) {
  return (double)work / (program->ops.count + program->edges.count + program->cross_run.count);
}

static void expect_linear(double small, double large, const char *shape, const char *setting) {
  cr_expect(small >= 1 && large <= 2 * small, "%s, %s: the work for each item grows from %.1f to %.1f", shape, setting,
            small, large);
}

/* Programs --------------------------------------------------------------------------------------------------------- */

static double work_for_program(const shape_t *shape, const setting_t *setting, size_t nodes) {
  scene_t *scene = shape_scene(shape, setting, nodes);
  uint64_t work = 0;
  cr_assert(!scene_plan(scene, NULL) &&
                !verify_program_counted(&scene->program, scene->graph->declared, &scene->machine, &work, &scene->error),
            "%s, %s: %s", shape->name, setting->name, scene->error.message);
  double each = work_per_item(&scene->program, work);
  scene_destroy(scene);
  return each;
}

static void check_shapes(const setting_t *setting) {
  for (const shape_t *shape = SHAPES; shape->name; shape++)
    expect_linear(work_for_program(shape, setting, NODES), work_for_program(shape, setting, (size_t)10 * NODES),
                  shape->name, setting->name);
}

Test(verify_growth, on_one_device) { check_shapes(&SETTINGS[0]); }
Test(verify_growth, with_batches_in_flight) { check_shapes(&SETTINGS[1]); }
Test(verify_growth, with_callbacks_in_flight) { check_shapes(&SETTINGS[2]); }
Test(verify_growth, on_four_devices_in_flight) { check_shapes(&SETTINGS[3]); }
Test(verify_growth, on_devices_and_the_host) { check_shapes(&SETTINGS[4]); }

/* Replays ---------------------------------------------------------------------------------------------------------- */

static kedge_node add_callback_after(replay_scene_t *replays, kedge_node earlier) {
  return after(replays, earlier, scene_add_callback(replays->scene, NULL, 1, (kedge_args){0}));
}

static void add_pairs_with_callbacks(replay_scene_t *replays, int nodes) {
  for (int i = 0; i < nodes / 3; i++) {
    kedge_node first = ADD_LAUNCH(replays, 0), second = ADD_LAUNCH(replays, 0);
    after(replays, second, add_callback_after(replays, first));
  }
}

/* A chain of pairs. A callback watches each link, so the first pair is followed by all the callbacks. */
static void add_watched_chain(replay_scene_t *replays, int nodes) {
  kedge_node link = ADD_LAUNCH(replays, 0);
  for (int i = 0; i < nodes / 4; i++) {
    kedge_node first = after(replays, link, ADD_LAUNCH(replays, 0));
    kedge_node second = after(replays, link, ADD_LAUNCH(replays, 0));
    link = after(replays, first, after(replays, second, ADD_LAUNCH(replays, 0)));
    add_callback_after(replays, link);
  }
}

/* Half of the launches lead to a join, and the others follow it. None can be merged. */
static void add_wide_barrier(replay_scene_t *replays, int nodes) {
  kedge_node join = replay_scene_add_join(replays);
  for (int i = 0; i < nodes / 2; i++) after(replays, ADD_LAUNCH(replays, .kernel = KERNEL_DECLINED), join);
  for (int i = 0; i < nodes / 2; i++) after(replays, join, ADD_LAUNCH(replays, .kernel = KERNEL_DECLINED));
}

static void add_wide_stencil(replay_scene_t *replays, int nodes) {
  replay_scene_add_stencil(replays, (test_launch_t){.kernel = KERNEL_DECLINED}, nodes / 10, 10, 1);
}

static double work_for_replay(void (*add)(replay_scene_t *, int), int nodes) {
  replay_scene_t *replays = replay_scene_create(1);
  scene_t *scene = replays->scene;
  add(replays, nodes);
  uint64_t work = 0;
  cr_assert(!replay_scene_plan(replays) && !verify_replay_counted(&replays->replay, &scene->program, &scene->machine,
                                                                  MOST_QUEUED, &work, &scene->error),
            "%s", scene->error.message);
  double each = work_per_item(&scene->program, work);
  replay_scene_destroy(replays);
  return each;
}

Test(verify_growth, of_replays) {
  static const struct {
    const char *name;
    void (*add)(replay_scene_t *, int);
  } REPLAYS[] = {{"pairs with callbacks", add_pairs_with_callbacks},
                 {"watched chain", add_watched_chain},
                 {"wide barrier", add_wide_barrier},
                 {"wide stencil", add_wide_stencil}};
  enum { MANY = 10 * NODES }; /* With few callbacks, a sweep for each word of them would not show. */
  for (size_t i = 0; i < COUNT_OF(REPLAYS); i++)
    expect_linear(work_for_replay(REPLAYS[i].add, MANY), work_for_replay(REPLAYS[i].add, 10 * MANY), REPLAYS[i].name,
                  "replayed");
}
