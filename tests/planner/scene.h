/* A graph on a made-up machine. Its homes and stores have no memory behind them, so it is planned but never run. */
#ifndef KEDGE_TESTS_SCENE_H
#define KEDGE_TESTS_SCENE_H

#include "plan/plan.h"

#define PCIE_RATES \
  { .launch_us = 3, .copy_us = 8, .memory_rate = 3e6, .peer_rate = 2.5e4, .host_rate = 2.5e4 }

typedef struct {
  trap trap;
  arena arena;
  machine machine;
  kernel_facts kernel; /* of the one kernel, the heat stencil */
  ARRAY(memory_id) homes;
  kedge_graph *graph;
  program program;
  kedge_error error;
} scene;

scene *scene_create(int device_count, machine_rates); /* every device reaches every other */
void scene_destroy(scene *);

/* Buffers of doubles. */
kedge_view scene_add_home(scene *, const char *name, memory_id, size_t count, size_t rows);
kedge_view scene_add_scratch(scene *, const char *name, size_t count);
/* A square of floats, its rows shared among all the devices, with a halo of one row. */
kedge_view scene_add_store(scene *, const char *name, size_t side);
const shard *scene_shard(const scene *, kedge_view store, int device);

kedge_node scene_add_stencil(scene *, kedge_view from, kedge_view to);
kedge_node scene_add_enqueue(scene *, const char *name, kedge_place, double cost_us, kedge_args);
kedge_node scene_add_callback(scene *, const char *name, double cost_us, kedge_args);

/* These describe a failure in the scene's `error`. */
kedge_status scene_plan(scene *, const char *last_pass);
kedge_status scene_verify(scene *);

static inline memory_id copy_source(const program *program, const operation *copy) {
  return use_replica(program, op_use(program, copy, 0))->memory;
}

static inline memory_id copy_target(const program *program, const operation *copy) {
  return use_replica(program, op_use(program, copy, 1))->memory;
}

size_t scene_bytes_between_devices(const scene *);

#endif
