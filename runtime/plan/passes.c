/* The table of passes, and the loop that runs them. */
#include "plan/plan.h"

#include "plan/issue/issue.h"
#include "plan/lower/lower.h"
#include "plan/memory/memory.h"
#include "plan/order/order.h"
#include "plan/place/place.h"

typedef struct {
  void (*run)(planner_t *);
  pass_info_t info;
} pass_t;

static const pass_t PASSES[] = {
    {pass_lower, {"lower", .is_main = true}},
    {pass_order, {"order", .is_main = true}},
    {pass_place, {"place", .is_main = true}},
    {pass_constants, {"constants"}},
    {pass_allocate, {"allocate"}},
    {pass_move, {"move", .is_main = true}},
    {pass_pack, {"pack", .is_main = true}},
    {pass_guard, {"guard"}},
    {pass_cross_run, {"cross_run"}},
    {pass_segment, {"segment", .is_main = true}},
    {pass_batch, {"batch"}},
    {pass_launches, {"launches"}},
    {pass_priority, {"priority"}},
    {pass_lanes, {"lanes", .is_main = true}},
    {pass_steps, {"steps", .is_main = true}},
};

static void run_passes(void *context) {
  planner_t *planner = context;
  const pass_observer_t *observer = planner->observer;
  for (size_t i = 0; i < COUNT_OF(PASSES); i++) {
    PASSES[i].run(planner);
    arena_clear(&planner->scratch);
    if (observer && !observer->after_pass(observer->context, &PASSES[i].info, planner->program)) return;
  }
}

kedge_status plan_program(program_t *program, arena_t *keep, const declaration_t *declared, const machine_t *machine,
                          const pass_observer_t *observer, kedge_error *error) {
  *program = (program_t){.declared = declared, .kernels = machine->kernels};
  planner_t planner = {
      .declared = declared, .machine = machine, .program = program, .keep = keep, .observer = observer};
  trap_t *callers_trap = keep->trap;
  keep->trap = &planner.trap;
  planner.scratch.trap = &planner.trap;
  trap_call(&planner.trap, run_passes, &planner);
  keep->trap = callers_trap;
  arena_clear(&planner.scratch);
  return error_copy(error, &planner.trap.error);
}
