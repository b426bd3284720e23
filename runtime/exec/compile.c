/* Has the planner make the program of one plan, and tries again where a refusal has a remedy, or a path between devices
 * has failed. */
#include "exec/describe.h"
#include "exec/explain.h"
#include "exec/peer_paths.h"
#include "plan/plan.h"
#include "verify/verify.h"

static void must(kedge_plan *plan, kedge_status status) {
  if (status) trap_spring(&plan->trap);
}

static bool dump_main_pass(void *context, const pass_info_t *pass, const program_t *program) {
  const kedge_plan *plan = context;
  if (pass->is_main) env_files_add_pass(&plan->runtime->env_files, plan->dump_number, pass->name, program);
  return true;
}

/* The planner blames a node for a memory that is full, but not for an allocation of its own that failed. */
static bool is_over_limit(const kedge_error *refusal) {
  return refusal->status == KEDGE_ERROR_NO_MEMORY && refusal->node.graph;
}

/* New copies of constants may be what left no room for the rest. Returns whether to plan again without them. */
static bool let_constants_stream(machine_t *machine, const program_t *refused) {
  if (!program_adds_copies(refused)) return false;
  machine->no_new_copies = true;
  return true;
}

/* Kernels that use a variable go to the first device. If their data does not fit there, they may go where any other
 * kernel would, since the program may well have set the variable on every device. Returns whether to plan again. The
 * nodes of a scope have their places already. */
static bool let_kernels_leave_first_device(const kedge_plan *plan, const scope_request_t *request) {
  if (request->machine.device_count == 1 || request->scope->whole) return false;
  bool found = false;
  FOR_EACH (kernel, plan->kernels) {
    if (kernel->variable) found = true;
    kernel->variable = NULL;
  }
  return found;
}

/* Check mode plans twice, and KEDGE_DUMP shows only the program that will run. */
static void make_program(kedge_plan *plan, scope_request_t *request, program_t *program) {
  bool will_run = request->machine.guards == plan->runtime->check;
  if (will_run && request->is_dumped) plan->dump_number = explain_begin_dump(plan);
  const pass_observer_t observer = {dump_main_pass, plan};
  kedge_status status;
  bool plans_again;
  do {
    peer_paths_update(plan->runtime, &request->machine);
    status = plan_program(program, will_run ? &plan->arena : &request->unguarded, request->scope, &request->machine,
                          plan->dump_number ? &observer : NULL, &plan->trap.error);
    request->over_limit = status && is_over_limit(&plan->trap.error);
    if (request->over_limit)
      plans_again = let_constants_stream(&request->machine, program) || let_kernels_leave_first_device(plan, request);
    else plans_again = !status && !peer_paths_open_for(plan->runtime, program);
  } while (plans_again);
  must(plan, status);
}

static void make_and_verify(kedge_plan *plan, scope_request_t *request, program_t *program) {
  make_program(plan, request, program);
  if (!plan->runtime->verify) return;
  must(plan, verify_program(program, request->scope, &request->machine, &plan->trap.error));
  if (request->around)
    must(plan, verify_body(request->around, request->control_op, program, request->users, &plan->trap.error));
}

program_t plan_compile(kedge_plan *plan, scope_request_t *request) {
  kedge_runtime *runtime = plan->runtime;
  program_t made;
  request->machine.guards = false;
  make_and_verify(plan, request, &made);
  /* What is described is the program that runs when check mode is off. */
  describe_program(&plan->info, &made);
  arena_clear(&request->unguarded);
  request->machine.guards = runtime->check;
  if (runtime->check) make_and_verify(plan, request, &made);
  must(plan, kernels_allow_launches(runtime->backend, &made, &plan->trap.error));
  return made;
}
