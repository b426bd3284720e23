/* Runs a program's steps. The thread that ends a step starts those that were waiting only for it. */
#include "backend/host.h"
#include "exec/sandbox.h"
#include "exec/tracing.h"

static step_state_t *state_of(const job_t *job) { return CONTAINER_OF(job, step_state_t, watch.job); }
static const step_t *step_of(const step_state_t *state) {
  return &state->slot->run->plan->program.steps.items[state - state->slot->steps];
}

/* What a segment's work follows on the device. */
static launch_request_t request_order(const kedge_run *run, uint32_t index) {
  /* Unless the segment has waited for the run before, that may still be preparing its slot. */
  const run_slot_t *previous = run->plan->program.segments.items[index].cross_run.count ? run->previous_slot : NULL;
  return (launch_request_t){.segment = index,
                            .previous = previous ? previous->device : NULL,
                            .after = run->after,
                            .after_count = run->after_count};
}

void run_wait_for_device(kedge_run *run, uint32_t segment, actor_t *actor) {
  backend_t *backend = run->plan->runtime->backend;
  const launch_request_t followed = segment == NONE ? (launch_request_t){0} : request_order(run, segment);
  kedge_error error;
  if (backend->ops->synchronize(backend, run->slot->device, &followed, &error)) run_break(run, &error, actor);
}

/* In a broken run a mark may never have been recorded, so its step waits for all of the slot's work instead. */
static void end_mark_by_waiting(job_t *job, actor_t *actor) {
  run_wait_for_device(state_of(job)->slot->run, NONE, actor);
  step_end(state_of(job), actor);
}

static void end_mark(job_t *job, actor_t *actor) {
  if (state_of(job)->watch.failed) end_mark_by_waiting(job, actor);
  else step_end(state_of(job), actor);
}

/* Host steps ------------------------------------------------------------------------------------------------------- */

kedge_status run_copy(const kedge_run *run, int worker, region_t to, region_t from, kedge_error *error) {
  backend_t *backend = run->plan->runtime->backend;
  if (memory_is_device(to.memory) || memory_is_device(from.memory))
    return backend->ops->copy(backend, worker, to, from, error);
  host_copy(to, from);
  return KEDGE_OK;
}

static kedge_status move_data(kedge_run *run, const operation_t *op, int worker, kedge_error *error) {
  run_inputs_t inputs = run_inputs_of(run);
  data_work_t work;
  data_work_describe(&work, &run->plan->program, op, &inputs);
  if (op->kind == OP_COPY) return run_copy(run, worker, work.to, work.from, error);
  host_do(&work);
  return KEDGE_OK;
}

static void do_own_work(kedge_run *run, uint32_t index, actor_t *actor) {
  const operation_t *op = &run->plan->program.ops.items[index];
  kedge_error error;
  kedge_status status = (op->kind == OP_GUARD     ? sandbox_enter
                         : op->kind == OP_INSPECT ? sandbox_leave
                                                  : move_data)(run, op, actor->index, &error);
  if (status == KEDGE_ERROR_DEVICE_LOST) run_break(run, &error, actor);
  else if (status) run_fail(run, index, &error);
}

static void run_host(job_t *job, actor_t *actor) {
  step_state_t *state = state_of(job);
  kedge_run *run = state->slot->run;
  const program_t *program = &run->plan->program;
  uint32_t op = step_of(state)->target;
  op_kind_t kind = program->ops.items[op].kind;
  bool admitted = run_admit(run, op);
  if (admitted ? kind == OP_CALLBACK || kind == OP_ENQUEUE : op_has_on_skip(program, &program->ops.items[op])) {
    task_call(run, op, !admitted, actor);
    return;
  }
  bool traced = run->timeline && admitted;
  if (traced) tracing_enter(run, op, actor);
  if (admitted && kind != OP_JOIN) do_own_work(run, op, actor);
  tracing_note_freed(run->plan->runtime, actor);
  if (traced) tracing_leave(run, op, false);
  if (kind == OP_INSPECT) sandbox_discard(run, &program->ops.items[op]);
  step_end(state, actor);
}

/* Once true for a step that is ready, this stays true, so any thread may then run it. */
static bool needs_no_worker(const job_t *job) {
  const step_state_t *state = state_of(job);
  const kedge_run *run = state->slot->run;
  uint32_t op = step_of(state)->target;
  const program_t *program = &run->plan->program;
  return (program->ops.items[op].kind == OP_JOIN || op_must_skip(run, op)) &&
         !op_has_on_skip(program, &program->ops.items[op]);
}

