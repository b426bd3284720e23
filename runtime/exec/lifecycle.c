/* Takes runs from state to state, in an order that keeps the result of running them one by one. */
#include "exec/tracing.h"

/* How many runs with no host work may be issued in one slot, each behind the last. Launch queues are not endless. */
enum { MOST_AHEAD = 16 };

static kedge_runtime *runtime_of(const kedge_run *run) { return run->plan->runtime; }
static run_state state_of(const kedge_run *run) { return atomic_load(&((kedge_run *)run)->state); }
static kedge_run *run_of(job *own) { return CONTAINER_OF(own, kedge_run, watch.job); }

static void set_state(kedge_run *run, run_state state) {
  atomic_store(&run->state, state);
  run_wake_sleepers(run);
}

/* Order between runs ----------------------------------------------------------------------------------------------- */

/* Calls `visit` on earlier live runs that must end before this one, oldest of each plan first, until it returns false.
 * Returns that run. The fixed homes of one plan are ordered step by step instead. */
static kedge_run *find_earlier(kedge_run *run, bool (*visit)(kedge_run *run, kedge_run *earlier)) {
  const kedge_plan *own = run->plan;
  for (const kedge_plan *plan = runtime_of(run)->active; plan; plan = plan->next_active) {
    if (plan->oldest->sequence >= run->sequence) continue;
    bool always = plan != own && (homes_conflict(own->homes, plan->homes) || homes_conflict(run->bound, plan->homes));
    if (!always && !plan->externals.count && (plan != own || !run->slot)) continue;
    for (kedge_run *earlier = plan->oldest; earlier && earlier->sequence < run->sequence; earlier = earlier->newer) {
      bool conflicts = always || (run->slot && earlier->slot == run->slot) ||
                       homes_conflict(run->bound, earlier->bound) ||
                       (plan != own && homes_conflict(own->homes, earlier->bound));
      if (conflicts && !visit(run, earlier)) return earlier;
    }
  }
  return NULL;
}

static bool never(kedge_run *run, kedge_run *earlier) {
  (void)run, (void)earlier;
  return false;
}

/* A run with no host work can follow one that is issued by its fence. Of the runs in one slot, the last will do. */
static bool follow_by_fence(kedge_run *run, kedge_run *earlier) {
  if (run->plan->program.has_host_work || state_of(earlier) < RUN_ISSUED) return false;
  run->rides = true;
  if (!earlier->fence) return true;
  uint32_t at = 0;
  while (run->stream_count + at < run->after_count && run->after_slots[at] != earlier->slot) at++;
  if (at == MOST_FENCES) return false;
  run->after[run->stream_count + at] = earlier->fence;
  run->after_slots[at] = earlier->slot;
  run->after_count = MAX(run->after_count, run->stream_count + at + 1);
  return true;
}

static void block(kedge_run *run, kedge_run *blocker) {
  run->next_blocked = blocker->blocked;
  run->blocked_link = &blocker->blocked;
  if (blocker->blocked) blocker->blocked->blocked_link = &run->next_blocked;
  blocker->blocked = run;
}

static void unblock(kedge_run *run) {
  if (!run->blocked_link) return;
  *run->blocked_link = run->next_blocked;
  if (run->next_blocked) run->next_blocked->blocked_link = run->blocked_link;
  run->blocked_link = NULL;
}

/* Starting --------------------------------------------------------------------------------------------------------- */

/* The first free one is the warmest. */
static run_slot *choose_slot(const kedge_plan *plan) {
  run_slot *least_ahead = NULL;
  FOR_EACH (slot, plan->slots) {
    if (!slot->live_runs) return slot;
    bool open = !plan->program.has_host_work && slot->live_runs < MOST_AHEAD && state_of(slot->run) >= RUN_ISSUED;
    if (open && (!least_ahead || slot->run->sequence < least_ahead->run->sequence)) least_ahead = slot;
  }
  return least_ahead;
}

static void start(job *own, actor *self);

static void pass_fence(job *own, actor *self) {
  kedge_run *run = run_of(own);
  fence_release(runtime_of(run)->backend, run->after[--run->after_count]);
  start(own, self);
}

