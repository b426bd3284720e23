/* Run handles: submitting, cancelling and releasing. */
#include "exec/run.h"

#include "base/desc.h"
#include "exec/tracing.h"

#include <stdlib.h>

/* A run's bindings, claims, tickets and params lie behind it, and a plan keeps ended runs, so a warm submit allocates
 * nothing. */
static kedge_run *take_run(kedge_plan *plan) {
  uv_mutex_lock(&plan->runtime->lock);
  kedge_run *run = plan->spare_runs;
  if (run) plan->spare_runs = run->older;
  plan->spare_count -= run != NULL;
  uv_mutex_unlock(&plan->runtime->lock);

  uint32_t externals = plan->externals.count, tickets = plan->program.declared.tickets.count;
  backend_event_t **after = run ? run->after : NULL;
  size_t after_capacity = run ? run->after_capacity : 0;
  if (run) free(run->node_outcomes);
  else
    run = malloc(sizeof *run + externals * (sizeof(home_span_t) + sizeof(home_claim_t)) + tickets * sizeof(uint64_t) +
                 plan->program.params_size);
  if (!run) return NULL;
  memset(run, 0, offsetof(kedge_run, error));
  error_clear(&run->error);
  run->plan = plan;
  run->after = after;
  run->after_capacity = after_capacity;
  run->bound = (home_set_t){(home_span_t *)(run + 1), externals, externals};
  run->claims = (home_claim_t *)(run->bound.items + externals);
  run->tickets = (uint64_t *)(run->claims + externals);
  run->params = (char *)(run->tickets + tickets);
  return run;
}

void run_free(kedge_run *run) {
  free(run->node_outcomes);
  free(run->timeline);
  free(run->after);
  free(run);
}

static void keep_spare(kedge_run *run) {
  kedge_plan *plan = run->plan;
  if (plan->spare_count == MOST_SPARE_RUNS) {
    run_free(run);
    return;
  }
  if (run->timeline) free(run->timeline), run->timeline = NULL;
  run->older = plan->spare_runs;
  plan->spare_runs = run;
  plan->spare_count++;
}

void run_reserve(kedge_plan *plan) {
  kedge_run *run = take_run(plan);
  if (!run) return;
  run_follow_streams(run, &(kedge_run_desc){0}, NULL); /* only makes room for fences */
  keep_spare(run);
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
  actor_t actor = workers_guest(&runtime->workers, ACTOR_SUBMITTER);
  uv_mutex_lock(&runtime->lock);
  kedge_status status = error_copy(error, &runtime->refusal);
  if (!status && plan->queued == MAX_QUEUED)
    status = error_set(error, KEDGE_ERROR_LIMIT, "the plan has %d runs queued, which is the limit: wait for some",
                       MAX_QUEUED);
  if (!status) {
    run->references = 1 + (result != NULL);
    if (result) *result = run;
    run_accept(run, &actor);
  }
  runtime_retain(runtime); /* the run may end, and its on_done destroy the plan, before this returns */
  uv_mutex_unlock(&runtime->lock);
  actor_drain(&actor);
  mailbox_tell_busy(runtime);
  runtime_release(runtime);
  return status;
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
  __builtin_prefetch(program->declared.nodes.items);
  __builtin_prefetch(program->declared.buffers.items);
  __builtin_prefetch(plan->slots.items[0].steps);
}

kedge_status kedge_plan_submit(kedge_plan *plan, const kedge_run_desc *given, kedge_run **optional,
                               kedge_error *error) {
  DEFER_CANCELLATION();
  if (optional) *optional = NULL;
  if (!plan) return error_set(error, KEDGE_ERROR_INVALID, "the plan is NULL");
  prefetch_plan(plan);
  kedge_run_desc desc;
  kedge_status status = runtime_check(plan->runtime, error);
  if (status || (status = desc_read(&desc, given, DESC_TYPE(kedge_run_desc), error))) return status;
  kedge_run *run = take_run(plan);
  if (!run) return error_no_memory(error);
  run->on_done = desc.on_done;
  run->user = desc.user;
  run->on_loop = desc.on_loop;
  if (desc.trace || journals_want_runs(&plan->runtime->journals)) status = tracing_submit(run, error);
  if (!status && !(status = run_bind(run, &desc, error)) && !(status = run_follow_streams(run, &desc, error)) &&
      !(status = enter(run, optional, error)))
    return KEDGE_OK;

  run_drop_fences(run);
  run_free(run);
  kedge_error refusal; /* a lost device makes its pointers look wrong, and is the better answer */
  return runtime_refusal(plan->runtime, &refusal) ? error_copy(error, &refusal) : status;
}

void kedge_run_cancel(kedge_run *run) {
  DEFER_CANCELLATION();
  if (!run || runtime_check(run->plan->runtime, NULL)) return;
  kedge_runtime *runtime = run->plan->runtime;
  kedge_error reason;
  error_set(&reason, KEDGE_ERROR_CANCELLED, "the run was cancelled");
  actor_t actor = workers_guest(&runtime->workers, ACTOR_POLLER);
  runtime_retain(runtime);
  uv_mutex_lock(&runtime->lock);
  run_cancel(run, &reason, &actor);
  uv_mutex_unlock(&runtime->lock);
  actor_drain(&actor);
  runtime_release(runtime);
}

void kedge_run_release(kedge_run *run) {
  DEFER_CANCELLATION();
  if (!run || runtime_check(run->plan->runtime, NULL)) return;
  kedge_runtime *runtime = run->plan->runtime;
  uv_mutex_lock(&runtime->lock);
  kedge_plan *unused = run_drop(run);
  uv_mutex_unlock(&runtime->lock);
  plan_free(unused);
}
