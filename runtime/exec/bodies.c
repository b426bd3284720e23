#include "exec/bodies.h"

#include "exec/device_loop.h"
#include "verify/verify.h"

/* What the bodies of one slot of the user's plan share. */
typedef struct {
  const scopes_t *scopes;
  lending_t lending;
  scope_request_t *root_request;
  size_t room[MEMORY_COUNT]; /* the bytes that they may still allocate; those of the host are under MEMORY_PINNED */
  bool is_first_slot;
} family_t;

typedef struct {
  family_t *family;
  kedge_plan *around, *plan;
  scope_request_t request;
} body_builder_t;

static void create_controls(family_t *, kedge_plan *, run_slot_t *);

/* Memory ----------------------------------------------------------------------------------------------------------- */

static void take_room(size_t *room, size_t bytes) { *room -= MIN(*room, bytes); }

static void take_room_of_slot(family_t *family, const kedge_plan *plan) {
  const program_t *program = &plan->program;
  for (int device = 0; !plan->borrows_blocks && device < MAX_DEVICES; device++)
    take_room(&family->room[device], program->block_sizes[device] + program->table_sizes[device]);
  take_room(&family->room[MEMORY_PINNED], program->block_sizes[MEMORY_PINNED] + program->block_sizes[MEMORY_PAGEABLE]);
}

/* Each slot gets an equal share of what the copies of constants leave. */
static void find_room(family_t *family, const kedge_plan *root) {
  const machine_t *machine = &family->root_request->machine;
  for (int device = 0; device < machine->device_count; device++)
    family->room[device] = machine->devices[device].memory_limit;
  family->room[MEMORY_PINNED] = machine->host_memory_limit;
  FOR_EACH (copy, root->program.constant_copies)
    take_room(&family->room[root->program.replicas.items[copy->replica].memory], copy->new_bytes);
  for (int memory = 0; memory < MEMORY_COUNT; memory++) family->room[memory] /= root->slots.count;
  take_room_of_slot(family, root);
}

/* Where a use of the loop or branch lies before any run has bound or shifted a replica. */
static region_t planned_region(const body_builder_t *builder, const view_use_t *use) {
  const run_inputs_t inputs = {.bases = builder->plan->control->step->slot->memory.bases};
  return use_region(&builder->around->program, use, &inputs);
}

static void set_limits(body_builder_t *builder, void *workspaces[MAX_DEVICES]) {
  const family_t *family = builder->family;
  const program_t *around = &builder->around->program;
  machine_t *machine = &builder->request.machine;
  machine->no_tables = family->lending != LENDING_ALL;
  for (int device = 0; device < machine->device_count; device++) {
    device_facts_t *facts = &machine->devices[device];
    facts->memory_limit = machine->no_tables ? 0 : family->room[device];
    facts->headroom = MIN(facts->headroom / (size_t)machine->max_in_flight, facts->memory_limit);
  }
  FOR_RANGE (i, around->ops.items[builder->request.control_op].uses) {
    const view_use_t *use = &around->uses.items[i];
    if (!use_buffer(around, use)->is_workspace || use->replica == NONE) continue;
    workspaces[use->memory] = planned_region(builder, use).data;
    machine->devices[use->memory].memory_limit = use_bytes(around, use);
  }
  if (machine->host_memory_limit) machine->host_memory_limit = MAX(family->room[MEMORY_PINNED], 1);
  machine->body_copies = machine->max_in_flight;
  machine->max_in_flight = 1;
}

/* Loans ------------------------------------------------------------------------------------------------------------ */

static const view_use_t *lender_of(const body_builder_t *builder, const loan_t *loan) {
  const program_t *around = &builder->around->program;
  return op_use(around, &around->ops.items[builder->request.control_op], loan->lender);
}

static const loan_facts_t *find_loans(const body_builder_t *builder) {
  const declaration_t *scope = builder->request.scope;
  loan_facts_t *loans = ARENA_NEW(&builder->plan->arena, loan_facts_t, scope->loans.count);
  for (uint32_t i = 0; i < scope->loans.count; i++) {
    const view_use_t *lender = lender_of(builder, &scope->loans.items[i]);
    const replica_t *replica = use_replica(&builder->around->program, lender);
    bool varies = replica->shifts || (replica->is_home && !replica->home);
    loans[i] = (loan_facts_t){varies ? NULL : planned_region(builder, lender).data, replica->pitch, replica->memory};
  }
  return loans;
}

