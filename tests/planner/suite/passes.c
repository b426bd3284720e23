/* The shape of programs: where their bytes go, and that they stay small. */
#include "suite.h"

static uint32_t count_copies(const program_t *program, memory_id_t from, memory_id_t to, memory_id_t driver) {
  uint32_t count = 0;
  FOR_EACH (op, program->ops)
    count += op->kind == OP_COPY && copy_source(program, op) == from && copy_target(program, op) == to &&
             op->memory == driver;
  return count;
}

/* Two islands of four. In the first, a device reaches only those after it. */
static scene_t *island_scene(void) {
  static const uint64_t PEERS[] = {0x0e, 0x0c, 0x08, 0x00, 0xe0, 0xd0, 0xb0, 0x70};
  scene_t *scene = nvlink_scene(COUNT_OF(PEERS));
  for (size_t i = 0; i < COUNT_OF(PEERS); i++) scene->machine.devices[i].peers = PEERS[i];
  return scene;
}

Test(move, halos_take_the_paths_that_exist) {
  enum { STEPS = 6 };
  scene_t *scene = island_scene();
  add_heat(scene, 1024, STEPS);
  plan_and_verify(scene);
  const program_t *program = &scene->program;
  cr_expect_eq(count_copies(program, 0, 1, 0), STEPS, "device 0 pushes");
  cr_expect_eq(count_copies(program, 1, 0, 0), STEPS, "device 0 pulls");
  for (memory_id_t device = 3; device <= 4; device++) {
    cr_expect_eq(count_copies(program, device, MEMORY_PINNED, device), STEPS);
    cr_expect_eq(count_copies(program, MEMORY_PINNED, device, device), STEPS);
  }
  cr_expect_eq(scene_bytes_between_devices(scene), sizeof(float) * 1024 * STEPS * 12, "six borders, both ways");
  scene_destroy(scene);
}

Test(move, cholesky_verifies_on_islands) {
  for (int grid_rows = 0; grid_rows <= 2; grid_rows++) {
    scene_t *scene = island_scene();
    add_cholesky(scene, 20480, 2048, grid_rows);
    plan_and_verify(scene);
    cr_expect_gt(scene_bytes_between_devices(scene), 0);
    scene_destroy(scene);
  }
}

Test(move, a_peer_serves_only_if_it_is_faster_than_the_host) {
  const machine_rates_t rates[] = {PCIE_RATES, NVLINK_RATES};
  for (uint32_t fast = 0; fast < 2; fast++) {
    scene_t *scene = scene_create(2, rates[fast]);
    kedge_view x = scene_add_home(scene, "x", MEMORY_PINNED, 1024, 1);
    for (int device = 0; device < 2; device++) ADD_ON(scene, device, "read", kedge_read(x));
    plan_and_verify(scene);
    cr_expect_eq(count_copies(&scene->program, 0, 1, 1), fast);
    scene_destroy(scene);
  }
}

Test(order, many_writers_and_readers_meet_in_joins) {
  enum { MANY = 500 };
  scene_t *scene = nvlink_scene(1);
  kedge_view x = scene_add_scratch(scene, "x", MANY);
  for (size_t i = 0; i < MANY; i++) ADD_ON(scene, 0, "write", kedge_write(kedge_slice(x, i, 1)));
  for (size_t i = 0; i < MANY; i++) ADD_ON(scene, 0, "read", kedge_read(x));
  for (size_t i = 0; i < MANY; i++) ADD_ON(scene, 0, "overwrite", kedge_write(kedge_slice(x, i, 1)));
  plan_and_verify(scene);
  cr_expect_leq(scene->program.edges.count, 8 * MANY, "%u edges", scene->program.edges.count);
  scene_destroy(scene);
}

Test(segment, uploads_at_the_start_go_in_a_few_waves) {
  scene_t *scene = nvlink_scene(1);
  for (int i = 0; i < 1000; i++)
    ADD_ON(scene, 0, "read", kedge_read(scene_add_home(scene, NULL, MEMORY_PAGEABLE, 1 << 17, 1)));
  plan_and_verify(scene);
  cr_expect_gt(scene->program.segments.count, 1, "the first node need not wait for the last upload");
  cr_expect_leq(scene->program.segments.count, 8);
  scene_destroy(scene);
}

