#include "campaign.h"

#include <inttypes.h>
#include <stdlib.h>

/* A fault may depend on timing, so a simpler graph gets several tries at showing it. */
enum { MOST_FAILURES = 3, TRIES = 20 };

typedef struct {
  campaign_t *campaign;
  rig_t rig;
  uv_mutex_t lock;
} team_t;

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
    if (!*found.complaint) continue;
    state->verdict = found;
    return true;
  }
  return false;
}

static void report_failure(trial_t *trial, uint64_t seed, recipe_t recipe, const verdict_t *first) {
  fprintf(stderr, "seed %" PRIu64 " fails: %s\n", seed, first->complaint);
  shrinking_t state = {trial, *first};
  recipe_shrink(&recipe, still_fails, &state);
  fprintf(stderr, "seed %" PRIu64 " shrunk: %s\n", seed, state.verdict.complaint);
  recipe_print(&recipe, stderr);
}

static void try_seed(team_t *team, trial_t *trial, uint64_t seed) {
  campaign_t *campaign = team->campaign;
  recipe_t recipe = recipe_generate(seed);
  verdict_t found = judge(trial, &recipe);
  uv_mutex_lock(&team->lock);
  tally_add(&campaign->tally, &recipe, &trial->record, &found);
  if (*found.complaint) {
    report_failure(trial, seed, recipe, &found);
    if (++campaign->failures == MOST_FAILURES) atomic_store(&campaign->begun, campaign->count);
  }
  campaign->ended++;
  if (campaign->report_every && campaign->ended % campaign->report_every == 0) {
    printf("%" PRIu64 " of %" PRIu64 " graphs\n", campaign->ended, campaign->count);
    fflush(stdout);
  }
  uv_mutex_unlock(&team->lock);
}

static void try_seeds(void *given) {
  team_t *team = given;
  trial_t *trial = trial_open(&team->rig);
  for (uint64_t i; (i = atomic_fetch_add(&team->campaign->begun, 1)) < team->campaign->count;)
    try_seed(team, trial, team->campaign->first_seed + i);
  trial_close(trial);
}

void campaign_run(campaign_t *campaign) {
  team_t team = {campaign};
  uv_thread_t threads[MOST_THREADS];
  int count = campaign->threads;
  rig_open(&team.rig);
  campaign->backend = team.rig.backend;
  if (uv_mutex_init(&team.lock)) abort();
  FOR_RANGE (i, count)
    if (uv_thread_create(&threads[i], try_seeds, &team)) abort();
  FOR_RANGE (i, count) uv_thread_join(&threads[i]);
  uv_mutex_destroy(&team.lock);
  rig_close(&team.rig);
}
