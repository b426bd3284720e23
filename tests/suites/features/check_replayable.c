/* Check mode finds a replayable function that would go wrong once it is captured. */
#include "suite.h"

static void open_checking(void) {
  USE_RUNTIME(.workers = WORKERS, .check = true);
  new_graph();
  if (on_cuda()) driver_enter(0);
#ifdef KEDGE_TEST_DOUBLE
  double_refuse_unsafe_calls();
#endif
}

SUITE_OPENED_BY(check_replayable, open_checking);

enum { VALUE = 7, BYTES = COUNT * sizeof(int) };

/* Each of these functions sets its view to VALUE, and is right as long as it is not captured. */

static int fill_on(const kedge_task *task, void *stream) {
  return driver.set_ints(task->args[0].data, VALUE, COUNT, stream);
}

static int fill(kedge_task *task) { return fill_on(task, task->stream); }

static int fill_through(const kedge_task *task, void *temporary) {
  return driver.set_ints(temporary, VALUE, COUNT, task->stream) ||
         driver.copy(task->args[0].data, temporary, BYTES, task->stream);
}

static int fill_through_temporary(kedge_task *task) {
  void *temporary;
  return driver.allocate(&temporary, BYTES) || fill_through(task, temporary) ||
         driver.synchronize_stream(task->stream) || driver.free(temporary);
}

static int fill_and_wait(kedge_task *task) { return fill(task) || driver.synchronize_stream(task->stream); }

/* The capture is spoilt whether or not the function minds. */
static int fill_and_wait_heedlessly(kedge_task *task) {
  int result = fill(task);
  driver.synchronize_stream(task->stream);
  return result;
}

static int fill_on_users_stream(kedge_task *task) { return fill_on(task, task->user); }

static int fill_on_both_streams(kedge_task *task) {
  int *last = (int *)task->args[0].data + COUNT - 1;
  return driver.set_ints(task->args[0].data, VALUE, COUNT - 1, task->stream) ||
         driver.set_ints(last, VALUE, 1, task->user);
}

static int fill_through_cache(kedge_task *task) {
  void **cache = task->user;
  return (!*cache && driver.allocate(cache, BYTES)) || fill_through(task, *cache);
}

static int do_nothing(kedge_task *task) {
  (void)task;
  return 0;
}

static kedge_node add_library(kedge_function call, void *user, kedge_arg access, bool replayable) {
  return KEDGE_ADD_ENQUEUE(graph, .name = "library", .call = call, .user = user, .args = KEDGE_ARGS(access),
                           .place = KEDGE_DEVICE(0), .replayable = replayable);
}

/* The node fails in every run, its results are held back, and a node beside it is not disturbed. */
static void expect_finding(kedge_function call, void *user, const char *fault, const char *cure) {
  kedge_view x = INTS("x", .value = 1), y = INTS("y");
  kedge_node node = add_library(call, user, kedge_update(x), true);
  KEDGE_ADD_ENQUEUE(graph, .call = fill, .args = KEDGE_ARGS(kedge_write(y)), .replayable = true);
  kedge_plan *plan = PLAN();
  FOR_RANGE (i, RUNS) {
    set_all(y, 0);
    expect_end(submit(plan), KEDGE_ERROR_CHECK);
    expect_named("library");
    expect_mention(fault);
    expect_mention(cure);
    expect_eq(last_error.node.index, node.index);
    expect_all(x, 1);
    expect_all(y, VALUE);
  }
}

Test(check_replayable, finds_a_function_that_allocates_or_synchronizes) {
  NEED_CUDA();
  const kedge_function calls[] = {fill_through_temporary, fill_and_wait, fill_and_wait_heedlessly};
  FOR_RANGE (i, LENGTH(calls)) {
    begin_case("function %d", i);
    expect_finding(calls[i], NULL, "allocates, frees, synchronizes", "clear `replayable`");
  }
}

Test(check_replayable, finds_work_on_another_stream) {
  NEED_CUDA();
  FOR_RANGE (kind, STREAM_KINDS)
    expect_finding(fill_on_users_stream, begin_stream(kind).handle, "\"x\" on another stream", "give task->stream");
  FOR_RANGE (kind, NON_BLOCKING_STREAM)
    expect_finding(fill_on_both_streams, begin_stream(kind).handle, "\"x\" on another stream", "give task->stream");
}

Test(check_replayable, finds_it_in_a_loop_and_in_a_live_graph) {
  NEED_CUDA();
  KEDGE_BEGIN_LOOP(graph, .name = "solve", .count = 3);
  add_library(fill_on_users_stream, NULL, kedge_update(INTS("x")), true);
  kedge_end(graph);
  expect_end(submit(PLAN()), KEDGE_ERROR_CHECK);
  expect_mention("another stream");
  expect_named("solve");

  OPEN_LIVE();
  add_library(fill_and_wait, NULL, kedge_write(INTS("x")), true);
  end_live(KEDGE_ERROR_CHECK);
  expect_named("library");
  expect_mention("synchronizes");
}

Test(check_replayable, honest_functions_pass) {
  NEED_CUDA();
  void *cache = NULL;
  kedge_view cached = INTS("cached"), waited = INTS("waited"), allocated = INTS("allocated");
  kedge_view unchanged = INTS("unchanged", .value = 1);
  add_library(fill_through_cache, &cache, kedge_write(cached), true);
  add_library(do_nothing, NULL, kedge_update(unchanged), true);
  add_library(fill_and_wait, NULL, kedge_write(waited), false);
  add_library(fill_through_temporary, NULL, kedge_write(allocated), false);
  kedge_plan *plan = PLAN();
  FOR_RANGE (i, RUNS) run_once(plan);
  expect_all(cached, VALUE);
  expect_all(unchanged, 1);
  expect_all(waited, VALUE);
  expect_all(allocated, VALUE);
  expect_eq(driver.free(cache), 0);
}

/* Forking ---------------------------------------------------------------------------------------------------------- */

static struct {
  int (*create)(void **event, unsigned flags);
  int (*destroy)(void *event);
  int (*record)(void *event, void *stream);
  int (*wait)(void *stream, void *event, unsigned flags);
} events;

static int follow(void *later, void *earlier) {
  enum { DISABLE_TIMING = 2 };
  void *event;
  return events.create(&event, DISABLE_TIMING) || events.record(event, earlier) || events.wait(later, event, 0) ||
         events.destroy(event);
}

static int fill_in_fork(kedge_task *task) { return follow(task->user, task->stream) || fill_on_users_stream(task); }
static int fill_in_fork_and_join(kedge_task *task) { return fill_in_fork(task) || follow(task->stream, task->user); }

Test(check_replayable, a_fork_to_another_stream_must_be_joined) {
  if (!on_cuda() || ON_DOUBLE) cr_skip("only a real driver captures a fork");
  driver_find("cuEventCreate", &events.create);
  driver_find("cuEventDestroy", &events.destroy);
  driver_find("cuEventRecord", &events.record);
  driver_find("cuStreamWaitEvent", &events.wait);
  void *other = begin_stream(NON_BLOCKING_STREAM).handle;
  kedge_view x = INTS("x");
  add_library(fill_in_fork_and_join, other, kedge_write(x), true);
  run_once(PLAN());
  expect_all(x, VALUE);

  expect_finding(fill_in_fork, begin_stream(NON_BLOCKING_STREAM).handle, "does not join", "wait for an event");
}
