/* Prints the tables of docs/simulation.md, and fails if automatic placement misses a target. It uses no GPU. */
#include "workloads.h"

#include <stdlib.h>

enum { MOST_GPUS = 8, HEAT_SIDE = 32768, HEAT_STEPS = 100, CHOLESKY_SIDE = 65536 };
static const size_t TILE_SIDES[] = {2048, 4096};
static const double LEAST_EFFICIENCY = 0.85, MOST_RATIO = 1.10;

typedef struct {
  const char *name;
  machine_rates_t rates;
} link_kind_t;

static const link_kind_t LINKS[] = {{"NVLink", NVLINK_RATES}, {"PCIe", PCIE_RATES}};

typedef struct {
  double ms, gigabytes; /* between devices */
  double gigabytes_up, gigabytes_down;
} result_t;

static result_t play_and_destroy(scene_t *scene) {
  if (scene_plan(scene, NULL)) {
    fprintf(stderr, "simulate: %s\n", scene->error.message);
    exit(EXIT_FAILURE);
  }
  result_t played = {scene_play(scene) / 1e3, (double)scene_bytes_between_devices(scene) / 1e9,
                     (double)scene_bytes_up(scene) / 1e9, (double)scene_bytes_down(scene) / 1e9};
  scene_destroy(scene);
  return played;
}

static double play_heat(const link_kind_t *link, int gpus) {
  scene_t *scene = scene_create(gpus, link->rates);
  add_heat(scene, HEAT_SIDE, HEAT_STEPS);
  return play_and_destroy(scene).ms;
}

static result_t play_cholesky(const link_kind_t *link, int gpus, size_t tile_side, int grid_rows) {
  scene_t *scene = scene_create(gpus, link->rates);
  add_cholesky(scene, CHOLESKY_SIDE, tile_side, grid_rows);
  return play_and_destroy(scene);
}

/* This and the next two functions end a row of a table, and return whether the row meets its target. */
static bool end_row(bool met) {
  puts(met ? "" : " MISSED");
  return met;
}

static bool print_heat(const link_kind_t *link, int gpus) {
  double ms = play_heat(link, gpus), efficiency = play_heat(link, 1) / (gpus * ms);
  printf("| %-6s | %4d | %6.1f | %9.1f%% |", link->name, gpus, ms, 100 * efficiency);
  return end_row(efficiency >= LEAST_EFFICIENCY);
}

/* The placement by hand gets the best of all the grids that the devices can form. */
static bool print_cholesky(const link_kind_t *link, int gpus, size_t tile_side) {
  result_t automatic = play_cholesky(link, gpus, tile_side, 0), best = {0};
  int best_rows = 1;
  for (int rows = 1; rows <= gpus; rows++) {
    if (gpus % rows) continue;
    result_t cyclic = play_cholesky(link, gpus, tile_side, rows);
    if (rows == 1 || cyclic.ms < best.ms) {
      best = cyclic;
      best_rows = rows;
    }
  }
  double ratio = automatic.ms / best.ms;
  printf("| %-6s | %4zu | %4d | %12.0f | %3.0f | %15.0f | %3.0f | %d x %d | %5.2f |", link->name, tile_side, gpus,
         automatic.ms, automatic.gigabytes, best.ms, best.gigabytes, best_rows, gpus / best_rows, ratio);
  return end_row(ratio <= MOST_RATIO);
}

/* A slow GPU ------------------------------------------------------------------------------------------------------- */

static const float SLOW_SPEED = 0.25F;

/* With `tile_side` 0 it plays heat. */
static double play_mixed(const link_kind_t *link, int fast_gpus, bool has_slow_gpu, size_t tile_side) {
  scene_t *scene = scene_create(fast_gpus + has_slow_gpu, link->rates);
  if (has_slow_gpu) scene->costs.speeds[fast_gpus] = SLOW_SPEED;
  if (tile_side) add_cholesky(scene, CHOLESKY_SIDE, tile_side, 0);
  else add_heat(scene, HEAT_SIDE, HEAT_STEPS);
  return play_and_destroy(scene).ms;
}

static bool print_slow_gpu(const link_kind_t *link, int fast_gpus) {
  const size_t tile_sides[] = {0, TILE_SIDES[0], TILE_SIDES[1]};
  bool met = true;
  printf("| %-6s | %9d |", link->name, fast_gpus);
  for (size_t i = 0; i < COUNT_OF(tile_sides); i++) {
    double ratio = play_mixed(link, fast_gpus, true, tile_sides[i]) / play_mixed(link, fast_gpus, false, tile_sides[i]);
    printf(" %*.3f |", i ? 14 : 5, ratio);
    met &= ratio <= 1;
  }
  return end_row(met);
}

