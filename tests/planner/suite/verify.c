/* The verifier objects when a right program is damaged. */
#include "suite.h"

/* Device 0 writes, a transfer follows, and device 1 reads. */
static scene_t *relay_scene(void) {
  scene_t *scene = nvlink_scene(2);
  kedge_view x = scene_add_scratch(scene, "x", 32);
  ADD_ON(scene, 0, "writer", kedge_write(x));
  ADD_ON(scene, 1, "reader", kedge_read(x));
  plan_and_verify(scene);
  return scene;
}

static operation_t *find_transfer(const scene_t *scene) {
  operation_t *op = &scene->program.ops.items[scene->program.lowered_count];
  cr_assert(op_is_transfer(op));
  return op;
}

static launch_t *transfer_launch(const scene_t *scene) {
  return &scene->program.launches.items[find_transfer(scene)->launch];
}

static void expect_objection(scene_t *scene, const char *words) {
  cr_expect_eq(scene_verify(scene), KEDGE_ERROR_CHECK);
  cr_expect(strstr(scene->error.message, words), "%s", scene->error.message);
  scene_destroy(scene);
}

Test(verify, objects_to_a_removed_wait) {
  scene_t *scene = relay_scene();
  transfer_launch(scene)->waits.count = 0;
  expect_objection(scene, "on streams, transfer of \"x\" may run before enqueue \"writer\"");
}

Test(verify, objects_to_a_removed_need) {
  scene_t *scene = relay_scene();
  transfer_launch(scene)->needs.count = 0;
  expect_objection(scene, "on replay, transfer of \"x\" may run before enqueue \"writer\"");
}

Test(verify, objects_to_a_removed_transfer) {
  scene_t *scene = relay_scene();
  operation_t *transfer = find_transfer(scene);
  transfer->kind = OP_JOIN; /* A join keeps the order, and moves nothing. */
  transfer->uses.count = 0;
  expect_objection(scene, "enqueue \"reader\" finds stale bytes in scratch \"x\"");
}

/* Its one replica holds three rows of three doubles, out of rows of eight. */
static scene_t *tile_scene(void) {
  scene_t *scene = nvlink_scene(1);
  ADD_ON(scene, 0, "reader", kedge_read(kedge_slice(scene_add_home(scene, "x", MEMORY_PINNED, 8, 3), 0, 3)));
  plan_and_verify(scene);
  return scene;
}

Test(verify, objects_to_a_misaligned_start) {
  scene_t *scene = tile_scene();
  scene->program.replicas.items[1].lead = 32;
  expect_objection(scene, "enqueue \"reader\" finds buffer \"x\" [0, 3) of rows [0, 3) laid out worse");
}

Test(verify, objects_to_a_misaligned_row) {
  scene_t *scene = tile_scene();
  scene->program.replicas.items[1].pitch = 3 * sizeof(double);
  expect_objection(scene, "laid out worse than in its home");
}

Test(verify, objects_to_a_copy_with_no_path) {
  scene_t *scene = relay_scene();
  scene->machine.devices[1].peers = 0;
  expect_objection(scene, "transfer of \"x\" cannot reach");
}

/* Two nodes read "a", and two write the halves of "b". Edges put each writer after each reader, but for one pair if
 * `lost` is below 4. Then "b" is moved into the space of "a". */
static scene_t *reuse_scene(int lost) {
  scene_t *scene = nvlink_scene(1);
  kedge_view a = scene_add_scratch(scene, "a", 32), b = scene_add_scratch(scene, "b", 32);
  ADD_ON(scene, 0, "first", kedge_write(a));
  const kedge_node readers[] = {ADD_ON(scene, 0, "reader", kedge_read(a)), ADD_ON(scene, 0, "reader", kedge_read(a))};
  for (int half = 0; half < 2; half++) {
    kedge_node writer = ADD_ON(scene, 0, "writer", kedge_write(kedge_slice(b, 16 * (size_t)half, 16)));
    for (int i = 0; i < 2; i++)
      if (2 * half + i != lost) kedge_add_edge(scene->graph, readers[i], writer);
  }
  ADD_ON(scene, 0, "last", kedge_read(b));
  plan_and_verify(scene);
  FOR_EACH (replica, scene->program.replicas) replica->offset = 0;
  return scene;
}

Test(verify, objects_to_shared_space_unless_all_users_are_ordered) {
  for (int lost = 0; lost < 4; lost++)
    expect_objection(reuse_scene(lost), "\"writer\" may run before enqueue \"reader\", and both use the same space");
  scene_t *scene = reuse_scene(4);
  cr_expect_eq(scene_verify(scene), KEDGE_OK, "%s", scene->error.message);
  scene_destroy(scene);
}

Test(verify, objects_to_two_replicas_of_one_node_in_the_same_space) {
  scene_t *scene = nvlink_scene(1);
  ADD_ON(scene, 0, "both", kedge_write(scene_add_scratch(scene, "a", 32)),
         kedge_write(scene_add_scratch(scene, "b", 32)));
  plan_and_verify(scene);
  FOR_EACH (replica, scene->program.replicas) replica->offset = 0;
  expect_objection(scene, "two replicas of enqueue \"both\" share space");
}

Test(verify, objects_to_a_transfer_that_misses_one_element) {
  scene_t *scene = relay_scene();
  FOR_RANGE (i, find_transfer(scene)->uses) scene->program.uses.items[i].area.x1--;
  expect_objection(scene, "enqueue \"reader\" finds stale bytes in scratch \"x\"");
}

/* Only the last of the node's many views overlaps the first. It is moved to a second replica of the same area. */
Test(verify, objects_to_views_of_one_node_that_overlap_but_do_not_alias) {
  enum { VIEWS = 100 };
  scene_t *scene = nvlink_scene(1);
  kedge_view x = scene_add_home(scene, "x", MEMORY_PINNED, VIEWS, 1);
  kedge_arg args[VIEWS];
  for (size_t i = 0; i < VIEWS; i++) args[i] = kedge_read(kedge_slice(x, i % (VIEWS - 1), 1));
  scene_add_callback(scene, "reader", 1, (kedge_args){args, VIEWS});
  plan_and_verify(scene);
  program_t *program = &scene->program;
  const replica_t twin = program->replicas.items[0];
  program->uses.items[VIEWS - 1].replica = ARRAY_PUSH(&scene->arena, program->replicas, twin);
  expect_objection(scene, "callback \"reader\" has views of buffer \"x\" that overlap in different replicas");
}
