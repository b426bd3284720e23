/* Scenes with several kernels, whose replays can be planned. Their devices are like an H100. */
#ifndef KEDGE_TESTS_REPLAY_SCENE_H
#define KEDGE_TESTS_REPLAY_SCENE_H

#include "scene.h"

/* Each takes one int. Explicit edges give the order. */
typedef enum {
  KERNEL_ORDINARY,
  KERNEL_WIDE,     /* Its records need more alignment. */
  KERNEL_DECLINED, /* It uses a module variable. */
  KERNEL_WAITING,  /* It is macro-defined and has no variants, so it has batches, and waits by itself. */
  KERNEL_BATCHED,  /* It is macro-defined and has variants. */
  KERNEL_KINDS
} test_kernel_t;

enum { MOST_QUEUED = 16 };

typedef struct {
  scene_t *scene;
  kernel_facts_t kernels[KERNEL_KINDS];
  variant_facts_t variants[KERNEL_KINDS];
  replay_t replay;
} replay_scene_t;

typedef struct {
  const char *name;
  test_kernel_t kernel;
  kedge_dim grid;   /* one block if zero */
  unsigned threads; /* 32 if zero */
  int device;       /* -1 leaves it unplaced */
  bool varies, cooperative;
} test_launch_t;

replay_scene_t *replay_scene_create(int device_count);
void replay_scene_destroy(replay_scene_t *);

kedge_node replay_scene_add_kernel(replay_scene_t *, test_launch_t);
kedge_node replay_scene_add_join(replay_scene_t *);
/* Adds `steps` rows of `width` launches. Each follows those of the row before that are at most `reach` columns away. */
void replay_scene_add_stencil(replay_scene_t *, test_launch_t, int width, int steps, int reach);
void replay_scene_add_random(replay_scene_t *, uint64_t seed, uint32_t node_count);

/* These describe a failure in the scene's `error`. The first plans the program, and then its replay. */
kedge_status replay_scene_plan(replay_scene_t *);
kedge_status replay_scene_verify(replay_scene_t *);

#endif
