#include "plan/memory/liveness.h"

#include "plan/tuning.h"

/* Building --------------------------------------------------------------------------------------------------------- */

typedef struct {
  uint32_t users; /* a list of operations, latest first */
  uint32_t first_use, last_use;
} live_range_t;

/* Returns each replica's live range, and lists the replicas that have one in the order of their first use. */
static const live_range_t *find_live_ranges(liveness_t *liveness, indices_t *by_first_use) {
  planner_t *planner = liveness->planner;
  const program_t *program = planner->program;
  live_range_t *ranges = SCRATCH(planner, live_range_t, program->replicas.count);
  for (uint32_t i = 0; i < program->replicas.count; i++) ranges[i] = (live_range_t){NONE, NONE, NONE};
  for (uint32_t position = 0; position < program->order.count; position++) {
    uint32_t op = program->order.items[position];
    FOR_RANGE (i, planner_op(planner, op)->uses) {
      uint32_t replica = planner_use(planner, i)->replica;
      if (replica == NONE || planner_replica(planner, replica)->is_home) continue;
      live_range_t *range = &ranges[replica];
      if (range->last_use == position) continue;
      if (range->first_use == NONE) {
        range->first_use = position;
        ARRAY_PUSH(&planner->scratch, *by_first_use, replica);
      }
      range->last_use = position;
      range->users = list_push(&planner->scratch, &liveness->cells, op, range->users);
    }
  }
  return ranges;
}

/* Two flags for each operation. A flag is set if it equals the current allocation's index, so none needs clearing. */
typedef struct {
  uint32_t *is_user, *is_followed;
} user_flags_t;

/* It looks only at direct edges between users. So it may find more first and last users than there are, which is safe.
 */
static void find_first_and_last_users(liveness_t *liveness, uint32_t index, uint32_t users, user_flags_t flags) {
  planner_t *planner = liveness->planner;
  allocation_t *allocation = &liveness->allocations.items[index];
  FOR_LIST (op, liveness->cells, users) flags.is_user[op] = index;

  allocation->first_users.first = liveness->users.count;
  FOR_LIST (op, liveness->cells, users) {
    range_t edges = planner_op(planner, op)->edges;
    edges.count = MIN(edges.count, LIVENESS_MAX_EDGES);
    bool is_first = true;
    FOR_RANGE (i, edges) {
      uint32_t from = planner_edge(planner, i)->from;
      if (flags.is_user[from] != index) continue;
      flags.is_followed[from] = index;
      is_first = false;
    }
    if (is_first) ARRAY_PUSH(&planner->scratch, liveness->users, op);
  }
  allocation->first_users.count = liveness->users.count - allocation->first_users.first;

  allocation->last_users.first = liveness->users.count;
  FOR_LIST (op, liveness->cells, users) {
    if (flags.is_followed[op] == index) continue;
    ARRAY_PUSH(&planner->scratch, liveness->users, op);
    liveness->ending_at[op] = list_push(&planner->scratch, &liveness->cells, index, liveness->ending_at[op]);
  }
  allocation->last_users.count = liveness->users.count - allocation->last_users.first;
}

void liveness_init(liveness_t *liveness, planner_t *planner) {
  uint32_t op_count = planner->program->ops.count;
  *liveness = (liveness_t){.planner = planner,
                           .ending_at = arena_indices(&planner->scratch, op_count),
                           .last_search = arena_indices(&planner->scratch, op_count)};
  indices_t by_first_use = {0};
  const live_range_t *ranges = find_live_ranges(liveness, &by_first_use);

  /* A counting sort by memory keeps the order of first use within each memory. */
  uint32_t starts[MEMORY_COUNT + 1] = {0};
  FOR_EACH (index, by_first_use) starts[planner_replica(planner, *index)->memory + 1]++;
  for (int memory = 0; memory < MEMORY_COUNT; memory++) starts[memory + 1] += starts[memory];
  memcpy(liveness->starts, starts, sizeof starts);

  ARRAY_RESERVE(&planner->scratch, liveness->allocations, by_first_use.count);
  liveness->allocations.count = by_first_use.count;
  user_flags_t flags = {arena_indices(&planner->scratch, op_count), arena_indices(&planner->scratch, op_count)};
  FOR_EACH (index, by_first_use) {
    const replica_t *replica = planner_replica(planner, *index);
    uint32_t at = starts[replica->memory]++;
    liveness->allocations.items[at] = (allocation_t){.replica = *index,
                                                     .first_use = ranges[*index].first_use,
                                                     .last_use = ranges[*index].last_use,
                                                     .size = replica_space(planner->program, replica),
                                                     .found_by = NONE};
    find_first_and_last_users(liveness, at, ranges[*index].users, flags);
  }
}

