/* The guard bands of check mode are wide in a small graph, and do not grow quadratically in a large one. */
#include "check/sandbox.h"
#include "suite.h"

enum { SLICE = 16, MIB = 1 << 20 };

/* Returns the guard band of the first view, in a graph whose nodes update consecutive slices of a home's first row. */
static size_t guard_of(size_t nodes, size_t slice, size_t count, size_t rows) {
  scene_t *scene = nvlink_scene(1);
  kedge_view row = kedge_rows(scene_add_home(scene, "x", MEMORY_PAGEABLE, count, rows), 0, 1);
  for (size_t i = 0; i < nodes; i++)
    scene_add_callback(scene, NULL, 1, KEDGE_ARGS(kedge_update(kedge_slice(row, i * slice, slice))));
  cr_assert(!scene_plan(scene, "lower"), "%s", scene->error.message);
  size_t bytes = sandbox_guard_bytes(&scene->program, &scene->program.uses.items[0], count * sizeof(double));
  scene_destroy(scene);
  return bytes;
}

Test(sandbox, guard_bands_of_many_slices_take_linear_space) {
  size_t small = 1000 * guard_of(1000, SLICE, (size_t)1000 * SLICE, 1);
  size_t large = 10000 * guard_of(10000, SLICE, (size_t)10000 * SLICE, 1);
  cr_expect_leq(large, 10 * small);
  cr_expect_eq(guard_of(20000, SLICE, (size_t)20000 * SLICE, 1), 4096);
}

Test(sandbox, guard_band_covers_a_row_or_a_view_too_many) {
  cr_expect_eq(guard_of(8, SLICE, MIB, 1), MIB);
  cr_expect_eq(guard_of(4000, SLICE, MIB / sizeof(double), 2), MIB);
  cr_expect_eq(guard_of(4000, 8192, (size_t)4000 * 8192, 1), 8192 * sizeof(double));
}
