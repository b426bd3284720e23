#include "exec/describe.h"

#include "base/desc.h"
#include "exec/device_loop.h"
#include "exec/prepare.h"
#include "plan/plan.h"

static void count_copy(kedge_plan_info *info, const program_t *program, const operation_t *op) {
  memory_id_t from = use_replica(program, op_use(program, op, 0))->memory,
              to = use_replica(program, op_use(program, op, 1))->memory;
  size_t bytes = use_bytes(program, op_use(program, op, 0));
  if (op_is_transfer(op)) info->transfers++;
  if (!memory_is_device(from) && memory_is_device(to)) info->bytes_to_device += bytes;
  else if (memory_is_device(from) && !memory_is_device(to)) info->bytes_to_host += bytes;
  else if (memory_is_device(from) && from != to) info->bytes_between_devices += bytes;
}

void describe_program(kedge_plan_info *info, const program_t *program) {
  info->segments += program->segments.count;
  FOR_EACH (op, program->ops)
    if (op->kind == OP_COPY) count_copy(info, program, op);
  FOR_EACH (launch, program->launches)
    if (op_info(launch_op(program, launch))->counts_as_launch) info->launches++;
  FOR_EACH (edge, program->edges)
    if (edge->reason == REASON_MEMORY) info->memory_edges++;
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING deep */
static void add_memory(const kedge_plan *plan, size_t bytes[MEMORY_COUNT]) {
  const program_t *program = &plan->program;
  const replay_t *replay = preparation_replay(plan);
  for (int memory = 0; memory < MEMORY_COUNT; memory++) {
    size_t of_slot = program->block_sizes[memory];
    if (memory_is_device((memory_id_t)memory)) {
      if (plan->borrows_blocks) of_slot = 0;
      of_slot += program->table_sizes[memory] + (replay ? replay->table_sizes[memory] : 0);
    }
    bytes[memory] += of_slot * plan->slots.count;
  }
  for (size_t i = 0; plan->control && i < COUNT_OF(plan->control->launchers); i++) {
    const loop_launcher_t *launcher = plan->control->launchers[i];
    if (launcher && launcher->device_cells)
      bytes[launcher->planned.device] += launcher->planned.cells.count * sizeof(uint64_t);
  }
  FOR_EACH (copy, program->constant_copies) bytes[program->replicas.items[copy->replica].memory] += copy->new_bytes;
  FOR_EACH (slot, plan->slots)
    FOR_EACH (body, slot->bodies) add_memory(*body, bytes);
}

size_t describe_device_memory(const kedge_plan *plan, const size_t *more) {
  size_t bytes[MEMORY_COUNT] = {0}, most = 0;
  add_memory(plan, bytes);
  for (int device = 0; device < MAX_DEVICES; device++) most = MAX(most, bytes[device] + (more ? more[device] : 0));
  return most;
}

/* Every slot has the same bodies, so those of the first stand for all. */
static void add_work(const kedge_plan *plan, kedge_plan_info *info) { /* NOLINT(misc-no-recursion): likewise */
  info->launches += preparation_replay(plan) ? plan->preparation->launch_count : plan->info.launches;
  info->transfers += plan->info.transfers;
  info->segments += plan->info.segments;
  info->memory_edges += plan->info.memory_edges;
  info->bytes_to_device += plan->info.bytes_to_device;
  info->bytes_to_host += plan->info.bytes_to_host;
  info->bytes_between_devices += plan->info.bytes_between_devices;
  FOR_EACH (body, plan->slots.items[0].bodies) add_work(*body, info);
}

void kedge_plan_describe(const kedge_plan *plan, kedge_plan_info *info_out) {
  kedge_plan_info info = {0};
  if (plan) {
    size_t bytes[MEMORY_COUNT] = {0};
    add_memory(plan, bytes);
    add_work(plan, &info);
    info.nodes = plan->declared->nodes.count;
    info.device_memory = describe_device_memory(plan, NULL);
    info.host_memory = bytes[MEMORY_PINNED] + bytes[MEMORY_PAGEABLE];
    info.segments_streamed = atomic_load(&((kedge_plan *)plan)->segments_streamed);
    info.segments_replayed = atomic_load(&((kedge_plan *)plan)->segments_replayed);
  }
  desc_write(info_out, &info, DESC_TYPE(kedge_plan_info), NULL);
}

kedge_status kedge_plan_predict(const kedge_plan *plan, double *microseconds, kedge_error *error) {
  if (!plan || !microseconds)
    return error_set(error, KEDGE_ERROR_INVALID, "kedge_plan_predict: its %s is NULL", plan ? "result" : "plan");
  *microseconds = 0;
  if (plan->declared->controls.count)
    return error_set(
        error, KEDGE_ERROR_UNSUPPORTED,
        "kedge_plan_predict: the plan has a loop or a branch, which only a run decides: predict a plan of its body");
  kedge_status status = plan_predict(&plan->program, &plan->runtime->backend->machine, microseconds, error);
  return status ? status : error_clear(error);
}
