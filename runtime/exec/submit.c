/* The public calls that get a plan ready to run, and that submit, cancel and release its runs. */
#include "exec/submit.h"
#include "base/desc.h"
#include "exec/bindings.h"
#include "exec/constants.h"
#include "exec/lifecycle.h"
#include "exec/live_homes.h"
#include "exec/prepare.h"
#include "exec/wait.h"

kedge_status kedge_plan_prepare(kedge_plan *plan, kedge_error *error) {
  DEFER_CANCELLATION();
  if (!plan) return error_set(error, KEDGE_ERROR_INVALID, "the plan is NULL");
  kedge_status status = preparation_make(plan, error);
  if (!status) status = constants_load_ahead(plan, error);
  return status ? status : error_clear(error);
}

/* Hands a complete run to its plan, and does as much of its work as this thread may. */
static kedge_status queue_run(kedge_run *run, kedge_run **run_out, kedge_error *error) {
  kedge_plan *plan = run->plan;
  kedge_runtime *runtime = plan->runtime;
  thread_context_t thread = workers_new_context(&runtime->workers, THREAD_SUBMITTER);
  mutex_lock(&runtime->lock);
  kedge_status status = error_copy(error, &runtime->refusal);
  if (!status && plan->queued == MAX_QUEUED)
    status = error_set(error, KEDGE_ERROR_LIMIT, "the plan has %d runs queued, which is the limit: wait for some",
                       MAX_QUEUED);
  if (!status) status = constants_refuse_run(run, error);
  if (!status && runtime->live_homes.root) status = live_homes_refuse_run(run, error);
  if (!status) {
    run->references = run_out ? 2 : 1;
    if (run_out) *run_out = run;
    run_accept(run, &thread);
  }
  runtime_retain(runtime); /* The run may end, and its on_done destroy the plan, before this returns. */
  mutex_unlock(&runtime->lock);
  thread_run_deferred(&thread);
  mailbox_report_busy(&runtime->mailbox);
  runtime_release(runtime);
  return status;
}

kedge_status run_queue_or_free(kedge_run *run, kedge_status status, kedge_run **optional, kedge_error *error) {
  kedge_runtime *runtime = run->plan->runtime;
  if (!status) status = queue_run(run, optional, error);
  if (!status) return KEDGE_OK;
  run_release_fences(run);
  run_free(run);
  /* A lost device makes valid pointers look wrong, so that is the better error to report. */
  kedge_error refusal;
  return runtime_refusal(runtime, &refusal) ? error_copy(error, &refusal) : status;
}

bool run_start_timeline(kedge_run *run, bool is_asked_for) {
  kedge_runtime *runtime = run->plan->runtime;
  /* A live graph has a report of its own, which should show its replays. */
  bool is_wanted =
      run->plan->declared->is_chunk ? runtime->env_files.trace.open : env_files_want_runs(&runtime->env_files);
  if (!is_asked_for && !is_wanted) return true;
  run->timeline = tracing_submit(&runtime->tracer, &run->plan->program, runtime->workers.count);
  return run->timeline != NULL;
}

/* A server may have more plans than the cache holds. A submit reaches these parts of a plan one through another, so it
 * would wait for each in turn, partly under the runtime's lock. This fetches their beginnings all at once. It must be
 * inlined, since GCC removes a call that does nothing but prefetch. */
static inline __attribute__((always_inline)) void prefetch_plan(const kedge_plan *plan) {
  const program_t *program = &plan->program;
  __builtin_prefetch(&plan->spare_runs);
  __builtin_prefetch(plan->homes.items);
  __builtin_prefetch(plan->claims);
  __builtin_prefetch(plan->slots.items);
  __builtin_prefetch(plan->roots.items);
  __builtin_prefetch(program->steps.items);
  __builtin_prefetch(program->ops.items);
  __builtin_prefetch(program->declared->nodes.items);
  __builtin_prefetch(program->buffers.items);
  __builtin_prefetch(plan->slots.items[0].steps);
}

kedge_status kedge_plan_submit(kedge_plan *plan, const kedge_run_desc *given_desc, kedge_run **run_out,
                               kedge_error *error) {
  DEFER_CANCELLATION();
  if (run_out) *run_out = NULL;
  if (!plan) return error_set(error, KEDGE_ERROR_INVALID, "the plan is NULL");
  prefetch_plan(plan);
  kedge_run_desc desc;
  kedge_status status = runtime_check(plan->runtime, error);
  if (!status) status = desc_read(&desc, given_desc, DESC_TYPE(kedge_run_desc), error);
  if (status) return status;
  kedge_run *run = run_new(plan);
  if (!run) return error_no_memory(error);
  run->on_done = desc.on_done;
  run->user = desc.user;
  run->on_loop = desc.on_loop;
  if (!run_start_timeline(run, desc.trace)) status = error_no_memory(error);
  if (!status) status = run_bind(run, &desc, error);
  if (!status) status = run_follow_streams(run, &desc, error);
  return run_queue_or_free(run, status, run_out, error);
}

void kedge_run_cancel(kedge_run *run) {
  DEFER_CANCELLATION();
  if (!run || runtime_check(run->plan->runtime, NULL)) return;
  kedge_runtime *runtime = run->plan->runtime;
  kedge_error reason;
  error_set(&reason, KEDGE_ERROR_CANCELLED, "the run was cancelled");
  thread_context_t thread = workers_new_context(&runtime->workers, THREAD_POLLER);
  runtime_retain(runtime);
  mutex_lock(&runtime->lock);
  run_cancel(run, &reason, &thread);
  mutex_unlock(&runtime->lock);
  thread_run_deferred(&thread);
  runtime_release(runtime);
}

void kedge_run_release(kedge_run *run) {
  DEFER_CANCELLATION();
  if (!run || runtime_check(run->plan->runtime, NULL)) return;
  kedge_runtime *runtime = run->plan->runtime;
  mutex_lock(&runtime->lock);
  kedge_plan *unused = run_drop(run);
  mutex_unlock(&runtime->lock);
  plan_free(unused);
}

kedge_status kedge_plan_run(kedge_plan *plan, kedge_error *error) {
  DEFER_CANCELLATION();
  kedge_run *run;
  kedge_status status = plan ? wait_check_allowed(plan->runtime, error) : KEDGE_OK;
  if (!status) status = kedge_plan_submit(plan, NULL, &run, error);
  if (status) return status;
  status = kedge_run_wait(run, -1, error);
  kedge_run_release(run);
  return status;
}

kedge_status kedge_graph_run(const kedge_graph *graph, kedge_runtime *runtime, kedge_error *error) {
  DEFER_CANCELLATION();
  kedge_plan *plan;
  kedge_status status = wait_check_allowed(runtime, error);
  if (!status) status = kedge_plan_create(runtime, graph, NULL, &plan, error);
  if (status) return status;
  status = kedge_plan_run(plan, error);
  kedge_plan_destroy(plan);
  return status;
}
