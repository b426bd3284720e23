#include "campaign.h"

#include <inttypes.h>
#include <stdlib.h>

/* A fault may depend on timing, so a simpler graph gets several tries at showing it. */
enum { MOST_FAILURES = 3, TRIES = 20 };
/* A script takes as long as several plans. */
enum { SEEDS_PER_SCRIPT = 10 };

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

static void count_failure(campaign_t *campaign) {
  campaign->failures++;
  if (campaign->failures == MOST_FAILURES) atomic_store(&campaign->begun, campaign->count);
}

static bool script_still_fails(const script_t *script, void *context) {
  shrinking_t *state = context;
  FOR_RANGE (attempt, TRIES) {
    const played_t played = play_script(state->trial, script);
    if (!*played.verdict.mismatch) continue;
    state->verdict = played.verdict;
    return true;
  }
  return false;
}

static void try_script(campaign_state_t *shared, trial_t *trial, uint64_t seed) {
  script_t script;
  script_generate(&script, seed);
  const played_t played = play_script(trial, &script);
  uv_mutex_lock(&shared->lock);
  tally_add_script(&shared->campaign->live_tally, &script, &played);
  if (*played.verdict.mismatch) {
    fprintf(stderr, "seed %" PRIu64 " fails as a live graph: %s\n", seed, played.verdict.mismatch);
    shrinking_t state = {trial, played.verdict};
    script_shrink(&script, script_still_fails, &state);
    fprintf(stderr, "seed %" PRIu64 " shrunk: %s\n", seed, state.verdict.mismatch);
    script_print(&script, stderr);
    count_failure(shared->campaign);
  }
  uv_mutex_unlock(&shared->lock);
}

static bool is_dynamic(const recipe_t *recipe) {
  FOR_RANGE (i, recipe->node_count) {
    const int kind = recipe->nodes[i].kind;
    if (kind == LOOP || kind == BRANCH || recipe->nodes[i].late.source != NO_SOURCE) return true;
  }
  return false;
}

static void try_plan(campaign_state_t *shared, trial_t *trial, uint64_t seed) {
  campaign_t *campaign = shared->campaign;
  recipe_t recipe = recipe_generate(seed);
  if (campaign->selection == TRY_DYNAMIC && !is_dynamic(&recipe)) return;
  verdict_t found = judge(trial, &recipe);
  uv_mutex_lock(&shared->lock);
  tally_add(&campaign->tally, &recipe, &trial->record, &found);
  if (*found.mismatch) {
    report_failure(trial, seed, recipe, &found);
    count_failure(campaign);
  }
  uv_mutex_unlock(&shared->lock);
}

static void try_seed(campaign_state_t *shared, trial_t *trial, uint64_t seed) {
  campaign_t *campaign = shared->campaign;
  if (campaign->selection != TRY_LIVE) try_plan(shared, trial, seed);
  if (campaign->selection == TRY_LIVE || (campaign->selection == TRY_ALL && seed % SEEDS_PER_SCRIPT == 0))
    try_script(shared, trial, seed);
  uv_mutex_lock(&shared->lock);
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
