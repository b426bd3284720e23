/* What the passes share. */
#ifndef KEDGE_PLAN_PLANNER_H
#define KEDGE_PLAN_PLANNER_H

#include "plan/plan.h"

typedef struct {
  const kedge_graph *graph;
  const machine_t *machine;
  program_t *program;
  declaration_t *declared; /* the program's */
  trap_t trap;
  arena_t *keep;
  arena_t scratch; /* cleared after each pass */
  const char *last_pass;
} planner_t;

void pass_lower(planner_t *);
void pass_order(planner_t *);
void pass_place(planner_t *);
void pass_allocate(planner_t *);
void pass_move(planner_t *);
void pass_pack(planner_t *);
void pass_guard(planner_t *);
void pass_carry(planner_t *);
void pass_segment(planner_t *);
void pass_batch(planner_t *);
void pass_launches(planner_t *);
void pass_urge(planner_t *);
void pass_lanes(planner_t *);
void pass_steps(planner_t *);

/* signature.c, for lower: checks a kernel node against its kernel, and lays out any node's record. */
void signature_bind(planner_t *, uint32_t node_index);

/* layout.c, for allocate: pads and offsets the replicas, so that they are aligned as their homes are. */
void layout_replicas(planner_t *);

/* order.c, for move: orders the operations of `sequence` by the replicas of the buffers that are `moved`. */
void order_replicas(planner_t *, indices_t sequence, const bool *moved);

/* order.c, for pack: what `carry` will find. */
void order_runs(planner_t *, edge_list_t *cross_run);

/* sort.c. Groups the edges by where they end, and puts the operations in `order`: as in `preferred`, but each after
 * what it follows. Refuses a cycle. */
void sort_program(planner_t *, indices_t preferred);
/* A stable counting sort of operations. It may move them to scratch. */
void sort_by(planner_t *, indices_t *ops, uint32_t (*key)(const void *context, uint32_t op), const void *context);

uint32_t planner_add_op(planner_t *, operation_t);
uint32_t planner_add_join(planner_t *);
void planner_add_edge(planner_t *, edge_list_t *, edge_t);

static inline operation_t *planner_op(const planner_t *planner, uint32_t index) {
  return &planner->program->ops.items[index];
}

static inline edge_t *planner_edge(const planner_t *planner, uint32_t index) {
  return &planner->program->edges.items[index];
}

static inline view_use_t *planner_use(const planner_t *planner, uint32_t index) {
  return &planner->declared->uses.items[index];
}

static inline buffer_decl_t *planner_buffer(const planner_t *planner, uint32_t index) {
  return &planner->declared->buffers.items[index];
}

static inline replica_t *planner_replica(const planner_t *planner, uint32_t index) {
  return &planner->program->replicas.items[index];
}

#define SCRATCH(planner, type, count) ARENA_NEW(&(planner)->scratch, type, count)
#define PLANNER_REFUSE(planner, node, ...) node_refuse(&(planner)->trap, (planner)->declared, node, __VA_ARGS__)

#endif
