/* The segment pass groups device operations by the host work that they wait for. Each group is a segment, which the
 * executor issues as a whole once that host work is done. So the GPU never has to wait for the host.
 *
 * A prerequisite is something that must happen before a launch may be issued: a host operation, or work of the previous
 * run. With kernels K1 to K5, and callbacks f and g:
 *
 *   K1 -> f -> K3 -> K4          Operation   Prerequisites   Segment
 *   K1 -> K2 -> K4               K1, K2      {}              0
 *   K4 -> K5, g -> K5            K3, K4      {f}             1
 *                                K5          {f, g}          2
 *
 * The first 64 prerequisites get a bit each, so for most programs the sets are exact. Exact sets for more would take
 * quadratic time. So an operation also has an overflow list: its direct prerequisites that have no bit, and the
 * segments of its direct predecessors that have such a list themselves. Operations share a segment if their bits and
 * their lists are equal. That can make more segments than are needed, but never too few. */
#include "base/hash_table.h"
#include "plan/issue/issue.h"
#include "plan/tuning.h"

enum { PREREQUISITE_BITS = 64 };

/* A segment before the segments are sorted and numbered. */
typedef struct {
  uint64_t bits;
  range_t overflow; /* in `overflow_lists`; sorted */
  bool alone;       /* It is a single enqueue node that is not replayable. */
} draft_t;

typedef struct {
  planner_t *planner;
  uint32_t op_count;
  uint64_t *followed_bits; /* for each operation: the bits of the prerequisites that it follows */
  uint64_t *bits_of;       /* for each prerequisite; 0 if it has no bit */
  int bits_used;
  bool *behind_host; /* for each operation: it runs on the host, or follows an operation that does */
  ARRAY(draft_t) drafts;
  hash_table_t draft_table;
  indices_t overflow_lists;
  indices_t overflow; /* of the operation that is being assigned */
} segmentation_t;

/* Prerequisites and drafts share one range of ids. The id of a host operation of this run is its index. */
static uint32_t previous_run_op_id(const segmentation_t *state, uint32_t op) { return state->op_count + op; }
static uint32_t previous_run_devices_id(const segmentation_t *state) { return 2 * state->op_count; }
static uint32_t draft_id(const segmentation_t *state, uint32_t draft) { return 2 * state->op_count + 1 + draft; }

static bool on_host(const planner_t *planner, const operation_t *op) {
  return !memory_is_device(op->memory) || (op->kind == OP_ENQUEUE && planner->machine->enqueues_on_host);
}

/* Prerequisites ---------------------------------------------------------------------------------------------------- */

/* A join that follows device work stays on that device, so that it costs no trip to the host, unless it has an on_skip
 * to call there. This also finds `behind_host`. */
static void place_joins(segmentation_t *state) {
  const planner_t *planner = state->planner;
  FOR_EACH (index, planner->program->order) {
    operation_t *op = planner_op(planner, *index);
    bool behind_host = false;
    FOR_RANGE (i, op->edges) {
      uint32_t from = planner_edge(planner, i)->from;
      const operation_t *earlier = planner_op(planner, from);
      if (op->memory == MEMORY_NONE && !on_host(planner, earlier) && !op_has_on_skip(planner->program, op))
        op->memory = earlier->memory;
      behind_host |= state->behind_host[from];
    }
    state->behind_host[*index] = behind_host || on_host(planner, op);
  }
}

/* Pageable uploads are host work. If each were a prerequisite of its own, each reader would get a segment of its own,
 * and replay would gain nothing. So the uploads that are ready at the start of a run are cut into a few waves, in the
 * order of their first use, and each wave counts as one prerequisite. */
