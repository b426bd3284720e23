#include "exec/explain.h"

#include "base/signals.h"
#include "exec/prepare.h"
#include "exec/wait_chain.h"
#include "inspect/dot.h"
#include "inspect/report.h"

static reported_plan_t plan_for_report(const kedge_plan *plan) {
  const kedge_runtime *runtime = plan->runtime;
  const replay_t *replay = preparation_replay(plan);
  bool rewrites = plan->replays && runtime->backend->ops->compile_variant && !runtime->no_rewrite;
  return (reported_plan_t){.program = &plan->program,
                           .replay = replay,
                           .device_count = runtime->backend->machine.device_count,
                           .no_rewrite = runtime->no_rewrite,
                           .preparing_may_help = rewrites && !replay};
}

void explain_plan_in_env_files(const kedge_plan *plan) {
  env_files_add_plan(&plan->runtime->env_files, &plan->program);
}

void explain_run_in_env_files(const kedge_run *run) {
  const reported_plan_t plan = plan_for_report(run->plan);
  env_files_add_run(&run->plan->runtime->env_files, &plan, run->timeline);
}

static kedge_status check_call(const kedge_plan *plan, const char *noun, const FILE *file, kedge_error *error) {
  if (!plan || !file) return error_set(error, KEDGE_ERROR_INVALID, "the %s is NULL", plan ? "file" : noun);
  return runtime_check(plan->runtime, error);
}

kedge_status kedge_plan_write_dot(const kedge_plan *plan, FILE *file, kedge_error *error) {
  DEFER_CANCELLATION();
  kedge_status status = check_call(plan, "plan", file, error);
  if (status) return status;
  blocked_signals_t blocked = write_signals_block();
  status = dot_write(&plan->program, preparation_replay(plan), file, error);
  write_signals_restore(&blocked, ferror(file));
  return status;
}

static kedge_status write_report(kedge_run *run, FILE *file, kedge_error *error) {
  snapshot_t chain = {0};
  kedge_error result;
  mutex_lock(&run->plan->runtime->lock);
  run_state_t state = run_state(run);
  bool complete = state == RUN_ENDED || wait_chain_find(run, &chain);
  error_copy(&result, &run->error);
  const replay_failures_t failures = run->plan->replay_failures;
  mutex_unlock(&run->plan->runtime->lock);
  if (!complete) return error_no_memory(error);

  /* A drained run has done its work, but may still wait to end. */
  kedge_status status = chain.length ? snapshot_write(&chain, file, error) : KEDGE_OK;
  if (status || state < RUN_DRAINED) return status;
  const reported_plan_t plan = plan_for_report(run->plan);
  status = run->timeline ? report_write(&plan, run->timeline, file, error)
                         : report_write_untraced(&plan, run->sequence, &result, file, error);
  return status ? status : replay_failures_write(&failures, &run->plan->program, file, error);
}

kedge_status kedge_run_write_report(const kedge_run *run, FILE *file, kedge_error *error) {
  DEFER_CANCELLATION();
  if (!run) return check_call(NULL, "run", file, error);
  kedge_status status = check_call(run->plan, "run", file, error);
  if (status) return status;
  blocked_signals_t blocked = write_signals_block();
  status = write_report((kedge_run *)run, file, error);
  write_signals_restore(&blocked, ferror(file));
  return status;
}

kedge_status kedge_run_write_trace(const kedge_run *run, FILE *file, kedge_error *error) {
  DEFER_CANCELLATION();
  if (!run || !file) return error_set(error, KEDGE_ERROR_INVALID, "the %s is NULL", run ? "file" : "run");
  kedge_status status = runtime_check(run->plan->runtime, error);
  if (status) return status;
  if (!run->timeline)
    return error_set(error, KEDGE_ERROR_INVALID, "the run was not traced: submit it with `trace`, or set KEDGE_TRACE");
  if (run_state(run) < RUN_DRAINED)
    return error_set(error, KEDGE_ERROR_INVALID, "the run has not ended: wait for it, or write its trace in on_done");
  return trace_write(run->timeline, run->plan->runtime->process, file, error);
}
