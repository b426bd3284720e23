/* What the planner's tests share. */
#ifndef KEDGE_TESTS_PLANNER_SUITE_H
#define KEDGE_TESTS_PLANNER_SUITE_H

#include "workloads.h"

#include <criterion/criterion.h>

static inline scene_t *nvlink_scene(int device_count) {
  return scene_create(device_count, (machine_rates_t)NVLINK_RATES);
}

static inline void plan_and_verify(scene_t *scene) {
  cr_assert(!scene_plan(scene, NULL) && !scene_verify(scene), "%s", scene->error.message);
}

/* An enqueue node of 100 microseconds on a device. */
#define ADD_ON(scene, device, name, ...) \
  scene_add_enqueue(scene, name, KEDGE_DEVICE(device), 100, KEDGE_ARGS(__VA_ARGS__))

/* What the writers of pictures and reports need of a program that has no bodies. */
#define REPORTED(...) ((reported_plan_t){.scopes = {&(reported_scope_t){__VA_ARGS__}, 1}})

#endif
