/* What a body borrows stays where its nodes use it, and plans with bodies grow about linearly. */
#include "body_scene.h"
#include "phases.h"

enum { COLUMNS = 64, ROWS = 64, ROW_BYTES = COLUMNS * sizeof(int), FIELD_BYTES = ROWS * ROW_BYTES };

typedef struct {
  size_t up, down, between_devices, within_device;
} traffic_t;

static void expect_traffic(const kedge_plan *plan, traffic_t expected) {
  const program_t *program = &plan->program;
  traffic_t found = {0};
  FOR_EACH (op, program->ops) {
    if (!op_is_transfer(op)) continue;
    memory_id_t from = copy_source(program, op), to = copy_target(program, op);
    size_t bytes = use_bytes(program, op_use(program, op, 0));
    if (!memory_is_device(from) && memory_is_device(to)) found.up += bytes;
    if (memory_is_device(from) && !memory_is_device(to)) found.down += bytes;
    if (memory_is_device(from) && memory_is_device(to))
      *(from == to ? &found.within_device : &found.between_devices) += bytes;
  }
  cr_expect(memcmp(&found, &expected, sizeof found) == 0,
            "%zu bytes go up, %zu down, %zu between devices and %zu within one", found.up, found.down,
            found.between_devices, found.within_device);
}

/* Two steps of a stencil, so that the result is in the first field again. Each device has one slab. */
static void add_two_steps(body_scene_t *scene, const kedge_view fields[2], int devices, bool clobbers) {
  for (int step = 0; step < 2; step++)
    for (int device = 0; device < devices; device++) {
      size_t first = (size_t)device * ROWS / devices, rows = ROWS / devices;
      size_t above = device > 0, with_halo = above + rows + (device + 1 < devices);
      const kedge_arg args[] = {kedge_read(kedge_rows(fields[step], first - above, with_halo)),
                                kedge_write(kedge_rows(fields[1 - step], first, rows)),
                                kedge_clobber(kedge_rows(fields[1 - step], first - above, with_halo))};
      body_scene_add_node(scene, "step", KEDGE_DEVICE(device), (kedge_args){args, clobbers ? 3 : 2});
    }
}

/* At each border, a row of each field goes each way. */
static size_t halo_bytes(int devices) { return (size_t)(devices - 1) * 2 * 2 * ROW_BYTES; }

Test(loans, stencil_on_slabs_moves_only_halos_in_each_iteration) {
  for (int devices = 1; devices <= 4; devices *= 2) {
    body_scene_t *scene = body_scene_create(devices);
    const kedge_view fields[] = {body_scene_add_home(scene, "even", COLUMNS, ROWS, false),
                                 body_scene_add_home(scene, "odd", COLUMNS, ROWS, false)};
    KEDGE_BEGIN_LOOP(scene->graph, .count = 100);
    add_two_steps(scene, fields, devices, false);
    kedge_end(scene->graph);
    body_scene_plan(scene);
    expect_traffic(first_body(scene->plan), (traffic_t){.between_devices = halo_bytes(devices)});
    cr_expect_eq(scene->plan->info.bytes_to_host, (size_t)2 * FIELD_BYTES);
    body_scene_destroy(scene);
  }
}

Test(loans, stencil_on_stores_moves_only_halos_even_if_it_clobbers_them) {
  enum { DEVICES = 4 };
  for (int clobbers = 0; clobbers < 2; clobbers++) {
    body_scene_t *scene = body_scene_create(DEVICES);
    const kedge_view fields[] = {body_scene_add_store(scene, "even", COLUMNS, ROWS),
                                 body_scene_add_store(scene, "odd", COLUMNS, ROWS)};
    KEDGE_BEGIN_LOOP(scene->graph, .count = 100);
    add_two_steps(scene, fields, DEVICES, clobbers);
    kedge_end(scene->graph);
    body_scene_plan(scene);
    expect_traffic(first_body(scene->plan), (traffic_t){.between_devices = halo_bytes(DEVICES)});
    expect_traffic(scene->plan, (traffic_t){0});
    body_scene_destroy(scene);
  }
}

