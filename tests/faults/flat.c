/* faults_flat RUNS: that many runs leave memory, descriptors and the driver's objects flat. A warm run
 * of a plan with loops allocates nothing at all. */
#include "inject.h"
#include "report.h"
#include "scenario.h"

#include <stdlib.h>

enum { BURST = 197, RUNS_PER_ROUND = BURST + 4, WARM_ROUNDS = 20 };

/* Pools grow to the most that was ever in flight, which depends on timing. The slack allows for that, but is less than
 * a leak of one block in each round. */
static const resources_t SLACK = {.heap_bytes = 64 << 10, .driver_objects = 32};

static int count_call(kedge_task *task) {
  ++*(long *)task->args[0].data;
  return 0;
}

/* Most runs are of one callback, which is quick. The test takes no handle for them. */
static void run_round(scenario_t *scenario, kedge_plan *counter) {
  for (int i = 1; i < BURST; i++) must(kedge_plan_submit(counter, NULL, NULL, &last_error));
  must(kedge_plan_run(counter, &last_error));
  must(scenario_run(scenario));
  must(scenario_run_loops(scenario));
}

/* Keeps the first run pending, so that a whole burst queues behind it and the plan gets all the spare runs it will
 * need. */
static int block_first_run(kedge_task *task) {
  if (task->run_index) return 0;
  __atomic_store_n((kedge_task **)task->user, task, __ATOMIC_SEQ_CST);
  return KEDGE_PENDING;
}

static kedge_plan *plan_counter(kedge_runtime *runtime, long *calls) {
  static kedge_task *pending;
  kedge_plan *plan;
  kedge_graph *graph = kedge_graph_create();
  kedge_view count = KEDGE_ADD_BUFFER(graph, .home = calls, .element_size = sizeof *calls, .count = 1);
  KEDGE_ADD_CALLBACK(graph, .call = block_first_run, .user = &pending, .args = KEDGE_ARGS(kedge_read(count)));
  KEDGE_ADD_CALLBACK(graph, .call = count_call, .args = KEDGE_ARGS(kedge_update(count)));
  must(kedge_plan_create(runtime, graph, NULL, &plan, &last_error));
  kedge_graph_destroy(graph);

  for (int i = 0; i < 2 * BURST; i++) must(kedge_plan_submit(plan, NULL, NULL, &last_error));
  while (!__atomic_load_n(&pending, __ATOMIC_SEQ_CST)) continue;
  kedge_task_finish(pending, 0);
  must(kedge_plan_run(plan, &last_error));
  return plan;
}

static void require_warm_loops_allocate_nothing(scenario_t *scenario) {
  enum { RUNS = 100 };
  begin_case("warm loops");
  inject(FAULT_ALLOCATION, 1);
  for (int i = 0; i < RUNS && !injected(); i++)
    REQUIRE(!scenario_run_loops(scenario) || injected(), "%s", last_error.message);
  REQUIRE(!injected(), "a warm run called %s", injected());
  inject(FAULT_ALLOCATION, 0);
}

int main(int count, char **arguments) {
  long rounds = count == 2 ? strtol(arguments[1], NULL, 10) / RUNS_PER_ROUND : 0, calls = 0;
  begin_case("faults_flat");
  REQUIRE(rounds > 0, "give a count of runs, at least %d", RUNS_PER_ROUND);
  scenario_t scenario = {0};
  for (const scenario_stage_t *stage = SCENARIO_SETUP; stage->name; stage++) must(stage->call(&scenario));
  for (const scenario_stage_t *stage = SCENARIO_LOOPS_SETUP; stage->name; stage++) must(stage->call(&scenario));
  kedge_plan *counter = plan_counter(scenario.runtime, &calls);
  for (int i = 0; i < WARM_ROUNDS; i++) run_round(&scenario, counter);
  require_warm_loops_allocate_nothing(&scenario);

  const resources_t warm = resources_in_use();
  calls = 0;
  for (long i = 0; i < rounds; i++) {
    begin_case("round %ld", i);
    run_round(&scenario, counter);
  }
  REQUIRE(calls == rounds * BURST, "%ld calls in %ld runs", calls, rounds * BURST);
  require_no_growth(warm, SLACK);
  printf("%ld runs added %ld bytes to %ld\n", rounds * RUNS_PER_ROUND, resources_in_use().heap_bytes - warm.heap_bytes,
         warm.heap_bytes);
  kedge_plan_destroy(counter);
  scenario_end(&scenario);
  return 0;
}
