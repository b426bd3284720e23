/* faults_flat_live NODES: a live graph that is never finished takes no more memory after that many nodes than it did
 * after a quarter of them. */
#include "inject.h"
#include "live/tuning.h"
#include "report.h"
#include "scenario.h"

#include <stdlib.h>
#include <uv.h>

/* The first two are primes, so that no slice and no failure falls in the same place for a long time. */
enum { ELEMENTS = 4099, KERNELS_PER_ROUND = 251, MAX_PENDING = 1024 };
/* A graph remembers failures for 65,536 nodes, and sizes and windows for as many others. */
enum { WARM_NODES = 100000, SIZES_PER_ROUND = 256 };

/* Pools grow to the most that was ever in flight, which depends on timing. The slack allows for that. */
static const resources_t SLACK = {.heap_bytes = 4 << 20};

typedef struct {
  kedge_graph *graph;
  kedge_view cells, spoiled, calls_view;
  int values[ELEMENTS], spoiled_values[ELEMENTS];
  long calls, rounds;
  size_t next_cell;
} program_t;

static int count_call(kedge_task *task) {
  ++*(long *)task->args[0].data;
  return 0;
}

static int fail(kedge_task *task) { return kedge_task_fail(task, "on purpose"); }

static void add_moving_kernels(program_t *program) {
  for (int i = 0; i < KERNELS_PER_ROUND; i++) {
    scenario_add_addition(program->graph, kedge_slice(program->cells, program->next_cell, 1), KEDGE_VALUE(1), 0);
    program->next_cell = (program->next_cell + 1) % ELEMENTS;
  }
}

/* Most of the sizes are never used. */
static void add_scratch_and_window(const program_t *program) {
  kedge_graph *graph = program->graph;
  const kedge_view scratch = KEDGE_ADD_BUFFER(graph, .name = "scratch", .scratch = true, .type = KEDGE_I32, .count = 8);
  KEDGE_ADD_FILL(graph, .to = scratch, .value = KEDGE_VALUE((int)(program->rounds % 4)));
  for (size_t i = 0; i < SIZES_PER_ROUND; i++) kedge_constant_size(graph, i);
  const kedge_size first = KEDGE_ADD_SIZE(graph, .from = kedge_read(kedge_slice(scratch, 0, 1)), .most = 3);
  KEDGE_ADD_FILL(graph, .to = KEDGE_ADD_WINDOW(graph, .bounds = kedge_slice(scratch, 1, 7), .first = first));
  KEDGE_DROP_BUFFER(graph, .buffer = scratch);
}

static void add_failure(const program_t *program) {
  const kedge_view element = kedge_slice(program->spoiled, (size_t)program->rounds % 64, 1);
  const kedge_node failing = KEDGE_ADD_CALLBACK(program->graph, .call = fail, .args = KEDGE_ARGS(kedge_write(element)));
  scenario_add_addition(program->graph, element, KEDGE_VALUE(1), 0);
  KEDGE_ADD_CALLBACK(program->graph, .after = KEDGE_NODES(failing));
}

/* Which plans are in the cache depends on where the timer has cut. These chunks of one and of two nodes push them out.
 */
static void fill_cache_alike(const program_t *program) {
  for (int i = 0; i < 2 * (MOST_IDLE_PLANS + MOST_IDLE_SOLO_PLANS); i++) {
    char name[16];
    snprintf(name, sizeof name, "%d", i);
    for (int j = 0; j <= i % 2; j++)
      KEDGE_ADD_CALLBACK(program->graph, .name = name, .args = KEDGE_ARGS(kedge_read(program->calls_view)));
    must(kedge_acquire(program->graph, kedge_update(program->calls_view), -1, &last_error));
  }
}

/* Returns once the kernels and the counting callbacks have ended. */
static void add_rounds(program_t *program, size_t nodes) {
  kedge_live_info info = {sizeof info};
  for (; info.nodes < nodes; kedge_graph_describe(program->graph, &info)) {
    begin_case("round %ld", program->rounds);
    add_moving_kernels(program);
    KEDGE_ADD_CALLBACK(program->graph, .call = count_call, .args = KEDGE_ARGS(kedge_update(program->calls_view)));
    add_scratch_and_window(program);
    add_failure(program);
    must(kedge_graph_status(program->graph, &last_error));
    program->rounds++;
  }
  must(kedge_acquire(program->graph, kedge_read(program->cells), -1, &last_error));
  must(kedge_acquire(program->graph, kedge_read(program->calls_view), -1, &last_error));
  fill_cache_alike(program);
  long sum = 0;
  for (int i = 0; i < ELEMENTS; i++) sum += program->values[i];
  REQUIRE(sum == program->rounds * KERNELS_PER_ROUND && program->calls == program->rounds,
          "%ld rounds gave %ld additions and %ld calls", program->rounds, sum, program->calls);
  size_t resident = 0;
  uv_resident_set_memory(&resident);
  printf("after %zu nodes in %zu chunks: %ld KiB of heap, %zu KiB resident, %ld driver objects\n", info.nodes,
         info.hits + info.misses, resources_in_use().heap_bytes >> 10, resident >> 10,
         resources_in_use().driver_objects);
  fflush(stdout);
}

int main(int count, char **arguments) {
  static program_t program;
  const long nodes = count == 2 ? strtol(arguments[1], NULL, 10) : 0;
  begin_case("faults_flat_live");
  REQUIRE(nodes > 0, "give a count of nodes");
  scenario_t scenario = {0};
  must(scenario_open(&scenario));
  must(kedge_graph_open(scenario.runtime, KEDGE_DESC(kedge_live_desc, .max_pending = MAX_PENDING), &program.graph,
                        &last_error));
  program.cells = KEDGE_ADD_BUFFER(program.graph, .home = program.values, .type = KEDGE_I32, .count = ELEMENTS);
  program.spoiled =
      KEDGE_ADD_BUFFER(program.graph, .home = program.spoiled_values, .type = KEDGE_I32, .count = ELEMENTS);
  program.calls_view =
      KEDGE_ADD_BUFFER(program.graph, .home = &program.calls, .element_size = sizeof(long), .count = 1);

  add_rounds(&program, WARM_NODES);
  /* A long run meets rarer peaks, so the warm-up takes in its first quarter. */
  add_rounds(&program, WARM_NODES + (size_t)nodes / 4);
  const resources_t warm = resources_in_use();
  for (long part = 2; part <= 4; part++) add_rounds(&program, WARM_NODES + (size_t)(nodes * part / 4));
  require_no_growth(warm, SLACK);
  REQUIRE(kedge_graph_finish(program.graph, -1, NULL) == KEDGE_ERROR_CALLBACK, "the first failure was lost");
  kedge_graph_destroy(program.graph);
  scenario_end(&scenario);
  return 0;
}