/* Segments wait for fences on the device. Where those are not all of the run, the host waits for them first. */
static void start(job *own, actor *self) {
  kedge_run *run = run_of(own);
  const program *program = &run->plan->program;
  if (run->after_count && (program->has_host_work || !program->segments.count))
    watches_add(&runtime_of(run)->watches, &run->watch, run->after[run->after_count - 1], pass_fence, self);
  else steps_start(run, self);
}

static void leave_queue(kedge_run *run) {
  kedge_plan *plan = run->plan;
  plan->queued--;
  if (plan->next_to_start != run) return;
  do plan->next_to_start = plan->next_to_start->newer;
  while (plan->next_to_start && state_of(plan->next_to_start) != RUN_QUEUED);
}

static bool try_start(kedge_run *run, actor *self) {
  kedge_plan *plan = run->plan;
  run_slot *slot = run->blocked_link ? NULL : choose_slot(plan);
  if (!slot) return false;
  run->slot = slot->live_runs ? slot : NULL; /* so that the runs in it count as earlier */
  kedge_run *blocker = find_earlier(run, follow_by_fence);
  run->slot = blocker ? NULL : slot;
  if (blocker) {
    run->after_count = run->stream_count;
    block(run, blocker);
    return false;
  }
  for (uint32_t i = run->stream_count; i < run->after_count; i++) fence_retain(run->after[i]);
  leave_queue(run);
  slot->run = run;
  slot->live_runs++;
  run->replays = plan->replays && plan->started++ && !run->timeline;
  set_state(run, RUN_STARTED);
  steps_link(run, plan->last_started);
  plan->last_started = run;
  actor_defer(self, &run->watch.job, start);
  return true;
}

/* A plan's runs start in the order submitted. */
static void start_queued(kedge_plan *plan, actor *self) {
  while (plan->next_to_start && try_start(plan->next_to_start, self)) {
  }
}

void run_accept(kedge_run *run, actor *self) {
  kedge_plan *plan = run->plan;
  kedge_runtime *runtime = plan->runtime;
  run->sequence = ++runtime->submitted;
  run->index = plan->submitted++;
  uint64_t *ticket = run->tickets;
  FOR_EACH (counter, plan->program.declared.tickets) /* atomic, since runtimes may share one */
    *ticket++ = __atomic_fetch_add(*counter, 1, __ATOMIC_RELAXED);
  plan->references++;
  plan->queued++;
  if (!runtime->active) mailbox_note_change(runtime);
  if (!plan->oldest) {
    plan->next_active = runtime->active;
    plan->active_link = &runtime->active;
    if (runtime->active) runtime->active->active_link = &plan->next_active;
    runtime->active = plan;
  }
  run->older = plan->newest;
  *(plan->newest ? &plan->newest->newer : &plan->oldest) = run;
  plan->newest = run;
  if (!plan->next_to_start) plan->next_to_start = run;
  start_queued(plan, self);
}

/* Ending ----------------------------------------------------------------------------------------------------------- */

static void end(job *own, actor *self);

/* The progress thread calls none of the user's code, and freeing a plan closes its stream states and releases what
 * it keeps. */
static void conclude(kedge_run *run, actor *self) {
  const declaration *declared = &run->plan->program.declared;
  kedge_run *blocker = run->rides ? find_earlier(run, never) : NULL;
  if (blocker) block(run, blocker);
  else if (run->on_done && run->on_loop) mailbox_post(runtime_of(run), run->plan->loop_queue, &run->watch.job, end);
  else if (run->on_done || declared->states.count || declared->kept)
    workers_hand(&runtime_of(run)->workers, run->plan->worker_queues, &run->watch.job, end, self);
  else actor_defer(self, &run->watch.job, end);
}

/* After a change of state: whatever waited for this run looks again. */
static void reconsider(kedge_run *run, actor *self) {
  kedge_run *waiting = run->blocked;
  run->blocked = NULL;
  for (kedge_run *each = waiting; each; each = each->next_blocked)
    each->blocked_link = NULL, each->next_woken = each->next_blocked;
  for (; waiting; waiting = waiting->next_woken) {
    if (state_of(waiting) == RUN_DRAINED) conclude(waiting, self);
    else start_queued(waiting->plan, self);
  }
  start_queued(run->plan, self);
}

