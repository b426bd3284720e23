#include "plan/memory/rendezvous.h"

#include "plan/order/order.h"
#include "plan/tuning.h"

/* Flags ------------------------------------------------------------------------------------------------------------ */

/* All but the first describe an end of a cross-run edge. */
enum {
  IS_RENDEZVOUS = 1,
  BEFORE_LATER_RENDEZVOUS = 2, /* A rendezvous of a later run follows the operation. */
  BETWEEN_RENDEZVOUS = 4,      /* It follows a rendezvous of an earlier run, and another rendezvous follows it. */
  AFTER_EARLIER_RUN = 8        /* It follows the previous run, and no rendezvous follows it. */
};

/* Returns whether `to` was newly set. */
static bool propagate(bool *is_set, uint32_t from, uint32_t to) {
  if (!is_set[from] || is_set[to]) return false;
  is_set[to] = true;
  return true;
}

/* Extends `before` to all ancestors of the operations in it, and `after` to all descendants, over any number of runs.
 */
static void propagate_both_ways(const planner_t *planner, edge_list_t cross_run, bool *before, bool *after) {
  const indices_t order = planner->program->order;
  bool changed = true;
  while (changed) {
    FOR_EACH (op, order)
      FOR_RANGE (i, planner_op(planner, *op)->edges) propagate(after, planner_edge(planner, i)->from, *op);
    for (uint32_t position = order.count; position--;) {
      uint32_t op = order.items[position];
      FOR_RANGE (i, planner_op(planner, op)->edges) propagate(before, op, planner_edge(planner, i)->from);
    }
    changed = false;
    FOR_EACH (edge, cross_run) {
      if (propagate(after, edge->from, edge->to)) changed = true;
      if (propagate(before, edge->to, edge->from)) changed = true;
    }
  }
}

uint32_t rendezvous_count(const planner_t *planner) {
  uint32_t count = 0;
  FOR_EACH (op, planner->program->ops)
    if (op_is_rendezvous(planner->program, op)) count++;
  return count;
}

/* Returns NULL if no two rendezvous can be in flight. */
static const uint8_t *find_flags(planner_t *planner) {
  if (rendezvous_count(planner) * (size_t)planner->machine->max_in_flight < 2) return NULL;
  uint32_t op_count = planner->program->ops.count;
  uint8_t *flags = SCRATCH(planner, uint8_t, op_count);
  bool *before_rendezvous = SCRATCH(planner, bool, op_count);
  bool *after_rendezvous = SCRATCH(planner, bool, op_count);
  for (uint32_t i = 0; i < op_count; i++) {
    if (!op_is_rendezvous(planner->program, planner_op(planner, i))) continue;
    flags[i] = IS_RENDEZVOUS;
    before_rendezvous[i] = true;
    after_rendezvous[i] = true;
  }
  edge_list_t cross_run = {0};
  order_runs(planner, &cross_run);
  propagate_both_ways(planner, cross_run, before_rendezvous, after_rendezvous);
  FOR_EACH (edge, cross_run) {
    if (before_rendezvous[edge->to]) {
      flags[edge->from] |= BEFORE_LATER_RENDEZVOUS;
      if (after_rendezvous[edge->from]) flags[edge->to] |= BETWEEN_RENDEZVOUS;
    } else {
      flags[edge->to] |= AFTER_EARLIER_RUN;
    }
  }
  return flags;
}

/* Whether the operation must not be made to follow any new obstacle. */
static bool is_protected(uint8_t flags) { return flags & (IS_RENDEZVOUS | BEFORE_LATER_RENDEZVOUS); }

/* Sets of obstacles ------------------------------------------------------------------------------------------------ */

static uint64_t *follows(const rendezvous_t *rendezvous, uint32_t op) {
  return rendezvous->follows + op * rendezvous->words;
}

static uint64_t *may_follow(const rendezvous_t *rendezvous, uint32_t op) {
  return rendezvous->may_follow + op * rendezvous->words;
}

