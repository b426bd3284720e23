#include "plan/planner.h"

typedef struct {
  const char *name;
  void (*run)(planner_t *);
} pass_t;

static const pass_t PASSES[] = {
    {"lower", pass_lower},     {"order", pass_order}, {"place", pass_place},       {"allocate", pass_allocate},
    {"move", pass_move},       {"pack", pass_pack},   {"guard", pass_guard},       {"carry", pass_carry},
    {"segment", pass_segment}, {"batch", pass_batch}, {"launches", pass_launches}, {"urge", pass_urge},
    {"lanes", pass_lanes},     {"steps", pass_steps},
};

static void run_passes(void *context) {
  planner_t *planner = context;
  for (size_t i = 0; i < COUNT_OF(PASSES); i++) {
    PASSES[i].run(planner);
    arena_clear(&planner->scratch);
    if (planner->last_pass && strcmp(planner->last_pass, PASSES[i].name) == 0) return;
  }
}

kedge_status plan_program(program_t *result, arena_t *keep, const kedge_graph *graph, const machine_t *machine,
                          const char *last_pass, kedge_error *error) {
  *result = (program_t){.kernels = machine->kernels};
  if (graph->trap.error.status) return error_copy(error, &graph->trap.error);
  planner_t planner = {.graph = graph,
                       .machine = machine,
                       .program = result,
                       .declared = &result->declared,
                       .keep = keep,
                       .last_pass = last_pass};
  trap_t *outer = keep->trap;
  keep->trap = planner.scratch.trap = &planner.trap;
  trap_call(&planner.trap, run_passes, &planner);
  keep->trap = outer;
  arena_clear(&planner.scratch);
  return error_copy(error, &planner.trap.error);
}

uint32_t planner_add_op(planner_t *planner, operation_t op) {
  op.segment = op.next_in_batch = op.launch = op.step = NONE;
  return ARRAY_PUSH(planner->keep, planner->program->ops, op);
}

uint32_t planner_add_join(planner_t *planner) {
  return planner_add_op(planner, (operation_t){.kind = OP_JOIN, .node = NONE, .whole = NONE, .memory = MEMORY_NONE});
}

void planner_add_edge(planner_t *planner, edge_list_t *edges, edge_t added) {
  if (edges->count >= MAX_EDGES)
    trap_fail(&planner->trap, KEDGE_ERROR_LIMIT, "the graph needs more than %d edges: order groups of nodes by joins",
              MAX_EDGES);
  ARRAY_PUSH(planner->keep, *edges, added);
}
