/* segment: cuts device work into segments, whose operations wait for the same host work.
 *
 * A gate is what can hold up a launch: a host operation, or work of the run before. The first 64 gates get a bit each,
 * so most programs know exactly which of them each operation follows. Later gates are decided from direct predecessors
 * alone, since whole sets of ancestors are quadratic. That may make more segments than are needed, never too few. */
#include "base/hash_table.h"
#include "plan/issue/issue.h"

enum { MOST_WAVES = 8, WAVE_BYTES = 16 << 20, GATE_BITS = 64 };

typedef struct {
  uint64_t gates; /* those with a bit */
  range_t key;    /* the other gates, and the drafts with a key, that it follows directly */
  bool alone;
} draft_t;

typedef struct {
  planner_t *planner;
  uint32_t op_count;
  uint64_t *gates; /* each operation: those that it follows */
  uint64_t *bits;  /* each gate: its own, or 0 */
  int bit_count;
  bool *behind_host; /* each operation */
  ARRAY(draft_t) drafts;
  hash_table_t table;
  indices_t keys, key;
} cutter_t;

/* Gates and drafts share one range of numbers. */
static uint32_t carried_gate(const cutter_t *state, uint32_t op) { return state->op_count + op; }
static uint32_t earlier_devices_gate(const cutter_t *state) { return 2 * state->op_count; }
static uint32_t draft_gate(const cutter_t *state, uint32_t index) { return 2 * state->op_count + 1 + index; }

static bool on_host(const planner_t *planner, const operation_t *op) {
  return !memory_is_device(op->memory) || (op->kind == OP_ENQUEUE && planner->machine->enqueues_on_host);
}

/* A join stays on a device if it follows device work, so that it costs no trip to the host, unless it has an
 * on_skip to call there. */
static void find_sides(cutter_t *state) {
  const planner_t *planner = state->planner;
  FOR_EACH (index, planner->program->order) {
    operation_t *op = planner_op(planner, *index);
    FOR_RANGE (i, op->edges) {
      const operation_t *from = planner_op(planner, planner_edge(planner, i)->from);
      if (op->memory == MEMORY_NONE && !on_host(planner, from) && !op_has_on_skip(planner->program, op))
        op->memory = from->memory;
      state->behind_host[*index] |= state->behind_host[planner_edge(planner, i)->from];
    }
    state->behind_host[*index] |= on_host(planner, op);
  }
}

/* Uploads that are ready at the start share a few gates, by first use: one each would end all replay. */
static void make_waves(cutter_t *state) {
  planner_t *planner = state->planner;
  const program_t *program = planner->program;
  bool *waits = SCRATCH(planner, bool, state->op_count);
  FOR_EACH (cross_run, program->cross_run) waits[cross_run->to] = true;
  indices_t uploads = {0};
  size_t total = 0, before = 0;
  FOR_EACH (index, program->order) {
    const operation_t *op = planner_op(planner, *index);
    if (op->kind != OP_COPY || !on_host(planner, op) || op->edges.count || waits[*index]) continue;
    ARRAY_PUSH(&planner->scratch, uploads, *index);
    total += use_bytes(planner->program, op_use(program, op, 0));
  }
  size_t share = MAX(WAVE_BYTES, total / MOST_WAVES + 1);
  FOR_EACH (index, uploads) {
    before += use_bytes(planner->program, op_use(program, planner_op(planner, *index), 0));
    state->bit_count = (int)((before - 1) / share) + 1;
    state->bits[*index] = bit((unsigned)state->bit_count) - 1; /* a wave follows those before it */
  }
}

static void follow_gate(cutter_t *state, uint32_t op, uint32_t gate) {
  if (!state->bits[gate] && state->bit_count < GATE_BITS) state->bits[gate] = bit((unsigned)state->bit_count++);
  if (state->bits[gate]) state->gates[op] |= state->bits[gate];
  else ARRAY_PUSH(&state->planner->scratch, state->key, gate);
}

/* Work of the run before that no callback holds up is one gate, or a wide graph would fall apart. A copy still keeps
 * its own, so that it overlaps that run's kernels. */
static void follow_carried(cutter_t *state, const edge_t *cross_run) {
  bool own = state->behind_host[cross_run->from] || planner_op(state->planner, cross_run->to)->kind == OP_COPY;
  follow_gate(state, cross_run->to, own ? carried_gate(state, cross_run->from) : earlier_devices_gate(state));
}

/* Drops from the key what its latest draft follows already. Returns that draft if nothing else is left. */
static uint32_t shorten_key(cutter_t *state) {
  indices_t *key = &state->key;
  indices_sort_unique(key);
  if (!key->count || key->items[key->count - 1] < draft_gate(state, 0)) return NONE;
  uint32_t latest = key->items[key->count - 1] - draft_gate(state, 0), kept = 0;
  range_t known = state->drafts.items[latest].key;
  FOR_EACH (gate, *key) {
    uint32_t rank = known.count ? indices_rank(&state->keys.items[known.first], known.count, *gate) : 0;
    if (rank == known.count || state->keys.items[known.first + rank] != *gate) key->items[kept++] = *gate;
  }
  key->count = kept;
  return kept == 1 ? latest : NONE;
}