void rendezvous_advance(rendezvous_t *rendezvous, uint32_t position) {
  if (!rendezvous_matter(rendezvous)) return;
  const planner_t *planner = rendezvous->liveness->planner;
  for (; rendezvous->position < position; rendezvous->position++) {
    uint32_t op = planner->program->order.items[rendezvous->position];
    FOR_RANGE (i, planner_op(planner, op)->edges) {
      const uint64_t *inherited = follows(rendezvous, planner_edge(planner, i)->from);
      for (size_t word = 0; word < rendezvous->words; word++) follows(rendezvous, op)[word] |= inherited[word];
    }
  }
}

/* A protected operation may follow what it follows now. Any other may follow what all its successors may. */
static void find_what_may_be_followed(rendezvous_t *rendezvous) {
  const planner_t *planner = rendezvous->liveness->planner;
  const indices_t order = planner->program->order;
  size_t set_bytes = rendezvous->words * sizeof(uint64_t);
  rendezvous_restart(rendezvous);
  rendezvous_advance(rendezvous, order.count);
  memset(rendezvous->may_follow, 0xff, order.count * set_bytes);
  FOR_EACH (op, order)
    if (is_protected(rendezvous->flags[*op])) memcpy(may_follow(rendezvous, *op), follows(rendezvous, *op), set_bytes);
  for (uint32_t position = order.count; position--;) {
    uint32_t op = order.items[position];
    FOR_RANGE (i, planner_op(planner, op)->edges) {
      uint64_t *allowed = may_follow(rendezvous, planner_edge(planner, i)->from);
      for (size_t word = 0; word < rendezvous->words; word++) allowed[word] &= may_follow(rendezvous, op)[word];
    }
  }
}

bool rendezvous_init(rendezvous_t *rendezvous, const liveness_t *liveness) {
  planner_t *planner = liveness->planner;
  *rendezvous = (rendezvous_t){.liveness = liveness, .flags = find_flags(planner), .last_obstacle = NONE};
  if (!rendezvous_matter(rendezvous)) return true;
  FOR_EACH (op, planner->program->order)
    if (rendezvous->flags[*op] & (IS_RENDEZVOUS | BETWEEN_RENDEZVOUS))
      ARRAY_PUSH(&planner->scratch, rendezvous->obstacles, *op);
  rendezvous->words = rendezvous->obstacles.count / 64 + 1;
  size_t op_count = planner->program->ops.count;
  if (op_count * rendezvous->words > RENDEZVOUS_MAX_SET_WORDS) return false;
  rendezvous->follows = SCRATCH(planner, uint64_t, op_count * rendezvous->words);
  rendezvous->may_follow = SCRATCH(planner, uint64_t, op_count * rendezvous->words);
  find_what_may_be_followed(rendezvous);
  return true;
}

static void add_to_set(uint64_t *set, uint32_t obstacle) { set[obstacle / 64] |= bit(obstacle % 64); }

void rendezvous_restart(rendezvous_t *rendezvous) {
  if (!rendezvous_matter(rendezvous)) return;
  const indices_t obstacles = rendezvous->obstacles;
  uint32_t op_count = rendezvous->liveness->planner->program->ops.count;
  memset(rendezvous->follows, 0, op_count * rendezvous->words * sizeof(uint64_t));
  for (uint32_t i = 0; i < obstacles.count; i++) add_to_set(follows(rendezvous, obstacles.items[i]), i);
  for (uint32_t op = 0; op < op_count; op++)
    if (rendezvous->flags[op] & AFTER_EARLIER_RUN) add_to_set(follows(rendezvous, op), obstacles.count);
  rendezvous->position = 0;
}

/* Sharing space ---------------------------------------------------------------------------------------------------- */

/* One word of the set of obstacles that the allocation's last users follow. */
static uint64_t followed_by_end(const rendezvous_t *rendezvous, const allocation_t *allocation, size_t word) {
  uint64_t followed = 0;
  FOR_RANGE (i, allocation->last_users) followed |= follows(rendezvous, rendezvous->liveness->users.items[i])[word];
  return followed;
}

bool rendezvous_delays_end(const rendezvous_t *rendezvous, const allocation_t *earlier) {
  for (size_t word = 0; word < rendezvous->words; word++)
    if (followed_by_end(rendezvous, earlier, word)) return true;
  return false;
}

