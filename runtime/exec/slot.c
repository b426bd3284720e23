/* All the slots are allocated with their plan, so that a plan that cannot fit is refused before any run. */
#include "exec/slot.h"

#include "check/clipped.h"
#include "exec/plan.h"

static bool is_task(const node_decl_t *node) {
  return node->kind == NODE_ENQUEUE || (node->kind == NODE_CALLBACK && (node->call || node->on_skip));
}

typedef struct {
  uint32_t tasks;
  size_t spans, record_bytes;
} task_sizes_t;

static task_sizes_t index_tasks(kedge_plan *plan) {
  const declaration_t *declared = plan->program.declared;
  task_sizes_t sizes = {0};
  plan->task_of = arena_indices(&plan->arena, declared->nodes.count);
  for (uint32_t i = 0; i < declared->nodes.count; i++) {
    const node_decl_t *node = &declared->nodes.items[i];
    if (!is_task(node)) continue;
    plan->task_of[i] = sizes.tasks;
    sizes.tasks++;
    if (node_has_on_skip(node)) plan->has_on_skip = true;
    sizes.spans += node->arguments.count;
    sizes.record_bytes += align_up(node_record_size(&plan->program, node), RECORD_ALIGNMENT);
  }
  return sizes;
}

static void index_steps(kedge_plan *plan) {
  for (uint32_t i = 0; i < plan->program.steps.count; i++) {
    const step_t *step = &plan->program.steps.items[i];
    if (!step->needs) ARRAY_PUSH(&plan->arena, plan->roots, i);
    if (step->cross_run.count) ARRAY_PUSH(&plan->arena, plan->cross_run_steps, i);
    if (!step->next.count) plan->sink_count++;
  }
}

static void create_tasks(kedge_plan *plan, run_slot_t *slot, task_sizes_t sizes) {
  slot->tasks = arena_alloc_aligned(&plan->arena, sizes.tasks * sizeof(task_t), CACHE_LINE);
  task_t *task = slot->tasks;
  kedge_span *spans = ARENA_NEW(&plan->arena, kedge_span, sizes.spans);
  char *records = arena_alloc_aligned(&plan->arena, sizes.record_bytes, RECORD_ALIGNMENT);
  FOR_EACH (node, plan->program.declared->nodes) {
    if (!is_task(node)) continue;
    task->own_handle = (task_handle_t){.visible.args = spans, .task = task};
    task->handle = &task->own_handle;
    task->record = records;
    task++;
    spans += node->arguments.count;
    records += align_up(node_record_size(&plan->program, node), RECORD_ALIGNMENT);
  }
}

/* Refuses a plan whose block does not fit. The message names the largest view in that memory, since that is what the
 * user can best do something about. */
static _Noreturn void refuse_block(kedge_plan *plan, memory_id_t memory, const kedge_error *cause) {
  const program_t *program = &plan->program;
  const view_use_t *largest = NULL;
  uint32_t node = 0;
  FOR_EACH (op, program->ops)
    for (uint32_t i = 0; op->node != NONE && i < op->uses.count; i++) {
      const view_use_t *use = op_use(program, op, i);
      if (use->replica == NONE || use_replica(program, use)->is_home || use_replica(program, use)->memory != memory)
        continue;
      if (largest && use_bytes(program, use) <= use_bytes(program, largest)) continue;
      largest = use;
      node = op->node;
    }
  if (!largest) trap_fail(&plan->trap, cause->status, "%s", cause->message);
  node_refuse(&plan->trap, program->declared, node, cause->status, " needs %zu bytes for %s, and %s",
              use_bytes(program, largest), program_buffer_label(program, largest->buffer).text, cause->message);
}

static void create_memory(kedge_plan *plan, run_slot_t *slot, void *const *lent_blocks) {
  const program_t *program = &plan->program;
  for (int memory = 0; memory < MEMORY_COUNT; memory++) {
    kedge_error cause;
    size_t size = program->block_sizes[memory];
    bool is_limited = memory_is_device((memory_id_t)memory) ? plan->memory_limit : plan->host_memory_limit;
    if (lent_blocks && memory_is_device((memory_id_t)memory)) slot->blocks[memory] = lent_blocks[memory];
    else if (size && pool_take_block(&plan->runtime->pool, (memory_id_t)memory, size, !is_limited,
                                     &slot->blocks[memory], &cause))
      refuse_block(plan, (memory_id_t)memory, &cause);
    size = program->table_sizes[memory];
    if (size &&
        pool_take(&plan->runtime->pool, (memory_id_t)memory, size, &slot->memory.tables[memory], &plan->trap.error))
      trap_spring(&plan->trap);
  }
  if (plan->externals.count || plan->control)
    slot->allocations = ARENA_NEW(&plan->arena, uint64_t, program->replicas.count);
  slot->memory.bases = ARENA_NEW(&plan->arena, char *, program->replicas.count);
  slot_planned_bases(program, slot, slot->memory.bases);
}

