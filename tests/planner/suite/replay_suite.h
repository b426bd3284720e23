/* What the tests of replays share. */
#ifndef KEDGE_TESTS_PLANNER_REPLAY_SUITE_H
#define KEDGE_TESTS_PLANNER_REPLAY_SUITE_H

#include "replay_scene.h"
#include "suite.h"

#include <stdlib.h>

static inline const replay_t *plan_and_verify_replay(replay_scene_t *replays) {
  cr_assert(!replay_scene_plan(replays) && !scene_verify(replays->scene) && !replay_scene_verify(replays), "%s",
            replays->scene->error.message);
  return &replays->replay;
}

#define ADD_LAUNCH(replays, ...) replay_scene_add_kernel(replays, (test_launch_t){__VA_ARGS__})

static inline kedge_node after(replay_scene_t *replays, kedge_node earlier, kedge_node later) {
  kedge_add_edge(replays->scene->graph, earlier, later);
  return later;
}

/* The node of the replay that has the launch of a kernel node. */
static inline replay_node_t *replay_node_of(replay_scene_t *replays, kedge_node kernel) {
  uint32_t launch = NONE;
  FOR_EACH (op, replays->scene->program.ops)
    if (op->node == kernel.index) launch = op->launch;
  FOR_EACH (node, replays->replay.nodes)
    FOR_RANGE (i, node->launches)
      if (replays->replay.links.items[i] == launch) return node;
  cr_assert_fail("node %u is not in the replay", kernel.index);
  abort();
}

#endif