/* The rendezvous that a bit of a set stands for, or OBSTACLE_EARLIER_RUN. */
static uint32_t obstacle_of_bit(const rendezvous_t *rendezvous, size_t index) {
  if (index >= rendezvous->obstacles.count) return OBSTACLE_EARLIER_RUN;
  uint32_t op = rendezvous->obstacles.items[index];
  return rendezvous->flags[op] & IS_RENDEZVOUS ? op : OBSTACLE_EARLIER_RUN;
}

bool rendezvous_allows_sharing(rendezvous_t *rendezvous, const allocation_t *earlier, const allocation_t *later) {
  const uint32_t *users = rendezvous->liveness->users.items;
  for (size_t word = 0; word < rendezvous->words; word++) {
    uint64_t allowed = UINT64_MAX;
    FOR_RANGE (i, later->first_users) allowed &= may_follow(rendezvous, users[i])[word];
    uint64_t forbidden = followed_by_end(rendezvous, earlier, word) & ~allowed;
    if (!forbidden) continue;
    rendezvous->last_obstacle = obstacle_of_bit(rendezvous, word * 64 + (size_t)__builtin_ctzll(forbidden));
    return false;
  }
  return true;
}

void rendezvous_note_sharing(rendezvous_t *rendezvous, const allocation_t *earlier, const allocation_t *later) {
  const uint32_t *users = rendezvous->liveness->users.items;
  for (size_t word = 0; word < rendezvous->words; word++) {
    uint64_t inherited = followed_by_end(rendezvous, earlier, word);
    FOR_RANGE (i, later->first_users) follows(rendezvous, users[i])[word] |= inherited;
  }
}

/* Sorting ---------------------------------------------------------------------------------------------------------- */

/* Gives each operation the greatest number of obstacles on any path to it. */
static const uint32_t *count_obstacles_before(planner_t *planner, const uint8_t *flags) {
  uint32_t *counts = SCRATCH(planner, uint32_t, planner->program->order.count);
  FOR_EACH (op, planner->program->order) {
    FOR_RANGE (i, planner_op(planner, *op)->edges) {
      uint32_t from = planner_edge(planner, i)->from;
      uint32_t through = counts[from] + (flags[from] & IS_RENDEZVOUS ? 1 : 0);
      counts[*op] = MAX(counts[*op], through);
    }
    if (flags[*op] & (BETWEEN_RENDEZVOUS | AFTER_EARLIER_RUN)) counts[*op]++;
  }
  return counts;
}

/* The program is sorted by phase. The phase of a protected operation, or of one that nothing follows, is the number of
 * obstacles before it. Any other operation takes the earliest phase of its successors, so that no result is made long
 * before it is needed. */
static const uint32_t *find_phases(planner_t *planner, const uint8_t *flags, bool unneeded_last) {
  const indices_t order = planner->program->order;
  const uint32_t *obstacles_before = count_obstacles_before(planner, flags);
  const uint32_t last_phase = 2 * order.count; /* An operation adds at most two to a count. */
  uint32_t *phases = arena_indices(&planner->scratch, order.count);
  for (uint32_t position = order.count; position--;) {
    uint32_t op = order.items[position];
    if (is_protected(flags[op])) phases[op] = obstacles_before[op];
    else if (phases[op] == NONE) phases[op] = unneeded_last ? last_phase : obstacles_before[op];
    FOR_RANGE (i, planner_op(planner, op)->edges) {
      uint32_t from = planner_edge(planner, i)->from;
      phases[from] = MIN(phases[from], phases[op]);
    }
  }
  return phases;
}

static uint32_t phase_of(const void *phases, uint32_t op) { return ((const uint32_t *)phases)[op]; }

bool rendezvous_sort(planner_t *planner, bool unneeded_last) {
  const uint8_t *flags = find_flags(planner);
  if (!flags) return false;
  indices_t sorted = planner->program->order;
  ARRAY_COPY(&planner->scratch, sorted);
  sort_by(planner, &sorted, phase_of, find_phases(planner, flags, unneeded_last));
  sort_program(planner, sorted);
  return true;
}
