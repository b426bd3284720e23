/* How much memory a plan takes, and what it moves when that is too little. */
#include "suite.h"

enum { MIB = 1 << 20, DOUBLES_IN_MIB = MIB / sizeof(double) };

static size_t host_bytes(const scene_t *scene) {
  return scene->program.block_sizes[MEMORY_PINNED] + scene->program.block_sizes[MEMORY_PAGEABLE];
}

Test(eviction, a_plan_that_fits_has_none) {
  scene_t *scene = nvlink_scene(1);
  add_sweeps(scene, 4096, 64, 4);
  plan_and_verify(scene);
  cr_expect_eq(scene->program.evictions.count, 0);
  cr_expect_eq(scene->program.replicas.count, 4, "each home has one replica");
  scene_destroy(scene);
}

/* Each node updates the result of the one before, so there is only one order. Evicting the tile that was used longest
 * ago would upload every tile in every round. */
Test(eviction, a_cycle_over_too_many_tiles_keeps_most_of_those_that_fit) {
  enum { TILES = 64, FITTING = 48, ROUNDS = 10 };
  scene_t *scene = nvlink_scene(1);
  kedge_view table = scene_add_home(scene, "table", MEMORY_PINNED, DOUBLES_IN_MIB, TILES);
  kedge_view sum = scene_add_home(scene, "sum", 0, 1, 1);
  for (int i = 0; i < TILES * ROUNDS; i++)
    ADD_ON(scene, 0, "add", kedge_read(kedge_rows(table, i % TILES, 1)), kedge_update(sum));
  scene_limit_devices(scene, (size_t)FITTING * MIB);
  plan_and_verify(scene);
  cr_expect_leq(scene->program.block_sizes[0], (size_t)FITTING * MIB);
  cr_expect_leq(scene_bytes_up(scene) / MIB, TILES + (ROUNDS - 1) * (TILES - FITTING + 4));
  cr_expect_eq(scene_bytes_down(scene), 0, "a tile that was only read is dropped");
  scene_destroy(scene);
}

/* The kernel takes as long as each of its two transfers, so without overlap a run would take three times as long. */
Test(eviction, uploads_kernels_and_downloads_overlap) {
  enum { SLABS = 64, SLAB_BYTES = 16 * MIB };
  scene_t *scene = nvlink_scene(1);
  const double each_us = SLAB_BYTES / scene->costs.links[MEMORY_PINNED][0].rate;
  kedge_view from = scene_add_home(scene, "from", MEMORY_PINNED, DOUBLES_IN_MIB / 8, 128 * SLABS + 1);
  kedge_view to = scene_add_home(scene, "to", MEMORY_PINNED, DOUBLES_IN_MIB / 8, (size_t)128 * SLABS);
  for (size_t slab = 0; slab < SLABS; slab++)
    scene_add_enqueue(
        scene, "filter", KEDGE_DEVICE(0), each_us,
        KEDGE_ARGS(kedge_read(kedge_rows(from, 128 * slab, 129)), kedge_write(kedge_rows(to, 128 * slab, 128))));
  scene_limit_devices(scene, (size_t)8 * SLAB_BYTES);
  plan_and_verify(scene);
  cr_expect_lt(scene_play(scene), 1.15 * SLABS * each_us);
  scene_destroy(scene);
}

Test(eviction, cholesky_in_a_quarter_of_its_bytes_writes_each_tile_back_once) {
  enum { SIDE = 4096, TILE = 256, LOWER_TILES = 16 * 17 / 2, TILE_BYTES = sizeof(double) * TILE * TILE };
  scene_t *scene = nvlink_scene(1);
  add_cholesky(scene, SIDE, TILE, 0);
  scene_limit_devices(scene, sizeof(double) * SIDE * SIDE / 4);
  plan_and_verify(scene);
  cr_expect_leq(scene_bytes_down(scene) / TILE_BYTES, LOWER_TILES + LOWER_TILES / 16);
  cr_expect_leq(scene_bytes_up(scene) / TILE_BYTES, (size_t)2 * LOWER_TILES);
  scene_destroy(scene);
}