/* The loans of a buffer are its homes, in their order. */
static void list_bound_loans(const body_builder_t *builder, bound_loans_t *bound) {
  const declaration_t *scope = builder->request.scope;
  uint32_t home = NONE;
  for (uint32_t i = 0; i < scope->loans.count; i++) {
    const loan_t *loan = &scope->loans.items[i];
    home = i && loan[-1].buffer == loan->buffer ? home + 1 : builder->plan->program.homes[loan->buffer].first;
    if (!builder->request.machine.loans[i].base)
      ARRAY_PUSH(&builder->plan->arena, *bound, (bound_loan_t){lender_of(builder, loan), home});
  }
}

/* Plans ------------------------------------------------------------------------------------------------------------ */

static void build_body(void *context) {
  body_builder_t *builder = context;
  kedge_plan *plan = builder->plan;
  control_t *control = plan->control;
  void *workspaces[MAX_DEVICES] = {0};
  set_limits(builder, workspaces);
  builder->request.machine.loans = find_loans(builder);
  plan->program = plan_compile(plan, &builder->request);
  list_bound_loans(builder, &control->bound_loans[control->bodies[0] == plan ? 0 : 1]);
  slots_create(plan, 1, builder->request.machine.no_tables ? workspaces : NULL);
  take_room_of_slot(builder->family, plan);
  create_controls(builder->family, plan, &plan->slots.items[0]);
  run_reserve(plan);
}

static void create_body(family_t *family, kedge_plan *around, control_t *control, size_t which) {
  run_slot_t *slot = control->step->slot;
  ARRAY_RESERVE(&around->arena, slot->bodies, slot->bodies.count + 1); /* so that the push cannot fail, and leak */
  kedge_plan *plan = plan_new(around->runtime);
  if (!plan) trap_fail(&around->trap, KEDGE_ERROR_NO_MEMORY, "out of memory");
  ARRAY_PUSH(&around->arena, slot->bodies, plan);
  control->bodies[which] = plan;
  plan->root = around->root;
  plan->control = control;
  plan->declared = around->declared;
  plan->kernels = around->kernels;
  plan->borrows_kernels = true;
  plan->memory_limit = around->memory_limit;
  plan->host_memory_limit = around->host_memory_limit;
  plan->replays = around->replays;

  body_builder_t builder = {family, around, plan};
  builder.request = (scope_request_t){.scope = family->scopes->bodies[control->declared->bodies[which]],
                                      .machine = family->root_request->machine,
                                      .around = &around->program,
                                      .control_op = control->op,
                                      .users = family->root_request->users,
                                      .is_dumped = family->is_first_slot};
  builder.request.machine.homes = NULL;
  builder.request.machine.constant_copies = NULL;
  if (!trap_call(&plan->trap, build_body, &builder)) return;
  arena_clear(&builder.request.unguarded);
  family->root_request->over_limit |= builder.request.over_limit;
  around->trap.error = plan->trap.error;
  trap_spring(&around->trap);
}

static void create_controls(family_t *family, kedge_plan *plan, run_slot_t *slot) {
  const program_t *program = &plan->program;
  if (slot == plan->slots.items)
    for (uint32_t op = 0; op < program->lowered_count; op++)
      if (program->ops.items[op].kind == OP_CONTROL) ARRAY_PUSH(&plan->arena, plan->control_ops, op);
  slot->controls = ARENA_NEW(&plan->arena, control_t, plan->control_ops.count);
  for (uint32_t i = 0; i < plan->control_ops.count; i++) {
    control_t *control = &slot->controls[i];
    control->op = plan->control_ops.items[i];
    const operation_t *op = &program->ops.items[control->op];
    control->step = &slot->steps[op->step];
    control->declared = &plan->declared->controls.items[op_node(program, op)->control];
    for (size_t which = 0; which < COUNT_OF(control->bodies) && control->declared->bodies[which] != NONE; which++)
      create_body(family, plan, control, which);
  }
}

static void create_launchers(const kedge_plan *plan) { /* NOLINT(misc-no-recursion): MAX_NESTING deep */
  FOR_EACH (slot, plan->slots)
    FOR_EACH (body, slot->bodies) {
      create_launchers(*body);
      if (device_loop_create((*body)->control, &plan->root->trap.error)) trap_spring(&plan->root->trap);
    }
}

/* Launchers come last, since the bodies can do without them if memory is short. */
void bodies_create(kedge_plan *plan, const scopes_t *scopes, lending_t lending, scope_request_t *request) {
  if (plan->runtime->verify) request->users = verify_find_users(plan->declared, &plan->arena);
  FOR_EACH (slot, plan->slots) {
    family_t family = {scopes, lending, request, .is_first_slot = slot == plan->slots.items};
    find_room(&family, plan);
    create_controls(&family, plan, slot);
  }
  create_launchers(plan);
}
