/* The place pass gives each operation the memory in which it finds its views.
 *
 * Rules come first. A callback runs on the host. A node with a place, an implicit view or a view of a sharded store
 * goes to that device. HEFT then chooses for the nodes that still have several devices. Last, fills and copies into
 * scratch go to where their result is read. */
#include "plan/place/place.h"

#include "model/fitness.h"

/* Rules ------------------------------------------------------------------------------------------------------------ */

/* Of the homes that contain the whole view, returns the one that owns most of it, or NONE. */
static uint32_t best_home(const planner_t *planner, const view_use_t *use) {
  uint32_t best = NONE;
  size_t best_share = 0;
  FOR_RANGE (home, planner_homes(planner, use->buffer)) {
    if (!rect_contains(planner_replica(planner, home)->area, use->area)) continue;
    rect_t owned = rect_common(home_owned(planner, home), use->area);
    size_t share = rect_empty(owned) ? 0 : rect_size(owned);
    if (best == NONE || share > best_share) {
      best = home;
      best_share = share;
    }
  }
  return best;
}

static uint64_t devices_reaching_home(const planner_t *planner, const view_use_t *use) {
  uint64_t devices = 0;
  FOR_RANGE (i, planner_homes(planner, use->buffer)) {
    const replica_t *home = planner_replica(planner, i);
    if (home->memory == MEMORY_PINNED) return UINT64_MAX;
    if (memory_is_device(home->memory) && rect_contains(home->area, use->area)) devices |= bit(home->memory);
  }
  return devices;
}

static _Noreturn void refuse_implicit(planner_t *planner, const operation_t *op, const view_use_t *use) {
  PLANNER_REFUSE(planner, op->node, KEDGE_ERROR_INVALID,
                 " cannot run at the home of %s %s, which is implicit: pass the view, or move its home",
                 program_buffer_label(planner->program, use->buffer).text, rect_label(use->area).text);
}

static memory_id_t first_home_memory(const planner_t *planner, uint32_t buffer) {
  return planner_replica(planner, planner_homes(planner, buffer).first)->memory;
}

static void place_callback(planner_t *planner, operation_t *op) {
  op->memory = MEMORY_PAGEABLE;
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = planner_use(planner, i);
    if (!use->implicit || !use_has_bytes(planner->program, use)) continue;
    if (memory_is_device(first_home_memory(planner, use->buffer))) refuse_implicit(planner, op, use);
  }
}

/* A sharded store says where its rows belong. So a node goes to the shard of the largest such view that it writes, or
 * if it writes none, of the largest that it reads. */
static uint64_t prefer_shard(const planner_t *planner, const operation_t *op, uint64_t allowed) {
  uint64_t chosen = allowed;
  size_t chosen_bytes = 0;
  bool chosen_is_written = false;
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = planner_use(planner, i);
    const buffer_decl_t *buffer = planner_buffer(planner, use->buffer);
    if (buffer->kind != BUFFER_STORE || buffer->store->replicated || rect_empty(use->area)) continue;
    uint32_t home = best_home(planner, use);
    if (home == NONE) continue;
    uint64_t device = bit(planner_replica(planner, home)->memory);
    bool is_written = use->mode & MODE_WRITE;
    size_t bytes = use_bytes(planner->program, use);
    bool is_better = is_written == chosen_is_written ? bytes > chosen_bytes : is_written;
    if (!is_better || !(allowed & device)) continue;
    chosen = device;
    chosen_bytes = bytes;
    chosen_is_written = is_written;
  }
  return chosen;
}

