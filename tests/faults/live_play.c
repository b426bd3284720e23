#include "live_play.h"

#include "inject.h"
#include "report.h"

#include <stdatomic.h>

/* Two large buffers do not fit together. A chunk that comes again is prepared, and later replayed. */
enum { COUNT = SCENARIO_COUNT, LARGE = 10 << 10, MEMORY_LIMIT = 64 << 10, ROUNDS = 2, ITERATIONS = 2 };

static int add_size(kedge_task *task) {
  for (int i = 0; i < COUNT; i++) ((int *)task->args[0].data)[i] += (int)*(const size_t *)task->args[1].data;
  return 0;
}

static int choose_to_skip(kedge_task *task) {
  (void)task;
  return KEDGE_SKIP;
}

static int do_nothing(kedge_task *task) {
  (void)task;
  return 0;
}

static void count_release(void *releases) { atomic_fetch_add((atomic_int *)releases, 1); }

static kedge_view add_large(kedge_graph *graph, int value) {
  kedge_view large =
      KEDGE_ADD_BUFFER(graph, .scratch = true, .type = KEDGE_I32, .count = LARGE, .place = KEDGE_DEVICE(0));
  KEDGE_ADD_FILL(graph, .to = large, .value = KEDGE_VALUE(value));
  return large;
}

/* An acquire may fail, but then the graph must have an error to give. Returns whether it did. */
static bool acquire_all_equal(kedge_graph *graph, kedge_view view, const int *home, int expected) {
  if (kedge_acquire(graph, kedge_read(view), -1, NULL)) return true;
  for (int i = 0; i < COUNT; i++)
    REQUIRE(home[i] == expected, "an acquire succeeded, but element %d is %d and not %d", i, home[i], expected);
  return false;
}

/* Sets `x` to `value` through scratch that is evicted meanwhile, and then adds ROUNDS to it. */
static void add_device_work(kedge_graph *graph, kedge_view x, int value, atomic_int *releases) {
  static const kedge_stream_state STATE = {.open = scenario_open_state};
  const kedge_view evicted = add_large(graph, value), other = add_large(graph, 0);
  KEDGE_ADD_COPY(graph, .from = kedge_slice(evicted, 0, COUNT), .to = x);
  KEDGE_DROP_BUFFER(graph, .buffer = evicted, .release = count_release, .user = releases);
  KEDGE_DROP_BUFFER(graph, .buffer = other);
  for (int round = 0; round < ROUNDS; round++)
    for (size_t i = 0; i < COUNT; i++) scenario_add_addition(graph, kedge_slice(x, i, 1), KEDGE_VALUE(1), 1);
  KEDGE_ADD_ENQUEUE(graph, .state = &STATE, .call = do_nothing, .cpu_call = do_nothing,
                    .args = KEDGE_ARGS(kedge_read(x)));
}

/* Adds twice ITERATIONS to `x`, with a loop and a late size. What is skipped changes nothing. */
static void add_solos(kedge_graph *graph, kedge_view x) {
  const kedge_view count = KEDGE_ADD_BUFFER(graph, .scratch = true, .type = KEDGE_I32, .count = 1);
  KEDGE_ADD_FILL(graph, .to = count, .value = KEDGE_VALUE((int)ITERATIONS));
  const kedge_size size = KEDGE_ADD_SIZE(graph, .from = kedge_read(count), .most = ITERATIONS);
  KEDGE_ADD_CALLBACK(graph, .call = add_size, .args = KEDGE_ARGS(kedge_update(x), kedge_size_value(size)));
  KEDGE_BEGIN_LOOP(graph, .count = ITERATIONS);
  scenario_add_addition(graph, x, KEDGE_VALUE(1), 0);
  kedge_end(graph);
  const kedge_node skipper = KEDGE_ADD_CALLBACK(graph, .call = choose_to_skip);
  KEDGE_ADD_CALLBACK(graph, .on_skip = do_nothing, .after = KEDGE_NODES(skipper));
}

kedge_status live_play(scenario_t *scenario) {
  kedge_graph *graph;
  const kedge_live_desc desc = {sizeof desc, .memory_limit = MEMORY_LIMIT};
  kedge_status status = kedge_graph_open(scenario->runtime, &desc, &graph, &last_error);
  if (status) return status;
  atomic_int releases = 0;
  const int value = 100 * ++scenario->round, expected = value + ROUNDS + 2 * ITERATIONS;
  const kedge_view x = KEDGE_ADD_BUFFER(graph, .home = scenario->pageable, .type = KEDGE_I32, .count = COUNT),
                   pinned = KEDGE_ADD_BUFFER(graph, .home = scenario->pinned, .type = KEDGE_I32, .count = COUNT),
                   store = kedge_add_store(graph, scenario->store);
  add_device_work(graph, x, value, &releases);
  add_solos(graph, x);
  KEDGE_ADD_COPY(graph, .from = x, .to = store);
  KEDGE_ADD_COPY(graph, .from = store, .to = pinned);
  KEDGE_DROP_BUFFER(graph, .buffer = store, .release = count_release, .user = &releases);
  bool has_failed = false;
  for (int round = 1; round <= ROUNDS + 1; round++) {
    for (size_t i = 0; i < COUNT; i++) scenario_add_addition(graph, kedge_slice(pinned, i, 1), KEDGE_VALUE(1), 0);
    has_failed |= acquire_all_equal(graph, pinned, scenario->pinned, expected + round);
  }
  status = kedge_graph_finish(graph, -1, &last_error);
  REQUIRE(status || !has_failed, "an acquire failed, but the graph gave no error");
  for (int i = 0; i < COUNT && !status; i++)
    REQUIRE(scenario->pageable[i] == expected, "the graph finished, but x[%d] is %d and not %d", i,
            scenario->pageable[i], expected);
  kedge_live_info info = {sizeof info};
  kedge_graph_describe(graph, &info);
  REQUIRE(injected() || info.evictions, "the play must evict");
  kedge_graph_destroy(graph);
  REQUIRE(releases == 2, "two drops called `release` %d times", (int)releases);
  return status;
}
