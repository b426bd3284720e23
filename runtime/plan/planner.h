/* The state and the helpers that all passes share. A pass fails by springing the planner's trap, and allocates only
 * from the two arenas, so it needs no error paths. */
#ifndef KEDGE_PLAN_PLANNER_H
#define KEDGE_PLAN_PLANNER_H

#include "plan/plan.h"

typedef struct {
  const declaration_t *declared;
  const machine_t *machine;
  program_t *program; /* the only thing that passes write */
  trap_t trap;
  arena_t *keep;   /* for the program's arrays */
  arena_t scratch; /* cleared after each pass */
  const pass_observer_t *observer;
  /* How many attempts at the program did not fit on the devices, and on the host. See memory/limits.h. */
  unsigned device_failures, host_failures;
  bool starts_over; /* This attempt has failed too. */
} planner_t;

/* These return the new operation's index. They may move the array, so earlier pointers to operations are invalid. */
uint32_t planner_add_op(planner_t *, operation_t);
uint32_t planner_add_join(planner_t *);

/* Adds a replica that is not a home, with no gaps between its rows, and returns its index. */
uint32_t planner_add_replica(planner_t *, uint32_t buffer, rect_t area, memory_id_t);

/* An operation's range of edges does not include a new edge until sort_program has run. */
void planner_add_edge(planner_t *, edge_list_t *, edge_t);
/* Orders two operations of one node, which are skipped together. */
void planner_add_part_edge(planner_t *, uint32_t from, uint32_t to);

static inline operation_t *planner_op(const planner_t *planner, uint32_t index) {
  return &planner->program->ops.items[index];
}

static inline edge_t *planner_edge(const planner_t *planner, uint32_t index) {
  return &planner->program->edges.items[index];
}

static inline view_use_t *planner_use(const planner_t *planner, uint32_t index) {
  return &planner->program->uses.items[index];
}

static inline const buffer_decl_t *planner_buffer(const planner_t *planner, uint32_t index) {
  return &planner->program->buffers.items[index];
}

static inline range_t planner_homes(const planner_t *planner, uint32_t buffer) {
  return planner->program->homes[buffer];
}

static inline replica_t *planner_replica(const planner_t *planner, uint32_t index) {
  return &planner->program->replicas.items[index];
}

/* A zeroed array that lasts until the end of the pass. */
#define SCRATCH(planner, type, count) ARENA_NEW(&(planner)->scratch, type, count)
/* Ends planning with an error about a node. A status and a format follow. */
#define PLANNER_REFUSE(planner, node, ...) node_refuse(&(planner)->trap, (planner)->declared, node, __VA_ARGS__)

#endif
