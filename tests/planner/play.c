#include "play.h"

#include "plan/cost.h"

#include <math.h>

/* Each unit does one thing at a time. A device has one of each kind, and the host has one worker. */
enum { UNIT_COMPUTE = 0, UNIT_IN = MAX_DEVICES, UNIT_OUT = 2 * MAX_DEVICES, UNIT_WORKER = 3 * MAX_DEVICES, UNIT_COUNT };

/* A step, or after those a launch. */
typedef struct {
  double cost, end;
  uint32_t units[2], unit_count;
  uint32_t needs; /* how many that it follows have not ended */
  indices_t next;
} job_t;

typedef struct {
  scene_t *scene;
  job_t *jobs;
  indices_t waiting; /* in the order in which they became ready */
  indices_t running;
  bool busy[UNIT_COUNT];
  double now;
} player_t;

static void occupy(job_t *job, uint32_t unit) { job->units[job->unit_count++] = unit; }

static void price(const scene_t *scene, job_t *job, const operation_t *op) {
  const program_t *program = &scene->program;
  if (op->kind == OP_JOIN) return;
  memory_id_t from = op->memory, to = op->memory;
  if (op->kind == OP_COPY) {
    from = copy_source(program, op), to = copy_target(program, op);
    job->cost = cost_of_copy(&scene->machine, from, to, use_bytes(program, op_use(program, op, 0)));
  } else {
    job->cost = cost_of_op(program, &scene->machine, op);
  }
  if (from != to && memory_is_device(from)) occupy(job, UNIT_OUT + from);
  if (from != to && memory_is_device(to)) occupy(job, UNIT_IN + to);
  if (!job->unit_count) occupy(job, memory_is_device(to) ? UNIT_COMPUTE + to : UNIT_WORKER);
}

static void follow(player_t *state, uint32_t before, uint32_t after) {
  ARRAY_PUSH(&state->scene->arena, state->jobs[before].next, after);
  state->jobs[after].needs++;
}

static void make_jobs(player_t *state) {
  const program_t *program = &state->scene->program;
  uint32_t first_launch = program->steps.count;
  for (uint32_t index = 0; index < program->steps.count; index++) {
    const step_t *step = &program->steps.items[index];
    FOR_RANGE (i, step->next) follow(state, index, program->links.items[i]);
    if (step->kind == STEP_MARK) follow(state, first_launch + step->target, index);
    if (step->kind == STEP_HOST) price(state->scene, &state->jobs[index], &program->ops.items[step->target]);
  }
  for (uint32_t index = 0; index < program->launches.count; index++) {
    const launch_t *launch = &program->launches.items[index];
    follow(state, launch->segment, first_launch + index); /* segments are the first steps */
    FOR_RANGE (i, launch->needs) follow(state, first_launch + program->links.items[i], first_launch + index);
    job_t *made = &state->jobs[first_launch + index];
    price(state->scene, made, launch_op(program, launch));
    for (uint32_t i = 1; i < launch->members.count; i++)
      made->cost += cost_of_op(program, &state->scene->machine, &program->ops.items[launch_member(program, launch, i)]);
  }
}

static void set_busy(player_t *state, const job_t *job, bool busy) {
  for (uint32_t i = 0; i < job->unit_count; i++) state->busy[job->units[i]] = busy;
}

static bool try_start(player_t *state, uint32_t index) {
  job_t *job = &state->jobs[index];
  for (uint32_t i = 0; i < job->unit_count; i++)
    if (state->busy[job->units[i]]) return false;
  set_busy(state, job, true);
  job->end = state->now + job->cost;
  ARRAY_PUSH(&state->scene->arena, state->running, index);
  return true;
}

static bool try_end(player_t *state, uint32_t index) {
  const job_t *job = &state->jobs[index];
  if (job->end > state->now) return false;
  set_busy(state, job, false);
  FOR_EACH (next, job->next)
    if (!--state->jobs[*next].needs) ARRAY_PUSH(&state->scene->arena, state->waiting, *next);
  return true;
}

/* Keeps, in their order, the jobs for which `try` fails. Returns how many others there were. */
static uint32_t sift(player_t *state, indices_t *jobs, bool (*try)(player_t *, uint32_t)) {
  uint32_t count = jobs->count;
  jobs->count = 0;
  for (uint32_t i = 0; i < count; i++)
    if (!try(state, jobs->items[i])) jobs->items[jobs->count++] = jobs->items[i];
  return count - jobs->count;
}

double scene_play(scene_t *scene) {
  uint32_t left = scene->program.steps.count + scene->program.launches.count;
  player_t state = {.scene = scene, .jobs = ARENA_NEW(&scene->arena, job_t, left)};
  make_jobs(&state);
  for (uint32_t index = 0; index < left; index++)
    if (!state.jobs[index].needs) ARRAY_PUSH(&scene->arena, state.waiting, index);
  while (left && isfinite(state.now)) {
    sift(&state, &state.waiting, try_start);
    state.now = INFINITY;
    FOR_EACH (index, state.running) state.now = MIN(state.now, state.jobs[*index].end);
    left -= sift(&state, &state.running, try_end);
  }
  return state.now;
}
