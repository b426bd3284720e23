#include "plan/rendezvous.h"

enum { MOST_SET_WORDS = 1 << 26 };

/* Roles ------------------------------------------------------------------------------------------------------------ */

static bool spread(bool *marks, uint32_t from, uint32_t to) { return marks[from] && !marks[to] && (marks[to] = true); }

/* Marks what precedes and what follows a marked operation, over any number of runs. */
static void spread_both_ways(const planner *planner, edge_list carried, bool *leads, bool *trails) {
  const indices order = planner->program->order;
  for (bool crossed = true; crossed;) {
    for (uint32_t at = 0, back = order.count - 1; at < order.count; at++, back--) {
      FOR_RANGE (i, planner_op(planner, order.items[at])->edges)
        spread(trails, planner_edge(planner, i)->from, order.items[at]);
      FOR_RANGE (i, planner_op(planner, order.items[back])->edges)
        spread(leads, order.items[back], planner_edge(planner, i)->from);
    }
    crossed = false;
    FOR_EACH (each, carried)
      crossed |= spread(trails, each->from, each->to), crossed |= spread(leads, each->to, each->from);
  }
}

static const uint8_t *find_roles(planner *planner) {
  uint32_t op_count = planner->program->ops.count, meetings = 0;
  uint8_t *roles = SCRATCH(planner, uint8_t, op_count);
  bool *leads = SCRATCH(planner, bool, op_count), *trails = SCRATCH(planner, bool, op_count);
  for (uint32_t i = 0; i < op_count; i++) {
    const operation *op = planner_op(planner, i);
    if (op->kind != OP_CALLBACK || !op_node(planner->program, op)->rendezvous) continue;
    roles[i] = ROLE_MEETS;
    leads[i] = trails[i] = true;
    meetings++;
  }
  if ((size_t)meetings * (size_t)planner->machine->max_in_flight < 2) return NULL;
  edge_list carried = {0};
  order_runs(planner, &carried);
  spread_both_ways(planner, carried, leads, trails);
  FOR_EACH (each, carried) {
    if (leads[each->to]) roles[each->from] |= ROLE_FEEDS_NEXT;
    roles[each->to] |= !leads[each->to] ? ROLE_MAY_TRAIL : trails[each->from] ? ROLE_TRAILS : 0;
  }
  return roles;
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
  FOR_EACH (op, order)
    if (self->roles[*op] & (ROLE_MEETS | ROLE_FEEDS_NEXT))
      memcpy(may_follow(self, *op), follows(self, *op), self->words * sizeof(uint64_t));
  for (uint32_t at = order.count; at--;)
    FOR_RANGE (i, planner_op(planner, order.items[at])->edges)
      for (size_t word = 0; word < self->words; word++)
        may_follow(self, planner_edge(planner, i)->from)[word] &= may_follow(self, order.items[at])[word];
}

void rendezvous_init(rendezvous *self, const tenancy *tenancy) {
  planner *planner = tenancy->planner;
  *self = (rendezvous){.tenancy = tenancy, .roles = find_roles(planner), .obstacle = NONE};
  if (!self->roles) return;
  FOR_EACH (op, planner->program->order)
    if (self->roles[*op] & (ROLE_MEETS | ROLE_TRAILS)) ARRAY_PUSH(&planner->scratch, self->obstacles, *op);
  self->words = self->obstacles.count / 64 + 1;
  size_t op_count = planner->program->ops.count;
  if (op_count * self->words > MOST_SET_WORDS)
    trap_fail(&planner->trap, KEDGE_ERROR_LIMIT,
              "the graph has %u rendezvous among %zu operations, which are too many to keep apart under its memory "
              "limit: split it, or raise memory_limit",
              self->obstacles.count, op_count);
  self->follows = SCRATCH(planner, uint64_t, op_count * self->words);
  self->may_follow = SCRATCH(planner, uint64_t, op_count * self->words);
  find_what_may_be_followed(self);
}