static void group_uploads_into_waves(segmentation_t *state) {
  planner_t *planner = state->planner;
  const program_t *program = planner->program;
  bool *follows_previous_run = SCRATCH(planner, bool, state->op_count);
  FOR_EACH (edge, program->cross_run) follows_previous_run[edge->to] = true;
  indices_t uploads = {0};
  size_t total_bytes = 0;
  FOR_EACH (index, program->order) {
    const operation_t *op = planner_op(planner, *index);
    if (op->kind != OP_COPY || !on_host(planner, op) || op->edges.count || follows_previous_run[*index]) continue;
    ARRAY_PUSH(&planner->scratch, uploads, *index);
    total_bytes += use_bytes(program, op_use(program, op, 0));
  }
  size_t wave_bytes = MAX(MIN_WAVE_BYTES, total_bytes / MAX_UPLOAD_WAVES + 1);
  size_t bytes_so_far = 0;
  FOR_EACH (index, uploads) {
    bytes_so_far += use_bytes(program, op_use(program, planner_op(planner, *index), 0));
    state->bits_used = (int)((bytes_so_far - 1) / wave_bytes) + 1;
    /* A wave has the bits of the earlier waves too, so that n waves make only n different sets. */
    state->bits_of[*index] = bit((unsigned)state->bits_used) - 1;
  }
}

static void add_prerequisite(segmentation_t *state, uint32_t op, uint32_t id) {
  if (!state->bits_of[id] && state->bits_used < PREREQUISITE_BITS) {
    state->bits_of[id] = bit((unsigned)state->bits_used);
    state->bits_used++;
  }
  if (state->bits_of[id]) state->followed_bits[op] |= state->bits_of[id];
  else ARRAY_PUSH(&state->planner->scratch, state->overflow, id);
}

/* All device work of the previous run that follows no host work counts as one prerequisite. Otherwise a wide graph
 * would fall into many segments. A copy still waits only for what it needs, so that it overlaps that run's kernels. */
static uint32_t cross_run_prerequisite(const segmentation_t *state, const edge_t *edge) {
  bool is_separate = state->behind_host[edge->from] || planner_op(state->planner, edge->to)->kind == OP_COPY;
  return is_separate ? previous_run_op_id(state, edge->from) : previous_run_devices_id(state);
}

/* Drafts ----------------------------------------------------------------------------------------------------------- */

static bool draft_lists(const segmentation_t *state, const draft_t *draft, uint32_t id) {
  if (!draft->overflow.count) return false;
  const uint32_t *list = &state->overflow_lists.items[draft->overflow.first];
  uint32_t rank = indices_rank(list, draft->overflow.count, id);
  return rank < draft->overflow.count && list[rank] == id;
}

/* Sorts the current overflow list, and drops from it what the latest draft in it already follows. Returns that draft if
 * nothing else is left, and otherwise NONE. */
static uint32_t simplify_overflow(segmentation_t *state) {
  indices_t *overflow = &state->overflow;
  indices_sort_unique(overflow);
  if (!overflow->count || overflow->items[overflow->count - 1] < draft_id(state, 0)) return NONE;
  uint32_t latest = overflow->items[overflow->count - 1] - draft_id(state, 0);
  uint32_t kept = 0;
  FOR_EACH (id, *overflow)
    if (!draft_lists(state, &state->drafts.items[latest], *id)) overflow->items[kept++] = *id;
  overflow->count = kept;
  return kept == 1 ? latest : NONE;
}

/* The new draft gets the current overflow list. */
static uint32_t add_draft(segmentation_t *state, uint64_t bits, bool alone) {
  draft_t draft = {bits, {state->overflow_lists.count, state->overflow.count}, alone};
  FOR_EACH (id, state->overflow) ARRAY_PUSH(&state->planner->scratch, state->overflow_lists, *id);
  return ARRAY_PUSH(&state->planner->scratch, state->drafts, draft);
}

static bool has_current_overflow(const segmentation_t *state, const draft_t *draft) {
  if (draft->overflow.count != state->overflow.count) return false;
  return !state->overflow.count || memcmp(&state->overflow_lists.items[draft->overflow.first], state->overflow.items,
                                          state->overflow.count * sizeof(uint32_t)) == 0;
}

static uint32_t find_or_add_draft(segmentation_t *state, uint64_t bits) {
  /* An operation that waits for nothing beyond one draft joins that draft. */
  uint32_t only = simplify_overflow(state);
  if (only != NONE && !state->drafts.items[only].alone && state->drafts.items[only].bits == bits) return only;
  uint64_t hash = hash_mix(0, bits);
  FOR_EACH (id, state->overflow) hash = hash_mix(hash, *id);
  FOR_CANDIDATES (i, &state->draft_table, hash)
    if (state->drafts.items[i].bits == bits && has_current_overflow(state, &state->drafts.items[i])) return i;
  hash_table_add(&state->draft_table, &state->planner->scratch, hash, state->drafts.count);
  return add_draft(state, bits, false);
}

