#include "plan/issue/dependent_callbacks.h"

#include "plan/tuning.h"

/* Where workers run enqueue nodes, those count as callbacks. */
static bool is_callback(const machine_t *machine, const operation_t *op) {
  return op->kind == OP_CALLBACK || (op->kind == OP_ENQUEUE && machine->enqueues_on_host);
}

const callback_set_t *find_dependent_callbacks(const program_t *program, const machine_t *machine, arena_t *arena) {
  callback_set_t *dependents = ARENA_NEW(arena, callback_set_t, program->ops.count);
  uint32_t count = 0;
  FOR_EACH (op, program->ops)
    if (is_callback(machine, op)) count++;
  if (!count) return dependents;
  callback_sets_t sets;
  size_t graph_size = (size_t)program->ops.count + program->edges.count;
  callback_sets_init(&sets, arena, count, UNION_STEPS_PER_ITEM * graph_size + UNION_STEPS_BASE);
  for (uint32_t position = program->order.count; position--;) {
    uint32_t index = program->order.items[position];
    const operation_t *op = &program->ops.items[index];
    if (!op->edges.count) continue;
    callback_set_t passed_on = dependents[index];
    if (is_callback(machine, op)) {
      count--; /* This numbers the callbacks in the program's order. */
      passed_on = callback_sets_add(&sets, passed_on, count);
    }
    FOR_RANGE (i, op->edges) {
      callback_set_t *earlier = &dependents[program->edges.items[i].from];
      *earlier = callback_sets_unite(&sets, *earlier, passed_on);
    }
  }
  return dependents;
}
