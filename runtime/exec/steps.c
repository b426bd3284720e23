#include "exec/steps.h"
#include "backend/copy.h"
#include "check/clipped.h"
#include "check/sandbox.h"
#include "exec/control.h"
#include "exec/device_loop.h"
#include "exec/late_sizes.h"
#include "exec/lifecycle.h"
#include "exec/outcomes.h"
#include "exec/pending.h"
#include "exec/segment.h"
#include "exec/task.h"

static step_state_t *state_of_job(const job_t *job) { return CONTAINER_OF(job, step_state_t, watch.job); }
static const step_t *step_of(const step_state_t *state) {
  return &state->slot->run->plan->program.steps.items[state - state->slot->steps];
}

void steps_wait_for_device(kedge_run *run, uint32_t segment, thread_context_t *thread) {
  kedge_error error;
  if (segment_synchronize(run, segment, &error)) run_fail_backend(run, &error, thread);
}

/* If the backend has failed a run, a mark may never have been launched. Its step then waits for all the slot's work. */
static void end_mark_step_by_waiting(job_t *job, thread_context_t *thread) {
  steps_wait_for_device(state_of_job(job)->slot->run, NONE, thread);
  step_end(state_of_job(job), thread);
}

static void end_mark_step(job_t *job, thread_context_t *thread) {
  if (state_of_job(job)->watch.failed) end_mark_step_by_waiting(job, thread);
  else step_end(state_of_job(job), thread);
}

/* Host steps ------------------------------------------------------------------------------------------------------- */

static kedge_status move_data(kedge_run *run, const operation_t *op, int worker, kedge_error *error) {
  run_inputs_t inputs = run_inputs_of(run);
  if (op_is_empty(&run->plan->program, op, &inputs)) return KEDGE_OK;
  data_work_t work;
  data_work_describe(&work, &run->plan->program, op, &inputs);
  if (op->kind == OP_COPY) return backend_copy(run->plan->runtime->backend, worker, work.to, work.from, error);
  host_do(&work);
  return KEDGE_OK;
}

static void note_failure(kedge_run *run, uint32_t op, const kedge_error *error, thread_context_t *thread) {
  if (error->status == KEDGE_ERROR_DEVICE_LOST) run_fail_backend(run, error, thread);
  else run_fail(run, op, error);
}

static void compute_sizes(kedge_run *run, uint32_t index, thread_context_t *thread) {
  const program_t *program = &run->plan->program;
  kedge_error error;
  if (op_is_loop_test(program, &program->ops.items[index])) control_test_in_body(run, index, thread);
  else if (!late_check_node(run, index, thread, &error)) return;
  else if (error.status == KEDGE_ERROR_DEVICE_LOST) run_fail_backend(run, &error, thread);
  else run_fail_as(run, index, &error, RANK_NODE);
}

/* Does host work that is kedge's and not the user's: a copy, a fill, a fold, or the work of check mode. */
static void do_builtin_work(kedge_run *run, uint32_t index, thread_context_t *thread) {
  const operation_t *op = &run->plan->program.ops.items[index];
  kedge_error error;
  kedge_status status;
  if (op_info(op)->is_check) {
    const check_context_t check = run_check_context(run, thread->index);
    status = op->kind == OP_GUARD ? sandbox_enter(&check, op, &error) : sandbox_leave(&check, op, &error);
  } else {
    status = move_data(run, op, thread->index, &error);
  }
  if (status) note_failure(run, index, &error, thread);
}

/* Makes the copies of a skipped transfer, which takes a worker, and ends its step. */
static void run_rescue_step(job_t *job, thread_context_t *thread) {
  step_state_t *state = state_of_job(job);
  kedge_run *run = state->slot->run;
  uint32_t op = step_of(state)->target;
  const rescue_t rescue = run_rescue(run, op);
  kedge_error error;
  kedge_status status = KEDGE_OK;
  for (uint32_t i = 0; i < rescue.count && !status; i++)
    status =
        backend_copy(run->plan->runtime->backend, thread->index, rescue.copies[i].to, rescue.copies[i].from, &error);
  if (status) note_failure(run, op, &error, thread);
  tracing_note_thread_free(&run->plan->runtime->tracer, thread);
  step_end(state, thread);
}

