#include "exec/lifecycle.h"
#include "exec/outcomes.h"
#include "exec/pending.h"
#include "exec/run_order.h"
#include "exec/steps.h"
#include "exec/wait.h"
#include "exec/wait_chain.h"

static kedge_runtime *runtime_of(const kedge_run *run) { return run->plan->runtime; }
static kedge_run *run_of(job_t *job) { return CONTAINER_OF(job, kedge_run, watch.job); }

static void set_state(kedge_run *run, run_state_t state) {
  atomic_store(&run->state, state);
  wait_wake_sleepers(run);
}

static void block(kedge_run *run, kedge_run *blocker) {
  run->blocker = blocker;
  LIST_INSERT_HEAD(&blocker->blocked, run, among_blocked);
}

static void unblock(kedge_run *run) {
  if (run->blocker) LIST_REMOVE(run, among_blocked);
  run->blocker = NULL;
}

/* Starting --------------------------------------------------------------------------------------------------------- */

/* The first free one is the warmest. */
static run_slot_t *choose_slot(const kedge_plan *plan) {
  run_slot_t *least_ahead = NULL;
  FOR_EACH (slot, plan->slots) {
    if (!slot->live_runs) return slot;
    bool open =
        !plan->program.has_host_work && slot->live_runs < MOST_RUNS_IN_SLOT && run_state(slot->run) >= RUN_ISSUED;
    if (open && (!least_ahead || slot->run->sequence < least_ahead->run->sequence)) least_ahead = slot;
  }
  return least_ahead;
}

static void start(job_t *job, thread_context_t *thread);

static void pass_fence(job_t *job, thread_context_t *thread) {
  kedge_run *run = run_of(job);
  fence_release(runtime_of(run)->backend, run->after[--run->after_count]);
  start(job, thread);
}

/* Segments wait for fences on the device. Where those are not all of the run, the host waits for them first. */
static void start(job_t *job, thread_context_t *thread) {
  kedge_run *run = run_of(job);
  const program_t *program = &run->plan->program;
  if (run->after_count && (program->has_host_work || !program->segments.count))
    poller_add(&runtime_of(run)->poller, &run->watch, run->after[run->after_count - 1], pass_fence, thread);
  else steps_start(run, thread);
}

static void leave_queue(kedge_run *run) {
  kedge_plan *plan = run->plan;
  plan->queued--;
  if (plan->next_to_start != run) return;
  do plan->next_to_start = plan->next_to_start->newer;
  while (plan->next_to_start && run_state(plan->next_to_start) != RUN_QUEUED);
}

static bool try_start(kedge_run *run, thread_context_t *thread) {
  kedge_plan *plan = run->plan;
  run_slot_t *slot = run->blocker ? NULL : choose_slot(plan);
  if (!slot) return false;
  kedge_run *blocker = order_try_slot(run, slot);
  if (blocker) {
    block(run, blocker);
    return false;
  }
  leave_queue(run);
  run->replays = plan->replays && plan->started++ && !run->timeline;
  set_state(run, RUN_STARTED);
  steps_link(run, plan->last_started);
  plan->last_started = run;
  job_defer(thread, &run->watch.job, start);
  return true;
}

/* A plan's runs start in the order submitted. */
static void start_queued(kedge_plan *plan, thread_context_t *thread) {
  while (plan->next_to_start && try_start(plan->next_to_start, thread)) {
  }
}

void run_accept(kedge_run *run, thread_context_t *thread) {
  kedge_plan *plan = run->plan;
  kedge_runtime *runtime = plan->runtime;
  run->sequence = ++runtime->submitted;
  run->index = plan->submitted++;
  uint64_t *ticket = run->tickets;
  FOR_EACH (counter, plan->program.declared->tickets) /* atomic, since runtimes may share one */
    *ticket++ = __atomic_fetch_add(*counter, 1, __ATOMIC_RELAXED);
  plan->references++;
  plan->queued++;
  if (!runtime->active) mailbox_set_busy(&runtime->mailbox, true);
  order_add_run(run);
  wait_chain_note_parent(run);
  if (!plan->next_to_start) plan->next_to_start = run;
  start_queued(plan, thread);
}

/* Ending ----------------------------------------------------------------------------------------------------------- */

static void end(job_t *job, thread_context_t *thread);

/* The progress thread calls none of the user's code, and freeing a plan closes its stream states and releases what
 * it keeps. */
static void conclude(kedge_run *run, thread_context_t *thread) {
  const declaration_t *declared = run->plan->program.declared;
  kedge_run *blocker = run->follows_by_fence ? order_find_earlier(run) : NULL;
  if (blocker) block(run, blocker);
  else if (run->on_done && run->on_loop)
    mailbox_post(&runtime_of(run)->mailbox, run->plan->loop_queue, &run->watch.job, end);
  else if (run->on_done || declared->states.count || declared->finalizers)
    workers_keep_or_post(&runtime_of(run)->workers, run->plan->worker_queues, &run->watch.job, end, thread);
  else job_defer(thread, &run->watch.job, end);
}

