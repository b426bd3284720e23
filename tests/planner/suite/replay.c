/* The replay planner, on shapes whose best replay is known and on random programs. */
#include "replay_suite.h"

static replay_scene_t *replays;

static void begin(void) { replays = replay_scene_create(2); }
static void end(void) { replay_scene_destroy(replays); }

TestSuite(replay, .init = begin, .fini = end);

static const replay_t *plan_stencil(test_launch_t launch, int width, int steps, int reach) {
  replay_scene_add_stencil(replays, launch, width, steps, reach);
  return plan_and_verify_replay(replays);
}

/* Expects a chain of nodes, each of which releases the next. */
static void expect_early_chain(const replay_t *replay, uint32_t length, variant_t variant, uint32_t records) {
  cr_assert_eq(replay->nodes.count, length);
  for (uint32_t i = 0; i < length; i++) {
    const replay_node_t *node = &replay->nodes.items[i];
    cr_expect_eq(node->variant, variant, "node %u", i);
    cr_expect_eq(node->record_count, records, "node %u", i);
    cr_expect_eq(node->needs.count, i > 0, "node %u", i);
    cr_expect_eq(node->starts_early, i > 0, "node %u", i);
    cr_expect_eq(node->releases, i + 1 < length, "node %u", i);
  }
}

static void expect_all_plain(const replay_t *replay, uint32_t count) {
  cr_expect_eq(replay->nodes.count, count);
  FOR_EACH (node, replay->nodes) cr_expect(node->variant == VARIANT_PLAIN && !node->starts_early && !node->releases);
  cr_expect_eq(replay->tables.count, 0);
}

Test(replay, a_chain_starts_early) {
  expect_early_chain(plan_stencil((test_launch_t){0}, 1, 10, 0), 10, VARIANT_EARLY, 1);
}

Test(replay, a_stencil_is_one_launch_for_each_step) {
  const replay_t *replay = plan_stencil((test_launch_t){0}, 16, 5, 1);
  expect_early_chain(replay, 5, VARIANT_INDIRECT, 16);
  cr_assert_eq(replay->tables.count, 1);
  cr_expect(!replay->tables.items[0].varies);
  cr_expect_eq(replay->table_sizes[MEMORY_PINNED], 0);
}

Test(replay, a_batch_takes_the_indirect_variant) {
  expect_early_chain(plan_stencil((test_launch_t){.kernel = KERNEL_BATCHED}, 8, 3, 1), 3, VARIANT_INDIRECT, 8);
}

Test(replay, joins_between_all_and_all_are_left_out) {
  kedge_node join = {0};
  for (int step = 0; step < 4; step++) {
    kedge_node row[16];
    for (size_t i = 0; i < COUNT_OF(row); i++) {
      row[i] = ADD_LAUNCH(replays, 0);
      if (step) after(replays, join, row[i]);
    }
    if (step == 3) break;
    join = replay_scene_add_join(replays);
    for (size_t i = 0; i < COUNT_OF(row); i++) after(replays, row[i], join);
  }
  expect_early_chain(plan_and_verify_replay(replays), 4, VARIANT_INDIRECT, 16);
}

Test(replay, an_implied_edge_is_left_out) {
  kedge_node first = ADD_LAUNCH(replays, 0), second = after(replays, first, ADD_LAUNCH(replays, 0));
  after(replays, first, after(replays, second, ADD_LAUNCH(replays, 0)));
  expect_early_chain(plan_and_verify_replay(replays), 3, VARIANT_EARLY, 1);
}

Test(replay, changing_arguments_share_one_table) {
  const replay_t *replay = plan_stencil((test_launch_t){.varies = true}, 1, 100, 0);
  expect_early_chain(replay, 100, VARIANT_INDIRECT, 1);
  cr_assert_eq(replay->tables.count, 1);
  cr_expect(replay->tables.items[0].varies);
  cr_expect_eq(replay->table_sizes[MEMORY_PINNED], MOST_QUEUED * replay->tables.items[0].size);
}

Test(replay, large_grids_stay_plain) { expect_all_plain(plan_stencil((test_launch_t){.grid = {1 << 20}}, 2, 3, 1), 6); }

Test(replay, a_declined_kernel_stays_plain) {
  expect_all_plain(plan_stencil((test_launch_t){.kernel = KERNEL_DECLINED}, 2, 3, 1), 6);
}

Test(replay, a_cooperative_launch_stays_plain) {
  expect_all_plain(plan_stencil((test_launch_t){.cooperative = true}, 2, 3, 1), 6);
}