static void begin_host(const kedge_run *run, const operation_t *op, job_t *job, actor_t *actor) {
  kedge_runtime *runtime = run->plan->runtime;
  if (needs_no_worker(job)) {
    actor_defer(actor, job, run_host);
  } else if ((op->kind == OP_CALLBACK || op->kind == OP_JOIN) && op_node(&run->plan->program, op)->on_loop) {
    uv_mutex_lock(&runtime->lock);
    mailbox_post(runtime, run->plan->loop_queue, job, run_host);
    uv_mutex_unlock(&runtime->lock);
  } else {
    workers_hand(&runtime->workers, run->plan->worker_queues, job, run_host, actor);
  }
}

static bool is_reclaimable(const job_t *queued) { return queued->run == run_host && needs_no_worker(queued); }

void steps_reclaim_cancelled(kedge_run *run, actor_t *actor) {
  kedge_plan *plan = run->plan;
  for (uint32_t i = 0; i < plan->program.steps.count; i++) {
    job_t *step_job = &run->slot->steps[i].watch.job;
    /* No job enters or leaves the mailbox meanwhile, since that takes the runtime's lock. */
    bool taken = job_queued_in(step_job) == plan->loop_queue
                     ? mailbox_take_back(&plan->runtime->mailbox, step_job, is_reclaimable)
                     : workers_take_back(&plan->runtime->workers, plan->worker_queues, step_job, is_reclaimable);
    if (taken) actor_defer(actor, step_job, run_host);
  }
}

/* Segments --------------------------------------------------------------------------------------------------------- */

static bool skips_any(const kedge_run *run, const segment_t *segment) {
  const program_t *program = &run->plan->program;
  if (!atomic_load(&((kedge_run *)run)->has_skips)) return false;
  FOR_RANGE (index, segment->launches)
    FOR_RANGE (i, program->launches.items[index].members)
      if (op_must_skip(run, program->links.items[i])) return true;
  return false;
}

static void note_replay_failure(void *run, uint32_t segment, const char *reason) {
  kedge_plan *plan = ((kedge_run *)run)->plan;
  uv_mutex_lock(&plan->runtime->lock);
  replay_failures_add(&plan->replay_failures, segment, reason);
  uv_mutex_unlock(&plan->runtime->lock);
}

static void launch_segment(kedge_run *run, uint32_t index, actor_t *actor) {
  kedge_plan *plan = run->plan;
  const segment_t *launched = &plan->program.segments.items[index];
  launch_request_t request = request_order(run, index);
  request.replay = run->replays && !launched->alone && !skips_any(run, launched);
  if (request.replay && launched->shifts && run->slot->shifted) {
    request.replay = false;
    note_replay_failure(run, index, "a binding's alignment moved the data of a batch: align bindings to 256 bytes");
  }
  request.inputs = run_inputs_of(run);
  request.fixed_allocations = run->fixed_allocations;
  request.timer = run->timer;
  request.run = run;
  request.admit = run_admit;
  request.fail = run_fail;
  request.enqueue = task_enqueue;
  request.replay_failed = note_replay_failure;
  bool replayed = false;
  kedge_error error;
  workers_let_go(&plan->runtime->workers, actor);
  if (run->timeline) tracing_enter_segment(run, launched);
  if (plan->runtime->backend->ops->launch(run->slot->device, &request, &replayed, &error))
    run_break(run, &error, actor);
  if (run->timeline) tracing_leave_segment(run);
  atomic_fetch_add_explicit(replayed ? &plan->segments_replayed : &plan->segments_streamed, 1, memory_order_relaxed);
}

static void run_segment(job_t *job, actor_t *actor) {
  step_state_t *state = state_of(job);
  kedge_run *run = state->slot->run;
  if (!atomic_load(&run->backend_failed)) launch_segment(run, step_of(state)->target, actor);
  if (atomic_load(&run->backend_failed))
    run_wait_for_device(run, step_of(state)->target, actor); /* and so keeps its turn */
  step_end(state, actor);
}

/* Counting --------------------------------------------------------------------------------------------------------- */