static uint64_t allowed_devices(planner_t *planner, const operation_t *op) {
  const node_decl_t *node = op_node(planner->program, op);
  uint64_t allowed = machine_all_devices(planner->machine);
  const kernel_facts_t *kernel = op->kind == OP_KERNEL ? &planner->machine->kernels[node->kernel] : NULL;
  if (kernel && !node->place && has_several(allowed)) allowed = fit_devices(planner->machine, kernel, node);
  /* A body has memory only on the devices of its nodes, and a chunk has its data there, so in those a fold stays
   * with its node. */
  bool folds_stay = planner->declared->is_body || planner->declared->is_chunk;
  if (node->place && (op->kind != OP_FOLD || folds_stay)) allowed = bit(memory_of_place(node->place));
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = planner_use(planner, i);
    if (!use->implicit || !use_has_bytes(planner->program, use)) continue;
    allowed &= devices_reaching_home(planner, use);
    if (!allowed) refuse_implicit(planner, op, use);
  }
  /* Each device has its own copy of a __device__ or __constant__ variable, and programs mostly set only the first. */
  if (kernel && kernel->variable && (allowed & first_with_code(kernel))) return first_with_code(kernel);
  return has_several(allowed) ? prefer_shard(planner, op, allowed) : allowed;
}

/* Copies and fills ------------------------------------------------------------------------------------------------- */

static uint32_t target_buffer(const planner_t *planner, const operation_t *op) {
  return op_use(planner->program, op, op->uses.count - 1)->buffer;
}

bool place_writes_homes(const planner_t *planner, const operation_t *op) {
  uint32_t target = target_buffer(planner, op);
  if (!planner_homes(planner, target).count) return false;
  return op->kind == OP_COPY || memory_is_device(first_home_memory(planner, target));
}

/* A copy or a fill that does not write homes goes to where its first reader is, or to the host if it has no reader. The
 * walk goes backwards, so the first reader is the last to state its wish. */
static void place_near_readers(planner_t *planner) {
  const program_t *program = planner->program;
  memory_id_t *wanted_in = SCRATCH(planner, memory_id_t, program->ops.count);
  memset(wanted_in, MEMORY_PAGEABLE, program->ops.count);
  memory_id_t *buffer_read_in = SCRATCH(planner, memory_id_t, program->buffers.count);
  for (uint32_t position = program->order.count; position--;) {
    uint32_t index = program->order.items[position];
    operation_t *op = planner_op(planner, index);
    memory_id_t reads_in = op->kind == OP_JOIN ? wanted_in[index] : op->memory;
    if (op->memory == MEMORY_NONE && op_info(op)->placed_with_target) {
      if (place_writes_homes(planner, op)) {
        reads_in = first_home_memory(planner, target_buffer(planner, op));
      } else {
        op->memory = wanted_in[index];
        reads_in = op->memory;
      }
    }
    bool lie_apart = op_info(op)->uses_lie_apart;
    if (lie_apart)
      FOR_RANGE (i, op->uses) buffer_read_in[planner_use(planner, i)->buffer] = planner_use(planner, i)->memory;
    FOR_RANGE (i, op->edges) {
      const edge_t *edge = planner_edge(planner, i);
      if (edge->reason == REASON_RAW) wanted_in[edge->from] = lie_apart ? buffer_read_in[edge->buffer] : reads_in;
    }
  }
}

void pass_place(planner_t *planner) {
  uint64_t *allowed = SCRATCH(planner, uint64_t, planner->program->ops.count);
  bool has_choice = false;
  for (uint32_t i = 0; i < planner->program->lowered_count; i++) {
    operation_t *op = planner_op(planner, i);
    if (op->kind == OP_JOIN) continue;
    if (op_info(op)->placed_with_target) {
      const buffer_decl_t *target = planner_buffer(planner, target_buffer(planner, op));
      if (target->kind == BUFFER_SCRATCH && !planner_homes(planner, target_buffer(planner, op)).count)
        op->memory = memory_of_place(target->place);
    } else if (op_info(op)->uses_lie_apart) {
      op->memory = MEMORY_PAGEABLE;
    } else if (op_node(planner->program, op)->kind == NODE_CALLBACK) { /* or the fold of a callback's reduction */
      place_callback(planner, op);
    } else {
      allowed[i] = allowed_devices(planner, op);
      op->memory = first_device(allowed[i]);
      if (has_several(allowed[i])) has_choice = true;
    }
  }
  if (has_choice) place_by_heft(planner, allowed);
  place_near_readers(planner);
}
