/* Blocking calls. Each polls marks for a while before it sleeps, and on the thread that opened the runtime it delivers
 * the mail, since the run may be waiting for that.
 *
 * A wait and a join are cancellation points, but only where the thread holds nothing: between two rounds, and asleep.
 * kedge_plan_run and kedge_graph_run are none, since their caller would have no run to wait for before it frees the
 * homes. */
#include "exec/wait.h"

typedef struct waiter {
  kedge_run *run;
  kedge_runtime *runtime;
  run_state_t wanted;
  uint64_t deadline;
  bool delivers;
  int cancel_state; /* the caller's */

  /* While it sleeps. Each has a condition of its own, so that the end of a run wakes no other run's waiters. */
  uv_cond_t own_condition, *condition; /* the second is NULL while it is awake */
  LIST_ENTRY(waiter) link;
} waiter_t;

static bool has_reached(kedge_run *run, run_state_t wanted) { return atomic_load(&run->state) >= wanted; }

static bool has_news(const waiter_t *waiter) {
  return has_reached(waiter->run, waiter->wanted) ||
         (waiter->delivers && mailbox_is_ringing(&waiter->runtime->mailbox));
}

static bool is_over(const void *context) {
  const waiter_t *waiter = context;
  return has_reached(waiter->run, waiter->wanted) || uv_hrtime() >= waiter->deadline;
}

/* A worker that finds a mark can run its callback at once, so the caller polls only when none has been idle lately.
 * Returns false if the thread should sleep now, and true if there is news or the round is over. */
static bool spin(const waiter_t *waiter) {
  kedge_runtime *runtime = waiter->runtime;
  workers_t *pool = &runtime->workers;
  uint64_t began = uv_hrtime(), worker_seen = 0;
  if (!runtime->caller_spin_ns || spin_is_banned(&pool->callers_ban, began)) return false;
  thread_context_t thread = workers_new_context(pool, THREAD_POLLER);
  spin_loop_t loop = {&pool->callers_ban, runtime->caller_spin_ns, began, began};
  bool spins = true;
  atomic_fetch_add(&runtime->poller.spinning_callers, 1);
  for (uint64_t now = began; spins && !has_news(waiter) && now < waiter->deadline; now = uv_hrtime()) {
    if (workers_any_searching(pool)) worker_seen = now;
    if (now - worker_seen > WORKERS_HEAD_START_NS && poller_poll(&runtime->poller, &thread)) {
      loop.found_at = now;
      if (now - began > LONGEST_SPIN_ROUND_NS) break; /* other runs' marks could keep it spinning for ever */
    } else {
      spins = workers_spin(pool, &loop, now);
    }
  }
  atomic_fetch_sub(&runtime->poller.spinning_callers, 1);
  return spins;
}

void wait_wake_sleepers(kedge_run *run) {
  for (waiter_t *sleeper = LIST_FIRST(&run->sleepers); sleeper; sleeper = LIST_NEXT(sleeper, link))
    if (has_reached(run, sleeper->wanted)) uv_cond_broadcast(sleeper->condition);
}

/* This also runs when the thread is cancelled. If that was in its sleep, it holds the lock again by now. */
static void stop_sleeping(void *context) {
  waiter_t *waiter = context;
  if (!waiter->condition) return;
  mutex_set_held(&waiter->runtime->lock, true);
  LIST_REMOVE(waiter, link);
  mutex_unlock(&waiter->runtime->lock);
  uv_cond_destroy(&waiter->own_condition);
  waiter->condition = NULL;
}

static void sleep_until_news(waiter_t *waiter) {
  mutex_t *lock = &waiter->runtime->lock;
  uv_cond_init(&waiter->own_condition);
  waiter->condition = waiter->delivers ? &waiter->runtime->mailbox.mail_or_idle : &waiter->own_condition;
  mutex_lock(lock);
  LIST_INSERT_HEAD(&waiter->run->sleepers, waiter, link);
  cancellation_restore(&waiter->cancel_state);
  for (uint64_t now; !has_news(waiter) && (now = uv_hrtime()) < waiter->deadline;) {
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
    if (!spin(waiter) && !has_news(waiter)) sleep_until_news(waiter);
    if (waiter->delivers && mailbox_is_ringing(&runtime->mailbox)) mailbox_deliver(&runtime->mailbox, is_over, waiter);
  }
}

static void wait_until(kedge_run *run, run_state_t wanted, uint64_t deadline, int cancel_state) {
  kedge_runtime *runtime = run->plan->runtime;
  waiter_t waiter = {run, runtime, wanted, deadline, mailbox_is_mine(&runtime->mailbox), .cancel_state = cancel_state};
  pthread_cleanup_push(stop_sleeping, &waiter);
  wait_in_rounds(&waiter);
  pthread_cleanup_pop(false);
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

kedge_status kedge_run_wait(kedge_run *run, int64_t timeout_ms, kedge_error *error) {
  DEFER_CANCELLATION();
  const int64_t longest_ms = (int64_t)1 << 40;
  kedge_status status = check_run(run, error);
  if (status || (timeout_ms && (status = wait_check_allowed(run->plan->runtime, error)))) return status;
  kedge_runtime *runtime = run->plan->runtime;
  if (timeout_ms) {
    wait_until(run, RUN_ENDED,
               timeout_ms < 0 || timeout_ms > longest_ms ? UINT64_MAX : uv_hrtime() + (uint64_t)timeout_ms * 1000000,
               callers_cancel_state);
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
  if ((status = runtime_check_stream(runtime, &stream, error)) ||
      (status = backend->ops->join_stream(backend, stream, NULL, error)))
    return status;
  /* Where a stream cannot follow the run, the caller does. */
  run_state_t wanted = backend->has_streams && run->plan->program.segments.count ? RUN_ISSUED : RUN_DRAINED;
  if (!has_reached(run, wanted) && (status = wait_check_allowed(runtime, error))) return status;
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
