/* A blocking call works in rounds. In each it polls events for a while, and then sleeps. On the thread that opened the
 * runtime it also delivers the mail, since the run may be waiting for that.
 *
 * A wait and a join are cancellation points for pthread_cancel, but only where the thread has no job in hand: between
 * two rounds, and while it is asleep. kedge_plan_run and kedge_graph_run are not, since their caller would have no run
 * to wait for before it frees the homes. */
#include "exec/wait.h"

typedef struct waiter {
  _Atomic run_state_t *state; /* of a run or a latch */
  sleepers_t *sleepers;
  kedge_runtime *runtime;
  run_state_t wanted;
  uint64_t deadline;
  const void *client; /* the latch's */
  bool delivers_mail;
  int cancel_state; /* the thread's state for pthread_cancel, from before the call */

  /* Each sleeper has a private condition, so that the end of a run wakes no other run's waiters. The mailbox's owner
   * sleeps on the mailbox's condition instead. */
  uv_cond_t private_condition;
  uv_cond_t *condition; /* the one that it sleeps on, or NULL while it is awake */
  LIST_ENTRY(waiter) link;
} waiter_t;

static bool has_reached(kedge_run *run, run_state_t wanted) { return run_state(run) >= wanted; }

static bool is_reached(const waiter_t *waiter) { return atomic_load(waiter->state) >= waiter->wanted; }

static bool must_wake(const waiter_t *waiter) {
  return is_reached(waiter) || (waiter->delivers_mail && mailbox_is_ringing(&waiter->runtime->mailbox));
}

static bool is_over(const void *context) {
  const waiter_t *waiter = context;
  return is_reached(waiter) || uv_hrtime() >= waiter->deadline;
}

/* Polls events, but only while no worker has been idle lately. Returns false if the thread should sleep now, and true
 * if it has something to do or the round is over. */
static bool spin(const waiter_t *waiter) {
  kedge_runtime *runtime = waiter->runtime;
  workers_t *workers = &runtime->workers;
  uint64_t began = uv_hrtime(), worker_seen_at = 0;
  if (!runtime->caller_spin_ns || spin_is_banned(&workers->callers_ban, began)) return false;
  thread_context_t thread = workers_new_context(workers, THREAD_POLLER);
  thread.waits_for = waiter->client;
  spin_loop_t loop = {&workers->callers_ban, runtime->caller_spin_ns, CALLER_IDLE_SPIN_NS, .found_at = began,
                      .yielded_at = began};
  bool spins = true;
  atomic_fetch_add(&runtime->poller.spinning_callers, 1);
  for (uint64_t now = began; spins && !must_wake(waiter) && now < waiter->deadline; now = uv_hrtime()) {
    if (workers_any_searching(workers)) worker_seen_at = now;
    if (now - worker_seen_at > WORKERS_HEAD_START_NS && poller_poll(&runtime->poller, &thread)) {
      loop.found_at = now;
      if (now - began > LONGEST_SPIN_ROUND_NS) break; /* Other runs' events could keep it here for ever. */
    } else {
      spins = workers_spin(workers, &loop, now);
    }
  }
  atomic_fetch_sub(&runtime->poller.spinning_callers, 1);
  return spins;
}

static void wake(const sleepers_t *sleepers) {
  for (waiter_t *sleeper = LIST_FIRST(sleepers); sleeper; sleeper = LIST_NEXT(sleeper, link))
    if (is_reached(sleeper)) uv_cond_broadcast(sleeper->condition);
}

void wait_wake_sleepers(kedge_run *run) {
  assert(mutex_is_held(&run->plan->runtime->lock));
  wake(&run->sleepers);
}

void latch_set(kedge_runtime *runtime, latch_t *latch) {
  mutex_lock(&runtime->lock);
  atomic_store(&latch->state, RUN_ENDED);
  wake(&latch->sleepers);
  mutex_unlock(&runtime->lock);
}

/* This is also the cleanup handler for pthread_cancel. A thread that was cancelled in its sleep has the lock again. */
static void stop_sleeping(void *context) {
  waiter_t *waiter = context;
  if (!waiter->condition) return;
  mutex_set_held(&waiter->runtime->lock, true);
  LIST_REMOVE(waiter, link);
  mutex_unlock(&waiter->runtime->lock);
  uv_cond_destroy(&waiter->private_condition);
  waiter->condition = NULL;
}

static void sleep_on_run(waiter_t *waiter) {
  mutex_t *lock = &waiter->runtime->lock;
  uv_cond_init(&waiter->private_condition);
  waiter->condition = waiter->delivers_mail ? &waiter->runtime->mailbox.mail_or_idle : &waiter->private_condition;
  mutex_lock(lock);
  LIST_INSERT_HEAD(waiter->sleepers, waiter, link);
  cancellation_restore(&waiter->cancel_state);
  while (!must_wake(waiter)) {
    uint64_t now = uv_hrtime();
    if (now >= waiter->deadline) break;
    if (waiter->deadline == UINT64_MAX) condition_wait(waiter->condition, lock);
    else condition_wait_for(waiter->condition, lock, waiter->deadline - now);
  }
  cancellation_disable();
  stop_sleeping(waiter);
}