static void begin(step_state_t *state, actor_t *actor) {
  kedge_run *run = state->slot->run;
  kedge_runtime *runtime = run->plan->runtime;
  const program_t *program = &run->plan->program;
  const step_t *begun = step_of(state);
  job_t *job = &state->watch.job;
  atomic_store_explicit(&state->waits, step_waits(begun), memory_order_relaxed); /* for the slot's next run */

  if (begun->kind == STEP_HOST) {
    begin_host(run, &program->ops.items[begun->target], job, actor);
  } else if (begun->kind == STEP_SEGMENT) {
    bool calls_user = program->segments.items[begun->target].calls_user && !atomic_load(&run->cancelled);
    /* A thread with a launch ahead of it leaves the next to an idle worker, since launches take microseconds. */
    bool shares = actor->soon.first && actor->soon.last->run == run_segment && program->has_host_work &&
                  workers_idle(&runtime->workers);
    if (shares) workers_post(&runtime->workers, run->plan->worker_queues, job, run_segment, actor);
    else if (calls_user && actor->kind != ACTOR_SUBMITTER)
      workers_hand(&runtime->workers, run->plan->worker_queues, job, run_segment, actor);
    else actor_defer(actor, job, run_segment);
  } else if (!atomic_load(&run->backend_failed)) {
    watches_add(&runtime->watches, &state->watch,
                runtime->backend->ops->mark(state->slot->device, program->launches.items[begun->target].event),
                end_mark, actor);
  } else {
    actor_defer(actor, job, end_mark_by_waiting);
  }
}

/* After the last count, another thread may end the run, so nothing of it is touched then. */
static void count_down(step_state_t *steps, const uint32_t *indices, uint32_t count, actor_t *actor) {
  for (uint32_t i = 0; i < count; i++) {
    step_state_t *state = &steps[indices[i]];
    if (atomic_fetch_sub_explicit(&state->waits, 1, memory_order_acq_rel) == 1) begin(state, actor);
  }
}

static void count_sink(kedge_run *run, actor_t *actor) {
  if (atomic_fetch_sub(&run->sinks_left, 1) == 1) run_steps_done(run, actor);
}

void step_end(step_state_t *state, actor_t *actor) {
  kedge_run *run = state->slot->run;
  const uint32_t *links = run->plan->program.links.items;
  const step_t *ended = step_of(state);
  if (ended->cross_run.count) {
    uv_mutex_lock(&run->plan->runtime->lock);
    atomic_store(&state->ended_in, run->sequence);
    run_slot_t *following = run->follower;
    uv_mutex_unlock(&run->plan->runtime->lock);
    if (following) count_down(following->steps, links + ended->cross_run.first, ended->cross_run.count, actor);
  } else {
    atomic_store_explicit(&state->ended_in, run->sequence, memory_order_release);
  }
  if (ended->next.count) count_down(state->slot->steps, links + ended->next.first, ended->next.count, actor);
  else count_sink(run, actor);
}

void steps_link(kedge_run *run, kedge_run *previous) {
  const program_t *program = &run->plan->program;
  if (!previous || previous->slot == run->slot || !program->cross_run.count) return;
  previous->follower = run->slot;
  run->previous_slot = previous->slot;
  FOR_EACH (index, run->plan->cross_run_steps)
    if (atomic_load(&previous->slot->steps[*index].ended_in) != previous->sequence)
      FOR_RANGE (i, program->steps.items[*index].cross_run)
        atomic_fetch_add(&run->slot->steps[program->links.items[i]].waits, 1);
}

void steps_start(kedge_run *run, actor_t *actor) {
  const kedge_plan *plan = run->plan;
  const program_t *program = &plan->program;
  backend_t *backend = plan->runtime->backend;
  run_slot_t *slot = run->slot;
  kedge_error error;
  if (run->timeline) tracing_start(run);
  if (slot->outcomes_set) memset(slot->outcomes, OUTCOME_FINE, program->ops.count);
  slot->outcomes_set = false;
  FOR_EACH (home, run->bound) {
    uint32_t bound = program->declared.buffers.items[home->buffer].homes.first;
    slot->memory.bases[bound] = (char *)home->begin;
    slot->allocations[bound] = home->allocation;
  }
  if (!slot->device && backend->ops->prepare(backend, program, &slot->memory, &slot->device, &error))
    run_break(run, &error, actor);
  /* Preparing writes the batches' tables, which must get the planned addresses. */
  if (slot->device && program->shifting.count)
    slot->shifted = replicas_shift(program, slot->blocks, slot->memory.bases);

  atomic_store(&run->sinks_left, plan->sink_count + 1);
  count_down(slot->steps, plan->roots.items, plan->roots.count, actor);
  count_sink(run, actor);
}