Test(replay, an_old_gpu_merges_but_starts_nothing_early) {
  replays->scene->machine.devices[0].has_early_starts = false;
  const replay_t *replay = plan_stencil((test_launch_t){0}, 4, 3, 1);
  cr_expect_eq(replay->nodes.count, 3);
  FOR_EACH (node, replay->nodes) cr_expect(node->variant == VARIANT_INDIRECT && !node->starts_early && !node->releases);
}

/* Its PTX is unknown, or has what a variant is declined for, such as a texture. */
Test(replay, a_plain_kernel_that_waits_is_never_released) {
  kedge_node first = ADD_LAUNCH(replays, 0);
  kedge_node second = after(replays, first, ADD_LAUNCH(replays, .kernel = KERNEL_WAITING));
  plan_and_verify_replay(replays);
  cr_expect(replay_node_of(replays, second)->starts_early);
  cr_expect(!replay_node_of(replays, first)->releases);
}

Test(replay, only_launches_with_the_same_callbacks_after_them_are_merged) {
  kedge_node kernels[4];
  for (size_t i = 0; i < COUNT_OF(kernels); i++) kernels[i] = ADD_LAUNCH(replays, 0);
  for (size_t i = 0; i < COUNT_OF(kernels); i += 2)
    after(replays, kernels[i + 1],
          after(replays, kernels[i], scene_add_callback(replays->scene, NULL, 1, (kedge_args){0})));
  plan_and_verify_replay(replays);
  cr_expect_eq(replay_node_of(replays, kernels[0]), replay_node_of(replays, kernels[1]));
  cr_expect_eq(replay_node_of(replays, kernels[2]), replay_node_of(replays, kernels[3]));
  cr_expect_neq(replay_node_of(replays, kernels[0]), replay_node_of(replays, kernels[2]));
}

Test(replay, devices_share_no_node_table_or_programmatic_edge) {
  kedge_node sources[2];
  for (int device = 0; device < 2; device++) {
    sources[device] = ADD_LAUNCH(replays, .device = device);
    ADD_LAUNCH(replays, .device = device);
  }
  kedge_node across = after(replays, sources[0], ADD_LAUNCH(replays, .device = 1));
  const replay_t *replay = plan_and_verify_replay(replays);
  cr_expect_eq(replay->nodes.count, 3);
  cr_expect_eq(replay->tables.count, 2);
  cr_expect(!replay_node_of(replays, across)->starts_early);
}

Test(replay, a_need_on_another_segment_is_kept_as_a_full_edge) {
  kedge_node first = ADD_LAUNCH(replays, 0), callback = scene_add_callback(replays->scene, NULL, 1, (kedge_args){0});
  kedge_node second = after(replays, first, after(replays, callback, ADD_LAUNCH(replays, 0)));
  cr_expect_eq(plan_and_verify_replay(replays)->segments.count, 2);
  cr_expect_eq(replay_node_of(replays, second)->needs.count, 1);
  cr_expect(!replay_node_of(replays, second)->starts_early);
}

Test(replay, records_are_split_where_a_grid_would_be_too_deep) {
  const replay_t *replay = plan_stencil((test_launch_t){.grid = {1, 1, 1000}}, 131, 1, 0);
  cr_assert_eq(replay->nodes.count, 3);
  cr_expect_eq(replay->nodes.items[0].record_count, 65);
  cr_expect_eq(replay->nodes.items[1].record_count, 65);
}

Test(replay, random_programs_are_verified) {
  uint32_t merged = 0, released = 0, varying_tables = 0;
  for (uint64_t seed = 1; seed <= 400; seed++) {
    replay_scene_t *random = replay_scene_create(1 + (int)(seed % 3));
    random->scene->machine.max_in_flight = 1 + (int)(seed % 2);
    random->scene->machine.devices[0].has_early_starts = seed % 7;
    replay_scene_add_random(random, seed, seed % 10 ? 60 : 400);
    cr_assert(!replay_scene_plan(random) && !replay_scene_verify(random), "seed %d: %s", (int)seed,
              random->scene->error.message);
    FOR_EACH (node, random->replay.nodes) {
      merged += node->launches.count > 1;
      released += node->releases;
    }
    FOR_EACH (table, random->replay.tables) varying_tables += table->varies;
    replay_scene_destroy(random);
  }
  cr_expect(merged > 100 && released > 100 && varying_tables > 100, "%u %u %u", merged, released, varying_tables);
}
