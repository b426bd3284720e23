#include "exec/run.h"

#include <stdlib.h>

/* A plan keeps its released runs for reuse, so that a submit allocates nothing once the plan has run a few times. */
static kedge_run *take_spare(kedge_plan *plan) {
  mutex_lock(&plan->runtime->lock);
  kedge_run *run = plan->spare_runs;
  if (run) {
    plan->spare_runs = run->older;
    plan->spare_count--;
  }
  mutex_unlock(&plan->runtime->lock);
  return run;
}

/* One allocation has the run, and then its bindings, claims, tickets, counts of iterations, sizes and params. An
 * iteration has none of those. */
kedge_run *run_new(kedge_plan *plan) {
  static const declaration_t NOTHING;
  const declaration_t *declared = plan->control ? &NOTHING : plan->declared;
  uint32_t externals = plan->externals.count, tickets = declared->tickets.count;
  uint32_t bodies = declared->bodies.count, sizes = declared->sizes.count;
  kedge_run *run = take_spare(plan);
  backend_event_t **after = NULL;
  size_t after_capacity = 0;
  home_span_t *named = NULL;
  uint32_t named_capacity = 0;
  if (run) {
    free(run->node_outcomes);
    after = run->after;
    after_capacity = run->after_capacity;
    named = run->named;
    named_capacity = run->named_capacity;
  } else {
    run = malloc(sizeof *run + externals * (sizeof(home_span_t) + sizeof(home_claim_t)) + tickets * sizeof(uint64_t) +
                 (2 * (size_t)bodies + sizes) * sizeof(size_t) + declared->params_size);
    if (!run) return NULL;
  }
  memset(run, 0, offsetof(kedge_run, error));
  error_clear(&run->error);
  run->plan = plan;
  run->root = run;
  run->after = after;
  run->after_capacity = after_capacity;
  run->named = named;
  run->named_capacity = named_capacity;
  run->bound = (home_set_t){(home_span_t *)(run + 1), externals, externals};
  run->claimed = run->bound;
  run->claims = (home_claim_t *)(run->bound.items + externals);
  run->tickets = (uint64_t *)(run->claims + externals);
  run->iterations = (size_t *)(run->tickets + tickets);
  if (bodies) memset(run->iterations, 0, 2 * sizeof(size_t) * bodies);
  run->device_iterations = run->iterations + bodies;
  run->sizes = run->device_iterations + bodies;
  run->params = (char *)(run->sizes + sizes);
  return run;
}

void run_free(kedge_run *run) {
  free(run->node_outcomes);
  timeline_free(run->timeline);
  free(run->after);
  free(run->named);
  free(run);
}

static void keep_spare(kedge_run *run) {
  kedge_plan *plan = run->plan;
  if (plan->spare_count == MOST_SPARE_RUNS) {
    run_free(run);
    return;
  }
  if (run->timeline) {
    timeline_free(run->timeline);
    run->timeline = NULL;
  }
  run->older = plan->spare_runs;
  plan->spare_runs = run;
  plan->spare_count++;
}

void run_reserve(kedge_plan *plan) {
  kedge_run *run = run_new(plan);
  if (!run) return;
  run_reserve_fences(run, 0); /* If this fails, the submit tries again. */
  keep_spare(run);
}

kedge_plan *run_drop(kedge_run *run) {
  kedge_plan *plan = run->plan;
  assert(mutex_is_held(&plan->runtime->lock) && run->references > 0);
  run->references--;
  if (run->references) return NULL;
  assert(run_state(run) == RUN_ENDED);
  keep_spare(run);
  plan->references--;
  return plan->references ? NULL : plan;
}

bool run_reserve_fences(kedge_run *run, size_t stream_count) {
  size_t needed = stream_count + MOST_FENCES;
  if (run->after_capacity >= needed) return true;
  free(run->after);
  run->after = calloc(needed, sizeof(void *));
  run->after_capacity = run->after ? needed : 0;
  return run->after != NULL;
}

void run_release_fences(kedge_run *run) {
  for (uint32_t i = 0; i < run->after_count; i++) fence_release(run->plan->runtime->backend, run->after[i]);
  run->after_count = 0;
}
