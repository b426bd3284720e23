/* The verifier compares the callbacks after merged launches exactly, however many there are. */
#include "base/hash_table.h"
#include "replay_suite.h"
#include "verify/checks.h"

enum { CALLBACKS = 4096, FEEDERS = 64, CHOICES = 12 };

/* Whether the verifier objects to a replay that merges the launches of these two kernels. */
static bool objects_to_merging(replay_scene_t *replays, kedge_node a, kedge_node b) {
  const program_t *program = &replays->scene->program;
  uint32_t launches[] = {program->ops.items[a.index].launch, program->ops.items[b.index].launch};
  replay_node_t node = {.launches = {0, 2}};
  const replay_t merged = {.nodes = {&node, 1, 1}, .links = {launches, 2, 2}};
  verifier_t verifier = {.arena = {.trap = &replays->scene->trap}, .program = program};
  bool objects = find_node_that_delays_callback(&verifier, &merged);
  arena_clear(&verifier.arena);
  return objects;
}

/* Each callback follows one feeder, and each of the `others` leads to a random few of the feeders. With many others,
 * the sets of callbacks have too little in common for one sweep. */
static void compare_kernels(int others) {
  replay_scene_t *replays = replay_scene_create(1);
  uint64_t random = 1;
  kedge_node feeders[FEEDERS], callbacks[CALLBACKS];
  for (int i = 0; i < FEEDERS; i++) feeders[i] = ADD_LAUNCH(replays, 0);
  for (int i = 0; i < CALLBACKS; i++) {
    callbacks[i] = scene_add_callback(replays->scene, NULL, 1, (kedge_args){0});
    after(replays, feeders[random_below(&random, FEEDERS)], callbacks[i]);
  }
  for (int i = 0; i < others; i++) {
    kedge_node other = ADD_LAUNCH(replays, 0);
    for (int j = 0; j < CHOICES; j++) after(replays, other, feeders[random_below(&random, FEEDERS)]);
  }
  /* These lead to all the callbacks directly, but for one. The last leads to them all. */
  const int left_out[] = {0, CALLBACKS / 2, CALLBACKS - 1, CALLBACKS};
  kedge_node through_feeders = ADD_LAUNCH(replays, 0), direct[COUNT_OF(left_out)];
  for (int i = 0; i < FEEDERS; i++) after(replays, through_feeders, feeders[i]);
  for (size_t i = 0; i < COUNT_OF(left_out); i++) {
    direct[i] = ADD_LAUNCH(replays, 0);
    for (int j = 0; j < CALLBACKS; j++)
      if (j != left_out[i]) after(replays, direct[i], callbacks[j]);
  }
  plan_and_verify(replays->scene);
  for (size_t i = 0; i < COUNT_OF(left_out); i++)
    cr_expect_eq(objects_to_merging(replays, through_feeders, direct[i]), left_out[i] < CALLBACKS, "callback %d",
                 left_out[i]);
  replay_scene_destroy(replays);
}

Test(replay_callbacks, one_callback_among_thousands_tells_two_launches_apart) { compare_kernels(0); }
Test(replay_callbacks, so_it_does_where_the_sets_are_irregular) { compare_kernels(2000); }