/* If the bits do not say all about a draft, the operations that follow it must name it in their overflow lists. */
static bool needs_listing(const draft_t *draft) { return draft->overflow.count || draft->alone; }

/* `cross_run` is the range of the cross-run edges that end at the operation. */
static void assign_draft(segmentation_t *state, uint32_t index, range_t cross_run) {
  planner_t *planner = state->planner;
  operation_t *op = planner_op(planner, index);
  FOR_RANGE (i, op->edges) state->followed_bits[index] |= state->followed_bits[planner_edge(planner, i)->from];
  if (on_host(planner, op)) return;

  state->overflow.count = 0;
  FOR_RANGE (i, op->edges) {
    uint32_t from = planner_edge(planner, i)->from;
    uint32_t draft = planner_op(planner, from)->segment;
    if (op_only_counts(planner_op(planner, from))) continue; /* The segment's step still follows it. */
    if (draft == NONE) add_prerequisite(state, index, from);
    else if (needs_listing(&state->drafts.items[draft]))
      ARRAY_PUSH(&planner->scratch, state->overflow, draft_id(state, draft));
  }
  FOR_RANGE (i, cross_run)
    add_prerequisite(state, index, cross_run_prerequisite(state, &planner->program->cross_run.items[i]));

  if (op->kind == OP_ENQUEUE && !op_node(planner->program, op)->replayable) {
    state->overflow.count = 0;
    op->segment = add_draft(state, state->followed_bits[index], true);
  } else {
    op->segment = find_or_add_draft(state, state->followed_bits[index]);
  }
}

/* Numbering -------------------------------------------------------------------------------------------------------- */

/* A draft can follow only a draft with a lower rank, or an older draft with the same rank. So a stable sort by rank
 * gives a topological order. */
static uint32_t rank_of(const draft_t *draft) {
  return 2 * (uint32_t)__builtin_popcountll(draft->bits) + (needs_listing(draft) ? 1 : 0);
}

static void number_segments(segmentation_t *state) {
  enum { RANK_COUNT = 2 * (PREREQUISITE_BITS + 1) };
  planner_t *planner = state->planner;
  program_t *program = planner->program;
  uint32_t starts[RANK_COUNT + 1] = {0};
  FOR_EACH (draft, state->drafts) starts[rank_of(draft) + 1]++;
  for (int rank = 0; rank < RANK_COUNT; rank++) starts[rank + 1] += starts[rank];

  uint32_t *segment_of = SCRATCH(planner, uint32_t, state->drafts.count);
  ARRAY_RESERVE(planner->keep, program->segments, state->drafts.count);
  program->segments.count = state->drafts.count;
  for (uint32_t i = 0; i < state->drafts.count; i++) {
    segment_of[i] = starts[rank_of(&state->drafts.items[i])]++;
    program->segments.items[segment_of[i]] = (segment_t){.alone = state->drafts.items[i].alone};
  }
  FOR_EACH (op, program->ops) {
    if (op->segment == NONE) continue;
    op->segment = segment_of[op->segment];
    if (op_info(op)->calls_user) program->segments.items[op->segment].calls_user = true;
  }
}

void pass_segment(planner_t *planner) {
  const program_t *program = planner->program;
  uint32_t op_count = program->ops.count;
  segmentation_t state = {.planner = planner,
                          .op_count = op_count,
                          .followed_bits = SCRATCH(planner, uint64_t, op_count),
                          .bits_of = SCRATCH(planner, uint64_t, 2 * (size_t)op_count + 1),
                          .behind_host = SCRATCH(planner, bool, op_count)};
  ARRAY_RESERVE(&planner->scratch, state.drafts, 1);
  place_joins(&state);
  group_uploads_into_waves(&state);
  /* The cross-run edges are sorted as the operations at which they end. */
  uint32_t next_edge = 0;
  FOR_EACH (index, program->order) {
    uint32_t first_edge = next_edge;
    while (next_edge < program->cross_run.count && program->cross_run.items[next_edge].to == *index) next_edge++;
    assign_draft(&state, *index, (range_t){first_edge, next_edge - first_edge});
  }
  number_segments(&state);
}