static void run_host_step(job_t *job, thread_context_t *thread) {
  step_state_t *state = state_of_job(job);
  kedge_run *run = state->slot->run;
  const program_t *program = &run->plan->program;
  uint32_t op = step_of(state)->target;
  op_kind_t kind = program->ops.items[op].kind;
  bool admitted = run_admit(run, op);
  bool calls_user = admitted ? OP_KINDS[kind].calls_user : op_has_on_skip(program, &program->ops.items[op]);
  if (calls_user) {
    task_t *pending = task_call(run, op, !admitted, thread);
    if (pending) pending_begin(pending, thread);
    else step_end(state, thread);
    return;
  }
  if (admitted && kind == OP_CONTROL) {
    control_begin(run, op, thread);
    return;
  }
  if (!admitted && run_rescue(run, op).count) {
    workers_keep_or_post(&run->plan->runtime->workers, run->plan->worker_queues, job, run_rescue_step, thread);
    return;
  }
  tracer_t *tracer = &run->plan->runtime->tracer;
  bool traced = run->timeline && admitted;
  if (traced) tracing_enter(tracer, run->timeline, op, thread);
  if (admitted && kind == OP_SIZES) compute_sizes(run, op, thread);
  else if (admitted && kind != OP_JOIN) do_builtin_work(run, op, thread);
  if (kind == OP_SIZES && run->slot->outcomes[op]) late_clear_sizes(run, op);
  tracing_note_thread_free(tracer, thread);
  if (traced) tracing_leave(tracer, run->timeline, op, false);
  if (kind == OP_INSPECT) {
    const check_context_t check = run_check_context(run, thread->index);
    sandbox_discard(&check, &program->ops.items[op]);
  }
  step_end(state, thread);
}

/* Whether a ready step has next to nothing to do: it is a join, computes sizes on the host, or will be skipped, and has
 * no on_skip. Once this is true it stays true, so any thread may run the step. If it then finds bytes to rescue, it
 * hands the step to a worker. */
static bool needs_no_worker(const job_t *job) {
  const step_state_t *state = state_of_job(job);
  const kedge_run *run = state->slot->run;
  uint32_t index = step_of(state)->target;
  const program_t *program = &run->plan->program;
  const operation_t *op = &program->ops.items[index];
  bool is_quick = op->kind == OP_JOIN || (op->kind == OP_SIZES && !op_reads_device(program, op));
  return (is_quick || op_must_skip(run, index)) && !op_has_on_skip(program, op);
}

static void schedule_host_step(const kedge_run *run, const operation_t *op, job_t *job, thread_context_t *thread) {
  kedge_runtime *runtime = run->plan->runtime;
  bool launches_loop = op->kind == OP_CONTROL && thread->role == THREAD_SUBMITTER &&
                       control_needs_no_worker(control_of_op(run, (uint32_t)(op - run->plan->program.ops.items)));
  if (launches_loop || needs_no_worker(job)) {
    job_defer(thread, job, run_host_step);
  } else if ((op->kind == OP_CALLBACK || op->kind == OP_JOIN) && op_node(&run->plan->program, op)->on_loop) {
    mutex_lock(&runtime->lock);
    mailbox_post(&runtime->mailbox, run->plan->loop_queue, job, run_host_step);
    mutex_unlock(&runtime->lock);
  } else {
    workers_keep_or_post(&runtime->workers, run->plan->worker_queues, job, run_host_step, thread);
  }
}

/* A step's job may be queued for another reason, such as the finish of a pending task. A rescue is given up only if the
 * backend has failed. */
static bool is_reclaimable(const job_t *queued) {
  if (queued->run == run_rescue_step) return atomic_load(&state_of_job(queued)->slot->run->backend_failed);
  return queued->run == run_host_step && needs_no_worker(queued);
}

void steps_reclaim_cancelled(kedge_run *run, thread_context_t *thread) {
  assert(mutex_is_held(&run->plan->runtime->lock));
  kedge_plan *plan = run->plan;
  for (uint32_t i = 0; i < plan->program.steps.count; i++) {
    job_t *step_job = &run->slot->steps[i].watch.job;
    /* No job enters or leaves the mailbox meanwhile, since that takes the runtime's lock. */
    bool taken = job_queued_in(step_job) == plan->loop_queue
                     ? mailbox_take_back(&plan->runtime->mailbox, step_job, is_reclaimable)
                     : workers_take_back(&plan->runtime->workers, plan->worker_queues, step_job, is_reclaimable);
    if (taken) job_defer(thread, step_job, run_host_step);
  }
}

/* Segments and marks ----------------------------------------------------------------------------------------------- */

static void run_segment_step(job_t *job, thread_context_t *thread) {
  step_state_t *state = state_of_job(job);
  kedge_run *run = state->slot->run;
  if (!atomic_load(&run->backend_failed)) {
    kedge_error error;
    workers_post_next_job(&run->plan->runtime->workers, thread);
    if (segment_launch(run, step_of(state)->target, &error)) run_fail_backend(run, &error, thread);
  }
  /* What follows this segment relies on its coming after earlier work. If nothing was launched, the host sees to that.
   */
  if (atomic_load(&run->backend_failed)) steps_wait_for_device(run, step_of(state)->target, thread);
  step_end(state, thread);
}

static void schedule_segment_step(const kedge_run *run, const segment_t *segment, job_t *job,
                                  thread_context_t *thread) {
  kedge_plan *plan = run->plan;
  workers_t *workers = &plan->runtime->workers;
  /* A launch takes microseconds. So a thread that has one ahead of it already leaves the next to an idle worker. That
   * is not done for a plan with no host work, which is promised to be issued inside its submit. */
  bool has_launch_ahead = thread->deferred.first && thread->deferred.last->run == run_segment_step;
  bool shares_work = has_launch_ahead && plan->program.has_host_work && workers_any_searching(workers);
  bool calls_user = segment->calls_user && (plan->has_on_skip || !run_skips_for_cancel(run));
  if (shares_work) workers_post(workers, plan->worker_queues, job, run_segment_step, thread);
  else if (calls_user && thread->role != THREAD_SUBMITTER)
    workers_keep_or_post(workers, plan->worker_queues, job, run_segment_step, thread);
  else job_defer(thread, job, run_segment_step);
}

