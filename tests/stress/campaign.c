#include "campaign.h"

#include <inttypes.h>
#include <stdlib.h>

/* A fault may depend on timing, so a simpler graph gets several tries at showing it. */
enum { MOST_FAILURES = 3, TRIES = 20 };

typedef struct {
  campaign_t *campaign;
  rig_t rig;
  uv_mutex_t lock;
} campaign_state_t;

typedef struct {
  trial_t *trial;
  verdict_t verdict;
} shrinking_t;

static verdict_t judge(trial_t *trial, const recipe_t *recipe) {
  trial_perform(trial, recipe);
  return interpret(recipe, &trial->record);
}

static bool still_fails(const recipe_t *recipe, void *context) {
  shrinking_t *state = context;
  FOR_RANGE (attempt, TRIES) {
    verdict_t found = judge(state->trial, recipe);
    if (!*found.mismatch) continue;
    state->verdict = found;
    return true;
  }
  return false;
}

static void report_failure(trial_t *trial, uint64_t seed, recipe_t recipe, const verdict_t *first) {
  fprintf(stderr, "seed %" PRIu64 " fails: %s\n", seed, first->mismatch);
  shrinking_t state = {trial, *first};
  recipe_shrink(&recipe, still_fails, &state);
  fprintf(stderr, "seed %" PRIu64 " shrunk: %s\n", seed, state.verdict.mismatch);
  recipe_print(&recipe, stderr);
}

static void try_seed(campaign_state_t *shared, trial_t *trial, uint64_t seed) {
  campaign_t *campaign = shared->campaign;
  recipe_t recipe = recipe_generate(seed);
  verdict_t found = judge(trial, &recipe);
  uv_mutex_lock(&shared->lock);
  tally_add(&campaign->tally, &recipe, &trial->record, &found);
  if (*found.mismatch) {
    report_failure(trial, seed, recipe, &found);
    campaign->failures++;
    if (campaign->failures == MOST_FAILURES) atomic_store(&campaign->begun, campaign->count);
  }
  campaign->ended++;
  if (campaign->report_every && campaign->ended % campaign->report_every == 0) {
    printf("%" PRIu64 " of %" PRIu64 " graphs\n", campaign->ended, campaign->count);
    fflush(stdout);
  }
  uv_mutex_unlock(&shared->lock);
}

static void try_seeds(void *given) {
  campaign_state_t *shared = given;
  trial_t *trial = trial_open(&shared->rig);
  for (;;) {
    uint64_t nth = atomic_fetch_add(&shared->campaign->begun, 1);
    if (nth >= shared->campaign->count) break;
    try_seed(shared, trial, shared->campaign->first_seed + nth);
  }
  trial_close(trial);
}

void campaign_run(campaign_t *campaign) {
  campaign_state_t shared = {campaign};
  uv_thread_t threads[MOST_THREADS];
  int count = campaign->threads;
  rig_open(&shared.rig);
  campaign->backend = shared.rig.backend;
  if (uv_mutex_init(&shared.lock)) abort();
  FOR_RANGE (i, count)
    if (uv_thread_create(&threads[i], try_seeds, &shared)) abort();
  FOR_RANGE (i, count) uv_thread_join(&threads[i]);
  uv_mutex_destroy(&shared.lock);
  rig_close(&shared.rig);
}