static bool print_slow_gpus(void) {
  puts("\nThe time with one more GPU of a quarter the speed, divided by the time without. Target: 1 or less.\n\n"
       "| Links  | Fast GPUs |  Heat | Cholesky, 2048 | Cholesky, 4096 |\n"
       "|--------|----------:|------:|---------------:|---------------:|");
  bool met = true;
  for (size_t link = 0; link < COUNT_OF(LINKS); link++)
    for (int gpus = 1; gpus < MOST_GPUS; gpus++) met &= print_slow_gpu(&LINKS[link], gpus);
  return met;
}

/* Streaming -------------------------------------------------------------------------------------------------------- */

enum { STREAMED_SIDE = 32768 };
static const size_t STREAMED_BYTES = (size_t)STREAMED_SIDE * STREAMED_SIDE * sizeof(double);
static const double LEAST_OF_UNLIMITED = 0.7, LEAST_OF_BOUND = 0.8;

static scene_t *limited_scene(int gpus, size_t limit) {
  scene_t *scene = scene_create(gpus, LINKS[0].rates);
  scene_limit_devices(scene, limit);
  return scene;
}

static bool end_streaming_row(int gpus, result_t played, double reference_ms, double least) {
  printf(" | %4d | %4.0f | %5.1f | %7.1f | %12.0f | %5.2f |", gpus, played.ms, played.gigabytes_up,
         played.gigabytes_down, reference_ms, reference_ms / played.ms);
  return end_row(gpus > 1 || reference_ms / played.ms >= least);
}

static bool print_limited_cholesky(int gpus, size_t tile_side) {
  scene_t *scene = limited_scene(gpus, STREAMED_BYTES / 4 / (size_t)gpus);
  scene_t *unlimited = scene_create(gpus, LINKS[0].rates);
  add_cholesky(scene, STREAMED_SIDE, tile_side, 0);
  add_cholesky(unlimited, STREAMED_SIDE, tile_side, 0);
  printf("| Cholesky, tiles of %4zu  ", tile_side);
  return end_streaming_row(gpus, play_and_destroy(scene), play_and_destroy(unlimited).ms, LEAST_OF_UNLIMITED);
}

/* The reference is the time that the links need to take the field up and down once for each sweep. */
static bool print_sweeps(int gpus, size_t slabs, int sweeps) {
  scene_t *scene = limited_scene(gpus, STREAMED_BYTES / 8 / (size_t)gpus);
  double bound_ms = (double)STREAMED_BYTES * sweeps / gpus / scene->costs.links[MEMORY_PINNED][0].rate / 1e3;
  add_sweeps(scene, STREAMED_SIDE, slabs, sweeps);
  printf("| %2d sweep%s over %4zu slabs", sweeps, sweeps == 1 ? " " : "s", slabs);
  return end_streaming_row(gpus, play_and_destroy(scene), bound_ms, LEAST_OF_BOUND);
}

static bool print_streaming(void) {
  printf("\nStreaming, %d x %d. Targets on one GPU: a ratio of %.1f for Cholesky, and of %.1f for sweeps.\n\n",
         STREAMED_SIDE, STREAMED_SIDE, LEAST_OF_UNLIMITED, LEAST_OF_BOUND);
  puts("| Case                      | GPUs |   ms | GB up | GB down | Reference ms | Ratio |\n"
       "|---------------------------|-----:|-----:|------:|--------:|-------------:|------:|");
  bool met = true;
  for (int gpus = 1; gpus <= 4; gpus *= 4) {
    met &= print_limited_cholesky(gpus, 2048);
    met &= print_sweeps(gpus, 64 * (size_t)gpus, 1);
    met &= print_sweeps(gpus, 64 * (size_t)gpus, 4);
    met &= print_sweeps(gpus, 1024, 4);
  }
  return met;
}

int main(void) {
  bool met = true;
  printf("Simulated, not measured.\n\nHeat, %d x %d, %d steps. Target: efficiency of %.0f%% or more.\n\n", HEAT_SIDE,
         HEAT_SIDE, HEAT_STEPS, 100 * LEAST_EFFICIENCY);
  puts("| Links  | GPUs |     ms | Efficiency |\n|--------|-----:|-------:|-----------:|");
  for (size_t link = 0; link < COUNT_OF(LINKS); link++)
    for (int gpus = 1; gpus <= MOST_GPUS; gpus++) met &= print_heat(&LINKS[link], gpus);

  printf("\nCholesky, n = %d. Target: a ratio of %.2f or less.\n\n", CHOLESKY_SIDE, MOST_RATIO);
  puts("| Links  | Tile | GPUs | Automatic ms |  GB | Block-cyclic ms |  GB |  Grid | Ratio |\n"
       "|--------|-----:|-----:|-------------:|----:|----------------:|----:|------:|------:|");
  for (size_t link = 0; link < COUNT_OF(LINKS); link++)
    for (size_t tile = 0; tile < COUNT_OF(TILE_SIDES); tile++)
      for (int gpus = 1; gpus <= MOST_GPUS; gpus++) met &= print_cholesky(&LINKS[link], gpus, TILE_SIDES[tile]);
  met &= print_slow_gpus();
  met &= print_streaming();
  return met ? EXIT_SUCCESS : EXIT_FAILURE;
}
