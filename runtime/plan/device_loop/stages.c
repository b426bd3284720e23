/* Finds out whether a device can run a loop, and cuts its bodies into stages.
 *
 * A step's stage is the most times that the host would wait for the device on any path to it: for a mark, or for a loop
 * or a branch. So a stage is whole segments, and the host can take over before any of them. */
#include "plan/device_loop/loop_planner.h"

#include "plan/plan.h"

static label_t label_of_op(const program_t *program, const operation_t *op) {
  return op_label(program, (uint32_t)(op - program->ops.items));
}

/* What needs the host ---------------------------------------------------------------------------------------------- */

static bool reduces_into_window(const declaration_t *scope, const node_decl_t *node) {
  FOR_RANGE (i, node->uses)
    if (scope->uses.items[i].reduction && scope->uses.items[i].window) return true;
  return false;
}

static void check_node(loop_planner_t *planner, const declaration_t *scope, uint32_t index) {
  const node_decl_t *node = &scope->nodes.items[index];
  if (node_is_control(&scope->whole->nodes.items[node_number(scope, index)])) return;
  if (node->kind == NODE_CALLBACK && (node->call || node->on_skip))
    HOST_DRIVES(planner, "%s runs on the host", node_label(scope, index).text);
  if (node->kind == NODE_ENQUEUE && !node->replayable)
    HOST_DRIVES(planner, "%s is not `replayable`", node_label(scope, index).text);
  if (!declared_late_sizes(scope, index)) return;
  if (node->kind != NODE_KERNEL)
    HOST_DRIVES(planner, "%s follows an element or an iteration, which on a device only a kernel can",
                node_label(scope, index).text);
  if (reduces_into_window(scope, node))
    HOST_DRIVES(planner, "%s follows an element or an iteration, and reduces into a window",
                node_label(scope, index).text);
}

static void note_device(loop_planner_t *planner, memory_id_t memory) {
  device_loop_t *loop = planner->loop;
  if (!memory_is_device(memory) || memory == loop->device) return;
  if (loop->device != MEMORY_NONE)
    HOST_DRIVES(planner, "it uses both device %d and device %d", MIN(loop->device, memory), MAX(loop->device, memory));
  loop->device = memory;
}

static void find_device(loop_planner_t *planner, const program_t *program) {
  FOR_EACH (op, program->ops) {
    if (op->segment == NONE) continue;
    note_device(planner, op->memory);
    FOR_RANGE (i, op->uses)
      if (program->uses.items[i].replica != NONE)
        note_device(planner, use_replica(program, &program->uses.items[i])->memory);
  }
}

static void check_operations(loop_planner_t *planner, const program_t *program) {
  FOR_EACH (op, program->ops) {
    bool is_decided = op->kind == OP_JOIN || op->kind == OP_SIZES || op->kind == OP_CONTROL;
    if (op->segment == NONE && !is_decided) HOST_DRIVES(planner, "%s runs on the host", label_of_op(program, op).text);
    if (op->segment != NONE && program->launches.items[op->launch].progress != NONE)
      HOST_DRIVES(planner, "%s writes pinned memory, which with several GPUs needs a node that a CUDA loop cannot have",
                  label_of_op(program, op).text);
  }
}

static _Noreturn void refuse_late_kernel(loop_planner_t *planner, const device_body_t *body, const operation_t *op) {
  const label_t label = label_of_op(body->program, op);
  if (!body->program->declared->may_run_on_device) HOST_DRIVES(planner, "its data does not all stay on one device");
  if (!body->replay)
    HOST_DRIVES(planner, "%s follows an element or an iteration, which needs a variant: call kedge_plan_prepare",
                label.text);
  const char *why = body->replay->variants[op_node(body->program, op)->kernel].declined[VARIANT_INDIRECT].why;
  if (why)
    HOST_DRIVES(planner, "%s follows an element or an iteration, but has no indirect variant (%s)", label.text, why);
  HOST_DRIVES(
      planner,
      "%s follows an element or an iteration, but is not launched from a record: its largest grid is too large, "
      "its shared memory varies, or its blocks run together",
      label.text);
}

/* Finds the record of each indirect launch, and refuses a late kernel that has none. */
static uint32_t *find_records(loop_planner_t *planner, const device_body_t *body) {
  const program_t *program = body->program;
  const replay_t *replay = body->replay;
  uint32_t *record_of_op = arena_indices(&planner->scratch, program->ops.count);
  for (uint32_t i = 0; replay && i < replay->nodes.count; i++) {
    const replay_node_t *node = &replay->nodes.items[i];
    if (node->variant != VARIANT_INDIRECT) continue;
    size_t offset = replay->tables.items[node->table].offset + node->first_record;
    for (uint32_t j = 0; j < node->launches.count; j++)
      FOR_RANGE (member, replay_node_launch(program, replay, node, j)->members) {
        uint32_t op = program->links.items[member];
        record_of_op[op] = (uint32_t)offset;
        offset += replay->variants[op_node(program, &program->ops.items[op])->kernel].record_size;
      }
  }
  for (uint32_t op = 0; op < program->ops.count; op++)
    if (record_of_op[op] == NONE && op_is_late_kernel(program, &program->ops.items[op]))
      refuse_late_kernel(planner, body, &program->ops.items[op]);
  return record_of_op;
}

