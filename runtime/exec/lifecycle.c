#include "exec/lifecycle.h"
#include "exec/constants.h"
#include "exec/control.h"
#include "exec/explain.h"
#include "exec/misuse.h"
#include "exec/outcomes.h"
#include "exec/pending.h"
#include "exec/run_order.h"
#include "exec/steps.h"
#include "exec/wait.h"
#include "exec/wait_chain.h"

static kedge_runtime *runtime_of(const kedge_run *run) { return run->plan->runtime; }
static kedge_run *run_of_job(job_t *job) { return CONTAINER_OF(job, kedge_run, watch.job); }

static void set_state(kedge_run *run, run_state_t state) {
  assert(mutex_is_held(&runtime_of(run)->lock));
  assert(state == run_state(run) + 1 || (run_state(run) == RUN_QUEUED && state == RUN_DRAINED));
  atomic_store(&run->state, state);
  wait_wake_sleepers(run);
}

/* Makes a run wait for an earlier one. Since no run waits for a later one, runs cannot deadlock. */
static void block(kedge_run *run, kedge_run *blocker) {
  assert(!run->blocker && blocker->sequence < run->sequence);
  run->blocker = blocker;
  LIST_INSERT_HEAD(&blocker->blocked, run, among_blocked);
}

static void unblock(kedge_run *run) {
  if (run->blocker) LIST_REMOVE(run, among_blocked);
  run->blocker = NULL;
}

/* Starting --------------------------------------------------------------------------------------------------------- */

/* Returns the first free slot, whose memory is the likeliest to be in the cache. If none is free, a plan with no host
 * work can queue its run on the device behind an issued one, so this returns the slot whose last run is the oldest.
 * Returns NULL if the run must wait. */
static run_slot_t *choose_slot(const kedge_plan *plan) {
  run_slot_t *oldest = NULL;
  FOR_EACH (slot, plan->slots) {
    if (!slot->live_runs) return slot;
    bool has_room =
        !plan->program.has_host_work && slot->live_runs < MOST_RUNS_IN_SLOT && run_state(slot->run) >= RUN_ISSUED;
    if (has_room && (!oldest || slot->run->sequence < oldest->run->sequence)) oldest = slot;
  }
  return oldest;
}

static void start_after_fences(job_t *job, thread_context_t *thread);

static void pass_fence(job_t *job, thread_context_t *thread) {
  kedge_run *run = run_of_job(job);
  run->after_count--;
  fence_release(runtime_of(run)->backend, run->after[run->after_count]);
  start_after_fences(job, thread);
}

/* A segment waits for the run's fences on the device, at no cost to the host. Host work cannot do that. So if the run
 * has host work or constants to load, or has no segment, the host first polls the fences one after another. */
static void start_after_fences(job_t *job, thread_context_t *thread) {
  kedge_run *run = run_of_job(job);
  const program_t *program = &run->plan->program;
  bool loads = constants_need_loading(run->plan);
  if (run->after_count && (loads || program->has_host_work || !program->segments.count))
    poller_add(&runtime_of(run)->poller, &run->watch, run->after[run->after_count - 1], pass_fence, thread);
  else if (loads) constants_load_and_start(run, thread);
  else steps_start(run, thread);
}

static void leave_queue(kedge_run *run) {
  kedge_plan *plan = run->plan;
  plan->queued--;
  if (plan->next_to_start != run) return;
  kedge_run *next = run->newer;
  while (next && run_state(next) != RUN_QUEUED) next = next->newer; /* Cancelled runs have left the queue already. */
  plan->next_to_start = next;
}

/* Gives a queued run a slot, and defers its first steps. Returns false if the run must wait. */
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
  /* Building a CUDA Graph costs more than issuing its nodes, so a plan that may run only once does not build one. */
  run->replays = plan->replays && (plan->started || plan->preparation) && !run->timeline && !run->resumed.launcher;
  plan->started++;
  set_state(run, RUN_STARTED);
  steps_link(run, plan->last_started);
  plan->last_started = run;
  workers_t *workers = &plan->runtime->workers;
  if (run->prefers_worker && !run->replays && thread->role != THREAD_WORKER && workers_any_idle(workers))
    workers_post(workers, plan->worker_queues, &run->watch.job, start_after_fences, thread);
  else job_defer(thread, &run->watch.job, start_after_fences);
  return true;
}

