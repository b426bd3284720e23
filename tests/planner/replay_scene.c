#include "replay_scene.h"

#include "base/hash_table.h"

#include <stdlib.h>

static const kedge_parameter_ ONE_INT[] = {{sizeof(int), sizeof(int)}};
static const kedge_kernel KERNELS[KERNEL_KINDS] = {{.name = "ordinary", .image = ".version 8.0"},
                                                   {.name = "wide", .image = ".version 8.0"},
                                                   {.name = "declined", .image = ".version 8.0"},
                                                   {.name = "waiting", .image = ".version 8.0"},
                                                   {.name = "batched", .image = ".version 8.0"}};

replay_scene_t *replay_scene_create(int device_count) {
  replay_scene_t *made = calloc(1, sizeof *made);
  if (!made) abort();
  made->scene = scene_create(device_count, (machine_rates_t)NVLINK_RATES);
  made->scene->machine.kernels = made->kernels;
  for (int i = 0; i < device_count; i++) {
    device_facts_t *device = &made->scene->machine.devices[i];
    device->max_grid = (kedge_dim){INT32_MAX, UINT16_MAX, UINT16_MAX};
    device->max_block = (kedge_dim){1024, 1024, 64};
    device->max_shared_bytes = 227 << 10;
    device->multiprocessors = 132;
    device->threads_per_multiprocessor = 2048;
    device->has_early_starts = true;
  }
  return made;
}

void replay_scene_destroy(replay_scene_t *replays) {
  scene_destroy(replays->scene);
  free(replays);
}

static void describe_kernel(replay_scene_t *replays, uint32_t index, test_kernel_t kind) {
  static const decline_t VARIABLE = {"It uses a variable.", "Pass the data as an argument.", "table"};
  static const decline_t NO_PTX = {"It has no PTX.", "Build it with PTX."};
  bool is_macro_defined = kind == KERNEL_WAITING || kind == KERNEL_BATCHED;
  kernel_facts_t *facts = &replays->kernels[index];
  *facts = (kernel_facts_t){.parameters = ONE_INT,
                            .parameter_count = COUNT_OF(ONE_INT),
                            .max_threads = 1024,
                            .max_batched_threads = is_macro_defined ? 1024 : 0,
                            .registers = 32,
                            .waits = is_macro_defined && replays->scene->machine.devices[0].has_early_starts,
                            .devices = machine_all_devices(&replays->scene->machine)};
  variant_facts_t *variants = &replays->variants[index];
  *variants = (variant_facts_t){.record_size = 24, .record_alignment = 8};
  if (kind == KERNEL_WIDE) *variants = (variant_facts_t){.record_size = 128, .record_alignment = 64};
  if (kind == KERNEL_WAITING) *variants = (variant_facts_t){{{0}, NO_PTX, NO_PTX}};
  if (kind != KERNEL_DECLINED) return;
  *variants = (variant_facts_t){{{0}, VARIABLE, VARIABLE}};
  facts->variable = VARIABLE.detail;
  facts->devices = bit(0);
}

kedge_node replay_scene_add_kernel(replay_scene_t *replays, test_launch_t launch) {
  kedge_graph *graph = replays->scene->graph;
  const int value = 1;
  kedge_arg argument = launch.varies ? kedge_param(0, sizeof value) : kedge_value(&value, sizeof value);
  kedge_node node = KEDGE_ADD_KERNEL(graph, .name = launch.name, .kernel = &KERNELS[launch.kernel],
                                     .grid = launch.grid.x ? launch.grid : (kedge_dim){1},
                                     .block = {launch.threads ? launch.threads : 32},
                                     .place = launch.device < 0 ? 0 : KEDGE_DEVICE(launch.device),
                                     .cooperative = launch.cooperative, .args = KEDGE_ARGS(argument));
  if (kedge_graph_status(graph, NULL)) return node;
  describe_kernel(replays, graph->declared->nodes.items[graph->declared->nodes.count - 1].kernel, launch.kernel);
  return node;
}

kedge_node replay_scene_add_join(replay_scene_t *replays) {
  return KEDGE_ADD_CALLBACK(replays->scene->graph, .name = "join");
}

void replay_scene_add_stencil(replay_scene_t *replays, test_launch_t launch, int width, int steps, int reach) {
  kedge_node *row = ARENA_NEW(&replays->scene->arena, kedge_node, (size_t)width * (size_t)steps);
  for (int step = 0; step < steps; step++, row += width)
    for (int column = 0; column < width; column++) {
      row[column] = replay_scene_add_kernel(replays, launch);
      for (int from = MAX(column - reach, 0); step && from <= MIN(column + reach, width - 1); from++)
        kedge_add_edge(replays->scene->graph, row[from - width], row[column]);
    }
}

static kedge_node add_random_node(replay_scene_t *replays, uint64_t *state, uint32_t callbacks_in_100) {
  static const kedge_dim GRIDS[] = {{1}, {1}, {3}, {4}, {2, 3, 2}, {1, 1, 4000}, {3000}, {1 << 20}};
  int device = (int)random_below(state, (uint32_t)replays->scene->machine.device_count);
  if (random_below(state, 100) < callbacks_in_100) return scene_add_callback(replays->scene, NULL, 1, (kedge_args){0});
  uint32_t kind = random_below(state, 20);
  if (kind < 4) return replay_scene_add_join(replays);
  if (kind == 4) return scene_add_enqueue(replays->scene, NULL, KEDGE_DEVICE(device), 1, (kedge_args){0});
  test_launch_t launch = {.device = device, .cooperative = kind == 5};
  if (kind < 14) launch.kernel = random_below(state, KERNEL_KINDS);
  if (kind < 12) launch.grid = GRIDS[random_below(state, COUNT_OF(GRIDS))];
  launch.threads = random_below(state, 8) ? 32 : 64;
  launch.varies = !random_below(state, 4);
  return replay_scene_add_kernel(replays, launch);
}

/* The seed also chooses how far edges reach, how many there are, and how common callbacks are. */
void replay_scene_add_random(replay_scene_t *replays, uint64_t seed, uint32_t node_count) {
  uint64_t state = seed << 32;
  uint32_t most_skipped = 1 + random_below(&state, node_count), most_edges = 2 + random_below(&state, 4);
  uint32_t callbacks_in_100 = 4 * random_below(&state, 3);
  kedge_node *nodes = ARENA_NEW(&replays->scene->arena, kedge_node, node_count);
  for (uint32_t i = 0; i < node_count; i++) {
    nodes[i] = add_random_node(replays, &state, callbacks_in_100);
    for (uint32_t edges = i ? random_below(&state, most_edges) : 0; edges; edges--)
      kedge_add_edge(replays->scene->graph, nodes[i - 1 - random_below(&state, MIN(i - 1, most_skipped) + 1)],
                     nodes[i]);
  }
}

kedge_status replay_scene_plan(replay_scene_t *replays) {
  scene_t *scene = replays->scene;
  kedge_status status = scene_plan(scene, NULL);
  if (status) return status;
  return plan_replay(&replays->replay, &scene->arena, &scene->program, &scene->machine, replays->variants, MOST_QUEUED,
                     &scene->error);
}

kedge_status replay_scene_verify(replay_scene_t *replays) {
  scene_t *scene = replays->scene;
  return verify_replay(&replays->replay, &scene->program, &scene->machine, MOST_QUEUED, &scene->error);
}
