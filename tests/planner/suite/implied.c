/* Which waits are needed, by brute force: the transitive closure over the steps and launches of two runs. */
#include "mutant.h"

#include <stdlib.h>

enum { MOST_POINTS = 256, RUNS = 2 };

typedef struct {
  const program *program;
  uint32_t run_points;
  uint64_t later[MOST_POINTS][MOST_POINTS / 64];
} closure;

static uint32_t step_at(const closure *self, uint32_t run, uint32_t index) { return run * self->run_points + index; }
static uint32_t launch_at(const closure *self, uint32_t run, uint32_t index) {
  return step_at(self, run, self->program->steps.count + index);
}
static uint32_t op_at(const closure *self, uint32_t run, uint32_t index) {
  const operation *op = &self->program->ops.items[index];
  return op->segment == NONE ? step_at(self, run, op->step) : launch_at(self, run, op->launch);
}

static bool precedes(const closure *self, uint32_t a, uint32_t b) { return self->later[a][b / 64] >> b % 64 & 1; }
static void order(closure *self, uint32_t a, uint32_t b) { self->later[a][b / 64] |= UINT64_C(1) << b % 64; }

static void close_over(closure *self) {
  for (uint32_t via = 0; via < RUNS * self->run_points; via++)
    for (uint32_t from = 0; from < RUNS * self->run_points; from++)
      if (precedes(self, from, via))
        for (int word = 0; word < MOST_POINTS / 64; word++) self->later[from][word] |= self->later[via][word];
}

static void add_steps(closure *self, uint32_t run) {
  const program *program = self->program;
  for (uint32_t index = 0; index < program->steps.count; index++) {
    const step *own = &program->steps.items[index];
    FOR_RANGE (i, own->next) order(self, step_at(self, run, index), step_at(self, run, program->links.items[i]));
    if (run)
      FOR_RANGE (i, own->carried) order(self, step_at(self, 0, index), step_at(self, run, program->links.items[i]));
  }
}

/* An event orders nothing unless it is recorded before the step that waits for it begins. */
static void await(closure *self, uint32_t run, uint32_t awaited, uint32_t waiting_step, uint32_t waiter) {
  uint32_t recorder = step_at(self, run, self->program->launches.items[awaited].segment);
  if (recorder == waiting_step || precedes(self, recorder, waiting_step))
    order(self, launch_at(self, run, awaited), waiter);
}

static void add_launch(closure *self, uint32_t run, uint32_t index, bool replayed) {
  const program *program = self->program;
  const launch *own = &program->launches.items[index];
  const segment *holder = &program->segments.items[own->segment];
  uint32_t issued = step_at(self, run, own->segment), point = launch_at(self, run, index);
  order(self, issued, point);
  FOR_RANGE (i, replayed ? own->needs : own->waits) await(self, run, program->links.items[i], issued, point);
  if (run)
    FOR_RANGE (i, holder->carried) await(self, 0, program->links.items[i], issued, point);
  for (uint32_t earlier = holder->launches.first; !replayed && earlier < index; earlier++)
    if (program->launches.items[earlier].lane == own->lane) order(self, launch_at(self, run, earlier), point);
}

static void add_devices(closure *self, uint32_t run, bool replayed) {
  const program *program = self->program;
  for (uint32_t i = 0; i < program->launches.count; i++) add_launch(self, run, i, replayed);
  for (uint32_t i = 0; i < program->steps.count; i++)
    if (program->steps.items[i].kind == STEP_MARK)
      await(self, run, program->steps.items[i].target, step_at(self, run, i), step_at(self, run, i));
}

static bool implies(const closure *self, edge_list edges, uint32_t later_run) {
  FOR_EACH (each, edges)
    if (!precedes(self, op_at(self, 0, each->from), op_at(self, later_run, each->to))) return false;
  return true;
}

bool waits_imply_edges(const program *program) {
  for (int replayed = 0; replayed < 2; replayed++) {
    closure self = {.program = program, .run_points = program->steps.count + program->launches.count};
    if (RUNS * self.run_points > MOST_POINTS) abort();
    for (uint32_t run = 0; run < RUNS; run++) add_steps(&self, run);
    close_over(&self);
    for (uint32_t run = 0; run < RUNS; run++) add_devices(&self, run, replayed);
    close_over(&self);
    if (!implies(&self, program->edges, 0) || !implies(&self, program->carried, 1)) return false;
  }
  return true;
}
