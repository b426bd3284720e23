/* The simulation's rules, on programs whose time can be worked out by hand. */
#include "suite.h"

enum { COUNT = 1000, COPY_US = 1008, NODE_US = 100 };

/* Each link carries one double in a microsecond. */
static scene_t *slow_scene(void) {
  return scene_create(4, (machine_rates_t){.copy_us = 8, .memory_rate = 1e6, .peer_rate = 8, .host_rate = 8});
}

static void add_reader(scene_t *scene, memory_id_t home, int device) {
  ADD_ON(scene, device, NULL, kedge_read(scene_add_home(scene, NULL, home, COUNT, 1)));
}

static void expect_time(scene_t *scene, double expected) {
  plan_and_verify(scene);
  double played = scene_play(scene);
  cr_expect_float_eq(played, expected, 1e-6, "%g, not %g", played, expected);
  scene_destroy(scene);
}

Test(play, work_takes_turns_only_on_one_unit) {
  static const struct {
    memory_id_t from[2], to[2];
    double us;
  } CASES[] = {
      {{0, 0}, {0, 0}, 2 * NODE_US},           /* one device */
      {{0, 1}, {0, 1}, NODE_US},               /* two devices */
      {{1, 2}, {0, 0}, 2 * COPY_US + NODE_US}, /* one inbound link */
      {{0, 0}, {1, 2}, 2 * COPY_US + NODE_US}, /* one outbound link */
      {{0, 1}, {1, 0}, COPY_US + NODE_US},     /* opposite directions */
      {{0, 1}, {0, 0}, COPY_US + NODE_US},     /* a copy beside a kernel */
  };
  for (size_t i = 0; i < COUNT_OF(CASES); i++) {
    scene_t *scene = slow_scene();
    for (int j = 0; j < 2; j++) add_reader(scene, CASES[i].from[j], CASES[i].to[j]);
    expect_time(scene, CASES[i].us);
  }
}

Test(play, a_callback_delays_the_next_segment) {
  scene_t *scene = slow_scene();
  kedge_view x = scene_add_home(scene, "x", MEMORY_PINNED, COUNT, 1);
  ADD_ON(scene, 0, NULL, kedge_write(x));
  scene_add_callback(scene, NULL, 30, KEDGE_ARGS(kedge_update(x)));
  ADD_ON(scene, 1, NULL, kedge_read(x));
  expect_time(scene, NODE_US + COPY_US + 30 + COPY_US + NODE_US);
}
