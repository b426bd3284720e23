/* The evict pass gives replicas lifetimes. It does nothing unless an earlier attempt at the program did not fit.
 *
 * It finds a budget for each memory, and lets residency.h walk the program in a few orders. It keeps the best order and
 * its evictions. A replica that is opened again after an eviction becomes a new replica, which the pack pass is free to
 * put elsewhere. The move pass then adds the transfers that follow from the evictions. */
#include "plan/memory/demand.h"
#include "plan/memory/limits.h"
#include "plan/memory/memory.h"
#include "plan/memory/rendezvous.h"
#include "plan/memory/residency.h"
#include "plan/tuning.h"

/* Budgets ---------------------------------------------------------------------------------------------------------- */

static _Noreturn void refuse_op(planner_t *planner, const operation_t *op, memory_id_t memory, indices_t replicas,
                                size_t bytes) {
  const program_t *program = planner->program;
  const replica_t *largest = planner_replica(planner, replicas.items[0]);
  FOR_EACH (index, replicas)
    if (replica_space(program, planner_replica(planner, *index)) > replica_space(program, largest))
      largest = planner_replica(planner, *index);
  char what[sizeof(label_t) + 32];
  (void)snprintf(what, sizeof what, "with %s%s", program_buffer_label(program, largest->buffer).text,
                 replicas.count > 1 ? " and its other views" : " alone");
  bool is_workspace = planner_buffer(planner, largest->buffer)->is_workspace;
  limit_refuse(planner, op->node, memory, bytes, what, is_workspace ? "ask for less" : "split the node into tiles");
}

/* Returns false if planning must start over, since the operation's replicas are larger than they have to be. */
static bool make_op_fit(planner_t *planner, const operation_t *op, memory_id_t memory, indices_t *replicas) {
  if (eviction_strategy(planner, memory)->shares_space) return !eviction_try_harder(planner, memory);
  FOR_EACH (replica, *replicas) layout_give_up_room_to_shift(planner, *replica);
  size_t bytes = replicas_of_op(planner, op, memory, replicas);
  if (bytes > limit_of(planner, memory)) refuse_op(planner, op, memory, *replicas, bytes);
  return true;
}

/* A budget leaves some memory spare. An upload can then take space that has been free for a while, and so need not wait
 * for the kernel before it. Returns NULL if planning must start over. */
static const budget_t *find_budgets(planner_t *planner) {
  typical_size_t needs[MEMORY_COUNT] = {0};
  indices_t replicas = {0};
  FOR_EACH (op, planner->program->ops)
    FOR_MEMORIES_OF (memory, planner, op) {
      if (!eviction_strategy(planner, memory)) continue;
      size_t bytes = replicas_of_op(planner, op, memory, &replicas);
      if (bytes > limit_of(planner, memory) && !make_op_fit(planner, op, memory, &replicas)) return NULL;
      typical_size_add(&needs[memory], bytes);
    }
  const size_t *limits = limits_preferred(planner);
  budget_t *budgets = SCRATCH(planner, budget_t, MEMORY_COUNT);
  for (int memory = 0; memory < MEMORY_COUNT; memory++) {
    const eviction_strategy_t *strategy = eviction_strategy(planner, (memory_id_t)memory);
    if (!strategy) continue;
    double limit = (double)limits[memory];
    double spare = MAX(SPARE_OPERATIONS * typical_size(needs[memory]), LEAST_SPARE_SHARE * limit);
    spare = MIN(spare, MOST_SPARE_SHARE * limit);
    budgets[memory].usual = (size_t)(strategy->budget * (limit - spare));
    budgets[memory].most = (size_t)(strategy->budget * (limit - spare / 2));
  }
  return budgets;
}

/* The order -------------------------------------------------------------------------------------------------------- */

/* Leaves the program in the order that is estimated to be the fastest, and returns the evictions for that order. */
static evictions_t choose_order(planner_t *planner, const budget_t *budgets) {
  const eviction_strategy_t *strategy = eviction_strategy(planner, planner->device_failures ? 0 : MEMORY_PAGEABLE);
  if (rendezvous_sort(planner, strategy->unneeded_last)) return residency_walk(planner, budgets).evictions;

  const indices_t as_added = order_save(planner);
  indices_t best_order = as_added;
  residency_t best = residency_walk(planner, budgets);
  const demand_t demands[] = {DEMAND_OF_RESULTS, DEMAND_OF_SINKS};
  for (size_t i = 0; i < COUNT_OF(demands); i++) {
    order_restore(planner, as_added);
    sort_by_demand(planner, demands[i]);
    residency_t tried = residency_walk(planner, budgets);
    if (tried.microseconds * REORDER_LEAST_GAIN >= best.microseconds) continue;
    best = tried;
    best_order = order_save(planner);
  }
  order_restore(planner, best_order);
  return best.evictions;
}

/* Lifetimes -------------------------------------------------------------------------------------------------------- */

/* `shifting` is the replica's index in the program's array of that name, or NONE. */
static uint32_t duplicate_replica(planner_t *planner, uint32_t index, uint32_t shifting) {
  program_t *program = planner->program;
  replica_t replica = *planner_replica(planner, index);
  uint32_t duplicate = ARRAY_PUSH(planner->keep, program->replicas, replica);
  if (shifting != NONE) {
    shifting_replica_t entry = program->shifting.items[shifting];
    entry.replica = duplicate;
    ARRAY_PUSH(planner->keep, program->shifting, entry);
  }
  return duplicate;
}

/* Points each use and each eviction at the replica that is open at its time. */
static void split_lifetimes(planner_t *planner, evictions_t evictions) {
  program_t *program = planner->program;
  uint32_t *open = SCRATCH(planner, uint32_t, program->replicas.count); /* NONE after an eviction */
  for (uint32_t i = 0; i < program->replicas.count; i++) open[i] = i;
  uint32_t *shifting = arena_indices(&planner->scratch, program->replicas.count);
  for (uint32_t i = 0; i < program->shifting.count; i++) shifting[program->shifting.items[i].replica] = i;

  uint32_t next = 0;
  for (uint32_t position = 0; position <= program->order.count; position++) {
    for (; next < evictions.count && evictions.items[next].position == position; next++) {
      eviction_t eviction = evictions.items[next];
      ARRAY_PUSH(planner->keep, program->evictions, (eviction_t){position, open[eviction.replica], eviction.saves});
      open[eviction.replica] = NONE;
    }
    if (position == program->order.count) break;
    FOR_RANGE (i, planner_op(planner, program->order.items[position])->uses) {
      view_use_t *use = planner_use(planner, i);
      if (use->replica == NONE) continue;
      if (open[use->replica] == NONE)
        open[use->replica] = duplicate_replica(planner, use->replica, shifting[use->replica]);
      use->replica = open[use->replica];
    }
  }
}

void pass_evict(planner_t *planner) {
  if (!planner->device_failures && !planner->host_failures) return;
  const budget_t *budgets = find_budgets(planner);
  if (budgets) split_lifetimes(planner, choose_order(planner, budgets));
}