/* After a change of state: whatever waited for this run looks again. */
static void reconsider(kedge_run *run, thread_context_t *thread) {
  /* A run that blocks on this one again goes to the head of the list, so the walk does not meet it twice. */
  for (kedge_run *next, *waiting = LIST_FIRST(&run->blocked); waiting; waiting = next) {
    next = LIST_NEXT(waiting, among_blocked);
    unblock(waiting);
    if (run_state(waiting) == RUN_DRAINED) conclude(waiting, thread);
    else start_queued(waiting->plan, thread);
  }
  start_queued(run->plan, thread);
}

static void end(job_t *job, thread_context_t *thread) {
  kedge_run *run = run_of(job);
  kedge_runtime *runtime = runtime_of(run);
  backend_event_t *fence = run->fence;
  run_release_fences(run); /* if it never started */
  if (run->timeline) env_files_add_run(&runtime->env_files, run->timeline);
  if (run->on_done) run->on_done(&run->error, run->user);

  mutex_lock(&runtime->lock);
  order_remove_run(run);
  wait_chain_forget_run(run);
  if (run->plan->last_started == run) run->plan->last_started = NULL;
  set_state(run, RUN_ENDED);
  reconsider(run, thread);
  if (!runtime->active) mailbox_set_busy(&runtime->mailbox, false);
  kedge_plan *unused = run_drop(run);
  mutex_unlock(&runtime->lock);
  fence_release(runtime->backend, fence);
  runtime_trim_pool(runtime);
  plan_free(unused);
}

/* This calls the backend only for a run that has started, so a queued run can be cancelled under the runtime's lock. */
static void finish_timeline(kedge_run *run) {
  kedge_runtime *runtime = runtime_of(run);
  tracing_finish(&runtime->tracer, run->timeline, run->sequence, run->index);
  if (run->timer) runtime->backend->ops->read_timer(run->timer);
  tracing_share_launch_times(run->timeline);
}

static void drain(job_t *job, thread_context_t *thread) {
  kedge_run *run = run_of(job);
  if (run->fence && run->watch.failed) steps_wait_for_device(run, NONE, thread);
  if (run->slot->backend_slot) runtime_of(run)->backend->ops->flush_output(run->slot->backend_slot);
  if (run->timeline) finish_timeline(run);
  mutex_lock(&runtime_of(run)->lock);
  set_state(run, RUN_DRAINED);
  conclude(run, thread);
  mutex_unlock(&runtime_of(run)->lock);
}

void run_steps_done(kedge_run *run, thread_context_t *thread) {
  kedge_runtime *runtime = runtime_of(run);
  backend_t *backend = runtime->backend;
  backend_event_t *fence = NULL;
  kedge_error error;
  if (run->slot->backend_slot && run->plan->program.segments.count &&
      backend->ops->fence(run->slot->backend_slot, &fence, &error)) {
    run_fail_backend(run, &error, thread);
    steps_wait_for_device(run, NONE, thread);
  }
  run_release_fences(run);
  run_keep_outcomes(run);
  if (run->timeline) tracing_keep_outcomes(run->timeline, run->slot->outcomes);

  mutex_lock(&runtime->lock);
  run->fence = fence;
  set_state(run, RUN_ISSUED);
  reconsider(run, thread);
  mutex_unlock(&runtime->lock);
  if (fence) poller_add(&runtime->poller, &run->watch, fence, drain, thread);
  else drain(&run->watch.job, thread);
}

/* Cancelling ------------------------------------------------------------------------------------------------------- */

void run_cancel(kedge_run *run, const kedge_error *reason, thread_context_t *thread) {
  if (run_state(run) >= RUN_DRAINED) return;
  error_rank_t rank = rank_of_stop(reason);
  if (rank > run->error_rank) {
    run->error = *reason;
    run->error_rank = rank;
  }
  bool skips_more = !atomic_exchange(&run->cancelled, true);
  if (rank > RANK_CANCEL && !atomic_exchange(&run->backend_failed, true)) skips_more = true;
  atomic_store(&run->has_skips, true);
  if (skips_more && run_state(run) == RUN_STARTED) steps_reclaim_cancelled(run, thread);
  pending_notify_cancel(run, thread);

  /* With on_skip to call it must take its turn like any run. Otherwise it can leave the queue now. */
  if (run_state(run) != RUN_QUEUED || run->plan->has_on_skip) return;
  unblock(run);
  leave_queue(run);
  run->follows_by_fence = false;
  if (run->timeline) finish_timeline(run);
  set_state(run, RUN_DRAINED);
  conclude(run, thread);
}

void runs_stop_all(kedge_runtime *runtime, const kedge_error *reason, thread_context_t *thread) {
  mutex_lock(&runtime->lock);
  if (!runtime->refusal.status || rank_of_stop(reason) > rank_of_stop(&runtime->refusal)) {
    runtime->refusal = *reason;
    for (kedge_plan *plan = runtime->active; plan; plan = plan->next_active)
      for (kedge_run *run = plan->oldest; run; run = run->newer) run_cancel(run, reason, thread);
  }
  mutex_unlock(&runtime->lock);
}

void run_fail_backend(kedge_run *run, const kedge_error *reason, thread_context_t *thread) {
  kedge_runtime *runtime = runtime_of(run);
  if (reason->status == KEDGE_ERROR_DEVICE_LOST) runs_stop_all(runtime, reason, thread);
  mutex_lock(&runtime->lock);
  run_cancel(run, reason, thread);
  mutex_unlock(&runtime->lock);
}
