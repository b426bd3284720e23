/* Run handles: submitting, waiting, cancelling and releasing. */
#include "exec/run.h"

#include "base/desc.h"

#include <stdlib.h>

/* A run keeps its bindings and params behind it, and a plan keeps its ended runs, so a warm submit allocates nothing.
 */
static kedge_run *take_run(kedge_plan *plan) {
  uv_mutex_lock(&plan->runtime->lock);
  kedge_run *run = plan->spare_runs;
  if (run) plan->spare_runs = run->older;
  plan->spare_count -= run != NULL;
  uv_mutex_unlock(&plan->runtime->lock);

  uint32_t externals = plan->externals.count;
  if (run) free(run->node_outcomes);
  else run = malloc(sizeof *run + externals * sizeof(home_span) + plan->program.params_size);
  if (!run) return NULL;
  memset(run, 0, offsetof(kedge_run, error));
  error_clear(&run->error);
  run->plan = plan;
  run->bound = (home_set){(home_span *)(run + 1), externals, externals};
  run->params = (char *)(run->bound.items + externals);
  return run;
}

void run_free(kedge_run *run) {
  free(run->node_outcomes);
  free(run);
}

static void keep_spare(kedge_run *run) {
  kedge_plan *plan = run->plan;
  if (plan->spare_count == MOST_SPARE_RUNS) {
    run_free(run);
    return;
  }
  run->older = plan->spare_runs;
  plan->spare_runs = run;
  plan->spare_count++;
}

kedge_plan *run_drop(kedge_run *run) {
  kedge_plan *plan = run->plan;
  if (--run->references) return NULL;
  keep_spare(run);
  return --plan->references ? NULL : plan;
}

static kedge_status enter(kedge_run *run, kedge_run **result, kedge_error *error) {
  kedge_plan *plan = run->plan;
  kedge_runtime *runtime = plan->runtime;
  actor self = workers_guest(&runtime->workers, ACTOR_SUBMITTER);
  uv_mutex_lock(&runtime->lock);
  kedge_status status = error_copy(error, &runtime->refusal);
  if (!status && plan->queued == MAX_QUEUED)
    status = error_set(error, KEDGE_ERROR_LIMIT, "the plan has %d runs queued, which is the limit: wait for some",
                       MAX_QUEUED);
  if (status) {
    keep_spare(run);
  } else {
    run->references = 1 + (result != NULL);
    if (result) *result = run;
    run_accept(run, &self);
  }
  runtime_retain(runtime); /* the run may end, and its on_done destroy the plan, before this returns */
  uv_mutex_unlock(&runtime->lock);
  actor_drain(&self);
  runtime_release(runtime);
  return status;
}

kedge_status kedge_plan_submit(kedge_plan *plan, const kedge_run_desc *given, kedge_run **optional,
                               kedge_error *error) {
  if (optional) *optional = NULL;
  if (!plan) return error_set(error, KEDGE_ERROR_INVALID, "the plan is NULL");
  kedge_run_desc desc;
  kedge_status status = desc_read(&desc, sizeof desc, given, "kedge_run_desc", error);
  if (status) return status;
  kedge_run *run = take_run(plan);
  if (!run) return error_no_memory(error);
  run->on_done = desc.on_done;
  run->user = desc.user;
  if (!(status = run_bind(run, &desc, error))) return enter(run, optional, error);

  run_free(run);
  kedge_error refusal; /* a lost device makes its pointers look wrong, and is the better answer */
  return runtime_refusal(plan->runtime, &refusal) ? error_copy(error, &refusal) : status;
}

static bool has_ended(kedge_run *run) { return atomic_load(&run->state) == RUN_ENDED; }

/* A worker that finds a mark can run its callback at once, so the caller polls only while no worker does. */
static void spin(kedge_run *run, uint64_t deadline) {
  kedge_runtime *runtime = run->plan->runtime;
  workers *pool = &runtime->workers;
  actor self = workers_guest(pool, ACTOR_POLLER);
  atomic_fetch_add(&runtime->watches.idle_callers, 1);
  for (uint64_t since = uv_hrtime(), now = since;
       !has_ended(run) && now < deadline && now - since < workers_patience(pool, runtime->caller_spin_ns);
       now = uv_hrtime()) {
    if (!workers_idle(pool) && watches_poll(&runtime->watches, &self)) since = uv_hrtime();
    else workers_relax(pool);
  }
  atomic_fetch_sub(&runtime->watches.idle_callers, 1);
}