static void schedule_mark_step(const kedge_run *run, const launch_t *launch, watch_t *watch, thread_context_t *thread) {
  kedge_runtime *runtime = run->plan->runtime;
  if (atomic_load(&run->backend_failed)) {
    job_defer(thread, &watch->job, end_mark_step_by_waiting);
    return;
  }
  backend_event_t *mark = runtime->backend->ops->mark(run->slot->backend_slot, launch->event);
  poller_add(&runtime->poller, watch, mark, end_mark_step, thread);
}

/* Counting --------------------------------------------------------------------------------------------------------- */

static void end_done_step(job_t *job, thread_context_t *thread) { step_end(state_of_job(job), thread); }

/* Schedules a step that waits for no other. */
static void begin_step(step_state_t *state, thread_context_t *thread) {
  const kedge_run *run = state->slot->run;
  const program_t *program = &run->plan->program;
  const step_t *step = step_of(state);
  job_t *job = &state->watch.job;
  assert(run_state(run) == RUN_STARTED);
  /* This is for the slot's next run. No step of this run counts it down again. */
  atomic_store_explicit(&state->dependencies_left, step_dependencies(step), memory_order_relaxed);

  if (run->resumed.launcher && device_loop_did_step(run, (uint32_t)(state - state->slot->steps)))
    job_defer(thread, job, end_done_step);
  else if (step->kind == STEP_HOST) schedule_host_step(run, &program->ops.items[step->target], job, thread);
  else if (step->kind == STEP_SEGMENT) schedule_segment_step(run, &program->segments.items[step->target], job, thread);
  else schedule_mark_step(run, &program->launches.items[step->target], &state->watch, thread);
}

/* Takes one dependency from each of these steps, and begins those that have none left. After the last subtraction,
 * another thread may end the run and free its plan, so the caller must touch neither again. */
static void count_down(step_state_t *steps, const uint32_t *indices, uint32_t count, thread_context_t *thread) {
  for (uint32_t i = 0; i < count; i++) {
    step_state_t *state = &steps[indices[i]];
    unsigned before = atomic_fetch_sub_explicit(&state->dependencies_left, 1, memory_order_acq_rel);
    assert(before > 0);
    if (before == 1) begin_step(state, thread);
  }
}

static void count_down_sinks(kedge_run *run, thread_context_t *thread) {
  if (atomic_fetch_sub(&run->sinks_left, 1) == 1) run_steps_done(run, thread);
}

void step_end(step_state_t *state, thread_context_t *thread) {
  kedge_run *run = state->slot->run;
  const uint32_t *links = run->plan->program.links.items;
  const step_t *step = step_of(state);
  assert(atomic_load(&state->ended_in) != run->sequence);
  if (step->cross_run.count) {
    /* Under the lock, either steps_link sees that this step has ended, or this sees the `follower` that it set. */
    mutex_lock(&run->plan->runtime->lock);
    atomic_store(&state->ended_in, run->sequence);
    run_slot_t *follower = run->follower;
    mutex_unlock(&run->plan->runtime->lock);
    if (follower) count_down(follower->steps, links + step->cross_run.first, step->cross_run.count, thread);
  } else {
    atomic_store_explicit(&state->ended_in, run->sequence, memory_order_release);
  }
  if (step->next.count) count_down(state->slot->steps, links + step->next.first, step->next.count, thread);
  else count_down_sinks(run, thread);
}

void steps_link(kedge_run *run, kedge_run *previous) {
  assert(mutex_is_held(&run->plan->runtime->lock));
  const program_t *program = &run->plan->program;
  /* A run in the same slot has ended all its steps, and this run follows its device work by a fence. */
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
  if (slot->clipped) clipped_program_update(slot->clipped, program, run->sizes);
  FOR_EACH (home, run->bound) {
    uint32_t bound = program->homes[home->buffer].first;
    slot->memory.bases[bound] = (char *)home->begin;
    slot->allocations[bound] = home->allocation;
  }
  if (slot_ensure_backend(run->plan, slot, &error)) run_fail_backend(run, &error, thread);
  /* Making the backend's slot writes the batches' tables, which must get the planned addresses. */
  if (slot->backend_slot && program->shifting.count)
    slot->shifted = replicas_shift(program, slot->blocks, slot->memory.bases);

  /* The extra count keeps the run from ending before all its roots have begun, and ends a run that has no steps. */
  atomic_store(&run->sinks_left, plan->sink_count + 1);
  count_down(slot->steps, plan->roots.items, plan->roots.count, thread);
  count_down_sinks(run, thread);
}
