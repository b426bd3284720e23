#include "exec/device_loop.h"

#include "backend/tuning.h"
#include "exec/describe.h"
#include "exec/prepare.h"
#include "exec/task.h"
#include "plan/plan.h"
#include "verify/verify.h"

#include <stdlib.h>

/* Making ----------------------------------------------------------------------------------------------------------- */

static void must(loop_launcher_t *launcher, kedge_status status) {
  if (status) trap_spring(&launcher->trap);
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING deep */
static void list_bodies(loop_launcher_t *launcher, kedge_plan *plan, uint32_t around) {
  const control_t *control = plan->control;
  const device_body_t body = {.program = &plan->program,
                              .replay = preparation_replay(plan),
                              .index = control->declared->bodies[control->bodies[0] == plan ? 0 : 1],
                              .around = around,
                              .control_op = control->op};
  uint32_t index = ARRAY_PUSH(&launcher->arena, launcher->planned.bodies, body);
  ARRAY_PUSH(&launcher->arena, launcher->plans, plan);
  FOR_EACH (inner, plan->slots.items[0].bodies) list_bodies(launcher, *inner, index);
  launcher->planned.bodies.items[index].end = launcher->planned.bodies.count;
}

typedef struct {
  loop_launcher_t *launcher;
  kedge_plan *body;
} maker_t;

static void make_launcher(void *context) {
  const maker_t *maker = context;
  loop_launcher_t *launcher = maker->launcher;
  const kedge_plan *root = maker->body->root;
  kedge_runtime *runtime = root->runtime;
  device_loop_t *planned = &launcher->planned;
  kedge_error *error = &launcher->trap.error;
  list_bodies(launcher, maker->body, NONE);
  must(launcher, plan_device_loop(planned, &launcher->arena, error));
  if (runtime->verify) must(launcher, verify_device_loop(planned, error));

  size_t more[MAX_DEVICES] = {0}, bytes = planned->cells.count * sizeof(uint64_t);
  more[planned->device] = bytes;
  if (root->memory_limit && describe_device_memory(root, more) > root->memory_limit)
    trap_fail(&launcher->trap, KEDGE_ERROR_NO_MEMORY, "the memory limit leaves no room for its %zu bytes of state",
              bytes);
  must(launcher, pool_take(&runtime->pool, MEMORY_PINNED, bytes, (void **)&launcher->cells, error));
  must(launcher, pool_take(&runtime->pool, planned->device, bytes, &launcher->device_cells, error));
  launcher->requests = ARENA_NEW(&launcher->arena, body_request_t, planned->bodies.count);
  launcher->stand_ins = ARENA_NEW(&launcher->arena, kedge_run, planned->bodies.count);
  must(launcher, runtime->backend->ops->create_loop(runtime->backend, planned, launcher->cells, launcher->device_cells,
                                                    &launcher->backend_loop, error));
}

kedge_status device_loop_create(control_t *control, kedge_error *error) {
  kedge_plan *body = control->bodies[0];
  loop_launcher_t *_Atomic *place = &control->launchers[preparation_replay(body) ? 1 : 0];
  if (control->declared->count == NONE || !body->replays || !body->runtime->backend->machine.has_conditionals || *place)
    return KEDGE_OK;
  loop_launcher_t *launcher = calloc(1, sizeof *launcher);
  if (!launcher) return KEDGE_OK;
  launcher->arena.trap = &launcher->trap;
  kedge_status status = trap_call(&launcher->trap, make_launcher, &(maker_t){launcher, body});
  *place = launcher;
  return status == KEDGE_ERROR_CHECK ? error_copy(error, &launcher->trap.error) : KEDGE_OK;
}

void device_loop_free(loop_launcher_t *optional, kedge_runtime *runtime) {
  if (!optional) return;
  if (optional->backend_loop) runtime->backend->ops->destroy_loop(optional->backend_loop);
  pool_give_back(&runtime->pool, optional->cells);
  pool_give_back(&runtime->pool, optional->device_cells);
  arena_clear(&optional->arena);
  free(optional);
}

/* Choosing --------------------------------------------------------------------------------------------------------- */

static loop_launcher_t *latest_launcher(const control_t *control) {
  loop_launcher_t *prepared = control->launchers[1];
  return prepared ? prepared : control->launchers[0];
}

bool device_loop_is_possible(const control_t *control) {
  const loop_launcher_t *launcher = latest_launcher(control);
  return launcher && !launcher->trap.error.status && !control_run(control)->root->timeline;
}

/* If the host can queue all that is left at once, that costs less than the trip of the cells. */
loop_launcher_t *device_loop_choose(const control_t *control, size_t iteration) {
  loop_launcher_t *launcher = latest_launcher(control);
  if (!device_loop_is_possible(control) || launcher->turns_to_wait) return NULL;
  size_t fewest = control->bodies[0]->program.has_host_work ? 2 : MOST_RUNS_IN_SLOT + 1;
  return iteration < control->count && control->count - iteration >= fewest ? launcher : NULL;
}

void device_loop_begin_turn(const control_t *control) {
  loop_launcher_t *launcher = latest_launcher(control);
  if (launcher && launcher->turns_to_wait) launcher->turns_to_wait--;
}

/* The caller holds the runtime's lock. */
static const char *find_host_reason(const control_t *control, const kedge_run *root) {
  const kedge_plan *body = control->bodies[0];
  const loop_launcher_t *launcher = latest_launcher(control);
  if (!body->runtime->backend->machine.has_conditionals) return "only the CUDA backend runs loops on its devices";
  if (body->runtime->check) return "check mode is on";
  if (!body->replays) return "the plan has `no_replay`";
  if (control->declared->count == NONE) return "it is in no loop that a device ran";
  if (!launcher) return "memory ran out";
  if (launcher->trap.error.status) return launcher->trap.error.message;
  if (root->timeline) return "the run was traced; a device runs it in other runs";
  return launcher->failure.status ? launcher->failure.message : "it had too few iterations for a CUDA loop to pay";
}

/* A device that runs a body decides the loops and branches in it, even if it enters none of theirs. */
void device_loop_explain(const control_t *control, const kedge_run *root, kedge_error *reason) {
  uint32_t body = control->declared->bodies[0], around = root->plan->declared->bodies.items[body].parent;
  error_clear(reason);
  if (root->device_iterations[body] || (around != NONE && root->device_iterations[around])) return;
  mutex_lock(&root->plan->runtime->lock);
  error_set(reason, KEDGE_ERROR_UNSUPPORTED, "%s", find_host_reason(control, root));
  mutex_unlock(&root->plan->runtime->lock);
}

/* Launching -------------------------------------------------------------------------------------------------------- */

/* A node of a CUDA Graph cannot be empty, and a batch's table has the planned addresses. */
static kedge_status check_replayable(const program_t *program, const run_inputs_t *inputs, kedge_error *error) {
  FOR_EACH (launch, program->launches) {
    const operation_t *op = launch_op(program, launch);
    const char *why = NULL;
    if (launch->shifts && inputs->shifted) why = "is in a batch whose data a binding's alignment has moved";
    if (launch->varies && !op_is_late_kernel(program, op) && op_is_empty(program, op, inputs))
      why = "is empty in this run";
    if (why)
      return error_set(error, KEDGE_ERROR_UNSUPPORTED, "%s %s",
                       op_label(program, launch_member(program, launch, 0)).text, why);
  }
  return KEDGE_OK;
}

/* The host then drives the loop, and calls the node again in its turn. */
static void ignore_failure(void *run, uint32_t op, const kedge_error *error) {
  (void)run;
  (void)op;
  (void)error;
}

static kedge_status make_request(loop_launcher_t *launcher, uint32_t index, const kedge_run *run, kedge_error *error) {
  kedge_plan *plan = launcher->plans.items[index];
  const device_body_t *body = &launcher->planned.bodies.items[index];
  run_slot_t *slot = &plan->slots.items[0];
  kedge_run *stand_in = &launcher->stand_ins[index];
  stand_in->plan = plan;
  stand_in->slot = slot;
  run_inherit(stand_in, run);
  if (index && control_lend(plan->control, plan, &launcher->stand_ins[body->around], error))
    return KEDGE_ERROR_UNSUPPORTED;
  if (plan->program.shifting.count) slot->shifted = replicas_shift(&plan->program, slot->blocks, slot->memory.bases);
  launcher->requests[index] = (body_request_t){slot->backend_slot,
                                               {.replay = true,
                                                .prepared = body->replay ? preparation_for_slot(plan, slot) : NULL,
                                                .inputs = run_inputs_of(stand_in),
                                                .fixed_allocations = run->fixed_allocations,
                                                .run = stand_in,
                                                .fail = ignore_failure,
                                                .enqueue = task_enqueue}};
  return check_replayable(&plan->program, &launcher->requests[index].request.inputs, error);
}

static uint64_t cell_value(const loop_launcher_t *launcher, const cell_t *cell) {
  const program_t *program = launcher->planned.bodies.items[cell->body].program;
  const declaration_t *scope = program->declared;
  const run_inputs_t *inputs = &launcher->requests[cell->body].request.inputs;
  switch (cell->kind) {
  case CELL_CONSTANT: return cell->number;
  case CELL_SIZE: return inputs->sizes[cell->index];
  case CELL_PITCH: return use_pitch(program, &program->uses.items[cell->index], inputs->sizes);
  case CELL_THAN:
    return condition_number(scope, &scope->controls.items[cell->index].condition, (kedge_type)cell->number,
                            inputs->params)
        .unsigned_integer;
  case CELL_ADDRESS: break;
  default: return 0;
  }
  view_use_t bounds = program->uses.items[cell->index];
  bounds.window = 0;
  return (uintptr_t)use_region(program, &bounds, inputs).data;
}

/* After each failure in a row, the host drives the loop for twice as many of its turns. */
static void back_off(loop_launcher_t *launcher, kedge_runtime *runtime, const kedge_error *reason) {
  launcher->turns_to_wait = 1U << launcher->failures;
  launcher->failures = MIN(launcher->failures + 1, MOST_BACKOFF_DOUBLINGS);
  mutex_lock(&runtime->lock);
  launcher->failure = *reason;
  launcher->failure.status = KEDGE_ERROR_UNSUPPORTED;
  mutex_unlock(&runtime->lock);
}

kedge_status device_loop_launch(const control_t *control, loop_launcher_t *launcher, backend_event_t **fence,
                                kedge_error *error) {
  const kedge_run *run = control_run(control);
  kedge_runtime *runtime = run->plan->runtime;
  const device_loop_t *planned = &launcher->planned;
  kedge_status status = KEDGE_OK;
  for (uint32_t i = 0; i < planned->bodies.count && !status; i++) status = make_request(launcher, i, run, error);
  if (!status) {
    for (uint32_t i = 0; i < planned->cells.count; i++)
      if (planned->cells.items[i].kind < CELL_RECORD)
        launcher->cells[i] = cell_value(launcher, &planned->cells.items[i]);
    launcher->cells[planned->bodies.items[0].count] = control->count;
    launcher->cells[planned->bodies.items[0].iteration] = control->begun;
    status = runtime->backend->ops->launch_loop(launcher->backend_loop, launcher->requests, fence, error);
  }
  if (status == KEDGE_ERROR_UNSUPPORTED) back_off(launcher, runtime, error);
  if (status) return status;
  launcher->failures = 0;
  atomic_fetch_add_explicit(&run->plan->root->segments_replayed, 1, memory_order_relaxed);
  return KEDGE_OK;
}

/* Taking over ------------------------------------------------------------------------------------------------------ */

void device_loop_collect(control_t *control, const loop_launcher_t *launcher) {
  const device_loop_t *planned = &launcher->planned;
  kedge_run *root = control_run(control)->root;
  for (uint32_t i = 0; i < planned->bodies.count; i++) {
    const device_body_t *body = &planned->bodies.items[i];
    root->iterations[body->index] += launcher->cells[body->begun];
    root->device_iterations[body->index] += launcher->cells[body->begun];
    root->plan->runtime->backend->ops->flush_output(launcher->requests[i].slot);
  }
  control->begun = launcher->cells[planned->bodies.items[0].iteration] + 1;
  if (!launcher->cells[planned->has_stopped]) return;
  control->resumed = (resumption_t){launcher, 0};
  for (uint32_t i = 0; i < planned->cells.count; i++)
    if (planned->cells.items[i].kind == CELL_LATE_SIZE) root->sizes[planned->cells.items[i].index] = launcher->cells[i];
}

/* Returns the body of a loop or a branch that has handed back, or has one within it that has. Otherwise returns NONE.
 */
static uint32_t find_unfinished(resumption_t around, uint32_t op) {
  const device_body_t *bodies = around.launcher->planned.bodies.items;
  for (uint32_t index = bodies[around.body].inner_of_op[op];
       index < bodies[around.body].end && bodies[index].control_op == op; index = bodies[index].end)
    for (uint32_t within = index; within < bodies[index].end; within++)
      if (around.launcher->cells[bodies[within].stopped_at]) return index;
  return NONE;
}

bool device_loop_did_step(const kedge_run *run, uint32_t index) {
  const loop_launcher_t *launcher = run->resumed.launcher;
  const device_body_t *body = &launcher->planned.bodies.items[run->resumed.body];
  uint64_t stopped_at = launcher->cells[body->stopped_at];
  if (stopped_at && body->stage_of_step[index] >= stopped_at - 1) return false;
  const step_t *step = &body->program->steps.items[index];
  return step->kind != STEP_HOST || find_unfinished(run->resumed, step->target) == NONE;
}

uint32_t device_loop_resume_control(const kedge_run *run, control_t *control) {
  const loop_launcher_t *launcher = run->resumed.launcher;
  uint32_t index = launcher ? find_unfinished(run->resumed, control->op) : NONE;
  if (index == NONE) return NONE;
  const device_body_t *body = &launcher->planned.bodies.items[index];
  control->resumed = (resumption_t){launcher, index};
  control->count = device_body_is_loop(body) ? launcher->cells[body->count] : 1;
  control->begun = launcher->cells[body->iteration] + 1;
  return body->index == control->declared->bodies[0] ? 0 : 1;
}
