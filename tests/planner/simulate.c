/* Prints the tables of docs/simulation.md, and fails if automatic placement misses a target. It uses no GPU. */
#include "play.h"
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
} result_t;

static result_t play_and_destroy(scene_t *scene) {
  if (scene_plan(scene, NULL)) {
    fprintf(stderr, "simulate: %s\n", scene->error.message);
    exit(EXIT_FAILURE);
  }
  result_t played = {scene_play(scene) / 1e3, (double)scene_bytes_between_devices(scene) / 1e9};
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
  return met ? EXIT_SUCCESS : EXIT_FAILURE;
}
