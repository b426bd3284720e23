/* The batch pass merges independent nodes of one macro-defined kernel into one launch. The program is right without it.
 *
 * Nodes are merged if they have the same segment, device, level and block shape. Equal levels mean that neither follows
 * the other. The same callbacks must also follow them, so that no callback waits for more work than it did before. */
#include "plan/issue/dependent_callbacks.h"
#include "plan/issue/issue.h"
#include "plan/memory/limits.h"
#include "plan/tuning.h"

/* The members are linked from the leader to the last by `next_in_batch`. */
typedef struct {
  uint32_t leader, last, count;
} batch_t;

typedef struct {
  planner_t *planner;
  const callback_set_t *dependent_callbacks; /* for each operation, the callbacks that follow it */
  ARRAY(batch_t) batches;
  hash_table_t table;
  size_t room[MAX_DEVICES]; /* what the memory limit still leaves for the batches' tables */
} batching_t;

/* A batch's arguments lie in a table that is written once, so they must be the same in every run. A replica
 * that can shift is allowed, since it seldom does. A run that shifts it launches the members one by one. */
static bool is_batchable(const planner_t *planner, const operation_t *op) {
  if (op->kind != OP_KERNEL) return false;
  const node_decl_t *node = op_node(planner->program, op);
  if (node_groups_blocks(node)) return false;
  return dim_volume(node->block) <= planner->machine->kernels[node->kernel].max_batched_threads &&
         dim_volume(node->grid) <= BATCH_MAX_MEMBER_BLOCKS && !op_takes_params_or_bindings(planner->program, op);
}

static bool may_share_batch(const batching_t *batching, uint32_t first, uint32_t second) {
  const operation_t *a = planner_op(batching->planner, first), *b = planner_op(batching->planner, second);
  const node_decl_t *x = op_node(batching->planner->program, a), *y = op_node(batching->planner->program, b);
  return a->segment == b->segment && a->level == b->level && a->memory == b->memory && x->kernel == y->kernel &&
         x->shared_bytes == y->shared_bytes && memcmp(&x->block, &y->block, sizeof x->block) == 0 &&
         batching->dependent_callbacks[first] == batching->dependent_callbacks[second];
}

static uint64_t hash_of(const batching_t *batching, uint32_t index) {
  const operation_t *op = planner_op(batching->planner, index);
  const node_decl_t *node = op_node(batching->planner->program, op);
  uint64_t hash = hash_mix((uint64_t)op->segment << 32 | op->level,
                           (uint64_t)node->kernel << 32 | dim_volume(node->block) << 8 | op->memory);
  return hash_mix(hash, batching->dependent_callbacks[index]);
}

/* Takes the memory for one more record of a batch, if the limit leaves it. A table begins with the second member. */
static bool take_room(batching_t *batching, const batch_t *batch) {
  const program_t *program = batching->planner->program;
  const operation_t *leader = planner_op(batching->planner, batch->leader);
  size_t stride = member_stride(program, leader);
  size_t bytes = batch->count > 1 ? stride : 2 * stride + RECORD_ALIGNMENT;
  if (bytes > batching->room[leader->memory]) return false;
  batching->room[leader->memory] -= bytes;
  return true;
}

/* Adds the operation to a batch that has room, and returns true. Otherwise it gets a launch of its own. */
static bool join_batch(batching_t *batching, uint32_t index) {
  uint64_t hash = hash_of(batching, index);
  FOR_CANDIDATES (i, &batching->table, hash) {
    batch_t *batch = &batching->batches.items[i];
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table has only indices of batches */
    if (batch->count == BATCH_MAX_MEMBERS || !may_share_batch(batching, batch->leader, index)) continue;
    if (!take_room(batching, batch)) return false;
    planner_op(batching->planner, batch->last)->next_in_batch = index;
    batch->last = index;
    batch->count++;
    return true;
  }
  hash_table_add(&batching->table, &batching->planner->scratch, hash, batching->batches.count);
  ARRAY_PUSH(&batching->planner->scratch, batching->batches, (batch_t){index, index, 1});
  return false;
}

void pass_batch(planner_t *planner) {
  program_t *program = planner->program;
  bool any_batched_entry = false;
  for (uint32_t i = 0; i < planner->declared->kernels.count; i++)
    if (planner->machine->kernels[i].max_batched_threads > 0) any_batched_entry = true;
  if (!any_batched_entry || program->guarded || planner->machine->no_tables) return;

  bool merged = false;
  batching_t batching = {.planner = planner,
                         .dependent_callbacks = find_dependent_callbacks(program, planner->machine, &planner->scratch)};
  for (int device = 0; device < planner->machine->device_count; device++)
    batching.room[device] = limit_of(planner, (memory_id_t)device) - program->block_sizes[device];
  FOR_EACH (index, program->order) {
    operation_t *op = planner_op(planner, *index);
    if (op->segment == NONE) continue;
    uint32_t rise = op->dormant ? 0 : 1; /* A dormant transfer must not part the nodes after it from their peers. */
    FOR_RANGE (i, op->edges) {
      const operation_t *from = planner_op(planner, planner_edge(planner, i)->from);
      if (from->segment == op->segment) op->level = MAX(op->level, from->level + rise);
    }
    if (is_batchable(planner, op) && join_batch(&batching, *index)) merged = true;
  }
  /* Launches are sorted by level. Without batches, they had better keep the program's order. */
  if (!merged)
    FOR_EACH (op, program->ops) op->level = 0;
}
