/* Blocking calls. Each polls marks for a while before it sleeps, and on the thread that opened the runtime it delivers
 * the mail, since the run may be waiting for that. */
#include "exec/run.h"

enum { WORKERS_HEAD_START_NS = 20000 };

typedef struct {
  kedge_run *run;
  kedge_runtime *runtime;
  run_state wanted;
  uint64_t deadline;
  bool delivers;
} waiter;

static bool has_reached(kedge_run *run, run_state wanted) { return atomic_load(&run->state) >= wanted; }

static bool has_news(const waiter *own) {
  return has_reached(own->run, own->wanted) || (own->delivers && atomic_load(&own->runtime->mailbox.ringing));
}

/* A worker that finds a mark can run its callback at once, so the caller polls only when none has been idle lately. */
static void spin(const waiter *own) {
  kedge_runtime *runtime = own->runtime;
  workers *pool = &runtime->workers;
  actor self = workers_guest(pool, ACTOR_POLLER);
  atomic_fetch_add(&runtime->watches.idle_callers, 1);
  for (uint64_t since = uv_hrtime(), now = since, worker_seen = 0; !has_news(own) && now < own->deadline;
       now = uv_hrtime()) {
    if (workers_idle(pool)) worker_seen = now;
    if (now - worker_seen > WORKERS_HEAD_START_NS && watches_poll(&runtime->watches, &self)) since = now;
    else if (now - since < workers_patience(pool, runtime->caller_spin_ns)) workers_relax(pool);
    else break;
  }
  atomic_fetch_sub(&runtime->watches.idle_callers, 1);
}

static void doze(const waiter *own) {
  kedge_runtime *runtime = own->runtime;
  uv_mutex_lock(&runtime->lock);
  own->run->sleepers++;
  for (uint64_t now; !has_news(own) && (now = uv_hrtime()) < own->deadline;) {
    if (own->deadline == UINT64_MAX) uv_cond_wait(&runtime->run_changed, &runtime->lock);
    else uv_cond_timedwait(&runtime->run_changed, &runtime->lock, own->deadline - now);
  }
  own->run->sleepers--;
  uv_mutex_unlock(&runtime->lock);
}

static void wait_until(kedge_run *run, run_state wanted, uint64_t deadline) {
  kedge_runtime *runtime = run->plan->runtime;
  const waiter own = {run, runtime, wanted, deadline, mailbox_is_mine(&runtime->mailbox)};
  while (!has_reached(run, wanted) && uv_hrtime() < deadline) {
    if (runtime->caller_spin_ns) spin(&own);
    if (!has_news(&own)) doze(&own);
    if (own.delivers && atomic_load(&runtime->mailbox.ringing)) mailbox_deliver(runtime);
  }
}

static kedge_status may_block(kedge_runtime *runtime, kedge_error *error) {
  kedge_status status = runtime_check(runtime, error);
  if (status || !workers_in_callback(&runtime->workers)) return status;
  return error_set(
      error, KEDGE_ERROR_DEADLOCK,
      "a callback cannot wait for a run, which may need its thread: submit with an on_done, and return KEDGE_PENDING");
}

static kedge_status check_run(const kedge_run *run, kedge_error *error) {
  return run ? runtime_check(run->plan->runtime, error) : error_set(error, KEDGE_ERROR_INVALID, "the run is NULL");
}

kedge_status kedge_run_wait(kedge_run *run, int64_t timeout_ms, kedge_error *error) {
  const int64_t longest_ms = (int64_t)1 << 40;
  kedge_status status = check_run(run, error);
  if (status || (timeout_ms && (status = may_block(run->plan->runtime, error)))) return status;
  kedge_runtime *runtime = run->plan->runtime;
  if (timeout_ms) {
    wait_until(run, RUN_ENDED,
               timeout_ms < 0 || timeout_ms > longest_ms ? UINT64_MAX : uv_hrtime() + (uint64_t)timeout_ms * 1000000);
  } else if (!has_reached(run, RUN_ENDED) && !workers_in_callback(&runtime->workers)) {
    actor self = workers_guest(&runtime->workers, ACTOR_POLLER);
    watches_sweep(&runtime->watches, &self);
  }
  if (has_reached(run, RUN_ENDED)) return error_copy(error, &run->error);
  return error_set(error, KEDGE_ERROR_TIMEOUT, "the run has not ended after %lld ms, and goes on",
                   (long long)timeout_ms);
}

kedge_status kedge_run_join(kedge_run *run, kedge_stream stream, kedge_error *error) {
  kedge_status status = check_run(run, error);
  if (status) return status;
  kedge_runtime *runtime = run->plan->runtime;
  backend *backend = runtime->backend;
  if ((status = runtime_check_stream(runtime, &stream, error)) ||
      (status = backend->ops->await(backend, stream, NULL, error)))
    return status;
  /* Where a stream cannot follow the run, the caller does. */
  run_state wanted = backend->has_streams && run->plan->program.segments.count ? RUN_ISSUED : RUN_DRAINED;
  if (!has_reached(run, wanted) && (status = may_block(runtime, error))) return status;
  wait_until(run, wanted, UINT64_MAX);

  uv_mutex_lock(&runtime->lock);
  backend_event *fence = has_reached(run, RUN_DRAINED) ? NULL : run->fence;
  if (fence) fence_retain(fence);
  status = error_copy(error, &run->error);
  uv_mutex_unlock(&runtime->lock);
  kedge_status waited = fence ? backend->ops->await(backend, stream, fence, status ? NULL : error) : KEDGE_OK;
  fence_release(backend, fence);
  return status ? status : waited;
}

kedge_status kedge_plan_run(kedge_plan *plan, kedge_error *error) {
  kedge_run *run;
  kedge_status status = plan ? may_block(plan->runtime, error) : KEDGE_OK;
  if (status || (status = kedge_plan_submit(plan, NULL, &run, error))) return status;
  status = kedge_run_wait(run, -1, error);
  kedge_run_release(run);
  return status;
}

kedge_status kedge_graph_run(const kedge_graph *graph, kedge_runtime *runtime, kedge_error *error) {
  kedge_plan *plan;
  kedge_status status = may_block(runtime, error);
  if (status || (status = kedge_plan_create(runtime, graph, NULL, &plan, error))) return status;
  status = kedge_plan_run(plan, error);
  kedge_plan_destroy(plan);
  return status;
}
