#include "plan/memory/rendezvous.h"
#include "plan/order/order.h"

enum { MOST_SET_WORDS = 1 << 26 };

/* Roles ------------------------------------------------------------------------------------------------------------ */

static bool spread(bool *marks, uint32_t from, uint32_t to) { return marks[from] && !marks[to] && (marks[to] = true); }

/* Marks what precedes and what follows a marked operation, over any number of runs. */
static void spread_both_ways(const planner_t *planner, edge_list_t cross_run, bool *leads, bool *trails) {
  const indices_t order = planner->program->order;
  for (bool crossed = true; crossed;) {
    for (uint32_t at = 0, back = order.count - 1; at < order.count; at++, back--) {
      FOR_RANGE (i, planner_op(planner, order.items[at])->edges)
        spread(trails, planner_edge(planner, i)->from, order.items[at]);
      FOR_RANGE (i, planner_op(planner, order.items[back])->edges)
        spread(leads, order.items[back], planner_edge(planner, i)->from);
    }
    crossed = false;
    FOR_EACH (each, cross_run)
      crossed |= spread(trails, each->from, each->to), crossed |= spread(leads, each->to, each->from);
  }
}

static const uint8_t *find_roles(planner_t *planner) {
  uint32_t op_count = planner->program->ops.count, meetings = 0;
  uint8_t *roles = SCRATCH(planner, uint8_t, op_count);
  bool *leads = SCRATCH(planner, bool, op_count), *trails = SCRATCH(planner, bool, op_count);
  for (uint32_t i = 0; i < op_count; i++) {
    const operation_t *op = planner_op(planner, i);
    if (op->kind != OP_CALLBACK || !op_node(planner->program, op)->rendezvous) continue;
    roles[i] = RENDEZVOUS_MEETS;
    leads[i] = trails[i] = true;
    meetings++;
  }
  if ((size_t)meetings * (size_t)planner->machine->max_in_flight < 2) return NULL;
  edge_list_t cross_run = {0};
  order_runs(planner, &cross_run);
  spread_both_ways(planner, cross_run, leads, trails);
  FOR_EACH (each, cross_run) {
    if (leads[each->to]) roles[each->from] |= RENDEZVOUS_FEEDS_NEXT;
    roles[each->to] |= !leads[each->to] ? RENDEZVOUS_MAY_TRAIL : trails[each->from] ? RENDEZVOUS_TRAILS : 0;
  }
  return roles;
}

/* Sets ------------------------------------------------------------------------------------------------------------- */

static uint64_t *follows(const rendezvous_t *rendezvous, uint32_t op) {
  return rendezvous->follows + op * rendezvous->words;
}
static uint64_t *may_follow(const rendezvous_t *rendezvous, uint32_t op) {
  return rendezvous->may_follow + op * rendezvous->words;
}

static void follow(rendezvous_t *rendezvous, uint32_t from, uint32_t to) {
  for (size_t i = 0; i < rendezvous->words; i++) follows(rendezvous, to)[i] |= follows(rendezvous, from)[i];
}

static void reach(rendezvous_t *rendezvous, uint32_t position) {
  const planner_t *planner = rendezvous->tenancy->planner;
  for (; rendezvous->words && rendezvous->reached < position; rendezvous->reached++) {
    uint32_t op = planner->program->order.items[rendezvous->reached];
    FOR_RANGE (i, planner_op(planner, op)->edges) follow(rendezvous, planner_edge(planner, i)->from, op);
  }
}

static void find_what_may_be_followed(rendezvous_t *rendezvous) {
  const planner_t *planner = rendezvous->tenancy->planner;
  const indices_t order = planner->program->order;
  rendezvous_restart(rendezvous);
  reach(rendezvous, order.count);
  memset(rendezvous->may_follow, 0xff, order.count * rendezvous->words * sizeof(uint64_t));
  FOR_EACH (op, order)
    if (rendezvous->roles[*op] & (RENDEZVOUS_MEETS | RENDEZVOUS_FEEDS_NEXT))
      memcpy(may_follow(rendezvous, *op), follows(rendezvous, *op), rendezvous->words * sizeof(uint64_t));
  for (uint32_t at = order.count; at--;)
    FOR_RANGE (i, planner_op(planner, order.items[at])->edges)
      for (size_t word = 0; word < rendezvous->words; word++)
        may_follow(rendezvous, planner_edge(planner, i)->from)[word] &= may_follow(rendezvous, order.items[at])[word];
}

void rendezvous_init(rendezvous_t *rendezvous, const tenancy_t *tenancy) {
  planner_t *planner = tenancy->planner;
  *rendezvous = (rendezvous_t){.tenancy = tenancy, .roles = find_roles(planner), .obstacle = NONE};
  if (!rendezvous->roles) return;
  FOR_EACH (op, planner->program->order)
    if (rendezvous->roles[*op] & (RENDEZVOUS_MEETS | RENDEZVOUS_TRAILS))
      ARRAY_PUSH(&planner->scratch, rendezvous->obstacles, *op);
  rendezvous->words = rendezvous->obstacles.count / 64 + 1;
  size_t op_count = planner->program->ops.count;
  if (op_count * rendezvous->words > MOST_SET_WORDS)
    trap_fail(&planner->trap, KEDGE_ERROR_LIMIT,
              "the graph has %u rendezvous among %zu operations, which are too many to keep apart under its memory "
              "limit: split it, or raise memory_limit",
              rendezvous->obstacles.count, op_count);
  rendezvous->follows = SCRATCH(planner, uint64_t, op_count * rendezvous->words);
  rendezvous->may_follow = SCRATCH(planner, uint64_t, op_count * rendezvous->words);
  find_what_may_be_followed(rendezvous);
}