static void wait_in_rounds(waiter_t *waiter) {
  kedge_runtime *runtime = waiter->runtime;
  while (!is_over(waiter)) {
    cancellation_restore(&waiter->cancel_state);
    pthread_testcancel();
    cancellation_disable();
    if (!spin(waiter) && !must_wake(waiter)) sleep_on_run(waiter);
    if (waiter->delivers_mail && mailbox_is_ringing(&runtime->mailbox))
      mailbox_deliver(&runtime->mailbox, is_over, waiter);
  }
}

static void wait_as(waiter_t waiter) {
  waiter.delivers_mail = mailbox_is_mine(&waiter.runtime->mailbox);
  pthread_cleanup_push(stop_sleeping, &waiter);
  wait_in_rounds(&waiter);
  pthread_cleanup_pop(false);
}

static void wait_until(kedge_run *run, run_state_t wanted, uint64_t deadline, int cancel_state) {
  wait_as((waiter_t){&run->state, &run->sleepers, run->plan->runtime, wanted, deadline, .cancel_state = cancel_state});
}

void latch_wait(kedge_runtime *runtime, latch_t *latch, uint64_t deadline) {
  if (!latch_is_set(latch) && uv_hrtime() >= deadline) {
    thread_context_t thread = workers_new_context(&runtime->workers, THREAD_POLLER);
    poller_sweep(&runtime->poller, &thread);
  }
  if (!latch_is_set(latch))
    wait_as((waiter_t){&latch->state, &latch->sleepers, runtime, RUN_ENDED, deadline, latch->client,
                       .cancel_state = PTHREAD_CANCEL_DISABLE});
  mutex_lock(&runtime->lock); /* Whoever has set it may still be waking its sleepers. */
  mutex_unlock(&runtime->lock);
}

kedge_status wait_check_allowed(kedge_runtime *runtime, kedge_error *error) {
  kedge_status status = runtime_check(runtime, error);
  if (status || !workers_in_callback(&runtime->workers)) return status;
  return error_set(
      error, KEDGE_ERROR_DEADLOCK,
      "a callback cannot wait for a run, which may need its thread: submit with an on_done, and return KEDGE_PENDING. "
      "But that hangs if the new run is of the same plan, or shares a written home with the callback's own run");
}

static kedge_status check_run(const kedge_run *run, kedge_error *error) {
  return run ? runtime_check(run->plan->runtime, error) : error_set(error, KEDGE_ERROR_INVALID, "the run is NULL");
}

/* A timeout of decades counts as none, so that the sum cannot overflow. */
uint64_t deadline_after(int64_t timeout_ms) {
  const int64_t longest_ms = (int64_t)1 << 40;
  if (timeout_ms < 0 || timeout_ms > longest_ms) return UINT64_MAX;
  return uv_hrtime() + (uint64_t)timeout_ms * 1000000;
}

kedge_status kedge_run_wait(kedge_run *run, int64_t timeout_ms, kedge_error *error) {
  DEFER_CANCELLATION();

  kedge_status status = check_run(run, error);
  if (!status && timeout_ms) status = wait_check_allowed(run->plan->runtime, error);
  if (status) return status;
  kedge_runtime *runtime = run->plan->runtime;
  if (timeout_ms) {
    wait_until(run, RUN_ENDED, deadline_after(timeout_ms), callers_cancel_state);
  } else if (!has_reached(run, RUN_ENDED) && !workers_in_callback(&runtime->workers)) {
    thread_context_t thread = workers_new_context(&runtime->workers, THREAD_POLLER);
    poller_sweep(&runtime->poller, &thread);
  }
  if (has_reached(run, RUN_ENDED)) return error_copy(error, &run->error);
  return error_set(error, KEDGE_ERROR_TIMEOUT, "the run has not ended after %lld ms, and goes on",
                   (long long)timeout_ms);
}

kedge_status kedge_run_join(kedge_run *run, kedge_stream stream, kedge_error *error) {
  DEFER_CANCELLATION();
  kedge_status status = check_run(run, error);
  if (status) return status;
  kedge_runtime *runtime = run->plan->runtime;
  backend_t *backend = runtime->backend;
  status = runtime_check_stream(runtime, &stream, error);
  if (!status) status = backend->ops->join_stream(backend, stream, NULL, error);
  if (status) return status;
  /* The stream can follow an issued run by its fence. If there will be no fence, the caller waits for the work itself.
   */
  run_state_t wanted = backend->has_streams && run->plan->program.segments.count ? RUN_ISSUED : RUN_DRAINED;
  if (!has_reached(run, wanted)) status = wait_check_allowed(runtime, error);
  if (status) return status;
  wait_until(run, wanted, UINT64_MAX, callers_cancel_state);

  mutex_lock(&runtime->lock);
  backend_event_t *fence = has_reached(run, RUN_DRAINED) ? NULL : run->fence;
  if (fence) fence_retain(fence);
  status = error_copy(error, &run->error);
  mutex_unlock(&runtime->lock);
  kedge_status waited = fence ? backend->ops->join_stream(backend, stream, fence, status ? NULL : error) : KEDGE_OK;
  fence_release(backend, fence);
  return status ? status : waited;
}