/* A plan's runs start in the order submitted, so this stops at the first that cannot. */
static void start_queued(kedge_plan *plan, thread_context_t *thread) {
  bool started = true;
  while (started && plan->next_to_start) started = try_start(plan->next_to_start, thread);
}

/* The counters belong to the user, and runtimes may share one, so the runtime's lock does not guard them. A live
 * graph has drawn its tickets as its nodes were added. */
static void draw_tickets(kedge_run *run) {
  const declaration_t *declared = run->plan->declared;
  for (uint32_t i = 0; i < declared->tickets.count && !declared->is_chunk; i++)
    run->tickets[i] = __atomic_fetch_add(declared->tickets.items[i], 1, __ATOMIC_RELAXED);
}

static void join_queue(kedge_run *run, thread_context_t *thread) {
  kedge_plan *plan = run->plan;
  plan->submitted++;
  plan->references++;
  plan->queued++;
  order_add_run(run);
  if (!plan->next_to_start) plan->next_to_start = run;
  start_queued(plan, thread);
}

void run_accept(kedge_run *run, thread_context_t *thread) {
  kedge_plan *plan = run->plan;
  kedge_runtime *runtime = plan->runtime;
  assert(mutex_is_held(&runtime->lock));
  runtime->submitted++;
  run->sequence = runtime->submitted;
  run->index = plan->submitted;
  draw_tickets(run);
  if (!runtime->active) mailbox_set_busy(&runtime->mailbox, true);
  wait_chain_note_parent(run);
  join_queue(run, thread);
}

/* A body has no home that another plan could use, so its runs need an order only among themselves. */
void run_accept_iteration(kedge_run *run, thread_context_t *thread) {
  assert(mutex_is_held(&runtime_of(run)->lock));
  run->sequence = run->plan->submitted + 1;
  join_queue(run, thread);
  assert(run_state(run) == RUN_STARTED);
}

/* Ending ----------------------------------------------------------------------------------------------------------- */

static void end_run(job_t *job, thread_context_t *thread);

/* Chooses the thread that ends a drained run. The user's code must not run on a thread that only polls, so a worker or
 * the loop gets the job if there is an on_done. A worker also gets it if the plan has stream states or finalizers,
 * since the end of the run may free the plan, which calls those.
 *
 * A run that followed others by their fences may be seen to drain before they are, and then waits for them to end. */
static void schedule_end(kedge_run *run, thread_context_t *thread) {
  assert(mutex_is_held(&runtime_of(run)->lock) && run_state(run) == RUN_DRAINED);
  const declaration_t *declared = run->plan->declared;
  kedge_run *blocker = run->follows_by_fence ? order_find_earlier(run) : NULL;
  bool may_call_user = run->on_done || (run->root == run && (declared->states.count || declared->finalizers));
  bool is_awaited_here = run->client && run->client == thread->waits_for;
  if (blocker) block(run, blocker);
  else if (run->on_done && run->on_loop)
    mailbox_post(&runtime_of(run)->mailbox, run->plan->loop_queue, &run->watch.job, end_run);
  else if (may_call_user && !is_awaited_here)
    workers_keep_or_post(&runtime_of(run)->workers, run->plan->worker_queues, &run->watch.job, end_run, thread);
  else job_defer(thread, &run->watch.job, end_run);
}

/* Lets the runs that wait for this one, or for a slot of its plan, try again. */
static void release_blocked(kedge_run *run, thread_context_t *thread) {
  /* A run that blocks on this one again goes to the head of the list, so the walk does not meet it twice. */
  kedge_run *waiting = LIST_FIRST(&run->blocked);
  while (waiting) {
    kedge_run *next = LIST_NEXT(waiting, among_blocked);
    unblock(waiting);
    if (run_state(waiting) == RUN_DRAINED) schedule_end(waiting, thread);
    else start_queued(waiting->plan, thread);
    waiting = next;
  }
  start_queued(run->plan, thread);
}