void slot_planned_bases(const program_t *program, const run_slot_t *slot, char **bases) {
  for (uint32_t i = 0; i < program->replicas.count; i++) {
    const replica_t *replica = &program->replicas.items[i];
    bases[i] =
        replica->is_home ? replica->home : (char *)slot->blocks[replica->memory] + replica->offset + replica->lead;
  }
}

kedge_status slot_ensure_backend(kedge_plan *plan, run_slot_t *slot, kedge_error *error) {
  if (slot->backend_slot) return KEDGE_OK;
  backend_t *backend = plan->runtime->backend;
  mutex_lock(&plan->creating_slot);
  backend_slot_t *made = slot->backend_slot;
  kedge_status status =
      made ? KEDGE_OK : backend->ops->create_slot(backend, &plan->program, &slot->memory, &made, error);
  if (status == KEDGE_ERROR_NO_MEMORY && pool_empty(&plan->runtime->pool))
    status = backend->ops->create_slot(backend, &plan->program, &slot->memory, &made, error);
  slot->backend_slot = made;
  mutex_unlock(&plan->creating_slot);
  return status;
}

void slots_create(kedge_plan *plan, int count, void *const *lent_blocks) {
  const program_t *program = &plan->program;
  task_sizes_t sizes = index_tasks(plan);
  index_steps(plan);
  plan->uses_devices = program->segments.count > 0;
  plan->root->uses_devices |= plan->uses_devices;
  size_t workers = (size_t)plan->runtime->workers.count;
  /* Bodies use the queues of the user's plan, so that a plan with many gets no more turns than any other. */
  plan->worker_queues = plan->control
                            ? plan->root->worker_queues
                            : arena_alloc_aligned(&plan->arena, (workers + 1) * sizeof(group_queue_t), CACHE_LINE);
  plan->borrows_blocks = lent_blocks != NULL;
  plan->loop_queue = plan->worker_queues + workers;
  plan->slots.items = ARENA_NEW(&plan->arena, run_slot_t, (size_t)count);
  plan->slots.count = (uint32_t)count;
  FOR_EACH (slot, plan->slots) rescues_init(&slot->rescues);
  FOR_EACH (slot, plan->slots) {
    create_memory(plan, slot, lent_blocks);
    create_tasks(plan, slot, sizes);
    if (program->guarded) {
      if (program->declared->run_shapes.count) slot->clipped = clipped_program_create(program, &plan->arena);
      slot->moved = arena_alloc(&plan->arena, program->uses.count, sizeof(void *));
      slot->sandboxes = arena_alloc(&plan->arena, program->declared->nodes.count, sizeof(void *));
      slot->ledgers = arena_alloc(&plan->arena, program->declared->nodes.count, sizeof(void *));
    }
    slot->outcomes = ARENA_NEW(&plan->arena, uint8_t, program->ops.count);
    slot->steps = arena_alloc_aligned(&plan->arena, program->steps.count * sizeof(step_state_t), CACHE_LINE);
    for (uint32_t i = 0; i < program->steps.count; i++) {
      slot->steps[i].slot = slot;
      atomic_init(&slot->steps[i].dependencies_left, step_dependencies(&program->steps.items[i]));
    }
  }
  /* The first takes the slow part, such as loading kernels, out of the first run's way. */
  if (slot_ensure_backend(plan, &plan->slots.items[0], &plan->trap.error)) trap_spring(&plan->trap);
}

void slots_destroy(kedge_plan *plan) {
  FOR_EACH (slot, plan->slots) {
    rescues_destroy(&slot->rescues);
    if (slot->backend_slot) plan->runtime->backend->ops->destroy_slot(slot->backend_slot);
    for (int memory = 0; memory < MEMORY_COUNT; memory++) {
      if (!plan->borrows_blocks || !memory_is_device((memory_id_t)memory))
        pool_give_back(&plan->runtime->pool, slot->blocks[memory]);
      pool_give_back(&plan->runtime->pool, slot->memory.tables[memory]);
    }
  }
}
