#include "body_scene.h"

#include <stdlib.h>

static int never_called(kedge_task *task) { return kedge_task_fail(task, "a scene cannot run"); }

body_scene_t *body_scene_create(int device_count) {
  static const int ORDINALS[MAX_DEVICES] = {0};
  body_scene_t *scene = calloc(1, sizeof *scene);
  cr_assert(scene);
  scene->arena.trap = &scene->trap;
  scene->graph = kedge_graph_create();
  unsetenv("KEDGE_CHECK"); /* It would add operations. */
  setenv("KEDGE_VERIFY", "1", 1);
  cr_assert(!kedge_runtime_open(KEDGE_DESC(kedge_runtime_desc, .backend = KEDGE_BACKEND_CPU, .ordinals = ORDINALS,
                                           .device_count = device_count, .workers = 1, .spin_us = -1),
                                &scene->runtime, NULL));
  return scene;
}

void body_scene_destroy(body_scene_t *scene) {
  kedge_plan_destroy(scene->plan);
  kedge_graph_destroy(scene->graph);
  kedge_runtime_close(scene->runtime);
  arena_clear(&scene->arena);
  free(scene);
}

kedge_view body_scene_add_home(body_scene_t *scene, const char *name, size_t count, size_t rows, bool is_constant) {
  void *home = arena_alloc_aligned(&scene->arena, count * rows * sizeof(int), REPLICA_ALIGNMENT);
  return KEDGE_ADD_BUFFER(scene->graph, .name = name, .home = home, .type = KEDGE_I32, .count = count, .rows = rows,
                          .constant = is_constant);
}

kedge_view body_scene_add_scratch(body_scene_t *scene, const char *name, size_t count) {
  return KEDGE_ADD_BUFFER(scene->graph, .name = name, .scratch = true, .type = KEDGE_I32, .count = count);
}

kedge_view body_scene_add_store(body_scene_t *scene, const char *name, size_t count, size_t rows) {
  const kedge_store_desc desc = {sizeof desc, name, KEDGE_I32, .count = count, .rows = rows, .halo = 1};
  kedge_store *store;
  cr_assert(!kedge_store_create(scene->runtime, &desc, &store, NULL));
  kedge_view view = kedge_add_store(scene->graph, store);
  kedge_store_destroy(store);
  return view;
}

kedge_node body_scene_add_node(body_scene_t *scene, const char *name, kedge_place place, kedge_args args) {
  if (place == KEDGE_HOST) return KEDGE_ADD_CALLBACK(scene->graph, .name = name, .call = never_called, .args = args);
  return KEDGE_ADD_ENQUEUE(scene->graph, .name = name, .cpu_call = never_called, .args = args, .place = place,
                           .replayable = true);
}

void body_scene_plan(body_scene_t *scene) {
  kedge_error error;
  cr_assert(!kedge_plan_create(scene->runtime, scene->graph, NULL, &scene->plan, &error), "%s", error.message);
}
