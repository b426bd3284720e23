/* What the passes share. */
#ifndef KEDGE_PLAN_PLANNER_H
#define KEDGE_PLAN_PLANNER_H

#include "plan/plan.h"

typedef struct {
  const kedge_graph *graph;
  const machine *machine;
  program *program;
  declaration *declared; /* the program's */
  trap trap;
  arena *keep;
  arena scratch; /* cleared after each pass */
  const char *last_pass;
} planner;

void pass_lower(planner *);
void pass_order(planner *);
void pass_place(planner *);
void pass_allocate(planner *);
void pass_move(planner *);
void pass_pack(planner *);
void pass_guard(planner *);
void pass_carry(planner *);
void pass_segment(planner *);
void pass_batch(planner *);
void pass_launches(planner *);
void pass_urge(planner *);
void pass_lanes(planner *);
void pass_steps(planner *);

/* signature.c, for lower: checks a kernel node against its kernel, and lays out any node's record. */
void signature_bind(planner *, uint32_t node_index);

/* layout.c, for allocate: pads and offsets the replicas, so that they are aligned as their homes are. */
void layout_replicas(planner *);

/* order.c, for move: orders the operations of `sequence` by the replicas of the buffers that are `moved`. */
void order_replicas(planner *, indices sequence, const bool *moved);

/* order.c, for pack: what `carry` will find. */
void order_runs(planner *, edge_list *carried);

/* sort.c. Groups the edges by where they end, and puts the operations in `order`: as in `preferred`, but each after
 * what it follows. Refuses a cycle. */
void sort_program(planner *, indices preferred);
/* A stable counting sort of operations. It may move them to scratch. */
void sort_by(planner *, indices *ops, uint32_t (*key)(const void *context, uint32_t op), const void *context);

uint32_t planner_add_op(planner *, operation);
uint32_t planner_add_join(planner *);
void planner_add_edge(planner *, edge_list *, edge);

static inline operation *planner_op(const planner *planner, uint32_t index) {
  return &planner->program->ops.items[index];
}

static inline edge *planner_edge(const planner *planner, uint32_t index) {
  return &planner->program->edges.items[index];
}

static inline view_use *planner_use(const planner *planner, uint32_t index) {
  return &planner->declared->uses.items[index];
}

static inline buffer_decl *planner_buffer(const planner *planner, uint32_t index) {
  return &planner->declared->buffers.items[index];
}

static inline replica *planner_replica(const planner *planner, uint32_t index) {
  return &planner->program->replicas.items[index];
}

#define SCRATCH(planner, type, count) ARENA_NEW(&(planner)->scratch, type, count)
#define PLANNER_REFUSE(planner, node, ...) node_refuse(&(planner)->trap, (planner)->declared, node, __VA_ARGS__)

#endif
