/* batch: merges independent nodes of one macro-defined kernel into one launch. The program is right without it.
 *
 * Nodes merge if they share a segment, a device, a level and a block shape, and the same callbacks follow them, so no
 * callback waits for more than it did. */
#include "plan/issue/callback_sets.h"
#include "plan/issue/issue.h"

/* A larger grid fills the GPU by itself. Together these keep a batch within a grid's limit. */
enum { MOST_BLOCKS = 4096, MOST_MEMBERS = 1 << 16 };

/* What comparing sets of callbacks exactly may cost, for each operation and each edge. This keeps planning linear. Past
 * it, nodes that could be merged may not be. */
enum { UNION_STEPS = 2, SPARE_UNION_STEPS = 1 << 16 };

typedef struct {
  uint32_t leader, last, count;
} batch_t;

typedef struct {
  planner_t *planner;
  const callback_set_t *dependent_callbacks; /* of each operation: those that follow it */
  ARRAY(batch_t) batches;
  hash_table_t table;
} batcher_t;

static bool is_callback(const planner_t *planner, const operation_t *op) {
  return op->kind == OP_CALLBACK || (op->kind == OP_ENQUEUE && planner->machine->enqueues_on_host);
}

static const callback_set_t *find_dependent_callbacks(planner_t *planner) {
  const program_t *program = planner->program;
  callback_set_t *dependents = SCRATCH(planner, callback_set_t, program->ops.count);
  uint32_t count = 0;
  FOR_EACH (op, program->ops) count += is_callback(planner, op);
  if (!count) return dependents;
  callback_sets_t sets;
  size_t graph_size = (size_t)program->ops.count + program->edges.count;
  callback_sets_init(&sets, &planner->scratch, count, UNION_STEPS * graph_size + SPARE_UNION_STEPS);
  for (uint32_t at = program->order.count; at--;) {
    uint32_t index = program->order.items[at];
    const operation_t *op = planner_op(planner, index);
    if (!op->edges.count) continue;
    callback_set_t passed_on = dependents[index];
    if (is_callback(planner, op)) passed_on = callback_sets_add(&sets, passed_on, --count);
    FOR_RANGE (i, op->edges) {
      callback_set_t *earlier = &dependents[planner_edge(planner, i)->from];
      *earlier = callback_sets_unite(&sets, *earlier, passed_on);
    }
  }
  return dependents;
}

/* A batch's arguments lie in a table that is written once, so they must be the same in every run. A replica
 * that can shift seldom does, so it is allowed: a run that shifts it launches the members one by one. */
static bool may_batch(const planner_t *planner, const operation_t *op) {
  if (op->kind != OP_KERNEL) return false;
  const node_decl_t *node = op_node(planner->program, op);
  if (node_groups_blocks(node)) return false;
  return dim_volume(node->block) <= planner->machine->kernels[node->kernel].max_batched_threads &&
         dim_volume(node->grid) <= MOST_BLOCKS && !op_takes_params_or_bindings(planner->program, op);
}

static bool alike(const batcher_t *state, uint32_t first, uint32_t second) {
  const operation_t *a = planner_op(state->planner, first), *b = planner_op(state->planner, second);
  const node_decl_t *x = op_node(state->planner->program, a), *y = op_node(state->planner->program, b);
  return a->segment == b->segment && a->level == b->level && a->memory == b->memory && x->kernel == y->kernel &&
         x->shared_bytes == y->shared_bytes && memcmp(&x->block, &y->block, sizeof x->block) == 0 &&
         state->dependent_callbacks[first] == state->dependent_callbacks[second];
}

static uint64_t hash_of(const batcher_t *state, uint32_t index) {
  const operation_t *op = planner_op(state->planner, index);
  const node_decl_t *node = op_node(state->planner->program, op);
  uint64_t hash = hash_mix((uint64_t)op->segment << 32 | op->level,
                           (uint64_t)node->kernel << 32 | dim_volume(node->block) << 8 | op->memory);
  return hash_mix(hash, state->dependent_callbacks[index]);
}

static bool join_batch(batcher_t *state, uint32_t index) {
  uint64_t hash = hash_of(state, index);
  for (uint32_t probe = 0, i; (i = hash_table_next(&state->table, hash, &probe)) != NONE;) {
    batch_t *open = &state->batches.items[i];
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table holds only indices of batches */
    if (open->count == MOST_MEMBERS || !alike(state, open->leader, index)) continue;
    planner_op(state->planner, open->last)->next_in_batch = index;
    open->last = index;
    open->count++;
    return true;
  }
  hash_table_add(&state->table, &state->planner->scratch, hash, state->batches.count);
  ARRAY_PUSH(&state->planner->scratch, state->batches, (batch_t){index, index, 1});
  return false;
}

void pass_batch(planner_t *planner) {
  program_t *program = planner->program;
  bool possible = false, merged = false;
  for (uint32_t i = 0; i < planner->declared->kernels.count; i++)
    possible |= planner->machine->kernels[i].max_batched_threads > 0;
  if (!possible || program->guarded) return;

  batcher_t state = {.planner = planner, .dependent_callbacks = find_dependent_callbacks(planner)};
  FOR_EACH (index, program->order) {
    operation_t *op = planner_op(planner, *index);
    if (op->segment == NONE) continue;
    FOR_RANGE (i, op->edges) {
      const operation_t *from = planner_op(planner, planner_edge(planner, i)->from);
      if (from->segment == op->segment) op->level = MAX(op->level, from->level + 1);
    }
    if (may_batch(planner, op)) merged |= join_batch(&state, *index);
  }
  if (!merged) /* so that launches keep the program's order */
    FOR_EACH (op, program->ops) op->level = 0;
}
