/* Which waits are needed, by brute force: the transitive closure over the steps and launches of two runs. */
#include "mutant.h"

#include <stdlib.h>

enum { MOST_POINTS = 256, RUNS = 2 };

typedef struct {
  const program_t *program;
  uint32_t run_points;
  uint64_t later[MOST_POINTS][MOST_POINTS / 64];
} closure_t;

static uint32_t step_at(const closure_t *closure, uint32_t run, uint32_t index) {
  return run * closure->run_points + index;
}
static uint32_t launch_at(const closure_t *closure, uint32_t run, uint32_t index) {
  return step_at(closure, run, closure->program->steps.count + index);
}
static uint32_t op_at(const closure_t *closure, uint32_t run, uint32_t index) {
  const operation_t *op = &closure->program->ops.items[index];
  return op->segment == NONE ? step_at(closure, run, op->step) : launch_at(closure, run, op->launch);
}

static bool precedes(const closure_t *closure, uint32_t a, uint32_t b) {
  return closure->later[a][b / 64] >> b % 64 & 1;
}
static void order(closure_t *closure, uint32_t a, uint32_t b) { closure->later[a][b / 64] |= UINT64_C(1) << b % 64; }

static void close_over(closure_t *closure) {
  for (uint32_t via = 0; via < RUNS * closure->run_points; via++)
    for (uint32_t from = 0; from < RUNS * closure->run_points; from++)
      if (precedes(closure, from, via))
        for (int word = 0; word < MOST_POINTS / 64; word++) closure->later[from][word] |= closure->later[via][word];
}

static void add_steps(closure_t *closure, uint32_t run) {
  const program_t *program = closure->program;
  for (uint32_t index = 0; index < program->steps.count; index++) {
    const step_t *step = &program->steps.items[index];
    FOR_RANGE (i, step->next)
      order(closure, step_at(closure, run, index), step_at(closure, run, program->links.items[i]));
    if (run)
      FOR_RANGE (i, step->cross_run)
        order(closure, step_at(closure, 0, index), step_at(closure, run, program->links.items[i]));
  }
}

/* An event orders nothing unless it is recorded before the step that waits for it begins. */
static void await(closure_t *closure, uint32_t run, uint32_t awaited, uint32_t waiting_step, uint32_t waiter) {
  uint32_t recorder = step_at(closure, run, closure->program->launches.items[awaited].segment);
  if (recorder == waiting_step || precedes(closure, recorder, waiting_step))
    order(closure, launch_at(closure, run, awaited), waiter);
}

static void add_launch(closure_t *closure, uint32_t run, uint32_t index, bool replayed) {
  const program_t *program = closure->program;
  const launch_t *launch = &program->launches.items[index];
  const segment_t *segment = &program->segments.items[launch->segment];
  uint32_t issued = step_at(closure, run, launch->segment), point = launch_at(closure, run, index);
  order(closure, issued, point);
  FOR_RANGE (i, replayed ? launch->needs : launch->waits) await(closure, run, program->links.items[i], issued, point);
  if (run)
    FOR_RANGE (i, segment->cross_run) await(closure, 0, program->links.items[i], issued, point);
  for (uint32_t earlier = segment->launches.first; !replayed && earlier < index; earlier++)
    if (program->launches.items[earlier].lane == launch->lane) order(closure, launch_at(closure, run, earlier), point);
}

static void add_devices(closure_t *closure, uint32_t run, bool replayed) {
  const program_t *program = closure->program;
  for (uint32_t i = 0; i < program->launches.count; i++) add_launch(closure, run, i, replayed);
  for (uint32_t i = 0; i < program->steps.count; i++)
    if (program->steps.items[i].kind == STEP_MARK)
      await(closure, run, program->steps.items[i].target, step_at(closure, run, i), step_at(closure, run, i));
}

static bool implies(const closure_t *closure, edge_list_t edges, uint32_t later_run) {
  FOR_EACH (edge, edges)
    if (!precedes(closure, op_at(closure, 0, edge->from), op_at(closure, later_run, edge->to))) return false;
  return true;
}

bool waits_imply_edges(const program_t *program) {
  for (int replayed = 0; replayed < 2; replayed++) {
    closure_t closure = {.program = program, .run_points = program->steps.count + program->launches.count};
    if (RUNS * closure.run_points > MOST_POINTS) abort();
    for (uint32_t run = 0; run < RUNS; run++) add_steps(&closure, run);
    close_over(&closure);
    for (uint32_t run = 0; run < RUNS; run++) add_devices(&closure, run, replayed);
    close_over(&closure);
    if (!implies(&closure, program->edges, 0) || !implies(&closure, program->cross_run, 1)) return false;
  }
  return true;
}