static void end_run(job_t *job, thread_context_t *thread) {
  kedge_run *run = run_of_job(job);
  kedge_runtime *runtime = runtime_of(run);
  backend_event_t *fence = run->fence;
  assert(mutex_none_held_from(&runtime->lock));
  run_release_fences(run); /* A run that never started still has them. */
  if (runtime->check) misuse_report_to_run(run);
  if (run->timeline && run->root == run) explain_run_in_env_files(run);
  if (run->on_done) run->on_done(&run->error, run->user);

  mutex_lock(&runtime->lock);
  order_remove_run(run);
  wait_chain_forget_run(run);
  if (run->plan->last_started == run) run->plan->last_started = NULL;
  set_state(run, RUN_ENDED);
  release_blocked(run, thread);
  if (run->root != run) control_note_iteration(run, thread);
  assert(LIST_EMPTY(&run->blocked) && !run->blocker && !run->cancellable_tasks);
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
  tracing_finish(&runtime->tracer, run->timeline, run->root->sequence, run->index);
  if (run->timer) runtime->backend->ops->read_timer(run->timer);
  tracing_share_launch_times(run->timeline);
}

/* Drains an issued run, whose fence has been reached, or which needed none. */
static void finish_device_work(job_t *job, thread_context_t *thread) {
  kedge_run *run = run_of_job(job);
  if (run->fence && run->watch.failed) steps_wait_for_device(run, NONE, thread);
  if (run->slot->backend_slot) runtime_of(run)->backend->ops->flush_output(run->slot->backend_slot);
  if (run->timeline) finish_timeline(run);
  mutex_lock(&runtime_of(run)->lock);
  set_state(run, RUN_DRAINED);
  schedule_end(run, thread);
  mutex_unlock(&runtime_of(run)->lock);
}

void run_steps_done(kedge_run *run, thread_context_t *thread) {
  assert(run_state(run) == RUN_STARTED && !atomic_load(&run->sinks_left));
  kedge_runtime *runtime = runtime_of(run);
  backend_t *backend = runtime->backend;
  backend_event_t *fence = NULL;
  kedge_error error;
  if (run->slot->backend_slot && run->plan->program.segments.count &&
      backend->ops->fence(run->slot->backend_slot, run->timer != NULL, &fence, &error)) {
    run_fail_backend(run, &error, thread);
    steps_wait_for_device(run, NONE, thread);
  }
  run_release_fences(run);
  run_keep_outcomes(run);
  rescues_clear(&run->slot->rescues);
  if (run->timeline) tracing_keep_outcomes(run->timeline, run->slot->outcomes);

  mutex_lock(&runtime->lock);
  run->fence = fence;
  set_state(run, RUN_ISSUED);
  release_blocked(run, thread);
  if (run->root != run) control_note_iteration(run, thread);
  mutex_unlock(&runtime->lock);
  if (fence) poller_add(&runtime->poller, &run->watch, fence, finish_device_work, thread);
  else finish_device_work(&run->watch.job, thread);
}

/* Cancelling ------------------------------------------------------------------------------------------------------- */

void run_cancel(kedge_run *run, const kedge_error *reason, thread_context_t *thread) {
  assert(mutex_is_held(&runtime_of(run)->lock));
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
  if (skips_more && run_state(run) == RUN_STARTED) control_pass_on_cancel(run, reason, thread);
  constants_reclaim_cancelled(run, thread);
  pending_notify_cancel(run, thread);

  /* A queued run can end at once, unless it has an on_skip to call. Then it must start and take its turn. */
  if (run_state(run) != RUN_QUEUED || run->plan->has_on_skip) return;
  unblock(run);
  leave_queue(run);
  run->follows_by_fence = false;
  if (run->timeline) finish_timeline(run);
  set_state(run, RUN_DRAINED);
  schedule_end(run, thread);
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
