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
    {pass_evict, {"evict"}},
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

/* Returns when the program is finished, when the observer has seen enough, or when a pass wants to start over. */
static void run_passes(planner_t *planner) {
  const pass_observer_t *observer = planner->observer;
  for (size_t i = 0; i < COUNT_OF(PASSES); i++) {
    PASSES[i].run(planner);
    arena_clear(&planner->scratch);
    if (planner->starts_over) return;
    if (observer && !observer->after_pass(observer->context, &PASSES[i].info, planner->program)) return;
  }
}

static void make_attempts(void *context) {
  planner_t *planner = context;
  const machine_t *machine = planner->machine; /* The constants pass replaces it. */
  do {
    arena_clear(planner->keep);
    planner->machine = machine;
    *planner->program =
        (program_t){.declared = planner->declared,
                    .kernels = planner->machine->kernels,
                    .runs_overlap = planner->machine->max_in_flight > 1 || planner->machine->body_copies > 1};
    planner->starts_over = false;
    run_passes(planner);
  } while (planner->starts_over);
}

kedge_status plan_program(program_t *program, arena_t *keep, const declaration_t *declared, const machine_t *machine,
                          const pass_observer_t *observer, kedge_error *error) {
  arena_t attempt = {0};
  planner_t planner = {
      .declared = declared, .machine = machine, .program = program, .keep = &attempt, .observer = observer};
  attempt.trap = &planner.trap;
  planner.scratch.trap = &planner.trap;
  trap_call(&planner.trap, make_attempts, &planner);
  arena_move(keep, &attempt);
  arena_clear(&planner.scratch);
  return error_copy(error, &planner.trap.error);
}
