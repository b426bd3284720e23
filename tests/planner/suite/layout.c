/* The pitches and leads of replicas, on shapes that the random graphs of tests/stress do not have. */
#include "suite.h"

#include "base/hash_table.h"

static kedge_view random_part(kedge_view whole, uint64_t *seed) {
  size_t first = random_below(seed, (uint32_t)whole.count), first_row = random_below(seed, (uint32_t)whole.rows);
  size_t count = 1 + random_below(seed, (uint32_t)(whole.count - first));
  size_t rows = 1 + random_below(seed, (uint32_t)(whole.rows - first_row));
  return kedge_rows(kedge_slice(whole, first, count), first_row, rows);
}

Test(layout, keeps_alignment_for_any_element_size_pitch_and_binding_within_the_size_of_the_home) {
  for (uint64_t round = 0; round < 150; round++) {
    uint64_t seed = round << 32;
    scene_t *scene = nvlink_scene(2);
    size_t element_size = 1 + random_below(&seed, 40), count = 1 + random_below(&seed, 100);
    size_t gap = random_below(&seed, 9) * (round % 2 ? element_size : 1);
    kedge_view x = KEDGE_ADD_BUFFER(scene->graph, .external = true, .place = KEDGE_DEVICE(1), .count = count,
                                    .rows = 20, .element_size = element_size, .pitch = count * element_size + gap);
    ARRAY_PUSH(&scene->arena, scene->homes, MEMORY_NONE);
    for (uint64_t i = 0; i <= round % 4; i++) {
      ADD_ON(scene, 0, "reader", kedge_read(random_part(x, &seed)));
      scene_add_callback(scene, "reader", 1, KEDGE_ARGS(kedge_read(random_part(x, &seed))));
    }
    plan_and_verify(scene);
    FOR_EACH (replica, scene->program.replicas) cr_expect_leq(replica->pitch, count * element_size + gap);
    scene_destroy(scene);
  }
}

Test(layout, stride_stays_whole_where_the_rows_of_the_home_are_no_whole_elements_apart) {
  scene_t *scene = nvlink_scene(1);
  kedge_view x =
      KEDGE_ADD_BUFFER(scene->graph, .external = true, .element_size = 16, .count = 4, .rows = 3, .pitch = 72);
  ARRAY_PUSH(&scene->arena, scene->homes, MEMORY_NONE);
  ADD_ON(scene, 0, "reader", kedge_read(x), kedge_stride(x));
  plan_and_verify(scene);
  cr_expect_eq(scene->program.replicas.items[1].pitch, 64);
  scene_destroy(scene);
}

Test(layout, narrow_column_is_not_padded_to_the_pitch_of_its_home) {
  scene_t *scene = nvlink_scene(1);
  kedge_view x = scene_add_home(scene, "x", MEMORY_PINNED, 512, 100000);
  ADD_ON(scene, 0, "reader", kedge_read(kedge_slice(x, 0, 1)));
  plan_and_verify(scene);
  cr_expect_eq(scene->program.block_sizes[0], 100000 * sizeof(double));
  scene_destroy(scene);
}
