/* A graph on a made-up machine. Its homes and stores have no memory behind them, so it is planned but never run. */
#ifndef KEDGE_TESTS_SCENE_H
#define KEDGE_TESTS_SCENE_H

#include "graph/graph.h"
#include "plan/plan.h"
#include "verify/verify.h"

/* The links that the CUDA backend derives for GPUs on PCIe 4. */
#define PCIE_RATES \
  { .launch_us = 3, .copy_us = 8, .memory_rate = 3e6F, .peer_rate = 2.5e4F, .host_rate = 2.5e4F }

typedef struct {
  trap_t trap;
  arena_t arena;
  machine_t machine;
  machine_costs_t costs;
  kernel_facts_t kernel; /* of the one kernel, the heat stencil */
  ARRAY(memory_id_t) homes;
  kedge_graph *graph;
  program_t program;
  kedge_error error;
} scene_t;

scene_t *scene_create(int device_count, machine_rates_t); /* every device reaches every other */
void scene_destroy(scene_t *);

/* Buffers of doubles. */
kedge_view scene_add_home(scene_t *, const char *name, memory_id_t, size_t count, size_t rows);
kedge_view scene_add_scratch(scene_t *, const char *name, size_t count);
/* A square of floats, its rows shared among all the devices, with a halo of one row. */
kedge_view scene_add_store(scene_t *, const char *name, size_t side);
const shard_t *scene_shard(const scene_t *, kedge_view store, int device);

kedge_node scene_add_stencil(scene_t *, kedge_view from, kedge_view to);
kedge_node scene_add_enqueue(scene_t *, const char *name, kedge_place, double cost_us, kedge_args);
kedge_node scene_add_callback(scene_t *, const char *name, double cost_us, kedge_args);

/* These describe a failure in the scene's `error`. */
kedge_status scene_plan(scene_t *, const char *last_pass);
kedge_status scene_verify(scene_t *);
double scene_play(scene_t *); /* the microseconds of one run of the planned scene, in the cost model */

static inline memory_id_t copy_source(const program_t *program, const operation_t *copy) {
  return use_replica(program, op_use(program, copy, 0))->memory;
}

static inline memory_id_t copy_target(const program_t *program, const operation_t *copy) {
  return use_replica(program, op_use(program, copy, 1))->memory;
}

void scene_limit_devices(scene_t *, size_t bytes);

size_t scene_bytes_up(const scene_t *);
size_t scene_bytes_down(const scene_t *);
size_t scene_bytes_between_devices(const scene_t *);

#endif
