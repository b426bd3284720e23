/* The cost model, in microseconds. It guides placement; no promise rests on it. */
#ifndef KEDGE_PLAN_COST_H
#define KEDGE_PLAN_COST_H

#include "model/program.h"

static inline double cost_of_copy(const machine_t *machine, memory_id_t from, memory_id_t to, size_t bytes) {
  const machine_rates_t *rates = &machine->rates;
  bool between_devices = memory_is_device(from) && memory_is_device(to);
  double once = rates->copy_us + (double)bytes / (!between_devices ? rates->host_rate
                                                  : from == to     ? rates->memory_rate / 2
                                                                   : rates->peer_rate);
  return machine_connects(machine, from, to) ? once : 2 * (rates->copy_us + (double)bytes / rates->host_rate);
}

/* The user's hint, or else the time to touch each byte once. */
static inline double cost_of_op(const program_t *program, const machine_t *machine, const operation_t *op) {
  if (op->kind == OP_JOIN) return 0;
  bool users_code = op_info(op)->runs_user_code;
  if (users_code && op_node(program, op)->cost_us > 0) return op_node(program, op)->cost_us;
  double bytes = 0;
  for (uint32_t i = 0; i < op->uses.count; i++) bytes += (double)use_bytes(program, op_use(program, op, i));
  return machine->rates.launch_us +
         bytes / (op->kind == OP_CALLBACK ? machine->rates.host_rate : machine->rates.memory_rate);
}

/* Gives each operation's distance from the end of the run, itself included. */
static inline double *cost_ranks(const program_t *program, const machine_t *machine, arena_t *arena) {
  double *ranks = ARENA_NEW(arena, double, program->ops.count);
  for (uint32_t at = program->order.count; at--;) {
    const operation_t *op = &program->ops.items[program->order.items[at]];
    double rank = ranks[program->order.items[at]] += cost_of_op(program, machine, op);
    FOR_RANGE (i, op->edges) ranks[program->edges.items[i].from] = MAX(ranks[program->edges.items[i].from], rank);
  }
  return ranks;
}

#endif
