#include "exec/steps.h"
#include "backend/copy.h"
#include "check/sandbox.h"
#include "exec/lifecycle.h"
#include "exec/outcomes.h"
#include "exec/pending.h"
#include "exec/segment.h"
#include "exec/task.h"

static step_state_t *state_of(const job_t *job) { return CONTAINER_OF(job, step_state_t, watch.job); }
static const step_t *step_of(const step_state_t *state) {
  return &state->slot->run->plan->program.steps.items[state - state->slot->steps];
}

void steps_wait_for_device(kedge_run *run, uint32_t segment, thread_context_t *thread) {
  kedge_error error;
  if (segment_synchronize(run, segment, &error)) run_fail_backend(run, &error, thread);
}

/* In a broken run a mark may never have been recorded, so its step waits for all of the slot's work instead. */
static void end_mark_by_waiting(job_t *job, thread_context_t *thread) {
  steps_wait_for_device(state_of(job)->slot->run, NONE, thread);
  step_end(state_of(job), thread);
}

static void end_mark(job_t *job, thread_context_t *thread) {
  if (state_of(job)->watch.failed) end_mark_by_waiting(job, thread);
  else step_end(state_of(job), thread);
}

/* Host steps ------------------------------------------------------------------------------------------------------- */

static kedge_status move_data(kedge_run *run, const operation_t *op, int worker, kedge_error *error) {
  run_inputs_t inputs = run_inputs_of(run);
  data_work_t work;
  data_work_describe(&work, &run->plan->program, op, &inputs);
  if (op->kind == OP_COPY) return backend_copy(run->plan->runtime->backend, worker, work.to, work.from, error);
  host_do(&work);
  return KEDGE_OK;
}

static check_context_t check_context_of(const kedge_run *run, const thread_context_t *thread) {
  return (check_context_t){.program = &run->plan->program,
                           .backend = run->plan->runtime->backend,
                           .pool = &run->plan->runtime->pool,
                           .worker = thread->index,
                           .params = run->params,
                           .bases = run->slot->memory.bases,
                           .moved = run->slot->moved,
                           .sandboxes = run->slot->sandboxes};
}

/* Does host work that is kedge's and not the user's: a copy, a fill, a fold, or the work of check mode. */
static void do_builtin_work(kedge_run *run, uint32_t index, thread_context_t *thread) {
  const operation_t *op = &run->plan->program.ops.items[index];
  kedge_error error;
  kedge_status status;
  if (op_info(op)->is_check) {
    const check_context_t check = check_context_of(run, thread);
    status = op->kind == OP_GUARD ? sandbox_enter(&check, op, &error) : sandbox_leave(&check, op, &error);
  } else {
    status = move_data(run, op, thread->index, &error);
  }
  if (status == KEDGE_ERROR_DEVICE_LOST) run_fail_backend(run, &error, thread);
  else if (status) run_fail(run, index, &error);
}

