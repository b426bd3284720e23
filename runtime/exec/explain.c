#include "exec/explain.h"

#include "base/signals.h"
#include "exec/device_loop.h"
#include "exec/prepare.h"
#include "exec/wait_chain.h"
#include "inspect/control_words.h"
#include "inspect/dot.h"
#include "inspect/report.h"

#include <stdlib.h>

/* Gathering what the writers need ---------------------------------------------------------------------------------- */

static bool is_else(const kedge_plan *body) { return body->control->bodies[0] != body; }

/* Returns a plan's index among the scopes of a reported_plan_t. */
static uint32_t scope_of(const kedge_plan *plan) {
  return plan->control ? plan->control->declared->bodies[is_else(plan)] + 1 : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING deep */
static void gather_bodies(reported_plan_t *reported, const run_slot_t *slot, const kedge_run *optional) {
  FOR_EACH (item, slot->bodies) {
    const kedge_plan *body = *item;
    reported->scopes.items[scope_of(body)] =
        (reported_scope_t){.program = &body->program,
                           .replay = preparation_replay(body),
                           .control = body->control->declared,
                           .is_else = is_else(body),
                           .iterations = optional ? optional->iterations[scope_of(body) - 1] : 0};
    if (optional) device_loop_explain(body->control, optional, &reported->scopes.items[scope_of(body)].host_reason);
    gather_bodies(reported, &body->slots.items[0], optional);
  }
}

/* The run, if there is one, must be drained. Its timelines name the programs of its own slot's bodies, so those are
 * taken. Returns false if memory ran out. The caller frees the array of scopes in either case. */
static bool gather(reported_plan_t *reported, const kedge_plan *plan, const kedge_run *optional) {
  const kedge_runtime *runtime = plan->runtime;
  const replay_t *replay = preparation_replay(plan);
  bool rewrites = plan->replays && runtime->backend->ops->compile_variant && !runtime->no_rewrite;
  uint32_t count = plan->declared->bodies.count + 1;
  *reported = (reported_plan_t){.scopes = {calloc(count, sizeof(reported_scope_t)), count, count},
                                .device_count = runtime->backend->machine.device_count,
                                .no_rewrite = runtime->no_rewrite,
                                .preparing_may_help = rewrites && !replay};
  if (!reported->scopes.items) return false;
  reported->scopes.items[0] = (reported_scope_t){.program = &plan->program, .replay = replay};
  gather_bodies(reported, optional && optional->slot ? optional->slot : &plan->slots.items[0], optional);
  return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): likewise */
static void gather_replay_failures(replay_failures_t *all, const kedge_plan *plan) {
  assert(mutex_is_held(&plan->runtime->lock));
  replay_failures_merge(all, &plan->replay_failures, scope_of(plan));
  FOR_EACH (slot, plan->slots)
    FOR_EACH (body, slot->bodies) gather_replay_failures(all, *body);
}

/* The files that the environment names ----------------------------------------------------------------------------- */

unsigned explain_begin_dump(const kedge_plan *plan) {
  env_files_t *files = &plan->runtime->env_files;
  unsigned number = env_files_begin_dump(files);
  if (number && plan->control)
    env_files_add_body(files, number, body_label(plan->declared, plan->control->declared, is_else(plan)),
                       plan->root->dump_number);
  return number;
}

void explain_plan_in_env_files(const kedge_plan *plan) {
  env_files_t *files = &plan->runtime->env_files;
  if (!files->dot.open) return;
  reported_plan_t reported;
  env_files_add_plan(files, gather(&reported, plan, NULL) ? &reported : NULL);
  free(reported.scopes.items);
}

void explain_run_in_env_files(const kedge_run *run) {
  env_files_t *files = &run->plan->runtime->env_files;
  if (!env_files_want_runs(files)) return;
  reported_plan_t reported;
  env_files_add_run(files, gather(&reported, run->plan, run) ? &reported : NULL, run->timeline);
  free(reported.scopes.items);
}

/* The public calls ------------------------------------------------------------------------------------------------- */

static kedge_status check_call(const kedge_plan *plan, const char *noun, const FILE *file, kedge_error *error) {
  if (!plan || !file) return error_set(error, KEDGE_ERROR_INVALID, "the %s is NULL", plan ? "file" : noun);
  return runtime_check(plan->runtime, error);
}

kedge_status kedge_plan_write_dot(const kedge_plan *plan, FILE *file, kedge_error *error) {
  DEFER_CANCELLATION();
  kedge_status status = check_call(plan, "plan", file, error);
  if (status) return status;
  reported_plan_t reported;
  if (!gather(&reported, plan, NULL)) return error_no_memory(error);
  blocked_signals_t blocked = write_signals_block();
  status = dot_write(&reported, file, error);
  write_signals_restore(&blocked, ferror(file));
  free(reported.scopes.items);
  return status;
}

static kedge_status write_report(kedge_run *run, FILE *file, kedge_error *error) {
  snapshot_t chain = {0};
  replay_failures_t failures = {0};
  kedge_error result;
  mutex_lock(&run->plan->runtime->lock);
  run_state_t state = run_state(run);
  bool complete = state == RUN_ENDED || wait_chain_find(run, &chain);
  error_copy(&result, &run->error);
  if (state >= RUN_DRAINED) gather_replay_failures(&failures, run->plan);
  mutex_unlock(&run->plan->runtime->lock);
  if (!complete) return error_no_memory(error);

  /* A drained run has done its work, but may still wait to end. */
  kedge_status status = chain.length ? snapshot_write(&chain, file, error) : KEDGE_OK;
  if (status || state < RUN_DRAINED) return status;
  reported_plan_t reported;
  if (!gather(&reported, run->plan, run)) return error_no_memory(error);
  status = run->timeline ? report_write(&reported, run->timeline, file, error)
                         : report_write_untraced(&reported, run->sequence, &result, file, error);
  if (!status) status = replay_failures_write(&failures, &reported, file, error);
  free(reported.scopes.items);
  return status;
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
  reported_plan_t reported;
  if (!gather(&reported, run->plan, run)) return error_no_memory(error);
  status = trace_write(&reported, run->timeline, run->plan->runtime->process, file, error);
  free(reported.scopes.items);
  return status;
}
