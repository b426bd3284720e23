/* faults_sweep allocation|thread|call [STRIDE [LIVE_STRIDE]]: plays the scenario again and again. The first time, the
 * first call of that kind fails; then the second, and so on. Each fault must give an error or the right result, a retry
 * must work, and nothing may leak or hang. */
#include "exec/prepare.h"
#include "exec/run.h"
#include "inject.h"
#include "live_play.h"
#include "report.h"
#include "scenario.h"

#include <stdlib.h>
#include <string.h>

/* Threads make the count of calls vary a little, so the sweep goes on until several plays have ended before their
 * fault. */
enum { ROUNDS = 2, MISSES = 5 };

static const char *const NAMES[FAULT_KINDS] = {"allocation", "thread", "call"};

static bool is_expected_status(fault_kind_t kind, kedge_status status) {
  return status == KEDGE_ERROR_NO_MEMORY ||
         (kind == FAULT_CALL && (status == KEDGE_ERROR_DRIVER || status == KEDGE_ERROR_UNSUPPORTED));
}

/* Returns whether it took a retry. */
static bool attempt(scenario_t *scenario, scenario_stage_t stage, fault_kind_t kind) {
  last_error = (kedge_error){0};
  kedge_status status = stage.call(scenario);
  if (!status) return false;
  REQUIRE(injected(), "%s failed by itself: %s", stage.name, last_error.message);
  REQUIRE(is_expected_status(kind, status) && last_error.status == status && last_error.message[0],
          "%s reports a failed %s as %s: %s", stage.name, injected(), kedge_status_name(status), last_error.message);
  REQUIRE(!stage.call(scenario), "%s still fails after %s did: %s", stage.name, injected(), last_error.message);
  return true;
}

/* Without these, the sweep would not reach the code that it is meant to. */
static void require_variety(const scenario_t *scenario) {
  const kedge_plan *plan = scenario->mixed;
  bool batched = false;
  FOR_EACH (launch, plan->program.launches)
    if (launch->members.count > 1) batched = true;
  REQUIRE(batched && plan->segments_replayed && plan->segments_streamed, "the scenario must batch, stream and replay");
  const replay_t *replay = preparation_replay(plan);
  if (!replay) return; /* The CPU backend has none. */
  uint64_t variants = 0;
  FOR_EACH (node, replay->nodes) variants |= bit(node->variant);
  REQUIRE(variants == bit(VARIANT_COUNT) - 1 && replay->table_sizes[MEMORY_PINNED],
          "the scenario must use every variant, and upload a table");
}

/* Plans, runs, prepares and runs again. Returns how many stages took a retry. */
static int play_stages(scenario_t *scenario, fault_kind_t kind, const scenario_stage_t *setup,
                       kedge_status (*run)(scenario_t *), kedge_status (*prepare)(scenario_t *)) {
  int errors = 0;
  for (const scenario_stage_t *stage = setup; stage->name; stage++) errors += attempt(scenario, *stage, kind);
  for (int round = 0; round < ROUNDS; round++) errors += attempt(scenario, (scenario_stage_t){"run", run}, kind);
  errors += attempt(scenario, (scenario_stage_t){"prepare", prepare}, kind);
  errors += attempt(scenario, (scenario_stage_t){"prepared run", run}, kind);
  REQUIRE(errors <= 1, "one failed %s gave %d errors", injected(), errors);
  return errors;
}

static int play_mixed(fault_kind_t kind, long nth) {
  scenario_t scenario = {0};
  inject(kind, nth);
  int errors = play_stages(&scenario, kind, SCENARIO_SETUP, scenario_run, scenario_prepare);
  if (!injected()) require_variety(&scenario);
  scenario_end(&scenario);
  return errors;
}

/* A sweep takes time for the square of its play's length, so the loops have a play of their own. */
static int play_loops(fault_kind_t kind, long nth) {
  scenario_t scenario = {0};
  inject(kind, 0);
  must(scenario_open(&scenario));
  inject(kind, nth);
  int errors = play_stages(&scenario, kind, SCENARIO_LOOPS_SETUP, scenario_run_loops, scenario_prepare_loops);
  scenario_end(&scenario);
  return errors;
}

/* A live graph that a fault has broken stays so, and the retry opens another. */
static int play_live(fault_kind_t kind, long nth) {
  scenario_t scenario = {0};
  inject(kind, 0);
  must(scenario_open(&scenario));
  for (const scenario_stage_t *stage = SCENARIO_LIVE_SETUP; stage->name; stage++) must(stage->call(&scenario));
  inject(kind, nth);
  int errors = attempt(&scenario, (scenario_stage_t){"live graph", live_play}, kind);
  scenario_end(&scenario);
  return errors;
}

static void sweep(int (*play)(fault_kind_t, long nth), const char *name, fault_kind_t kind, long stride) {
  const resources_t before = resources_in_use();
  int faults = 0, errors = 0;
  for (long nth = 1, misses = 0; misses < MISSES; nth += stride) {
    begin_case("%s: %s %ld", name, NAMES[kind], nth);
    errors += play(kind, nth);
    require_no_growth(before, (resources_t){0});
    if (injected()) faults++;
    misses = injected() ? 0 : misses + 1;
  }
  REQUIRE(errors, "no fault reached the library");
  printf("%s: %d %ss failed: %d gave an error, and the rest the right result\n", name, faults, NAMES[kind], errors);
}

int main(int count, char **arguments) {
  fault_kind_t kind = 0;
  while (kind < FAULT_KINDS && (count < 2 || strcmp(arguments[1], NAMES[kind]) != 0)) kind++;
  begin_case("faults_sweep");
  long stride = count > 2 ? strtol(arguments[2], NULL, 10) : 1;
  long live_stride = count > 3 ? strtol(arguments[3], NULL, 10) : stride;
  REQUIRE(kind < FAULT_KINDS && stride > 0 && live_stride > 0,
          "give allocation, thread or call, and then perhaps strides");

  sweep(play_live, "live", kind, live_stride);
  sweep(play_mixed, "mixed", kind, stride);
  if (kind != FAULT_THREAD) sweep(play_loops, "loops", kind, stride); /* Loops start no threads of their own. */
  return 0;
}
