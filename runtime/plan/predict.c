/* Plays a finished program through the cost model, by the rules that docs/simulation.md gives. */
#include "plan/cost.h"
#include "plan/plan.h"

#include <math.h>

/* Each unit does one thing at a time. A device has one of each kind, and the host has one worker. */
enum { UNIT_COMPUTE = 0, UNIT_IN = MAX_DEVICES, UNIT_OUT = 2 * MAX_DEVICES, UNIT_WORKER = 3 * MAX_DEVICES, UNIT_COUNT };

/* The first jobs are the program's steps, and the rest are its launches. */
typedef struct {
  double cost, end;
  uint32_t units[2], unit_count;
  uint32_t needs; /* how many of the jobs that it follows have not ended */
  indices_t next;
} job_t;

typedef struct {
  const program_t *program;
  const machine_t *machine;
  arena_t arena;
  job_t *jobs;
  indices_t waiting; /* in the order in which they became ready */
  indices_t running;
  bool busy[UNIT_COUNT];
  double now;
} player_t;

static void occupy(job_t *job, uint32_t unit) { job->units[job->unit_count++] = unit; }

static void set_cost_and_units(const player_t *player, job_t *job, const operation_t *op) {
  const program_t *program = player->program;
  if (op->kind == OP_JOIN) return;
  memory_id_t from = op->memory, to = op->memory;
  if (op->kind == OP_COPY) {
    from = use_replica(program, op_use(program, op, 0))->memory;
    to = use_replica(program, op_use(program, op, 1))->memory;
    job->cost = cost_of_copy_op(program, player->machine, op);
  } else {
    job->cost = cost_of_op(program, player->machine, op);
  }
  if (from != to && memory_is_device(from)) occupy(job, UNIT_OUT + from);
  if (from != to && memory_is_device(to)) occupy(job, UNIT_IN + to);
  if (!job->unit_count) occupy(job, memory_is_device(to) ? UNIT_COMPUTE + to : UNIT_WORKER);
}

static void follow(player_t *player, uint32_t before, uint32_t after) {
  ARRAY_PUSH(&player->arena, player->jobs[before].next, after);
  player->jobs[after].needs++;
}

static void make_jobs(player_t *player) {
  const program_t *program = player->program;
  uint32_t first_launch = program->steps.count;
  for (uint32_t index = 0; index < program->steps.count; index++) {
    const step_t *step = &program->steps.items[index];
    FOR_RANGE (i, step->next) follow(player, index, program->links.items[i]);
    if (step->kind == STEP_MARK) follow(player, first_launch + step->target, index);
    if (step->kind == STEP_HOST) set_cost_and_units(player, &player->jobs[index], &program->ops.items[step->target]);
  }
  for (uint32_t index = 0; index < program->launches.count; index++) {
    const launch_t *launch = &program->launches.items[index];
    follow(player, launch->segment, first_launch + index); /* A segment's step has the segment's index. */
    FOR_RANGE (i, launch->needs) follow(player, first_launch + program->links.items[i], first_launch + index);
    job_t *job = &player->jobs[first_launch + index];
    set_cost_and_units(player, job, launch_op(program, launch));
    for (uint32_t i = 1; i < launch->members.count; i++)
      job->cost += cost_of_op(program, player->machine, &program->ops.items[launch_member(program, launch, i)]);
  }
}

static void set_busy(player_t *player, const job_t *job, bool busy) {
  for (uint32_t i = 0; i < job->unit_count; i++) player->busy[job->units[i]] = busy;
}

static bool try_start(player_t *player, uint32_t index) {
  job_t *job = &player->jobs[index];
  for (uint32_t i = 0; i < job->unit_count; i++)
    if (player->busy[job->units[i]]) return false;
  set_busy(player, job, true);
  job->end = player->now + job->cost;
  ARRAY_PUSH(&player->arena, player->running, index);
  return true;
}

static bool try_end(player_t *player, uint32_t index) {
  const job_t *job = &player->jobs[index];
  if (job->end > player->now) return false;
  set_busy(player, job, false);
  FOR_EACH (next, job->next)
    if (!--player->jobs[*next].needs) ARRAY_PUSH(&player->arena, player->waiting, *next);
  return true;
}

/* Keeps, in their order, the jobs for which `try` fails. Returns how many it removed. */
static uint32_t remove_if(player_t *player, indices_t *jobs, bool (*try)(player_t *, uint32_t)) {
  uint32_t count = jobs->count;
  jobs->count = 0;
  for (uint32_t i = 0; i < count; i++)
    if (!try(player, jobs->items[i])) jobs->items[jobs->count++] = jobs->items[i];
  return count - jobs->count;
}

static void play(void *context) {
  player_t *player = context;
  uint32_t left = player->program->steps.count + player->program->launches.count;
  player->jobs = ARENA_NEW(&player->arena, job_t, left);
  make_jobs(player);
  for (uint32_t index = 0; index < left; index++)
    if (!player->jobs[index].needs) ARRAY_PUSH(&player->arena, player->waiting, index);
  while (left && isfinite(player->now)) {
    remove_if(player, &player->waiting, try_start);
    player->now = INFINITY;
    FOR_EACH (index, player->running) player->now = MIN(player->now, player->jobs[*index].end);
    left -= remove_if(player, &player->running, try_end);
  }
}

kedge_status plan_predict(const program_t *program, const machine_t *machine, double *microseconds,
                          kedge_error *error) {
  trap_t trap = {0};
  player_t player = {.program = program, .machine = machine, .arena.trap = &trap};
  kedge_status status = trap_call(&trap, play, &player);
  arena_clear(&player.arena);
  if (status) return error_copy(error, &trap.error);
  *microseconds = player.now;
  return KEDGE_OK;
}
