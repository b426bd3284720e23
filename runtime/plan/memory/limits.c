#include "plan/memory/limits.h"

#include "plan/tuning.h"

static size_t limit_for_all_runs(const machine_t *machine, memory_id_t memory) {
  if (memory_is_device(memory)) return machine->devices[memory].memory_limit;
  return machine->host_memory_limit ? machine->host_memory_limit : PTRDIFF_MAX;
}

memory_id_t next_memory_of(const planner_t *planner, const operation_t *op, unsigned from) {
  if (!op_info(op)->uses_lie_apart)
    return limited_memory(op->memory) >= from ? limited_memory(op->memory) : MEMORY_NONE;
  memory_id_t next = MEMORY_NONE;
  FOR_RANGE (i, op->uses) {
    memory_id_t memory = limited_memory(planner_use(planner, i)->memory);
    if (memory >= from) next = MIN(next, memory);
  }
  return next;
}

size_t limit_of(const planner_t *planner, memory_id_t memory) {
  return limit_for_all_runs(planner->machine, memory) / (size_t)planner->machine->max_in_flight;
}

const size_t *limits_preferred(planner_t *planner) {
  const machine_t *machine = planner->machine;
  /* A kernel's record can be in a batch's table, and once more in a table of the prepared plan. */
  size_t tables[MAX_DEVICES] = {0};
  FOR_EACH (op, planner->program->ops)
    if (op->kind == OP_KERNEL)
      tables[op->memory] += 2 * align_up(planner->program->record_sizes[op->node], RECORD_ALIGNMENT);

  size_t *preferred = SCRATCH(planner, size_t, MEMORY_COUNT);
  for (int device = 0; device < machine->device_count; device++) {
    const device_facts_t *facts = &machine->devices[device];
    size_t available = (facts->memory_limit - facts->headroom) / (size_t)machine->max_in_flight;
    preferred[device] = available - MIN(tables[device], available / TABLES_PART_OF_LIMIT);
  }
  preferred[MEMORY_PINNED] = limit_of(planner, MEMORY_PINNED);
  preferred[MEMORY_PAGEABLE] = limit_of(planner, MEMORY_PAGEABLE);
  return preferred;
}

/* Strategies ------------------------------------------------------------------------------------------------------- */

static const eviction_strategy_t STRATEGIES[] = {
    {.budget = 1, .shares_space = true},
    {.budget = 0.8},
    {.budget = 0.5, .starts_afresh = true, .unneeded_last = true},
    {.budget = 0, .starts_afresh = true, .unneeded_last = true},
    {.budget = 0, .starts_afresh = true},
    {.budget = 0, .starts_afresh = true, .late_write_backs = true},
};

const eviction_strategy_t *eviction_strategy(const planner_t *planner, memory_id_t memory) {
  unsigned failures = memory_is_device(memory) ? planner->device_failures : planner->host_failures;
  return failures ? &STRATEGIES[failures - 1] : NULL;
}

bool eviction_try_harder(planner_t *planner, memory_id_t memory) {
  unsigned *failures = memory_is_device(memory) ? &planner->device_failures : &planner->host_failures;
  if (*failures == COUNT_OF(STRATEGIES)) return false;
  *failures += 1;
  planner->starts_over = true;
  return true;
}

/* The figures are for all the runs in flight, as the user's limits are. */
void limit_refuse(planner_t *planner, uint32_t node, memory_id_t memory, size_t bytes, const char *what,
                  const char *cure) {
  size_t copies = (size_t)MAX(planner->machine->body_copies, 1);
  size_t runs = (size_t)planner->machine->max_in_flight * copies;
  bool on_device = memory_is_device(memory);
  PLANNER_REFUSE(planner, node, KEDGE_ERROR_NO_MEMORY,
                 " needs %zu bytes on %s, %s, for %zu run%s in flight, but may have %zu: %s, or raise %s",
                 times_saturating(bytes, runs), on_device ? memory_label(memory).text : "the host", what, runs,
                 runs == 1 ? "" : "s", times_saturating(limit_for_all_runs(planner->machine, memory), copies), cure,
                 on_device ? "memory_limit" : "host_memory_limit");
}