Test(eviction, a_plan_leaves_the_headroom_unless_a_node_needs_it) {
  const size_t side = 4096, limit = sizeof(double) * side * side / 2;
  for (size_t slabs = 5; slabs <= 64; slabs += 59) {
    scene_t *scene = nvlink_scene(1);
    add_sweeps(scene, side, slabs, 8);
    scene_limit_devices(scene, limit);
    scene->machine.devices[0].headroom = limit / 4;
    plan_and_verify(scene);
    cr_expect_leq(scene->program.block_sizes[0], slabs == 5 ? limit : limit - limit / 4);
    scene_destroy(scene);
  }
}

/* Sizes of all kinds leave gaps, and some nodes need the whole limit. */
Test(eviction, any_graph_fits_the_limit_of_its_largest_node) {
  enum { BUFFERS = 12, NODES = 60, UNIT = REPLICA_ALIGNMENT / sizeof(double) };
  for (unsigned first_seed = 1; first_seed <= 300; first_seed++) {
    unsigned seed = first_seed;
    scene_t *scene = nvlink_scene(1 + rand_r(&seed) % 3);
    kedge_view buffers[BUFFERS];
    size_t limit = 0;
    for (int i = 0; i < BUFFERS; i++) {
      size_t count = (size_t)UNIT * (1 + rand_r(&seed) % 40);
      buffers[i] = i % 2 ? scene_add_scratch(scene, NULL, count) : scene_add_home(scene, NULL, MEMORY_PINNED, count, 1);
      ADD_ON(scene, 0, NULL, kedge_write(buffers[i]));
      limit = MAX(limit, count * sizeof(double));
    }
    for (int node = 0; node < NODES; node++) {
      kedge_view views[3];
      size_t bytes = 0;
      int first = rand_r(&seed);
      for (int i = 0; i < 3; i++) {
        kedge_view whole = buffers[(first % BUFFERS + 5 * i) % BUFFERS];
        size_t units = whole.count / UNIT, count = 1 + rand_r(&seed) % units;
        views[i] = kedge_slice(whole, UNIT * (rand_r(&seed) % (units - count + 1)), UNIT * count);
        bytes += views[i].count * sizeof(double);
      }
      ADD_ON(scene, rand_r(&seed) % scene->machine.device_count, NULL, kedge_read(views[0]), kedge_read(views[1]),
             node % 2 ? kedge_update(views[2]) : kedge_write(views[2]));
      limit = MAX(limit, bytes);
    }
    scene_limit_devices(scene, limit);
    cr_assert(!scene_plan(scene, NULL) && !scene_verify(scene), "seed %u: %s", first_seed, scene->error.message);
    for (int device = 0; device < scene->machine.device_count; device++)
      cr_assert_leq(scene->program.block_sizes[device] + scene->program.table_sizes[device], limit);
    scene_limit_devices(scene, limit - 1);
    cr_assert_eq(scene_plan(scene, NULL), KEDGE_ERROR_NO_MEMORY, "seed %u", first_seed);
    scene_destroy(scene);
  }
}

/* With no limit ---------------------------------------------------------------------------------------------------- */

Test(modesty, many_reductions_into_one_view_share_their_private_copies) {
  scene_t *scene = nvlink_scene(1);
  kedge_view sum = scene_add_home(scene, "sum", MEMORY_PAGEABLE, DOUBLES_IN_MIB, 1);
  for (int i = 0; i < 2000; i++) ADD_ON(scene, 0, "add", kedge_reduce(sum, KEDGE_REDUCE_SUM));
  plan_and_verify(scene);
  cr_expect_leq(scene->program.block_sizes[0], (size_t)256 * MIB);
  cr_expect_geq(scene->program.block_sizes[0], (size_t)64 * MIB, "many can still run at once");
  scene_destroy(scene);
}

Test(modesty, saving_memory_makes_no_kernel_wait_for_a_callback_if_it_need_not) {
  scene_t *scene = nvlink_scene(1);
  kedge_node callback = scene_add_callback(scene, "slow", 100, (kedge_args){0});
  for (int i = 0; i < 1000; i++) {
    kedge_node node = ADD_ON(scene, 0, "write", kedge_write(scene_add_scratch(scene, NULL, DOUBLES_IN_MIB)));
    if (i == 0) kedge_add_edge(scene->graph, callback, node);
  }
  plan_and_verify(scene);
  cr_expect_leq(scene->program.block_sizes[0], (size_t)256 * MIB);
  cr_assert_eq(scene->program.segments.count, 2);
  cr_expect_eq(scene->program.segments.items[1].launches.count, 1, "only one kernel is behind the callback");
  scene_destroy(scene);
}