static uint64_t devices_used(const program_t *program) {
  uint64_t devices = 0;
  FOR_EACH (op, program->ops)
    if (op->kind == OP_ENQUEUE) devices |= bit(op->memory);
  return devices;
}

Test(place, independent_chains_spread_and_stay) {
  enum { DEVICES = 4, LENGTH = 10 };
  scene_t *scene = nvlink_scene(DEVICES);
  for (int chain = 0; chain < DEVICES; chain++) {
    kedge_view x = scene_add_home(scene, NULL, MEMORY_PINNED, 1 << 20, 1);
    for (int i = 0; i < LENGTH; i++) scene_add_enqueue(scene, NULL, 0, 100, KEDGE_ARGS(kedge_update(x)));
  }
  plan_and_verify(scene);
  cr_expect_eq(devices_used(&scene->program), machine_all_devices(&scene->machine));
  cr_expect_eq(scene_bytes_between_devices(scene), 0);
  scene_destroy(scene);
}

Test(place, on_slow_links_a_tile_keeps_its_device) {
  scene_t *scene = scene_create(8, (machine_rates_t)PCIE_RATES);
  add_cholesky(scene, 32768, 2048, 0);
  plan_and_verify(scene);
  const program_t *program = &scene->program;
  uint64_t devices[16][16] = {0};
  FOR_EACH (op, program->ops) {
    if (op->kind != OP_ENQUEUE) continue;
    rect_t tile = op_use(program, op, 0)->area;
    uint64_t *seen = &devices[tile.y0 / 2048][tile.x0 / 2048];
    *seen |= bit(op->memory);
    cr_assert_eq(*seen, bit(op->memory));
  }
  cr_expect_eq(devices_used(program), machine_all_devices(&scene->machine));
  scene_destroy(scene);
}

Test(place, short_work_follows_large_data) {
  scene_t *scene = nvlink_scene(4);
  kedge_view x = scene_add_home(scene, "x", 2, 1 << 27, 1);
  for (int i = 0; i < 8; i++) scene_add_enqueue(scene, NULL, 0, 100, KEDGE_ARGS(kedge_read(x)));
  plan_and_verify(scene);
  cr_expect_eq(devices_used(&scene->program), bit(2));
  scene_destroy(scene);
}

/* As a kernel, the transfer would take less time than any of the other nodes. */
Test(priority, a_slow_link_puts_its_nodes_on_the_critical_path) {
  scene_t *scene = scene_create(2, (machine_rates_t)PCIE_RATES);
  kedge_view x = scene_add_scratch(scene, "x", 1 << 23);
  scene_add_enqueue(scene, NULL, KEDGE_DEVICE(0), 100, KEDGE_ARGS(kedge_write(x)));
  scene_add_enqueue(scene, NULL, KEDGE_DEVICE(1), 100, KEDGE_ARGS(kedge_read(x)));
  for (int i = 0; i < 4; i++) scene_add_enqueue(scene, NULL, KEDGE_DEVICE(0), 500, (kedge_args){0});
  plan_and_verify(scene);
  FOR_EACH (op, scene->program.ops)
    if (op->kind == OP_ENQUEUE) cr_expect_eq(scene->program.launches.items[op->launch].high_priority, op->node < 2);
  scene_destroy(scene);
}

Test(place, a_node_goes_to_the_device_with_the_best_link_to_its_data) {
  for (memory_id_t near = 1; near <= 2; near++) {
    scene_t *scene = scene_create(3, (machine_rates_t)PCIE_RATES);
    scene->costs.links[0][near].rate *= 10;
    scene->kernel.devices = bit(1) | bit(2);
    scene_add_stencil(scene, scene_add_home(scene, "x", 0, 1 << 20, 1), scene_add_scratch(scene, "y", 1));
    plan_and_verify(scene);
    cr_expect_eq(scene->program.ops.items[0].memory, near);
    scene_destroy(scene);
  }
}
