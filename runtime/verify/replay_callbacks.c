/* A callback must not wait for work that it is not ordered after. So the launches that a replay merges into one node
 * must all be followed by the same callbacks.
 *
 * A sweep passes sets of callbacks backwards along the edges. A set of height 0 is a word with a bit for each of 32
 * callbacks. A higher set is the number of a pair of lower ones. Each pair is stored once, so equal sets have equal
 * numbers, and sets share what they have in common. As a rule, one sweep with high sets covers all the callbacks. If
 * the sets are too irregular to share much, that sweep is given up, and there is one sweep for each word of callbacks.
 */
#include "verify/checks.h"
#include "verify/pair_map.h"
#include "verify/tuning.h"

enum { EMPTY = 0, WORD_BITS = 32, MOST_HEIGHT = 27 };

typedef struct {
  verifier_t *verifier;
  unsigned height;
  pair_map_t halves[MOST_HEIGHT + 1]; /* for each height; a set's number is one more than its entry's index */
  pair_map_t unions[MOST_HEIGHT + 1]; /* for each height, the unions that have been computed */
  int64_t budget;                     /* how many more unions may be computed; the sweep is given up below 0 */
  uint32_t *callbacks_after;          /* a set for each operation */
} sweep_t;

/* Sets ------------------------------------------------------------------------------------------------------------- */

static uint32_t set_of_halves(sweep_t *sweep, unsigned height, uint32_t low, uint32_t high) {
  const pair_entry_t *entry = pair_map_add(&sweep->halves[height], &sweep->verifier->arena, low, high);
  return (uint32_t)(entry - sweep->halves[height].entries.items) + 1;
}

static uint32_t set_of_one(sweep_t *sweep, uint32_t callback) {
  uint32_t set = 1U << callback % WORD_BITS;
  for (unsigned height = 1; height <= sweep->height; height++) {
    bool is_high = (callback / WORD_BITS) & bit(height - 1);
    set = is_high ? set_of_halves(sweep, height, EMPTY, set) : set_of_halves(sweep, height, set, EMPTY);
  }
  return set;
}

static uint32_t unite(sweep_t *sweep, unsigned height, uint32_t a, uint32_t b) {
  sweep->verifier->work++;
  if (!height || a == EMPTY || b == EMPTY || a == b) return a | b;
  const pair_entry_t *known = pair_map_find(&sweep->unions[height], MIN(a, b), MAX(a, b));
  if (known) return known->value;
  sweep->budget--;
  const pair_entry_t *halves = sweep->halves[height].entries.items;
  uint32_t low = unite(sweep, height - 1, halves[a - 1].first, halves[b - 1].first);
  uint32_t high = unite(sweep, height - 1, halves[a - 1].second, halves[b - 1].second);
  uint32_t both = set_of_halves(sweep, height, low, high);
  pair_map_add(&sweep->unions[height], &sweep->verifier->arena, MIN(a, b), MAX(a, b))->value = both;
  return both;
}

/* Sweeps ----------------------------------------------------------------------------------------------------------- */

static bool is_callback(const operation_t *op) { return op_info(op)->calls_user && op->segment == NONE; }

/* Finds which callbacks follow each operation, of those from number `first` on that fit in a set. The callbacks are
 * numbered from the end of the program. Returns false if it runs out of budget. */
static bool find_callbacks_after(sweep_t *sweep, uint32_t first) {
  const program_t *program = sweep->verifier->program;
  memset(sweep->callbacks_after, 0, program->ops.count * sizeof *sweep->callbacks_after);
  uint32_t number = 0;
  for (uint32_t position = program->order.count; position--;) {
    sweep->verifier->work++;
    const operation_t *op = &program->ops.items[program->order.items[position]];
    uint32_t passed_on = sweep->callbacks_after[program->order.items[position]];
    if (is_callback(op)) {
      if (number >= first && number - first < WORD_BITS * bit(sweep->height))
        passed_on = unite(sweep, sweep->height, passed_on, set_of_one(sweep, number - first));
      number++;
    }
    if (passed_on == EMPTY) continue;
    FOR_RANGE (i, op->edges) {
      uint32_t *earlier = &sweep->callbacks_after[program->edges.items[i].from];
      *earlier = unite(sweep, sweep->height, *earlier, passed_on);
      if (sweep->budget < 0) return false;
    }
  }
  return true;
}

static const replay_node_t *find_uneven_node(const sweep_t *sweep, const replay_t *replay) {
  const program_t *program = sweep->verifier->program;
  FOR_EACH (node, replay->nodes) {
    uint32_t first_op = launch_member(program, replay_node_launch(program, replay, node, 0), 0);
    for (uint32_t i = 1; i < node->launches.count; i++) {
      uint32_t op = launch_member(program, replay_node_launch(program, replay, node, i), 0);
      if (sweep->callbacks_after[op] != sweep->callbacks_after[first_op]) return node;
    }
  }
  return NULL;
}

static bool has_merged_node(const replay_t *replay) {
  FOR_EACH (node, replay->nodes)
    if (node->launches.count > 1) return true;
  return false;
}

const replay_node_t *find_node_that_delays_callback(verifier_t *verifier, const replay_t *replay) {
  const program_t *program = verifier->program;
  if (!has_merged_node(replay)) return NULL;
  uint32_t callback_count = 0;
  FOR_EACH (op, program->ops) callback_count += is_callback(op);
  sweep_t sweep = {.verifier = verifier,
                   .budget = UNIONS_PER_ITEM * ((int64_t)program->ops.count + program->edges.count),
                   .callbacks_after = ARENA_NEW(&verifier->arena, uint32_t, program->ops.count)};
  while (WORD_BITS * bit(sweep.height) < callback_count) sweep.height++;
  if (find_callbacks_after(&sweep, 0)) return find_uneven_node(&sweep, replay);

  sweep.height = 0;
  sweep.budget = 0; /* Uniting words spends none. */
  const replay_node_t *uneven = NULL;
  for (uint32_t first = 0; first < callback_count && !uneven; first += WORD_BITS) {
    find_callbacks_after(&sweep, first);
    uneven = find_uneven_node(&sweep, replay);
  }
  return uneven;
}
