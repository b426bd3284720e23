#include "scene.h"

#include <stdlib.h>

static const kedge_parameter_ STENCIL_PARAMETERS[] = {{sizeof(void *), sizeof(void *), KEDGE_KIND_POINTER, false},
                                                      {sizeof(void *), sizeof(void *), KEDGE_KIND_POINTER, true}};
static const kedge_kernel STENCIL = {.name = "stencil", .image = ".version 8.0"};

/* The planner only asks whether a home has an address and how that is aligned, so one serves for all. */
static _Alignas(REPLICA_ALIGNMENT) double nowhere;

static int never_called(kedge_task *task) { return kedge_task_fail(task, "a scene cannot run"); }
static void keep_store(kedge_store *store) { (void)store; /* the scene's arena frees it */ }

scene_t *scene_create(int device_count, machine_rates_t rates) {
  scene_t *scene = calloc(1, sizeof *scene);
  if (!scene) abort();
  scene->arena.trap = &scene->trap;
  scene->graph = kedge_graph_create();
  scene->machine =
      (machine_t){.device_count = device_count, .costs = &scene->costs, .kernels = &scene->kernel, .max_in_flight = 1};
  costs_set_uniform(&scene->costs, device_count, rates);
  uint64_t all = machine_all_devices(&scene->machine);
  scene->kernel = (kernel_facts_t){STENCIL_PARAMETERS, COUNT_OF(STENCIL_PARAMETERS), .max_threads = 1, .devices = all};
  for (int i = 0; i < device_count; i++)
    scene->machine.devices[i] = (device_facts_t){all & ~bit(i), {1, 1, 1}, {1, 1, 1}, .memory_limit = (size_t)80e9};
  return scene;
}

void scene_destroy(scene_t *scene) {
  kedge_graph_destroy(scene->graph);
  arena_clear(&scene->arena);
  free(scene);
}

kedge_view scene_add_home(scene_t *scene, const char *name, memory_id_t memory, size_t count, size_t rows) {
  kedge_view view =
      KEDGE_ADD_BUFFER(scene->graph, .name = name, .home = &nowhere, .type = KEDGE_F64, .count = count, .rows = rows);
  while (scene->homes.count <= view.buffer) ARRAY_PUSH(&scene->arena, scene->homes, memory);
  return view;
}

kedge_view scene_add_scratch(scene_t *scene, const char *name, size_t count) {
  return KEDGE_ADD_BUFFER(scene->graph, .name = name, .scratch = true, .type = KEDGE_F64, .count = count);
}

kedge_view scene_add_store(scene_t *scene, const char *name, size_t side) {
  kedge_store *store = ARENA_NEW(&scene->arena, kedge_store, 1);
  *store = (kedge_store){.destroy = keep_store,
                         .name = (char *)name,
                         .type = KEDGE_F32,
                         .element_size = sizeof(float),
                         .count = side,
                         .rows = side};
  store_divide(store, &scene->costs, machine_all_devices(&scene->machine), 1);
  for (uint32_t i = 0; i < store->shard_count; i++) store->shards[i].base = (char *)&nowhere;
  return kedge_add_store(scene->graph, store);
}

const shard_t *scene_shard(const scene_t *scene, kedge_view store, int device) {
  return &scene->graph->declared->buffers.items[store.buffer].store->shards[device];
}

kedge_node scene_add_stencil(scene_t *scene, kedge_view from, kedge_view to) {
  return KEDGE_ADD_KERNEL(scene->graph, .kernel = &STENCIL, .grid = {1}, .block = {1},
                          .args = KEDGE_ARGS(kedge_read(from), kedge_write(to)));
}

kedge_node scene_add_enqueue(scene_t *scene, const char *name, kedge_place place, double cost_us, kedge_args args) {
  return KEDGE_ADD_ENQUEUE(scene->graph, .name = name, .call = never_called, .args = args, .place = place,
                           .replayable = true, .cost_us = cost_us);
}

kedge_node scene_add_callback(scene_t *scene, const char *name, double cost_us, kedge_args args) {
  return KEDGE_ADD_CALLBACK(scene->graph, .name = name, .call = never_called, .args = args, .cost_us = cost_us);
}

static bool is_before_last_pass(void *last_pass, const pass_info_t *pass, const program_t *program) {
  (void)program;
  return strcmp(pass->name, last_pass) != 0;
}

kedge_status scene_plan(scene_t *scene, const char *last_pass) {
  if (kedge_graph_status(scene->graph, &scene->error)) return scene->error.status;
  scene->machine.homes = scene->homes.items;
  const pass_observer_t stopper = {is_before_last_pass, (void *)last_pass};
  return plan_program(&scene->program, &scene->arena, scene->graph->declared, &scene->machine,
                      last_pass ? &stopper : NULL, &scene->error);
}

kedge_status scene_verify(scene_t *scene) {
  return verify_program(&scene->program, scene->graph->declared, &scene->machine, &scene->error);
}

double scene_play(scene_t *scene) {
  double microseconds = 0;
  if (plan_predict(&scene->program, &scene->machine, &microseconds, &scene->error)) abort();
  return microseconds;
}

void scene_limit_devices(scene_t *scene, size_t bytes) {
  for (int i = 0; i < scene->machine.device_count; i++) scene->machine.devices[i].memory_limit = bytes;
}

static size_t bytes_copied(const scene_t *scene, bool from_device, bool to_device) {
  const program_t *program = &scene->program;
  size_t bytes = 0;
  FOR_EACH (op, program->ops) {
    if (op->kind != OP_COPY) continue;
    memory_id_t from = copy_source(program, op), to = copy_target(program, op);
    if (from != to && memory_is_device(from) == from_device && memory_is_device(to) == to_device)
      bytes += use_bytes(program, op_use(program, op, 0));
  }
  return bytes;
}

size_t scene_bytes_up(const scene_t *scene) { return bytes_copied(scene, false, true); }
size_t scene_bytes_down(const scene_t *scene) { return bytes_copied(scene, true, false); }
size_t scene_bytes_between_devices(const scene_t *scene) { return bytes_copied(scene, true, true); }
