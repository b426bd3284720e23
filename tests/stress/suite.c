/* A quick share of the random graphs, and proof that the interpreter and the shrinker do their jobs. */
#include "campaign.h"

#include <criterion/criterion.h>

Test(stress, random_graphs_match_the_interpreter) {
  campaign_t share = {.first_seed = 1, .count = 600, .threads = 2};
  campaign_run(&share);
  cr_assert_eq(share.failures, 0);
  cr_assert_eq(share.ended, share.count);
  FOR_RANGE (i, share.tally.count)
    cr_expect_gt(share.tally.features[i].times, 0, "no graph had %s", share.tally.features[i].name);
  FOR_RANGE (i, share.live_tally.count)
    cr_expect_gt(share.live_tally.features[i].times, 0, "no live graph had %s", share.live_tally.features[i].name);
}

/* Stands in for a faulty library: kernels are carried out as if their outputs' old contents did not matter. */
static bool fails_without_updates(const recipe_t *whole, void *context) {
  trial_t *trial = context;
  recipe_t faulty = *whole;
  FOR_RANGE (i, faulty.node_count) {
    use_t *output = &faulty.nodes[i].uses[OUTPUT];
    if (faulty.nodes[i].kind == KERNEL && output->mode == UPDATE) output->mode = WRITE;
  }
  FOR_RANGE (i, faulty.run_count) faulty.runs[i].cancel = NEVER;
  trial_perform(trial, &faulty);
  return !trial->record.planning.status && *interpret(whole, &trial->record).mismatch;
}

Test(stress, a_wrong_result_is_noticed_and_shrunk) {
  rig_t rig;
  rig_open(&rig);
  trial_t *trial = trial_open(&rig);
  recipe_t found;
  uint64_t seed = 1;
  do found = recipe_generate(seed++);
  while (seed < 100 && (found.node_count < 15 || !fails_without_updates(&found, trial)));
  cr_assert_lt(seed, 100);
  recipe_shrink(&found, fails_without_updates, trial);
  int left = 0;
  FOR_RANGE (i, found.node_count) left += found.nodes[i].kind != REMOVED;
  cr_expect(left >= 1 && left <= 3, "%d nodes are left", left);
  cr_expect_eq(found.run_count, 1);
  trial_close(trial);
  rig_close(&rig);
}