static void run_host(job_t *job, thread_context_t *thread) {
  step_state_t *state = state_of(job);
  kedge_run *run = state->slot->run;
  const program_t *program = &run->plan->program;
  uint32_t op = step_of(state)->target;
  op_kind_t kind = program->ops.items[op].kind;
  bool admitted = run_admit(run, op);
  if (admitted ? OP_KINDS[kind].calls_user : op_has_on_skip(program, &program->ops.items[op])) {
    task_t *pending = task_call(run, op, !admitted, thread);
    if (pending) pending_begin(pending, thread);
    else step_end(state, thread);
    return;
  }
  tracer_t *tracer = &run->plan->runtime->tracer;
  bool traced = run->timeline && admitted;
  if (traced) tracing_enter(tracer, run->timeline, op, thread);
  if (admitted && kind != OP_JOIN) do_builtin_work(run, op, thread);
  tracing_note_thread_free(tracer, thread);
  if (traced) tracing_leave(tracer, run->timeline, op, false);
  if (kind == OP_INSPECT) {
    const check_context_t check = check_context_of(run, thread);
    sandbox_discard(&check, &program->ops.items[op]);
  }
  step_end(state, thread);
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

static void begin_host(const kedge_run *run, const operation_t *op, job_t *job, thread_context_t *thread) {
  kedge_runtime *runtime = run->plan->runtime;
  if (needs_no_worker(job)) {
    job_defer(thread, job, run_host);
  } else if ((op->kind == OP_CALLBACK || op->kind == OP_JOIN) && op_node(&run->plan->program, op)->on_loop) {
    mutex_lock(&runtime->lock);
    mailbox_post(&runtime->mailbox, run->plan->loop_queue, job, run_host);
    mutex_unlock(&runtime->lock);
  } else {
    workers_keep_or_post(&runtime->workers, run->plan->worker_queues, job, run_host, thread);
  }
}

static bool is_reclaimable(const job_t *queued) { return queued->run == run_host && needs_no_worker(queued); }

void steps_reclaim_cancelled(kedge_run *run, thread_context_t *thread) {
  kedge_plan *plan = run->plan;
  for (uint32_t i = 0; i < plan->program.steps.count; i++) {
    job_t *step_job = &run->slot->steps[i].watch.job;
    /* No job enters or leaves the mailbox meanwhile, since that takes the runtime's lock. */
    bool taken = job_queued_in(step_job) == plan->loop_queue
                     ? mailbox_take_back(&plan->runtime->mailbox, step_job, is_reclaimable)
                     : workers_take_back(&plan->runtime->workers, plan->worker_queues, step_job, is_reclaimable);
    if (taken) job_defer(thread, step_job, run_host);
  }
}

/* Segments --------------------------------------------------------------------------------------------------------- */

static void run_segment(job_t *job, thread_context_t *thread) {
  step_state_t *state = state_of(job);
  kedge_run *run = state->slot->run;
  if (!atomic_load(&run->backend_failed)) {
    kedge_error error;
    workers_post_next_job(&run->plan->runtime->workers, thread);
    if (segment_launch(run, step_of(state)->target, &error)) run_fail_backend(run, &error, thread);
  }
  if (atomic_load(&run->backend_failed))
    steps_wait_for_device(run, step_of(state)->target, thread); /* and so keeps its turn */
  step_end(state, thread);
}

/* Counting --------------------------------------------------------------------------------------------------------- */

static void begin(step_state_t *state, thread_context_t *thread) {
  kedge_run *run = state->slot->run;
  kedge_runtime *runtime = run->plan->runtime;
  const program_t *program = &run->plan->program;
  const step_t *begun = step_of(state);
  job_t *job = &state->watch.job;
  atomic_store_explicit(&state->dependencies_left, step_dependencies(begun),
                        memory_order_relaxed); /* for the slot's next run */

  if (begun->kind == STEP_HOST) {
    begin_host(run, &program->ops.items[begun->target], job, thread);
  } else if (begun->kind == STEP_SEGMENT) {
    bool calls_user = program->segments.items[begun->target].calls_user && !atomic_load(&run->cancelled);
    /* A thread with a launch ahead of it leaves the next to an idle worker, since launches take microseconds. */
    bool shares = thread->deferred.first && thread->deferred.last->run == run_segment && program->has_host_work &&
                  workers_any_searching(&runtime->workers);
    if (shares) workers_post(&runtime->workers, run->plan->worker_queues, job, run_segment, thread);
    else if (calls_user && thread->role != THREAD_SUBMITTER)
      workers_keep_or_post(&runtime->workers, run->plan->worker_queues, job, run_segment, thread);
    else job_defer(thread, job, run_segment);
  } else if (!atomic_load(&run->backend_failed)) {
    poller_add(&runtime->poller, &state->watch,
               runtime->backend->ops->mark(state->slot->backend_slot, program->launches.items[begun->target].event),
               end_mark, thread);
  } else {
    job_defer(thread, job, end_mark_by_waiting);
  }
}

/* After the last count, another thread may end the run, so nothing of it is touched then. */
static void count_down(step_state_t *steps, const uint32_t *indices, uint32_t count, thread_context_t *thread) {
  for (uint32_t i = 0; i < count; i++) {
    step_state_t *state = &steps[indices[i]];
    if (atomic_fetch_sub_explicit(&state->dependencies_left, 1, memory_order_acq_rel) == 1) begin(state, thread);
  }
}

static void count_sink(kedge_run *run, thread_context_t *thread) {
  if (atomic_fetch_sub(&run->sinks_left, 1) == 1) run_steps_done(run, thread);
}

void step_end(step_state_t *state, thread_context_t *thread) {
  kedge_run *run = state->slot->run;
  const uint32_t *links = run->plan->program.links.items;
  const step_t *ended = step_of(state);
  if (ended->cross_run.count) {
    mutex_lock(&run->plan->runtime->lock);
    atomic_store(&state->ended_in, run->sequence);
    run_slot_t *following = run->follower;
    mutex_unlock(&run->plan->runtime->lock);
    if (following) count_down(following->steps, links + ended->cross_run.first, ended->cross_run.count, thread);
  } else {
    atomic_store_explicit(&state->ended_in, run->sequence, memory_order_release);
  }
  if (ended->next.count) count_down(state->slot->steps, links + ended->next.first, ended->next.count, thread);
  else count_sink(run, thread);
}

void steps_link(kedge_run *run, kedge_run *previous) {
  const program_t *program = &run->plan->program;
  if (!previous || previous->slot == run->slot || !program->cross_run.count) return;
  previous->follower = run->slot;
  run->previous_slot = previous->slot;
  FOR_EACH (index, run->plan->cross_run_steps)
    if (atomic_load(&previous->slot->steps[*index].ended_in) != previous->sequence)
      FOR_RANGE (i, program->steps.items[*index].cross_run)
        atomic_fetch_add(&run->slot->steps[program->links.items[i]].dependencies_left, 1);
}

void steps_start(kedge_run *run, thread_context_t *thread) {
  const kedge_plan *plan = run->plan;
  const program_t *program = &plan->program;
  backend_t *backend = plan->runtime->backend;
  run_slot_t *slot = run->slot;
  kedge_error error;
  if (run->timeline) {
    tracing_start(&plan->runtime->tracer, run->timeline, (uint32_t)(slot - plan->slots.items));
    run->timer = backend->ops->start_timer(backend, program, run->timeline->ops);
  }
  if (slot->outcomes_set) memset(slot->outcomes, OUTCOME_FINE, program->ops.count);
  slot->outcomes_set = false;
  FOR_EACH (home, run->bound) {
    uint32_t bound = program->homes[home->buffer].first;
    slot->memory.bases[bound] = (char *)home->begin;
    slot->allocations[bound] = home->allocation;
  }
  if (!slot->backend_slot && backend->ops->prepare(backend, program, &slot->memory, &slot->backend_slot, &error))
    run_fail_backend(run, &error, thread);
  /* Preparing writes the batches' tables, which must get the planned addresses. */
  if (slot->backend_slot && program->shifting.count)
    slot->shifted = replicas_shift(program, slot->blocks, slot->memory.bases);

  atomic_store(&run->sinks_left, plan->sink_count + 1);
  count_down(slot->steps, plan->roots.items, plan->roots.count, thread);
  count_sink(run, thread);
}