Test(loans, inputs_go_up_before_the_outermost_loop_and_constants_not_even_then) {
  body_scene_t *scene = body_scene_create(1);
  kedge_view weights = body_scene_add_home(scene, "weights", COLUMNS, ROWS, true);
  kedge_view input = body_scene_add_home(scene, "input", COLUMNS, 2, false);
  kedge_view x = body_scene_add_home(scene, "x", COLUMNS, 1, false);
  KEDGE_BEGIN_LOOP(scene->graph, .count = 10);
  KEDGE_BEGIN_LOOP(scene->graph, .count = 10);
  ADD_AT(scene, KEDGE_DEVICE(0), "layer", kedge_read(weights), kedge_read(input), kedge_update(x));
  kedge_end(scene->graph);
  kedge_end(scene->graph);
  body_scene_plan(scene);
  cr_expect_eq(scene->plan->program.constant_copies.count, 1);
  expect_traffic(scene->plan, (traffic_t){.up = (size_t)3 * ROW_BYTES, .down = ROW_BYTES});
  expect_traffic(first_body(scene->plan), (traffic_t){0});
  expect_traffic(first_body(first_body(scene->plan)), (traffic_t){0});
  body_scene_destroy(scene);
}

Test(loans, callback_in_a_body_fetches_only_what_it_reads) {
  body_scene_t *scene = body_scene_create(1);
  kedge_view x = body_scene_add_home(scene, "x", COLUMNS, ROWS, false);
  KEDGE_BEGIN_LOOP(scene->graph, .count = 10);
  ADD_AT(scene, KEDGE_DEVICE(0), "step", kedge_update(x));
  ADD_AT(scene, KEDGE_HOST, "watch", kedge_read(kedge_rows(x, 3, 1)));
  kedge_end(scene->graph);
  body_scene_plan(scene);
  expect_traffic(first_body(scene->plan), (traffic_t){.down = ROW_BYTES});
  body_scene_destroy(scene);
}

/* Growth. These count, so they need no clock. ---------------------------------------------------------------------- */

enum { FEW = 100, MOST_GROWTH = 15 };
enum { MOST_USES = 6 }; /* a loan, a read and an update, for each of up to two groups of views */

static size_t items_in(const program_t *program) {
  return (size_t)program->ops.count + program->uses.count + program->edges.count + program->replicas.count +
         program->buffers.count;
}

static size_t size_with_bodies(body_scene_t *scene) {
  body_scene_plan(scene);
  size_t size = items_in(&scene->plan->program);
  FOR_EACH (body, scene->plan->slots.items[0].bodies) size += items_in(&(*body)->program);
  return size;
}

static size_t size_of_branches(size_t count) {
  body_scene_t *scene = body_scene_create(2);
  kedge_view flags = body_scene_add_home(scene, "flags", count + 1, 1, false);
  for (size_t i = 0; i < count; i++) {
    kedge_view own = body_scene_add_scratch(scene, NULL, 1);
    KEDGE_BEGIN_IF(scene->graph, .condition = {.view = kedge_slice(flags, i, 1)});
    ADD_AT(scene, KEDGE_DEVICE(i % 2), NULL, kedge_write(own));
    ADD_AT(scene, KEDGE_DEVICE(i % 2), NULL, kedge_read(own), kedge_write(kedge_slice(flags, i + 1, 1)));
    kedge_end(scene->graph);
  }
  size_t size = size_with_bodies(scene);
  body_scene_destroy(scene);
  return size;
}

Test(loans, plan_grows_linearly_with_its_bodies) {
  cr_expect_leq(size_of_branches((size_t)10 * FEW), MOST_GROWTH * size_of_branches(FEW));
}

static size_t size_of_shape(const struct phased_shape *shape, bool is_in_loop) {
  body_scene_t *scene = body_scene_create(1);
  kedge_view buffer = body_scene_add_home(scene, NULL, FEW, shape->is_square ? FEW : 1, false);
  if (is_in_loop) KEDGE_BEGIN_LOOP(scene->graph, .count = 2);
  for (size_t node = 0; node < FEW * phase_count(shape); node++)
    ADD_AT(scene, KEDGE_DEVICE(0), NULL,
           shape->phases[phase_of(shape, node, FEW)].use(view_in_phase(shape, node, buffer)));
  if (is_in_loop) kedge_end(scene->graph);
  size_t size = size_with_bodies(scene);
  if (is_in_loop) {
    uint32_t uses = scene->plan->program.ops.items[first_control(scene->plan)->op].uses.count;
    cr_expect_leq(uses, MOST_USES, "%s: the loop has %u uses", shape->name, uses);
  }
  body_scene_destroy(scene);
  return size;
}

/* plan_growth has these shapes without a loop. A loop with a use for each view would take quadratic time to order. */
Test(loans, loop_adds_little_to_a_large_body) {
  for (size_t i = 0; i < COUNT_OF(PHASED_SHAPES); i++) {
    size_t plain = size_of_shape(&PHASED_SHAPES[i], false), looped = size_of_shape(&PHASED_SHAPES[i], true);
    cr_expect_leq(looped, plain + FEW / 2, "%s grows from %zu to %zu", PHASED_SHAPES[i].name, plain, looped);
  }
}
