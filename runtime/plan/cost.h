/* The cost model, in microseconds. It guides placement and priorities, and no promise rests on it. */
#ifndef KEDGE_PLAN_COST_H
#define KEDGE_PLAN_COST_H

#include "model/program.h"

static inline double cost_of_copy(const machine_t *machine, memory_id_t from, memory_id_t to, size_t bytes) {
  const machine_rates_t *rates = &machine->rates;
  double over_host_link = rates->copy_us + (double)bytes / rates->host_rate;
  if (!memory_is_device(from) || !memory_is_device(to)) return over_host_link;
  if (!machine_connects(machine, from, to)) return 2 * over_host_link;
  /* A copy within one device both reads and writes its memory. */
  return rates->copy_us + (double)bytes / (from == to ? rates->memory_rate / 2 : rates->peer_rate);
}

/* The user's `cost_us` if there is one, and otherwise the time to launch and to touch each byte once. */
static inline double cost_of_op(const program_t *program, const machine_t *machine, const operation_t *op) {
  if (op->kind == OP_JOIN) return 0;
  if (op_info(op)->runs_user_code && op_node(program, op)->cost_us > 0) return op_node(program, op)->cost_us;
  double bytes = 0;
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = &program->uses.items[i];
    /* Libraries ask for workspaces of a fixed size, whatever the work. */
    if (!use_buffer(program, use)->is_workspace) bytes += (double)use_bytes(program, use);
  }
  double rate = op->kind == OP_CALLBACK ? machine->rates.host_rate : machine->rates.memory_rate;
  return machine->rates.launch_us + bytes / rate;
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
