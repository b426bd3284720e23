#include "exec/run.h"

#include <stdlib.h>

/* A run's bindings, claims, tickets and params lie behind it, and a plan keeps ended runs, so a warm submit allocates
 * nothing. */
kedge_run *run_new(kedge_plan *plan) {
  mutex_lock(&plan->runtime->lock);
  kedge_run *run = plan->spare_runs;
  if (run) plan->spare_runs = run->older;
  plan->spare_count -= run != NULL;
  mutex_unlock(&plan->runtime->lock);

  uint32_t externals = plan->externals.count, tickets = plan->program.declared->tickets.count;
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
  kedge_run *run = run_new(plan);
  if (!run) return;
  run_reserve_fences(run, 0); /* If this fails, the submit tries again. */
  keep_spare(run);
}

kedge_plan *run_drop(kedge_run *run) {
  kedge_plan *plan = run->plan;
  if (--run->references) return NULL;
  keep_spare(run);
  return --plan->references ? NULL : plan;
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
  while (run->after_count) fence_release(run->plan->runtime->backend, run->after[--run->after_count]);
}
