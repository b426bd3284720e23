/* place: gives each operation the memory in which it finds its views. Rules settle what they can, and place_by_heft
 * the rest. */
#include "plan/place/place.h"

/* The home that holds all of the view and owns most of it, or NONE. */
static uint32_t best_home(const planner_t *planner, const view_use_t *use) {
  uint32_t best = NONE;
  size_t most = 0;
  FOR_RANGE (home, planner_homes(planner, use->buffer)) {
    if (!rect_contains(planner_replica(planner, home)->area, use->area)) continue;
    rect_t owned = rect_common(home_owned(planner, home), use->area);
    size_t share = rect_empty(owned) ? 0 : rect_size(owned);
    if (best == NONE || share > most) best = home, most = share;
  }
  return best;
}

static uint64_t devices_with_home(const planner_t *planner, const view_use_t *use) {
  uint64_t devices = 0;
  FOR_RANGE (i, planner_homes(planner, use->buffer)) {
    const replica_t *home = planner_replica(planner, i);
    if (home->memory == MEMORY_PINNED) return UINT64_MAX; /* every device reaches it */
    if (memory_is_device(home->memory) && rect_contains(home->area, use->area)) devices |= bit(home->memory);
  }
  return devices;
}

static _Noreturn void refuse_implicit(planner_t *planner, const operation_t *op, const view_use_t *use) {
  PLANNER_REFUSE(planner, op->node, KEDGE_ERROR_INVALID,
                 " cannot run at the home of %s %s, which is implicit: pass the view, or move its home",
                 program_buffer_label(planner->program, use->buffer).text, rect_label(use->area).text);
}

static void place_callback(planner_t *planner, operation_t *op) {
  op->memory = MEMORY_PAGEABLE;
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = planner_use(planner, i);
    if (!use->implicit || !use_has_bytes(planner->program, use)) continue;
    if (memory_is_device(planner_replica(planner, planner_homes(planner, use->buffer).first)->memory))
      refuse_implicit(planner, op, use);
  }
}

/* A sharded store says where its rows belong, so a node goes to the shard of the largest view that it writes, or else
 * of the largest that it reads. */
static uint64_t prefer_shard(const planner_t *planner, const operation_t *op, uint64_t allowed) {
  uint64_t chosen = allowed;
  size_t largest = 0;
  bool writes = false;
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = planner_use(planner, i);
    const buffer_decl_t *buffer = planner_buffer(planner, use->buffer);
    if (buffer->kind != BUFFER_STORE || buffer->store->replicated || rect_empty(use->area)) continue;
    uint32_t home = best_home(planner, use);
    if (home == NONE || !(allowed & bit(planner_replica(planner, home)->memory))) continue;
    bool written = use->mode & MODE_WRITE;
    if (written == writes ? use_bytes(planner->program, use) <= largest : writes) continue;
    chosen = bit(planner_replica(planner, home)->memory), largest = use_bytes(planner->program, use), writes = written;
  }
  return chosen;
}

static uint64_t allowed_devices(planner_t *planner, const operation_t *op) {
  const node_decl_t *node = op_node(planner->program, op);
  uint64_t allowed = machine_all_devices(planner->machine);
  if (op->kind == OP_KERNEL) allowed &= planner->machine->kernels[node->kernel].devices;
  if (op->kind != OP_FOLD && node->place) allowed = bit(memory_of_place(node->place));
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = planner_use(planner, i);
    if (!use->implicit || !use_has_bytes(planner->program, use)) continue;
    allowed &= devices_with_home(planner, use);
    if (!allowed) refuse_implicit(planner, op, use);
  }
  return allowed & (allowed - 1) ? prefer_shard(planner, op, allowed) : allowed;
}

static uint32_t target_of(const planner_t *planner, const operation_t *op) {
  return planner_use(planner, op->uses.first + op->uses.count - 1)->buffer;
}

bool place_writes_homes(const planner_t *planner, const operation_t *op) {
  range_t homes = planner_homes(planner, target_of(planner, op));
  if (!homes.count) return false;
  return op->kind == OP_COPY || memory_is_device(planner_replica(planner, homes.first)->memory);
}

/* A fill, or a copy into scratch, goes where its first reader is. With none, it stays on the host. */
static void follow_readers(planner_t *planner) {
  const program_t *program = planner->program;
  memory_id_t *wanted = memset(SCRATCH(planner, memory_id_t, program->ops.count), MEMORY_PAGEABLE, program->ops.count);
  for (uint32_t at = program->order.count; at--;) {
    uint32_t index = program->order.items[at];
    operation_t *op = planner_op(planner, index);
    memory_id_t memory = op->memory;
    if (memory == MEMORY_NONE && op_info(op)->placed_with_target) {
      if (place_writes_homes(planner, op))
        memory = planner_replica(planner, planner_homes(planner, target_of(planner, op)).first)->memory;
      else memory = op->memory = wanted[index];
    }
    if (op->kind == OP_JOIN) memory = wanted[index];
    FOR_RANGE (i, op->edges)
      if (planner_edge(planner, i)->reason == REASON_RAW) wanted[planner_edge(planner, i)->from] = memory;
  }
}

void pass_place(planner_t *planner) {
  uint64_t *allowed = SCRATCH(planner, uint64_t, planner->program->ops.count);
  bool open_choice = false;
  for (uint32_t i = 0; i < planner->program->lowered_count; i++) {
    operation_t *op = planner_op(planner, i);
    if (op->kind == OP_JOIN) continue;
    if (op_info(op)->placed_with_target) {
      const buffer_decl_t *target = planner_buffer(planner, target_of(planner, op));
      if (target->kind == BUFFER_SCRATCH) op->memory = memory_of_place(target->place);
    } else if (op_node(planner->program, op)->kind == NODE_CALLBACK) {
      place_callback(planner, op);
    } else {
      allowed[i] = allowed_devices(planner, op);
      op->memory = (memory_id_t)__builtin_ctzll(allowed[i]);
      open_choice |= allowed[i] != bit(op->memory);
    }
  }
  if (open_choice) place_by_heft(planner, allowed);
  follow_readers(planner);
}
