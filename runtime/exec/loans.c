/* Gives a body the addresses of those loans that differ from run to run. */
#include "exec/control.h"

kedge_status control_lend(const control_t *control, const kedge_plan *body, const kedge_run *around,
                          kedge_error *error) {
  const program_t *program = &body->program;
  const run_slot_t *slot = &body->slots.items[0];
  const run_inputs_t inputs = run_inputs_of(around);
  FOR_EACH (loan, control->bound_loans[control->bodies[0] == body ? 0 : 1]) {
    slot->memory.bases[loan->home] = use_region(&around->plan->program, loan->lender, &inputs).data;
    slot->allocations[loan->home] = inputs.allocations[loan->lender->replica];
  }
  kedge_status status = KEDGE_OK;
  for (uint32_t i = 0; program->cramped && i < program->shifting.count && !status; i++) {
    const shifting_replica_t *shifting = &program->shifting.items[i];
    status = shifting_check_room(program, shifting, slot->memory.bases[shifting->home], error);
  }
  return status;
}
