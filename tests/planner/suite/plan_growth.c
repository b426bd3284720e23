/* Programs grow about linearly with their graphs. These tests count operations and edges, so they need no clock. The
 * benchmark has the targets for time and memory. */
#include "phases.h"
#include "suite.h"

enum { STEPS = 300, MOST_GROWTH = 15 };

typedef enum { ON_ANY_DEVICE, ON_DEVICES_IN_TURN, ON_HOST, ON_HOST_FIRST, ON_HOST_SECOND } sides_t;

typedef struct {
  int device_count, max_in_flight;
  sides_t sides;
  bool is_scratch;
  bool is_limited; /* A device has room for a quarter of a square buffer. */
} layout_t;

static void add_node(scene_t *scene, sides_t sides, size_t phase, kedge_arg use) {
  if (sides == ON_HOST || sides == (phase % 2 ? ON_HOST_SECOND : ON_HOST_FIRST))
    scene_add_callback(scene, NULL, 1, KEDGE_ARGS(use));
  else scene_add_enqueue(scene, NULL, sides == ON_DEVICES_IN_TURN ? KEDGE_DEVICE(phase % 2) : 0, 100, KEDGE_ARGS(use));
}

/* Only the smaller program is verified, to keep the test quick. */
static size_t program_size(const struct phased_shape *shape, layout_t layout, size_t steps) {
  scene_t *scene = nvlink_scene(layout.device_count);
  scene->machine.max_in_flight = layout.max_in_flight;
  for (int device = 0; layout.is_limited && device < layout.device_count; device++)
    scene->machine.devices[device].memory_limit = steps * steps * sizeof(double) / 4;
  size_t rows = shape->is_square ? steps : 1;
  kedge_view buffer = layout.is_scratch ? KEDGE_ADD_BUFFER(scene->graph, .scratch = true, .type = KEDGE_F64,
                                                           .count = steps, .rows = rows)
                                        : scene_add_home(scene, NULL, MEMORY_PAGEABLE, steps, rows);
  for (size_t node = 0; node < steps * phase_count(shape); node++) {
    size_t phase = phase_of(shape, node, steps);
    add_node(scene, layout.sides, phase, shape->phases[phase].use(view_in_phase(shape, node, buffer)));
  }
  cr_assert(!scene_plan(scene, NULL) && (steps > STEPS || !scene_verify(scene)), "%s: %s", shape->name,
            scene->error.message);
  size_t size = (size_t)scene->program.ops.count + scene->program.edges.count + scene->program.cross_run.count;
  scene_destroy(scene);
  return size;
}

static void check_growth(layout_t layout) {
  for (size_t i = 0; i < COUNT_OF(PHASED_SHAPES); i++) {
    const struct phased_shape *shape = &PHASED_SHAPES[i];
    if (layout.is_limited && !shape->is_square) continue;
    size_t small = program_size(shape, layout, STEPS), large = program_size(shape, layout, (size_t)10 * STEPS);
    cr_expect_leq(large, MOST_GROWTH * small, "%s grows from %zu to %zu", shape->name, small, large);
  }
}

Test(plan_growth, on_one_device) { check_growth((layout_t){1, .max_in_flight = 1}); }
Test(plan_growth, of_callbacks_in_flight) { check_growth((layout_t){1, 2, .sides = ON_HOST}); }
Test(plan_growth, on_four_devices_in_flight) { check_growth((layout_t){4, .max_in_flight = 2}); }
Test(plan_growth, from_device_to_device) { check_growth((layout_t){2, 1, .sides = ON_DEVICES_IN_TURN}); }
Test(plan_growth, from_the_host_to_a_device) { check_growth((layout_t){1, 1, .sides = ON_HOST_FIRST}); }
Test(plan_growth, of_scratch_from_a_device_to_the_host) {
  check_growth((layout_t){1, 1, ON_HOST_SECOND, .is_scratch = true});
}
Test(plan_growth, within_a_limit) { check_growth((layout_t){2, 2, .is_limited = true}); }

static size_t operations_for_copies(size_t slices) {
  scene_t *scene = nvlink_scene(1);
  kedge_view source = scene_add_scratch(scene, NULL, slices);
  for (size_t i = 0; i < slices; i++) ADD_ON(scene, 0, NULL, kedge_write(kedge_slice(source, i, 1)));
  for (size_t i = 0; i < slices; i++)
    KEDGE_ADD_COPY(scene->graph, .from = source, .to = scene_add_scratch(scene, NULL, slices));
  plan_and_verify(scene);
  size_t count = scene->program.ops.count;
  scene_destroy(scene);
  return count;
}

Test(plan_growth, of_copies_from_many_replicas) {
  cr_expect_leq(operations_for_copies(1000), MOST_GROWTH * operations_for_copies(100));
}

Test(plan_growth, a_single_column_fetches_only_its_own_bytes) {
  scene_t *scene = nvlink_scene(2);
  kedge_view matrix = scene_add_home(scene, NULL, MEMORY_PINNED, STEPS, STEPS);
  ADD_ON(scene, 1, NULL, kedge_read(matrix));
  for (size_t i = 0; i < STEPS; i++) ADD_ON(scene, 0, NULL, kedge_write(kedge_rows(matrix, i, 1)));
  ADD_ON(scene, 1, NULL, kedge_read(kedge_slice(matrix, 0, 1)));
  plan_and_verify(scene);
  cr_expect_eq(scene_bytes_between_devices(scene), STEPS * sizeof(double));
  scene_destroy(scene);
}

/* The second shard's part reads rows of the first, whose own part has just written a column of them. */
Test(plan_growth, rows_that_are_fetched_whole_do_not_undo_a_part_of_a_copy) {
  enum { SIDE = 256, SHIFT = SIDE / 2 - 8 };
  scene_t *scene = nvlink_scene(2);
  kedge_view store = scene_add_store(scene, "store", SIDE);
  for (int turn = 0; turn < 2; turn++) {
    for (size_t i = 0; i < SIDE; i++)
      scene_add_callback(scene, NULL, 1, KEDGE_ARGS(kedge_write(kedge_rows(store, i, 1))));
    for (size_t i = 0; i < SIDE && !turn; i++) ADD_ON(scene, 0, NULL, kedge_read(kedge_slice(store, i, 1)));
  }
  /* The target then has few pieces, so its rows do not go home before the copy. */
  ADD_ON(scene, 1, NULL, kedge_write(kedge_rows(store, SIDE / 2, SIDE / 2)));
  KEDGE_ADD_COPY(scene->graph, .from = kedge_rows(kedge_slice(store, 0, 1), 0, SIDE - SHIFT),
                 .to = kedge_rows(kedge_slice(store, 1, 1), SHIFT, SIDE - SHIFT));
  plan_and_verify(scene);
  scene_destroy(scene);
}
