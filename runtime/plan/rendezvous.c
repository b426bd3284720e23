#include "plan/rendezvous.h"

enum { MOST_SET_WORDS = 1 << 26 };

static indices list_rendezvous(planner *planner) {
  indices found = {0};
  FOR_EACH (index, planner->program->order) {
    const operation *op = planner_op(planner, *index);
    if (op->kind == OP_CALLBACK && op_node(planner->program, op)->rendezvous)
      ARRAY_PUSH(&planner->scratch, found, *index);
  }
  return found.count < 2 ? (indices){0} : found;
}

/* Sets ------------------------------------------------------------------------------------------------------------- */

static uint64_t *follows(const rendezvous *self, uint32_t op) { return self->follows + op * self->words; }
static uint64_t *may_follow(const rendezvous *self, uint32_t op) { return self->may_follow + op * self->words; }

static void follow(rendezvous *self, uint32_t from, uint32_t to) {
  for (size_t i = 0; i < self->words; i++) follows(self, to)[i] |= follows(self, from)[i];
}

static void reach(rendezvous *self, uint32_t position) {
  const planner *planner = self->tenancy->planner;
  for (; self->words && self->reached < position; self->reached++) {
    uint32_t op = planner->program->order.items[self->reached];
    FOR_RANGE (i, planner_op(planner, op)->edges) follow(self, planner_edge(planner, i)->from, op);
  }
}

static void find_what_may_be_followed(rendezvous *self) {
  const planner *planner = self->tenancy->planner;
  const indices order = planner->program->order;
  rendezvous_restart(self);
  reach(self, order.count);
  memset(self->may_follow, 0xff, order.count * self->words * sizeof(uint64_t));
  FOR_EACH (op, self->ops) memcpy(may_follow(self, *op), follows(self, *op), self->words * sizeof(uint64_t));
  for (uint32_t at = order.count; at--;)
    FOR_RANGE (i, planner_op(planner, order.items[at])->edges)
      for (size_t word = 0; word < self->words; word++)
        may_follow(self, planner_edge(planner, i)->from)[word] &= may_follow(self, order.items[at])[word];
}

void rendezvous_init(rendezvous *self, const tenancy *tenancy) {
  planner *planner = tenancy->planner;
  *self = (rendezvous){.tenancy = tenancy, .ops = list_rendezvous(planner), .obstacle = NONE};
  self->words = (self->ops.count + 63) / 64;
  if (!self->words) return;
  size_t op_count = planner->program->ops.count;
  if (op_count * self->words > MOST_SET_WORDS)
    trap_fail(&planner->trap, KEDGE_ERROR_LIMIT,
              "the graph has %u rendezvous among %zu operations, which are too many to keep apart under its memory "
              "limit: split it, or raise memory_limit",
              self->ops.count, op_count);
  self->follows = SCRATCH(planner, uint64_t, op_count * self->words);
  self->may_follow = SCRATCH(planner, uint64_t, op_count * self->words);
  find_what_may_be_followed(self);
}

void rendezvous_restart(rendezvous *self) {
  if (!self->words) return;
  memset(self->follows, 0, self->tenancy->planner->program->ops.count * self->words * sizeof(uint64_t));
  for (uint32_t i = 0; i < self->ops.count; i++) follows(self, self->ops.items[i])[i / 64] = bit(i % 64);
  self->reached = 0;
}

/* Tenants ---------------------------------------------------------------------------------------------------------- */

void rendezvous_reach(rendezvous *self, const tenant *born) { reach(self, born->birth); }

bool rendezvous_binds(const rendezvous *self, const tenant *earlier) {
  for (size_t word = 0; word < self->words; word++)
    FOR_RANGE (i, earlier->closers)
      if (follows(self, self->tenancy->ends.items[i])[word]) return true;
  return false;
}

bool rendezvous_lets_share(rendezvous *self, const tenant *earlier, const tenant *later) {
  const uint32_t *ends = self->tenancy->ends.items;
  for (size_t word = 0; word < self->words; word++) {
    uint64_t forbidden = 0;
    FOR_RANGE (i, earlier->closers) forbidden |= follows(self, ends[i])[word];
    uint64_t allowed = forbidden;
    FOR_RANGE (i, later->openers) allowed &= may_follow(self, ends[i])[word];
    if (allowed == forbidden) continue;
    self->obstacle = self->ops.items[word * 64 + (size_t)__builtin_ctzll(forbidden & ~allowed)];
    return false;
  }
  return true;
}

void rendezvous_share(rendezvous *self, const tenant *earlier, const tenant *later) {
  const uint32_t *ends = self->tenancy->ends.items;
  for (size_t word = 0; word < self->words; word++) {
    uint64_t gained = 0;
    FOR_RANGE (i, earlier->closers) gained |= follows(self, ends[i])[word];
    FOR_RANGE (i, later->openers) follows(self, ends[i])[word] |= gained;
  }
}

/* Sorting ---------------------------------------------------------------------------------------------------------- */

/* A rendezvous, or an operation that nothing follows, is as deep as the most rendezvous on a path to it. Any other
 * is as deep as its shallowest successor, so that nothing is made long before it is needed. */
static uint32_t *find_depths(planner *planner, indices meetings) {
  const indices order = planner->program->order;
  uint32_t *behind = SCRATCH(planner, uint32_t, order.count), *depths = arena_indices(&planner->scratch, order.count);
  bool *meets = SCRATCH(planner, bool, order.count);
  FOR_EACH (op, meetings) meets[*op] = true;
  FOR_EACH (op, order)
    FOR_RANGE (i, planner_op(planner, *op)->edges) {
      uint32_t from = planner_edge(planner, i)->from;
      behind[*op] = MAX(behind[*op], behind[from] + meets[from]);
    }
  for (uint32_t at = order.count; at--;) {
    uint32_t op = order.items[at];
    if (meets[op] || depths[op] == NONE) depths[op] = behind[op];
    FOR_RANGE (i, planner_op(planner, op)->edges)
      depths[planner_edge(planner, i)->from] = MIN(depths[planner_edge(planner, i)->from], depths[op]);
  }
  return depths;
}

static uint32_t depth_of(const void *depths, uint32_t op) { return ((const uint32_t *)depths)[op]; }

bool rendezvous_sort(planner *planner) {
  indices meetings = list_rendezvous(planner), sorted = planner->program->order;
  if (!meetings.count) return false;
  ARRAY_COPY(&planner->scratch, sorted);
  sort_by(planner, &sorted, depth_of, find_depths(planner, meetings));
  sort_program(planner, sorted);
  return true;
}