void rendezvous_restart(rendezvous *self) {
  if (!self->words) return;
  uint32_t op_count = self->tenancy->planner->program->ops.count, last = self->obstacles.count;
  memset(self->follows, 0, op_count * self->words * sizeof(uint64_t));
  for (uint32_t i = 0; i < last; i++) follows(self, self->obstacles.items[i])[i / 64] = bit(i % 64);
  for (uint32_t op = 0; op < op_count; op++)
    if (self->roles[op] & ROLE_MAY_TRAIL) follows(self, op)[last / 64] = bit(last % 64);
  self->reached = 0;
}

/* Tenants ---------------------------------------------------------------------------------------------------------- */

void rendezvous_reach(rendezvous *self, const tenant *born) { reach(self, born->birth); }

/* One word of the set that a tenant's end follows. */
static uint64_t followed_by_end(const rendezvous *self, const tenant *ending, size_t word) {
  uint64_t followed = 0;
  FOR_RANGE (i, ending->closers) followed |= follows(self, self->tenancy->ends.items[i])[word];
  return followed;
}

bool rendezvous_binds(const rendezvous *self, const tenant *earlier) {
  for (size_t word = 0; word < self->words; word++)
    if (followed_by_end(self, earlier, word)) return true;
  return false;
}

bool rendezvous_lets_share(rendezvous *self, const tenant *earlier, const tenant *later) {
  const uint32_t *ends = self->tenancy->ends.items;
  for (size_t word = 0; word < self->words; word++) {
    uint64_t forbidden = followed_by_end(self, earlier, word), allowed = forbidden;
    FOR_RANGE (i, later->openers) allowed &= may_follow(self, ends[i])[word];
    if (allowed == forbidden) continue;
    size_t index = word * 64 + (size_t)__builtin_ctzll(forbidden & ~allowed);
    bool meets = index < self->obstacles.count && (self->roles[self->obstacles.items[index]] & ROLE_MEETS);
    self->obstacle = meets ? self->obstacles.items[index] : EARLIER_RUN;
    return false;
  }
  return true;
}

void rendezvous_share(rendezvous *self, const tenant *earlier, const tenant *later) {
  const uint32_t *ends = self->tenancy->ends.items;
  for (size_t word = 0; word < self->words; word++) {
    uint64_t gained = followed_by_end(self, earlier, word);
    FOR_RANGE (i, later->openers) follows(self, ends[i])[word] |= gained;
  }
}

/* Sorting ---------------------------------------------------------------------------------------------------------- */

/* An operation that must follow nothing new, or that nothing follows, is as deep as the most obstacles on a path to it.
 * Any other is as deep as its shallowest successor, so that nothing is made long before it is needed. */
static uint32_t *find_depths(planner *planner, const uint8_t *roles, bool strictly) {
  const indices order = planner->program->order;
  uint32_t *behind = SCRATCH(planner, uint32_t, order.count), *depths = arena_indices(&planner->scratch, order.count);
  FOR_EACH (op, order) {
    FOR_RANGE (i, planner_op(planner, *op)->edges) {
      uint32_t from = planner_edge(planner, i)->from;
      behind[*op] = MAX(behind[*op], behind[from] + ((roles[from] & ROLE_MEETS) != 0));
    }
    behind[*op] += (roles[*op] & (ROLE_TRAILS | ROLE_MAY_TRAIL)) != 0;
  }
  for (uint32_t at = order.count; at--;) {
    uint32_t op = order.items[at];
    if (roles[op] & (ROLE_MEETS | ROLE_FEEDS_NEXT)) depths[op] = behind[op];
    else if (depths[op] == NONE) depths[op] = strictly ? 2 * order.count : behind[op];
    FOR_RANGE (i, planner_op(planner, op)->edges)
      depths[planner_edge(planner, i)->from] = MIN(depths[planner_edge(planner, i)->from], depths[op]);
  }
  return depths;
}

static uint32_t depth_of(const void *depths, uint32_t op) { return ((const uint32_t *)depths)[op]; }

bool rendezvous_sort(planner *planner, bool strictly) {
  const uint8_t *roles = find_roles(planner);
  if (!roles) return false;
  indices sorted = planner->program->order;
  ARRAY_COPY(&planner->scratch, sorted);
  sort_by(planner, &sorted, depth_of, find_depths(planner, roles, strictly));
  sort_program(planner, sorted);
  return true;
}
