/* The constants pass on made-up machines, and the verifier's check of what it adds. */
#include "inspect/dump.h"
#include "suite.h"

#include <stdlib.h>

static scene_t *scene;

static void begin(void) { scene = nvlink_scene(2); }
static void end(void) { scene_destroy(scene); }

TestSuite(constants, .init = begin, .fini = end);

static kedge_view add_constant(size_t count, size_t rows) {
  kedge_view view = scene_add_home(scene, "weights", MEMORY_PINNED, count, rows);
  scene->graph->declared->buffers.items[view.buffer].constant = true;
  return view;
}

static replica_t *copy_at(uint32_t index) {
  cr_assert_lt(index, scene->program.constant_copies.count);
  return &scene->program.replicas.items[scene->program.constant_copies.items[index].replica];
}

Test(constants, dump_shows_a_copy_on_each_device_that_reads_and_no_transfer) {
  kedge_view weights = add_constant(64, 1);
  ADD_ON(scene, 1, "first", kedge_read(kedge_slice(weights, 0, 16)));
  ADD_ON(scene, 1, "second", kedge_read(kedge_slice(weights, 16, 16)));
  plan_and_verify(scene);
  char *text;
  size_t size;
  FILE *out = open_memstream(&text, &size);
  program_dump(&scene->program, out);
  cr_assert_eq(fclose(out), 0);
  cr_expect(strstr(text, "buffer \"weights\" [0, 32), device 1, pitch 256, constant copy"), "%s", text);
  cr_expect(!strstr(text, "device 0") && !strstr(text, "transfer"), "%s", text);
  free(text);
}

Test(constants, one_that_is_larger_than_the_device_streams) {
  enum { TILES = 100, TILE = 125000000 /* doubles, which take 1 GB of the device's 80 */ };
  kedge_view weights = add_constant(TILE, TILES);
  for (size_t i = 0; i < TILES; i++) ADD_ON(scene, 0, "reader", kedge_read(kedge_rows(weights, i, 1)));
  plan_and_verify(scene);
  cr_expect_eq(scene->program.constant_copies.count, 0);
}

/* A column and a row have only a corner in common, but must alias there. */
Test(constants, views_that_overlap_share_a_copy_however_sparse) {
  kedge_view weights = add_constant(100000, 100);
  ADD_ON(scene, 0, "reader", kedge_read(kedge_slice(weights, 0, 1)), kedge_read(kedge_rows(weights, 99, 1)));
  plan_and_verify(scene);
  cr_expect_eq(scene->program.constant_copies.count, 1);
  cr_expect(rect_equal(copy_at(0)->area, (rect_t){0, 100000, 0, 100}));
}

Test(constants, verifier_refuses_a_copy_that_cannot_stand_for_its_constant) {
  kedge_view weights = add_constant(40, 4), other = add_constant(40, 4);
  ADD_ON(scene, 0, "reader", kedge_read(kedge_slice(weights, 0, 3)), kedge_read(other));
  plan_and_verify(scene);
  copy_at(0)->pitch += sizeof(double);
  cr_expect(scene_verify(scene) == KEDGE_ERROR_CHECK && strstr(scene->error.message, "laid out worse"));
  copy_at(0)->pitch -= sizeof(double);
  cr_expect_eq(scene_verify(scene), KEDGE_OK);
  scene->program.constant_copies.items[1].buffer = weights.buffer;
  cr_expect(scene_verify(scene) == KEDGE_ERROR_CHECK && strstr(scene->error.message, "cannot serve"));
}