static void leave_live_runs(kedge_run *run) {
  kedge_plan *plan = run->plan;
  *(run->older ? &run->older->newer : &plan->oldest) = run->newer;
  *(run->newer ? &run->newer->older : &plan->newest) = run->older;
  if (plan->last_started == run) plan->last_started = NULL;
  if (run->slot && !--run->slot->live_runs) run->slot->run = NULL;
  if (plan->oldest) return;
  *plan->active_link = plan->next_active;
  if (plan->next_active) plan->next_active->active_link = plan->active_link;
}

static void end(job *own, actor *self) {
  kedge_run *run = run_of(own);
  kedge_runtime *runtime = runtime_of(run);
  backend_event *fence = run->fence;
  run_drop_fences(run); /* if it never started */
  if (run->timeline) journals_add_run(&runtime->journals, run->timeline);
  if (run->on_done) run->on_done(&run->error, run->user);

  uv_mutex_lock(&runtime->lock);
  leave_live_runs(run);
  set_state(run, RUN_ENDED);
  reconsider(run, self);
  if (!runtime->active) mailbox_note_change(runtime), uv_cond_broadcast(&runtime->mail_or_idle);
  kedge_plan *unused = run_drop(run);
  uv_mutex_unlock(&runtime->lock);
  fence_release(runtime->backend, fence);
  plan_free(unused);
}

static void drain(job *own, actor *self) {
  kedge_run *run = run_of(own);
  if (run->timeline) tracing_finish(run);
  uv_mutex_lock(&runtime_of(run)->lock);
  set_state(run, RUN_DRAINED);
  conclude(run, self);
  uv_mutex_unlock(&runtime_of(run)->lock);
}

void run_steps_done(kedge_run *run, actor *self) {
  kedge_runtime *runtime = runtime_of(run);
  backend *backend = runtime->backend;
  backend_event *fence = NULL;
  kedge_error error;
  if (run->slot->device && run->plan->program.segments.count &&
      backend->ops->fence(run->slot->device, &fence, &error)) {
    run_break(run, &error, self);
    backend->ops->drain(backend);
  }
  run_drop_fences(run);
  run_keep_outcomes(run);
  if (run->timeline) tracing_keep_outcomes(run);

  uv_mutex_lock(&runtime->lock);
  run->fence = fence;
  set_state(run, RUN_ISSUED);
  reconsider(run, self);
  uv_mutex_unlock(&runtime->lock);
  if (fence) watches_add(&runtime->watches, &run->watch, fence, drain, self);
  else drain(&run->watch.job, self);
}

/* Cancelling ------------------------------------------------------------------------------------------------------- */

void run_cancel(kedge_run *run, const kedge_error *reason, actor *self) {
  if (state_of(run) >= RUN_DRAINED) return;
  error_rank rank = rank_of_stop(reason);
  if (rank > run->error_rank) {
    run->error = *reason;
    run->error_rank = rank;
  }
  bool skips_more = !atomic_exchange(&run->cancelled, true);
  if (rank > RANK_CANCEL && !atomic_exchange(&run->broken, true)) skips_more = true;
  atomic_store(&run->troubled, true);
  if (skips_more && state_of(run) == RUN_STARTED) steps_reclaim_cancelled(run, self);
  tasks_tell_cancel(run, self);

  /* With on_skip to call it must take its turn like any run. Otherwise it can leave the queue now. */
  if (state_of(run) != RUN_QUEUED || run->plan->has_on_skip) return;
  unblock(run);
  leave_queue(run);
  run->rides = false;
  if (run->timeline) tracing_finish(run);
  set_state(run, RUN_DRAINED);
  conclude(run, self);
}

void runs_cancel_all(kedge_runtime *runtime, const kedge_error *reason, actor *self) {
  for (kedge_plan *plan = runtime->active; plan; plan = plan->next_active)
    for (kedge_run *run = plan->oldest; run; run = run->newer) run_cancel(run, reason, self);
}

void run_break(kedge_run *run, const kedge_error *reason, actor *self) {
  kedge_runtime *runtime = runtime_of(run);
  if (reason->status == KEDGE_ERROR_DEVICE_LOST) runtime_lose_device(runtime, reason, self);
  uv_mutex_lock(&runtime->lock);
  run_cancel(run, reason, self);
  uv_mutex_unlock(&runtime->lock);
}
