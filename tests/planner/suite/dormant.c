/* Where the planner adds dormant transfers, and that they cost a run without skips no trip to the host. */
#include "inspect/dot.h"
#include "inspect/dump.h"
#include "suite.h"

#include <stdlib.h>

static uint32_t count_dormant(const scene_t *scene, memory_id_t from, memory_id_t to) {
  const program_t *program = &scene->program;
  uint32_t count = 0;
  FOR_EACH (op, program->ops)
    count += op->dormant && copy_source(program, op) == from && copy_target(program, op) == to;
  return count;
}

static bool has_dormant(const scene_t *scene) {
  FOR_EACH (op, scene->program.ops)
    if (op->dormant) return true;
  return false;
}

/* Device 0 writes x, and device 1 overwrites it. */
static scene_t *plan_overwriting(memory_id_t home, bool connected) {
  scene_t *scene = nvlink_scene(2);
  if (!connected) scene->machine.devices[0].peers = scene->machine.devices[1].peers = 0;
  kedge_view x = scene_add_home(scene, "x", home, 32, 1);
  ADD_ON(scene, 0, "first", kedge_write(x));
  ADD_ON(scene, 1, "later", kedge_write(x));
  plan_and_verify(scene);
  return scene;
}

Test(dormant, none_is_added_where_the_old_value_is_within_reach_or_has_no_home) {
  scene_t *scene = nvlink_scene(2);
  kedge_view untouched = scene_add_home(scene, "untouched", MEMORY_PINNED, 32, 1),
             same = scene_add_home(scene, "same", MEMORY_PINNED, 32, 1),
             fetched = scene_add_home(scene, "fetched", MEMORY_PINNED, 32, 1),
             at_home = scene_add_home(scene, "at home", MEMORY_PINNED, 32, 1),
             scratch = scene_add_scratch(scene, "scratch", 32);
  ADD_ON(scene, 0, "first", kedge_read(untouched), kedge_write(same), kedge_write(fetched), kedge_write(at_home),
         kedge_write(scratch));
  scene_add_callback(scene, "print", 0, KEDGE_ARGS(kedge_read(at_home)));
  ADD_ON(scene, 0, "again", kedge_write(same));
  ADD_ON(scene, 1, "later", kedge_write(untouched), kedge_update(fetched), kedge_write(at_home), kedge_write(scratch));
  plan_and_verify(scene);
  cr_expect(!has_dormant(scene));
  scene_destroy(scene);
}

Test(dormant, stays_on_the_devices_between_device_nodes) {
  for (uint32_t connected = 0; connected < 2; connected++) {
    scene_t *scene = plan_overwriting(MEMORY_PAGEABLE, connected);
    cr_expect_eq(count_dormant(scene, 0, 1), connected);
    cr_expect_eq(count_dormant(scene, 0, MEMORY_PINNED), !connected);
    cr_expect_eq(count_dormant(scene, MEMORY_PINNED, 1), !connected);
    FOR_EACH (op, scene->program.ops) cr_expect(!op->dormant || op->segment != NONE);
    scene_destroy(scene);
  }
}

Test(dormant, stays_on_the_host_between_callbacks) {
  scene_t *scene = nvlink_scene(1);
  kedge_view x = scene_add_home(scene, "x", MEMORY_PINNED, 32, 1);
  ADD_ON(scene, 0, "first", kedge_write(x));
  scene_add_callback(scene, "later", 0, KEDGE_ARGS(kedge_write(x)));
  scene_add_callback(scene, "print", 0, KEDGE_ARGS(kedge_read(x)));
  plan_and_verify(scene);
  cr_expect_eq(count_dormant(scene, 0, MEMORY_PINNED), 1);
  cr_expect_eq(scene->program.launches.count, 1);
  scene_destroy(scene);
}

Test(dormant, one_serves_the_slices_of_many_writers) {
  enum { SLICES = 100 };
  scene_t *scene = nvlink_scene(2);
  kedge_view x = scene_add_home(scene, "x", MEMORY_PINNED, SLICES, 1);
  ADD_ON(scene, 0, "all", kedge_write(x));
  for (size_t i = 0; i < SLICES; i++) ADD_ON(scene, 0, "slice", kedge_update(kedge_slice(x, i, 1)));
  ADD_ON(scene, 1, "later", kedge_write(x));
  plan_and_verify(scene);
  cr_expect_eq(count_dormant(scene, 0, 1), 1);
  scene_destroy(scene);
}

Test(dormant, the_verifier_objects_to_one_with_no_path) {
  scene_t *scene = plan_overwriting(MEMORY_PINNED, true);
  scene->machine.devices[1].peers = 0;
  cr_expect_eq(scene_verify(scene), KEDGE_ERROR_CHECK);
  cr_expect(strstr(scene->error.message, "dormant transfer of \"x\" cannot reach"), "%s", scene->error.message);
  scene_destroy(scene);
}

Test(dormant, is_named_in_the_dump_and_the_picture) {
  scene_t *scene = plan_overwriting(MEMORY_PINNED, true);
  char *text;
  size_t size;
  FILE *out = open_memstream(&text, &size);
  program_dump(&scene->program, out);
  cr_assert_eq(dot_write(&REPORTED(&scene->program), out, NULL), KEDGE_OK);
  cr_assert_eq(fclose(out), 0);
  cr_expect(strstr(text, ": dormant transfer of \"x\", device 1"), "%s", text);
  cr_expect(strstr(text, "\\n256 bytes, device 0 to device 1"), "%s", text);
  cr_expect(strstr(text, "copies if skipped"), "%s", text);
  free(text);
  scene_destroy(scene);
}
