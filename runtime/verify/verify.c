/* Runs the checks of a program in turn. */
#include "verify/verify.h"

#include "verify/checks.h"

static void run_checks(void *context) {
  verifier_t *verifier = context;
  verify_order(verifier);
  arena_clear(&verifier->arena);
  verify_data(verifier);
  arena_clear(&verifier->arena);
  verify_alignment(&verifier->arena, verifier->program);
  verify_constants(&verifier->arena, verifier->program);
}

kedge_status verify_program_counted(const program_t *program, const declaration_t *declared, const machine_t *machine,
                                    uint64_t *work, kedge_error *error) {
  trap_t trap = {0};
  verifier_t verifier = {.arena = {.trap = &trap}, .program = program, .declared = declared, .machine = machine};
  trap_call(&trap, run_checks, &verifier);
  arena_clear(&verifier.arena);
  *work = verifier.work;
  return error_copy(error, &trap.error);
}

kedge_status verify_program(const program_t *program, const declaration_t *declared, const machine_t *machine,
                            kedge_error *error) {
  uint64_t work;
  return verify_program_counted(program, declared, machine, &work, error);
}
