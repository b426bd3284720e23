#include "plan/memory/liveness.h"

#include <stdlib.h>

/* Bounds that keep packing linear. Past them, space that could be reused is not. */
enum { MOST_EDGES = 64, MOST_OPENERS = 64, MOST_ANCESTORS = 128 };

typedef struct {
  uint32_t first_toucher; /* a list of operations, latest first */
  uint32_t birth, death;
} life_t;

static life_t *find_lives(tenancy_t *state, indices_t *by_birth) {
  planner_t *planner = state->planner;
  const program_t *program = planner->program;
  life_t *lives =
      memset(SCRATCH(planner, life_t, program->replicas.count), 0xff, program->replicas.count * sizeof(life_t));
  for (uint32_t at = 0; at < program->order.count; at++)
    FOR_RANGE (i, planner_op(planner, program->order.items[at])->uses) {
      uint32_t index = planner_use(planner, i)->replica;
      if (index == NONE || planner_replica(planner, index)->is_home || lives[index].death == at) continue;
      if (lives[index].birth == NONE) lives[index].birth = at, ARRAY_PUSH(&planner->scratch, *by_birth, index);
      lives[index].death = at;
      lives[index].first_toucher =
          list_push(&planner->scratch, &state->cells, program->order.items[at], lives[index].first_toucher);
    }
  return lives;
}

/* An opener follows no other toucher directly, and no other follows a closer directly. */
static void find_ends(tenancy_t *state, uint32_t index, uint32_t touchers, uint32_t *touches, uint32_t *followed) {
  planner_t *planner = state->planner;
  tenant_t *tenant = &state->all.items[index];
  for (uint32_t at = touchers; at != NONE; at = state->cells.items[at].tail)
    touches[state->cells.items[at].head] = index;

  tenant->openers.first = state->ends.count;
  for (uint32_t at = touchers; at != NONE; at = state->cells.items[at].tail) {
    range_t edges = planner_op(planner, state->cells.items[at].head)->edges;
    bool opens = true;
    edges.count = MIN(edges.count, MOST_EDGES);
    FOR_RANGE (i, edges)
      if (touches[planner_edge(planner, i)->from] == index)
        followed[planner_edge(planner, i)->from] = index, opens = false;
    if (opens) ARRAY_PUSH(&planner->scratch, state->ends, state->cells.items[at].head);
  }
  tenant->openers.count = state->ends.count - tenant->openers.first;

  tenant->closers.first = state->ends.count;
  for (uint32_t at = touchers; at != NONE; at = state->cells.items[at].tail) {
    uint32_t op = state->cells.items[at].head;
    if (followed[op] == index) continue;
    ARRAY_PUSH(&planner->scratch, state->ends, op);
    state->first_closed[op] = list_push(&planner->scratch, &state->cells, index, state->first_closed[op]);
  }
  tenant->closers.count = state->ends.count - tenant->closers.first;
}

void tenancy_init(tenancy_t *state, planner_t *planner) {
  uint32_t op_count = planner->program->ops.count, starts[MEMORY_COUNT + 1] = {0};
  *state = (tenancy_t){.planner = planner,
                       .first_closed = arena_indices(&planner->scratch, op_count),
                       .seen = arena_indices(&planner->scratch, op_count)};
  indices_t by_birth = {0};
  const life_t *lives = find_lives(state, &by_birth);
  FOR_EACH (index, by_birth) starts[planner_replica(planner, *index)->memory + 1]++;
  for (int memory = 0; memory < MEMORY_COUNT; memory++) starts[memory + 1] += starts[memory];

  ARRAY_RESERVE(&planner->scratch, state->all, by_birth.count);
  state->all.count = by_birth.count;
  uint32_t *touches = arena_indices(&planner->scratch, op_count),
           *followed = arena_indices(&planner->scratch, op_count);
  FOR_EACH (index, by_birth) {
    const replica_t *held = planner_replica(planner, *index);
    uint32_t at = starts[held->memory]++;
    state->all.items[at] = (tenant_t){.replica = *index,
                                      .birth = lives[*index].birth,
                                      .death = lives[*index].death,
                                      .size = replica_space(planner->program, held),
                                      .asker = NONE};
    find_ends(state, at, lives[*index].first_toucher, touches, followed);
  }
}

bool tenancy_precedes(const tenancy_t *state, uint32_t ended, uint32_t asker) {
  const tenant_t *earlier = &state->all.items[ended];
  return earlier->asker == asker &&
         earlier->sighted == (uint64_t)earlier->closers.count * state->all.items[asker].openers.count;
}

static void enqueue_predecessors(tenancy_t *state, uint32_t op) {
  range_t edges = planner_op(state->planner, op)->edges;
  for (uint32_t i = edges.count; i-- && state->queue.count < MOST_ANCESTORS;) {
    uint32_t from = planner_edge(state->planner, edges.first + i)->from;
    if (state->seen[from] == state->search_count) continue;
    state->seen[from] = state->search_count;
    ARRAY_PUSH(&state->planner->scratch, state->queue, from);
  }
}

bool tenancy_search(tenancy_t *state, uint32_t asker, bool (*found)(void *, uint32_t), void *context) {
  if (state->all.items[asker].openers.count > MOST_OPENERS) return false;
  FOR_RANGE (opener, state->all.items[asker].openers) {
    state->search_count++;
    state->queue.count = 0;
    enqueue_predecessors(state, state->ends.items[opener]);
    for (uint32_t at = 0; at < state->queue.count; at++) {
      uint32_t list = state->first_closed[state->queue.items[at]];
      for (int taken = 0; list != NONE && taken < MOST_EDGES; taken++, list = state->cells.items[list].tail) {
        uint32_t ended = state->cells.items[list].head;
        if (tenant_memory(state, ended) != tenant_memory(state, asker)) continue;
        tenant_t *earlier = &state->all.items[ended];
        earlier->sighted = earlier->asker == asker ? earlier->sighted + 1 : 1;
        earlier->asker = asker;
        if (found && tenancy_precedes(state, ended, asker) && found(context, ended)) return true;
      }
      enqueue_predecessors(state, state->queue.items[at]);
    }
  }
  return false;
}
