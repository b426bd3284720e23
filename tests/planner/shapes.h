/* Graphs of any size whose dependencies can be stated in linear size, although many have far more conflicts. */
#ifndef KEDGE_TESTS_SHAPES_H
#define KEDGE_TESTS_SHAPES_H

#include "scene.h"

typedef enum { ON_DEVICES, ON_HOST, ON_BOTH } shape_side_t;

/* How a shape is laid out and run. */
typedef struct {
  const char *name;
  int device_count, max_in_flight;
  shape_side_t side;
  memory_id_t home_memory;
  bool batched;
} setting_t;

typedef struct {
  scene_t *scene;
  const setting_t *setting;
} draft_t;

typedef struct {
  const char *name;
  void (*add)(const draft_t *, size_t nodes);
} shape_t;

/* Each list ends with an item that has no name. */
extern const shape_t SHAPES[];
extern const setting_t SETTINGS[];

/* Returns a scene with about so many nodes, which is not yet planned. */
scene_t *shape_scene(const shape_t *, const setting_t *, size_t nodes);

#endif