void liveness_keep_those_behind_callbacks(liveness_t *liveness, range_t allocations) {
  planner_t *planner = liveness->planner;
  const indices_t order = planner->program->order;
  bool *is_behind = SCRATCH(planner, bool, order.count);
  FOR_EACH (op, order) {
    is_behind[*op] = planner_op(planner, *op)->kind == OP_CALLBACK;
    FOR_RANGE (i, planner_op(planner, *op)->edges) is_behind[*op] |= is_behind[planner_edge(planner, i)->from];
  }
  FOR_RANGE (index, allocations) {
    allocation_t *allocation = &liveness->allocations.items[index];
    FOR_RANGE (i, allocation->last_users)
      if (is_behind[liveness->users.items[i]]) allocation->last_use = order.count - 1;
  }
}

/* Searching -------------------------------------------------------------------------------------------------------- */

bool liveness_precedes(const liveness_t *liveness, uint32_t earlier, uint32_t later) {
  const allocation_t *first = &liveness->allocations.items[earlier], *second = &liveness->allocations.items[later];
  return first->found_by == later &&
         first->paths_found == (uint64_t)first->last_users.count * second->first_users.count;
}

/* Takes the latest edges first, since recent operations are the likeliest to have freed space. */
static void enqueue_predecessors(liveness_t *liveness, uint32_t op) {
  range_t edges = planner_op(liveness->planner, op)->edges;
  for (uint32_t i = edges.count; i > 0 && liveness->queue.count < LIVENESS_MAX_ANCESTORS; i--) {
    uint32_t from = planner_edge(liveness->planner, edges.first + i - 1)->from;
    if (liveness->last_search[from] == liveness->search_count) continue;
    liveness->last_search[from] = liveness->search_count;
    ARRAY_PUSH(&liveness->planner->scratch, liveness->queue, from);
  }
}

/* Counts a path for each allocation that ends at an ancestor of `later`. Returns true as soon as `found` does. */
static bool visit_ancestor(liveness_t *liveness, uint32_t ancestor, uint32_t later, bool (*found)(void *, uint32_t),
                           void *context) {
  int visited = 0;
  FOR_LIST (earlier, liveness->cells, liveness->ending_at[ancestor]) {
    if (visited == LIVENESS_MAX_ENDED) break;
    visited++;
    if (allocation_memory(liveness, earlier) != allocation_memory(liveness, later)) continue;
    allocation_t *ended = &liveness->allocations.items[earlier];
    if (ended->found_by != later) ended->paths_found = 0;
    ended->found_by = later;
    ended->paths_found++;
    if (found && liveness_precedes(liveness, earlier, later) && found(context, earlier)) return true;
  }
  return false;
}

/* Runs one breadth-first search against the edges from each first user. */
bool liveness_search(liveness_t *liveness, uint32_t later, bool (*found)(void *, uint32_t), void *context) {
  range_t first_users = liveness->allocations.items[later].first_users;
  if (first_users.count > LIVENESS_MAX_FIRST_USERS) return false;
  FOR_RANGE (user, first_users) {
    liveness->search_count++;
    liveness->queue.count = 0;
    enqueue_predecessors(liveness, liveness->users.items[user]);
    for (uint32_t i = 0; i < liveness->queue.count; i++) {
      if (visit_ancestor(liveness, liveness->queue.items[i], later, found, context)) return true;
      enqueue_predecessors(liveness, liveness->queue.items[i]);
    }
  }
  return false;
}
