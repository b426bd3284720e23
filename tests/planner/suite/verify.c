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