void rendezvous_restart(rendezvous_t *rendezvous) {
  if (!rendezvous->words) return;
  uint32_t op_count = rendezvous->tenancy->planner->program->ops.count, last = rendezvous->obstacles.count;
  memset(rendezvous->follows, 0, op_count * rendezvous->words * sizeof(uint64_t));
  for (uint32_t i = 0; i < last; i++) follows(rendezvous, rendezvous->obstacles.items[i])[i / 64] = bit(i % 64);
  for (uint32_t op = 0; op < op_count; op++)
    if (rendezvous->roles[op] & RENDEZVOUS_MAY_TRAIL) follows(rendezvous, op)[last / 64] = bit(last % 64);
  rendezvous->reached = 0;
}

/* Tenants ---------------------------------------------------------------------------------------------------------- */

void rendezvous_reach(rendezvous_t *rendezvous, const tenant_t *born) { reach(rendezvous, born->birth); }

/* One word of the set that a tenant's end follows. */
static uint64_t followed_by_end(const rendezvous_t *rendezvous, const tenant_t *ending, size_t word) {
  uint64_t followed = 0;
  FOR_RANGE (i, ending->closers) followed |= follows(rendezvous, rendezvous->tenancy->ends.items[i])[word];
  return followed;
}

bool rendezvous_binds(const rendezvous_t *rendezvous, const tenant_t *earlier) {
  for (size_t word = 0; word < rendezvous->words; word++)
    if (followed_by_end(rendezvous, earlier, word)) return true;
  return false;
}

bool rendezvous_lets_share(rendezvous_t *rendezvous, const tenant_t *earlier, const tenant_t *later) {
  const uint32_t *ends = rendezvous->tenancy->ends.items;
  for (size_t word = 0; word < rendezvous->words; word++) {
    uint64_t forbidden = followed_by_end(rendezvous, earlier, word), allowed = forbidden;
    FOR_RANGE (i, later->openers) allowed &= may_follow(rendezvous, ends[i])[word];
    if (allowed == forbidden) continue;
    size_t index = word * 64 + (size_t)__builtin_ctzll(forbidden & ~allowed);
    bool meets = index < rendezvous->obstacles.count &&
                 (rendezvous->roles[rendezvous->obstacles.items[index]] & RENDEZVOUS_MEETS);
    rendezvous->obstacle = meets ? rendezvous->obstacles.items[index] : EARLIER_RUN;
    return false;
  }
  return true;
}

void rendezvous_share(rendezvous_t *rendezvous, const tenant_t *earlier, const tenant_t *later) {
  const uint32_t *ends = rendezvous->tenancy->ends.items;
  for (size_t word = 0; word < rendezvous->words; word++) {
    uint64_t gained = followed_by_end(rendezvous, earlier, word);
    FOR_RANGE (i, later->openers) follows(rendezvous, ends[i])[word] |= gained;
  }
}

/* Sorting ---------------------------------------------------------------------------------------------------------- */

/* An operation that must follow nothing new, or that nothing follows, is as deep as the most obstacles on a path to it.
 * Any other is as deep as its shallowest successor, so that nothing is made long before it is needed. */
static uint32_t *find_depths(planner_t *planner, const uint8_t *roles, bool strictly) {
  const indices_t order = planner->program->order;
  uint32_t *behind = SCRATCH(planner, uint32_t, order.count), *depths = arena_indices(&planner->scratch, order.count);
  FOR_EACH (op, order) {
    FOR_RANGE (i, planner_op(planner, *op)->edges) {
      uint32_t from = planner_edge(planner, i)->from;
      behind[*op] = MAX(behind[*op], behind[from] + ((roles[from] & RENDEZVOUS_MEETS) != 0));
    }
    behind[*op] += (roles[*op] & (RENDEZVOUS_TRAILS | RENDEZVOUS_MAY_TRAIL)) != 0;
  }
  for (uint32_t at = order.count; at--;) {
    uint32_t op = order.items[at];
    if (roles[op] & (RENDEZVOUS_MEETS | RENDEZVOUS_FEEDS_NEXT)) depths[op] = behind[op];
    else if (depths[op] == NONE) depths[op] = strictly ? 2 * order.count : behind[op];
    FOR_RANGE (i, planner_op(planner, op)->edges)
      depths[planner_edge(planner, i)->from] = MIN(depths[planner_edge(planner, i)->from], depths[op]);
  }
  return depths;
}

static uint32_t depth_of(const void *depths, uint32_t op) { return ((const uint32_t *)depths)[op]; }

bool rendezvous_sort(planner_t *planner, bool strictly) {
  const uint8_t *roles = find_roles(planner);
  if (!roles) return false;
  indices_t sorted = planner->program->order;
  ARRAY_COPY(&planner->scratch, sorted);
  sort_by(planner, &sorted, depth_of, find_depths(planner, roles, strictly));
  sort_program(planner, sorted);
  return true;
}
