/* A graph with loops or branches, planned on the CPU backend and never run. A body can be planned only once its loans
 * have addresses, so these tests need a runtime where the others have a made-up machine. */
#ifndef KEDGE_TESTS_BODY_SCENE_H
#define KEDGE_TESTS_BODY_SCENE_H

#include "exec/control.h"
#include "suite.h"

typedef struct {
  kedge_runtime *runtime;
  kedge_graph *graph;
  kedge_plan *plan;
  trap_t trap;
  arena_t arena;
} body_scene_t;

body_scene_t *body_scene_create(int device_count);
void body_scene_destroy(body_scene_t *);

/* Buffers of ints. A store's shards have a halo of one row. */
kedge_view body_scene_add_home(body_scene_t *, const char *name, size_t count, size_t rows, bool is_constant);
kedge_view body_scene_add_scratch(body_scene_t *, const char *name, size_t count);
kedge_view body_scene_add_store(body_scene_t *, const char *name, size_t count, size_t rows);

/* A callback if the place is KEDGE_HOST, and otherwise an enqueue node. */
kedge_node body_scene_add_node(body_scene_t *, const char *name, kedge_place, kedge_args);
#define ADD_AT(scene, place, name, ...) body_scene_add_node(scene, name, place, KEDGE_ARGS(__VA_ARGS__))

/* The verifier is on, and planning must succeed. */
void body_scene_plan(body_scene_t *);

static inline control_t *first_control(const kedge_plan *plan) { return &plan->slots.items[0].controls[0]; }
static inline kedge_plan *first_body(const kedge_plan *plan) { return first_control(plan)->bodies[0]; }

#endif