static uint32_t add_draft(cutter_t *state, uint64_t gates, bool alone) {
  draft_t made = {gates, {state->keys.count, state->key.count}, alone};
  FOR_EACH (gate, state->key) ARRAY_PUSH(&state->planner->scratch, state->keys, *gate);
  return ARRAY_PUSH(&state->planner->scratch, state->drafts, made);
}

static uint32_t find_draft(cutter_t *state, uint64_t gates) {
  uint32_t only = shorten_key(state);
  if (only != NONE && !state->drafts.items[only].alone && state->drafts.items[only].gates == gates) return only;
  uint64_t hash = hash_mix(0, gates);
  FOR_EACH (gate, state->key) hash = hash_mix(hash, *gate);
  for (uint32_t probe = 0, i; (i = hash_table_next(&state->table, hash, &probe)) != NONE;) {
    const draft_t *other = &state->drafts.items[i];
    if (other->gates != gates || other->key.count != state->key.count) continue;
    if (!state->key.count ||
        memcmp(&state->keys.items[other->key.first], state->key.items, state->key.count * sizeof(uint32_t)) == 0)
      return i;
  }
  hash_table_add(&state->table, &state->planner->scratch, hash, state->drafts.count);
  return add_draft(state, gates, false);
}

static bool has_key(const draft_t *made) { return made->key.count || made->alone; }

static void assign(cutter_t *state, uint32_t index, range_t cross_run) {
  const planner_t *planner = state->planner;
  operation_t *op = planner_op(planner, index);
  FOR_RANGE (i, op->edges) state->gates[index] |= state->gates[planner_edge(planner, i)->from];
  if (on_host(planner, op)) return;

  state->key.count = 0;
  FOR_RANGE (i, op->edges) {
    uint32_t from = planner_edge(planner, i)->from, theirs = planner_op(planner, from)->segment;
    if (theirs == NONE) follow_gate(state, index, from);
    else if (has_key(&state->drafts.items[theirs]))
      ARRAY_PUSH(&state->planner->scratch, state->key, draft_gate(state, theirs));
  }
  FOR_RANGE (i, cross_run) follow_carried(state, &planner->program->cross_run.items[i]);
  bool alone = op->kind == OP_ENQUEUE && !op_node(planner->program, op)->replayable;
  if (alone) state->key.count = 0;
  op->segment = alone ? add_draft(state, state->gates[index], true) : find_draft(state, state->gates[index]);
}

/* A draft follows only drafts with fewer bits, or with as many and no key, or that are older. So it goes by these. */
static uint32_t rank_of(const draft_t *made) { return 2 * (uint32_t)__builtin_popcountll(made->gates) + has_key(made); }

static void number_segments(cutter_t *state) {
  planner_t *planner = state->planner;
  program_t *program = planner->program;
  uint32_t starts[2 * GATE_BITS + 3] = {0}, *numbers = SCRATCH(planner, uint32_t, state->drafts.count);
  FOR_EACH (made, state->drafts) starts[rank_of(made) + 1]++;
  for (size_t i = 1; i < COUNT_OF(starts); i++) starts[i] += starts[i - 1];
  ARRAY_RESERVE(planner->keep, program->segments, state->drafts.count);
  program->segments.count = state->drafts.count;
  for (uint32_t i = 0; i < state->drafts.count; i++) {
    numbers[i] = starts[rank_of(&state->drafts.items[i])]++;
    program->segments.items[numbers[i]] = (segment_t){.alone = state->drafts.items[i].alone};
  }
  FOR_EACH (op, program->ops) {
    if (op->segment == NONE) continue;
    op->segment = numbers[op->segment];
    program->segments.items[op->segment].calls_user |= op->kind == OP_ENQUEUE;
  }
}

void pass_segment(planner_t *planner) {
  const program_t *program = planner->program;
  uint32_t count = program->ops.count;
  cutter_t state = {.planner = planner,
                    .op_count = count,
                    .gates = SCRATCH(planner, uint64_t, count),
                    .bits = SCRATCH(planner, uint64_t, 2 * (size_t)count + 1),
                    .behind_host = SCRATCH(planner, bool, count)};
  ARRAY_RESERVE(&planner->scratch, state.drafts, 1);
  find_sides(&state);
  make_waves(&state);
  uint32_t at = 0; /* carried edges come in the order of the operations at which they end */
  FOR_EACH (index, program->order) {
    range_t cross_run = {at, 0};
    for (; at < program->cross_run.count && program->cross_run.items[at].to == *index; at++) cross_run.count++;
    assign(&state, *index, cross_run);
  }
  number_segments(&state);
}