/* The checks come in the order in which their reasons are of most use. */
static void check_bodies(loop_planner_t *planner) {
  device_loop_t *loop = planner->loop;
  loop->device = MEMORY_NONE;
  FOR_EACH (body, loop->bodies)
    for (uint32_t node = 0; node < body->program->declared->nodes.count; node++)
      check_node(planner, body->program->declared, node);
  FOR_EACH (body, loop->bodies) find_device(planner, body->program);
  if (loop->device == MEMORY_NONE) HOST_DRIVES(planner, "it has no work for a device");
  FOR_EACH (body, loop->bodies) check_operations(planner, body->program);
  planner->record_of_op = arena_alloc(&planner->scratch, loop->bodies.count, sizeof(void *));
  for (uint32_t i = 0; i < loop->bodies.count; i++)
    planner->record_of_op[i] = find_records(planner, &loop->bodies.items[i]);
}

/* Stages ----------------------------------------------------------------------------------------------------------- */

static const operation_t *host_op(const program_t *program, const step_t *step) {
  return step->kind == STEP_HOST ? &program->ops.items[step->target] : NULL;
}

static bool is_test(const program_t *program, const step_t *step) {
  return host_op(program, step) && op_is_loop_test(program, host_op(program, step));
}

/* Sets each step's stage, and returns how many stages there are. */
static uint32_t number_stages(loop_planner_t *planner, device_body_t *body) {
  const program_t *program = body->program;
  const step_t *steps = program->steps.items;
  uint32_t *stage_of = ARENA_NEW(planner->keep, uint32_t, program->steps.count), last = 0;
  uint32_t *needs_met = ARENA_NEW(&planner->scratch, uint32_t, program->steps.count);
  indices_t ready = {0};
  for (uint32_t i = 0; i < program->steps.count; i++)
    if (!steps[i].needs) ARRAY_PUSH(&planner->scratch, ready, i);
  for (uint32_t position = 0; position < ready.count; position++) {
    const uint32_t index = ready.items[position];
    const operation_t *op = host_op(program, &steps[index]);
    bool waits_for_device = steps[index].kind == STEP_MARK || (op && op->kind == OP_CONTROL);
    if (!is_test(program, &steps[index])) last = MAX(last, stage_of[index]);
    FOR_RANGE (i, steps[index].next) {
      uint32_t next = program->links.items[i];
      if (is_test(program, &steps[index]) && !is_test(program, &steps[next]))
        HOST_DRIVES(planner, "work at the end of its body reuses the memory that its condition is read from");
      stage_of[next] = MAX(stage_of[next], stage_of[index] + waits_for_device);
      needs_met[next]++;
      if (needs_met[next] == steps[next].needs) ARRAY_PUSH(&planner->scratch, ready, next);
    }
  }
  for (uint32_t i = 0; i < program->steps.count; i++)
    if (is_test(program, &steps[i])) stage_of[i] = last + 1;
  body->stage_of_step = stage_of;
  return last + 1;
}

typedef struct {
  indices_t sizes, segments, inner;
} stage_lists_t;

static range_t add_links(loop_planner_t *planner, indices_t items) {
  const range_t range = {planner->loop->links.count, items.count};
  FOR_EACH (item, items) ARRAY_PUSH(planner->keep, planner->loop->links, *item);
  return range;
}

static void list_stages(loop_planner_t *planner, uint32_t index) {
  device_loop_t *loop = planner->loop;
  device_body_t *body = &loop->bodies.items[index];
  const program_t *program = body->program;
  body->stages = (range_t){loop->stages.count, number_stages(planner, body)};
  stage_lists_t *lists = ARENA_NEW(&planner->scratch, stage_lists_t, body->stages.count);
  for (uint32_t i = 0; i < program->steps.count; i++) {
    const step_t *step = &program->steps.items[i];
    const operation_t *op = host_op(program, step);
    if (step->kind == STEP_SEGMENT) ARRAY_PUSH(&planner->scratch, lists[body->stage_of_step[i]].segments, step->target);
    if (op && op->kind == OP_SIZES && !is_test(program, step))
      ARRAY_PUSH(&planner->scratch, lists[body->stage_of_step[i]].sizes, step->target);
  }
  body->inner_of_op = arena_indices(planner->keep, program->ops.count);
  for (uint32_t inner = index + 1; inner < body->end; inner = loop->bodies.items[inner].end) {
    uint32_t op = loop->bodies.items[inner].control_op;
    body->inner_of_op[op] = MIN(body->inner_of_op[op], inner);
    ARRAY_PUSH(&planner->scratch, lists[body->stage_of_step[program->ops.items[op].step]].inner, inner);
  }
  for (const stage_lists_t *list = lists; list < lists + body->stages.count; list++) {
    stage_t stage = {.decision = NONE, .handle = NONE};
    stage.sizes = add_links(planner, list->sizes);
    stage.segments = add_links(planner, list->segments);
    stage.inner = add_links(planner, list->inner);
    ARRAY_PUSH(planner->keep, loop->stages, stage);
  }
}

static void plan_loop(void *context) {
  loop_planner_t *planner = context;
  check_bodies(planner);
  for (uint32_t i = 0; i < planner->loop->bodies.count; i++) {
    list_stages(planner, i);
    device_body_t *body = &planner->loop->bodies.items[i];
    body->copies = body->replay && body->stages.count == 1 ? MAX(body->replay->copies, 1) : 1;
  }
  write_decisions(planner);
}

kedge_status plan_device_loop(device_loop_t *loop, arena_t *keep, kedge_error *error) {
  loop_planner_t planner = {.loop = loop, .keep = keep};
  trap_t *callers_trap = keep->trap;
  keep->trap = &planner.trap;
  planner.scratch.trap = &planner.trap;
  trap_call(&planner.trap, plan_loop, &planner);
  keep->trap = callers_trap;
  arena_clear(&planner.scratch);
  return error_copy(error, &planner.trap.error);
}
