/* The cost model, in microseconds. It guides placement, eviction and priorities, and no promise rests on it. */
#ifndef KEDGE_PLAN_COST_H
#define KEDGE_PLAN_COST_H

#include "model/program.h"

static inline double cost_of_copy(const machine_t *machine, memory_id_t from, memory_id_t to, size_t bytes) {
  return link_time(machine_link(machine, from, to), bytes);
}

/* On one device the planner keeps the plain estimates on which its orders were tuned and measured: a copy counts as a
 * kernel, and all host memory as pinned. */
static inline bool cost_follows_links(const machine_t *machine) { return machine->device_count > 1; }

/* The host memory from which a buffer's bytes are uploaded. Scratch spills to pinned memory. */
static inline memory_id_t cost_host_memory(const program_t *program, const machine_t *machine, uint32_t buffer) {
  if (!cost_follows_links(machine) || buffer >= program->declared->buffers.count) return MEMORY_PINNED;
  range_t homes = program->homes[buffer];
  return homes.count && program->replicas.items[homes.first].memory == MEMORY_PAGEABLE ? MEMORY_PAGEABLE
                                                                                       : MEMORY_PINNED;
}

/* The user's `cost_us` if there is one, and otherwise the time to touch each byte once, on a device of this speed. A
 * launch takes as long on any. */
static inline double cost_at_speed(const program_t *program, const machine_t *machine, const operation_t *op,
                                   double speed) {
  if (op->kind == OP_JOIN) return 0;
  if (op_info(op)->runs_user_code && op_node(program, op)->cost_us > 0) return op_node(program, op)->cost_us / speed;
  double bytes = 0;
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = &program->uses.items[i];
    /* Libraries ask for workspaces of a fixed size, whatever the work. */
    if (!use_buffer(program, use)->is_workspace) bytes += (double)use_bytes(program, use);
  }
  double rate = op->kind == OP_CALLBACK ? machine->costs->callback_rate : machine->costs->memory_rate;
  return machine->costs->launch_us + bytes / (rate * speed);
}

/* Needs the copy's replicas. */
static inline double cost_of_copy_op(const program_t *program, const machine_t *machine, const operation_t *op) {
  const view_use_t *from = op_use(program, op, 0), *to = op_use(program, op, 1);
  return cost_of_copy(machine, use_replica(program, from)->memory, use_replica(program, to)->memory,
                      use_bytes(program, from));
}

/* The cost on the device that the operation has now, which placement may still change. */
static inline double cost_of_op(const program_t *program, const machine_t *machine, const operation_t *op) {
  if (op->kind == OP_COPY && cost_follows_links(machine) && op_use(program, op, 0)->replica != NONE &&
      op_use(program, op, 1)->replica != NONE)
    return cost_of_copy_op(program, machine, op);
  return cost_at_speed(program, machine, op, memory_is_device(op->memory) ? machine->costs->speeds[op->memory] : 1);
}

/* Gives each operation's upward rank: the cost of the longest path from its start to the end of the run. Unless
 * `costs` is NULL, it also notes each operation's own cost there. */
static inline double *cost_ranks(const program_t *program, const machine_t *machine, arena_t *arena, double *costs) {
  double *ranks = ARENA_NEW(arena, double, program->ops.count);
  for (uint32_t position = program->order.count; position--;) {
    uint32_t index = program->order.items[position];
    const operation_t *op = &program->ops.items[index];
    double cost = cost_of_op(program, machine, op);
    if (costs) costs[index] = cost;
    double rank = ranks[index] + cost;
    ranks[index] = rank;
    FOR_RANGE (i, op->edges) {
      uint32_t from = program->edges.items[i].from;
      ranks[from] = MAX(ranks[from], rank);
    }
  }
  return ranks;
}

#endif
