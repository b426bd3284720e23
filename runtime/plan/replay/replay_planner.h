/* Plans the CUDA Graphs of a prepared plan, one segment at a time and in three steps. Take two rounds of a stencil on
 * three tiles, with one small, unmodified kernel:
 *
 *   launches             a0  a1  a2    b0 after a0, a1    b1 after a0, a1, a2    b2 after a1, a2
 *   1. replay_merge      A = {a0, a1, a2}    B = {b0, b1, b2}
 *   2. replay_link       B follows A
 *   3. replay_choose     both run the indirect variant; B starts early, and A releases it */
#ifndef KEDGE_PLAN_REPLAY_PLANNER_H
#define KEDGE_PLAN_REPLAY_PLANNER_H

#include "model/replay.h"
#include "plan/issue/dependent_callbacks.h"

/* The indirect variant stacks its records' grids along z, which CUDA limits to this. */
enum { MOST_GRID_Z = 65535 };

typedef struct {
  const program_t *program;
  const machine_t *machine;
  replay_t *replay;
  trap_t trap;
  arena_t *keep;   /* for the replay's arrays */
  arena_t whole;   /* for what lasts until every segment is planned */
  arena_t scratch; /* cleared after each segment */

  const callback_set_t *dependent_callbacks; /* of each operation */
  uint32_t *node_of;                         /* for each launch: its node in the replay, or NONE */
  uint32_t *last_needed_by;                  /* for each launch: the last launch that listed it as a need */
} replay_planner_t;

/* Launches that are to be one node, unless they are a join that can be left out. */
typedef struct {
  uint32_t first, last; /* The others lie between, linked by `next_in_group`. */
  uint32_t record_count;
  kedge_dim grid;
} launch_group_t;

typedef struct {
  ARRAY(launch_group_t) groups; /* each after those that it follows */
  uint32_t *next_in_group;      /* for each launch, counted from the segment's first; NONE after the last */
} launch_groups_t;

launch_groups_t replay_merge(replay_planner_t *, const segment_t *);
/* Adds the segment's nodes, with their launches and needs, and returns their range. */
range_t replay_link(replay_planner_t *, const segment_t *, const launch_groups_t *);
/* Chooses the nodes' variants and edges, adds their tables, and returns the range of those. */
range_t replay_choose(replay_planner_t *, range_t nodes);

/* choose.c */
bool launch_can_be_indirect(const replay_planner_t *, const launch_t *);
kedge_dim launch_greatest_grid(const program_t *, const launch_t *);

#endif