static void sleep_until(kedge_run *run, uint64_t deadline) {
  kedge_runtime *runtime = run->plan->runtime;
  uv_mutex_lock(&runtime->lock);
  run->sleepers++;
  for (uint64_t now; !has_ended(run) && (now = uv_hrtime()) < deadline;) {
    if (deadline == UINT64_MAX) uv_cond_wait(&runtime->run_ended, &runtime->lock);
    else uv_cond_timedwait(&runtime->run_ended, &runtime->lock, deadline - now);
  }
  run->sleepers--;
  uv_mutex_unlock(&runtime->lock);
}

static kedge_status refuse_in_callback(kedge_runtime *runtime, kedge_error *error) {
  if (!runtime || !workers_in_callback(&runtime->workers)) return KEDGE_OK;
  return error_set(
      error, KEDGE_ERROR_DEADLOCK,
      "a callback cannot wait for a run, which may need its thread: submit with an on_done, and return KEDGE_PENDING");
}

kedge_status kedge_run_wait(kedge_run *run, int64_t timeout_ms, kedge_error *error) {
  const int64_t longest_ms = (int64_t)1 << 40;
  if (!run) return error_set(error, KEDGE_ERROR_INVALID, "the run is NULL");
  kedge_runtime *runtime = run->plan->runtime;
  if (timeout_ms && refuse_in_callback(runtime, error)) return KEDGE_ERROR_DEADLOCK;
  if (!timeout_ms && !has_ended(run) && !workers_in_callback(&runtime->workers)) {
    actor self = workers_guest(&runtime->workers, ACTOR_POLLER);
    watches_poll(&runtime->watches, &self);
  } else if (timeout_ms && !has_ended(run)) {
    uint64_t deadline =
        timeout_ms < 0 || timeout_ms > longest_ms ? UINT64_MAX : uv_hrtime() + (uint64_t)timeout_ms * 1000000;
    spin(run, deadline);
    if (!has_ended(run)) sleep_until(run, deadline);
  }
  if (has_ended(run)) return error_copy(error, &run->error);
  return error_set(error, KEDGE_ERROR_TIMEOUT, "the run has not ended after %lld ms, and goes on",
                   (long long)timeout_ms);
}

void kedge_run_cancel(kedge_run *run) {
  if (!run) return;
  kedge_runtime *runtime = run->plan->runtime;
  kedge_error reason;
  error_set(&reason, KEDGE_ERROR_CANCELLED, "the run was cancelled");
  actor self = workers_guest(&runtime->workers, ACTOR_POLLER);
  runtime_retain(runtime);
  uv_mutex_lock(&runtime->lock);
  bool started = atomic_load(&run->state) == RUN_STARTED;
  run_cancel(run, &reason, &self);
  uv_mutex_unlock(&runtime->lock);
  if (started) steps_reclaim_cancelled(runtime, &self);
  actor_drain(&self);
  runtime_release(runtime);
}

void kedge_run_release(kedge_run *run) {
  if (!run) return;
  kedge_runtime *runtime = run->plan->runtime;
  uv_mutex_lock(&runtime->lock);
  kedge_plan *unused = run_drop(run);
  uv_mutex_unlock(&runtime->lock);
  plan_free(unused);
}

kedge_status kedge_plan_run(kedge_plan *plan, kedge_error *error) {
  kedge_run *run;
  kedge_status status = refuse_in_callback(plan ? plan->runtime : NULL, error);
  if (status || (status = kedge_plan_submit(plan, NULL, &run, error))) return status;
  status = kedge_run_wait(run, -1, error);
  kedge_run_release(run);
  return status;
}

kedge_status kedge_graph_run(const kedge_graph *graph, kedge_runtime *runtime, kedge_error *error) {
  kedge_plan *plan;
  kedge_status status = refuse_in_callback(runtime, error);
  if (status || (status = kedge_plan_create(runtime, graph, NULL, &plan, error))) return status;
  status = kedge_plan_run(plan, error);
  kedge_plan_destroy(plan);
  return status;
}