static scene_t *decode_frames(bool stage_by_stage) {
  enum { FRAMES = 400 };
  scene_t *scene = nvlink_scene(1);
  kedge_view frames[FRAMES];
  for (int i = 0; i < FRAMES; i++) {
    frames[i] = scene_add_scratch(scene, "frame", (size_t)4 * DOUBLES_IN_MIB);
    scene_add_callback(scene, "decode", 100, KEDGE_ARGS(kedge_write(frames[i])));
    if (!stage_by_stage) ADD_ON(scene, 0, "look", kedge_read(frames[i]));
  }
  for (int i = 0; stage_by_stage && i < FRAMES; i++) ADD_ON(scene, 0, "look", kedge_read(frames[i]));
  return scene;
}

Test(modesty, frames_take_little_on_the_host_in_whichever_order_they_were_added) {
  for (int stage_by_stage = 0; stage_by_stage < 2; stage_by_stage++) {
    scene_t *scene = decode_frames(stage_by_stage);
    plan_and_verify(scene);
    cr_expect_leq(host_bytes(scene), (size_t)256 * MIB);
    cr_expect_leq(scene->program.block_sizes[0], (size_t)256 * MIB);

    scene->machine.workers = 64;
    plan_and_verify(scene);
    cr_expect_geq(host_bytes(scene), (size_t)64 * 4 * MIB, "each worker can decode a frame");

    scene->machine.host_memory_limit = (size_t)16 * MIB;
    scene->machine.max_in_flight = 2;
    plan_and_verify(scene);
    cr_expect_leq(host_bytes(scene), (size_t)8 * MIB);

    scene->machine.host_memory_limit = (size_t)8 * MIB - 1;
    cr_expect_eq(scene_plan(scene, NULL), KEDGE_ERROR_NO_MEMORY);
    cr_expect(strstr(scene->error.message, "callback \"decode\" needs 8388608 bytes on the host"), "%s",
              scene->error.message);
    scene_destroy(scene);
  }
}

Test(modesty, pinned_and_pageable_scratch_share_the_host_limit) {
  scene_t *scene = decode_frames(false);
  for (int i = 0; i < 100; i++) {
    kedge_view notes = scene_add_scratch(scene, "notes", DOUBLES_IN_MIB);
    scene_add_callback(scene, "write", 100, KEDGE_ARGS(kedge_write(notes)));
    scene_add_callback(scene, "read", 100, KEDGE_ARGS(kedge_read(notes)));
  }
  scene->machine.host_memory_limit = (size_t)20 * MIB;
  plan_and_verify(scene);
  cr_expect_leq(host_bytes(scene), (size_t)20 * MIB);
  cr_expect_gt(scene->program.block_sizes[MEMORY_PAGEABLE], MIB, "the callbacks can overlap each other");
  cr_expect_gt(scene->program.block_sizes[MEMORY_PINNED], (size_t)4 * MIB, "decoding can overlap uploading");
  scene_destroy(scene);
}

/* The last reader's shard is filled from the replica of the reader before, and the other shards from that shard. */
Test(eviction, write_back_does_not_open_a_later_readers_replica_early_if_that_cannot_fit) {
  enum { SIDE = 16, BYTES = SIDE * SIDE * sizeof(float) };
  scene_t *scene = nvlink_scene(4);
  scene_limit_devices(scene, BYTES);
  kedge_view other = scene_add_home(scene, "other", MEMORY_PINNED, 1, 1), store = scene_add_store(scene, "store", SIDE);
  scene_add_callback(scene, "writer", 1, KEDGE_ARGS(kedge_update(store)));
  ADD_ON(scene, 2, "unrelated", kedge_read(other));
  ADD_ON(scene, 2, "first reader", kedge_read(store));
  ADD_ON(scene, 0, "last reader", kedge_read(kedge_rows(store, 0, SIDE / 4)));
  plan_and_verify(scene);
  scene_destroy(scene);
}
