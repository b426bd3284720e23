/* faults_flat RUNS: that many runs leave memory, descriptors and the driver's objects flat. */
#include "inject.h"
#include "life.h"
#include "report.h"

#include <stdlib.h>

enum { BURST = 197, RUNS_PER_ROUND = BURST + 3, WARM_ROUNDS = 20 };

/* Pools grow to the most that was ever in flight, which depends on timing. A leak of one block in each round is more.
 */
static const holdings_t SLACK = {.heap_bytes = 64 << 10, .driver_objects = 32};

static int count_call(kedge_task *task) {
  ++*(long *)task->args[0].data;
  return 0;
}

/* Most runs are of one callback, which is quick. No one holds any but the last. */
static void run_round(life_t *life, kedge_plan *counter) {
  for (int i = 1; i < BURST; i++) must(kedge_plan_submit(counter, NULL, NULL, &last_error));
  must(kedge_plan_run(counter, &last_error));
  must(life_run(life));
}

/* Holds its run, so that a whole burst queues behind it and the plan's pool of runs is at its largest. */
static int hold_first(kedge_task *task) {
  if (task->run_index) return 0;
  __atomic_store_n((kedge_task **)task->user, task, __ATOMIC_SEQ_CST);
  return KEDGE_PENDING;
}

static kedge_plan *plan_counter(kedge_runtime *runtime, long *calls) {
  static kedge_task *held;
  kedge_plan *plan;
  kedge_graph *graph = kedge_graph_create();
  kedge_view count = KEDGE_ADD_BUFFER(graph, .home = calls, .element_size = sizeof *calls, .count = 1);
  KEDGE_ADD_CALLBACK(graph, .call = hold_first, .user = &held, .args = KEDGE_ARGS(kedge_read(count)));
  KEDGE_ADD_CALLBACK(graph, .call = count_call, .args = KEDGE_ARGS(kedge_update(count)));
  must(kedge_plan_create(runtime, graph, NULL, &plan, &last_error));
  kedge_graph_destroy(graph);

  for (int i = 0; i < 2 * BURST; i++) must(kedge_plan_submit(plan, NULL, NULL, &last_error));
  while (!__atomic_load_n(&held, __ATOMIC_SEQ_CST)) continue;
  kedge_task_finish(held, 0);
  must(kedge_plan_run(plan, &last_error));
  return plan;
}

int main(int count, char **arguments) {
  long rounds = count == 2 ? strtol(arguments[1], NULL, 10) / RUNS_PER_ROUND : 0, calls = 0;
  begin_case("faults_flat");
  REQUIRE(rounds > 0, "give a count of runs, at least %d", RUNS_PER_ROUND);
  life_t life = {0};
  for (const life_stage_t *stage = LIFE_SETUP; stage->name; stage++) must(stage->call(&life));
  kedge_plan *counter = plan_counter(life.runtime, &calls);
  for (int i = 0; i < WARM_ROUNDS; i++) run_round(&life, counter);

  const holdings_t warm = holdings_now();
  calls = 0;
  for (long i = 0; i < rounds; i++) {
    begin_case("round %ld", i);
    run_round(&life, counter);
  }
  REQUIRE(calls == rounds * BURST, "%ld calls in %ld runs", calls, rounds * BURST);
  require_holdings(warm, SLACK);
  printf("%ld runs added %ld bytes to %ld\n", rounds * RUNS_PER_ROUND, holdings_now().heap_bytes - warm.heap_bytes,
         warm.heap_bytes);
  kedge_plan_destroy(counter);
  life_end(&life);
  return 0;
}
