/* Ready work gets its turn within a few callbacks, whatever else keeps the workers or the loop busy. The tests count
 * the callbacks that go first, and time nothing. */
#include "suite.h"

#include <stdatomic.h>

SUITE(fairness);

enum { MANY = 1000, FEW = 10 };

static atomic_int busy_calls;
static volatile int busy_calls_before_latecomer, latecomer_calls;
static gate_t *first_call; /* holds the first busy callback, while the test submits the latecomer */

static int be_busy(kedge_task *task) {
  (void)task;
  if (busy_calls++ == 0) gate_pass(first_call);
  return 0;
}

static int note_turn(kedge_task *task) {
  (void)task;
  if (!latecomer_calls) busy_calls_before_latecomer = busy_calls;
  __atomic_fetch_add(&latecomer_calls, 1, __ATOMIC_SEQ_CST);
  return 0;
}

/* These tests are about the order that the workers choose, so they leave no choice to a shuffle. */
static void begin_with_workers(int count) {
  unsetenv("KEDGE_SHUFFLE");
  USE_RUNTIME(.workers = count);
  new_graph();
  first_call = gate_closed();
  busy_calls = 0;
  latecomer_calls = 0;
}

static void add_busy_callbacks(bool chained, bool on_loop) {
  kedge_node last = {0};
  FOR_RANGE (i, MANY) {
    kedge_node added = KEDGE_ADD_CALLBACK(graph, .call = be_busy, .on_loop = on_loop, .after = KEDGE_NODES(last));
    if (chained) last = added;
  }
}

static kedge_plan *plan_latecomer(bool on_loop) {
  new_graph();
  KEDGE_ADD_CALLBACK(graph, .call = note_turn, .on_loop = on_loop);
  return PLAN();
}

static void expect_early_turn(void) {
  await_count(&latecomer_calls, 1);
  expect_that(busy_calls_before_latecomer <= FEW, "%d callbacks went first", busy_calls_before_latecomer);
}

static void submit_latecomer(kedge_plan *latecomer) {
  await_arrival(first_call);
  kedge_run *run = submit(latecomer);
  gate_open(first_call);
  finish(run);
  expect_early_turn();
}

Test(fairness, a_plan_does_not_wait_for_anothers_chain_or_backlog) {
  FOR_RANGE (chained, 2) {
    begin_case("%s", chained ? "a chain" : "a backlog");
    begin_with_workers(1);
    add_busy_callbacks(chained, false);
    kedge_run *busy = submit(PLAN());
    submit_latecomer(plan_latecomer(false));
    finish(busy);
  }
}

static void submit_again(const kedge_error *result, void *plan) {
  if (!result->status && busy_calls < MANY)
    kedge_plan_submit(plan, KEDGE_DESC(kedge_run_desc, .on_done = submit_again, .user = plan), NULL, NULL);
}

Test(fairness, a_plan_does_not_wait_for_runs_that_submit_each_other) {
  begin_with_workers(1);
  KEDGE_ADD_CALLBACK(graph, .call = be_busy);
  kedge_plan *busy = PLAN(), *latecomer = plan_latecomer(false);
  kedge_run *first = SUBMIT(busy, .on_done = submit_again, .user = busy);
  submit_latecomer(latecomer);
  finish(first);
  while (busy_calls < MANY) uv_sleep(1); /* by that call, the last on_done has submitted its run */
}

Test(fairness, a_branch_does_not_wait_for_a_chain_of_its_own_run) {
  begin_with_workers(1);
  add_busy_callbacks(true, false);
  kedge_node root = KEDGE_ADD_CALLBACK(graph, .call = be_busy);
  KEDGE_ADD_CALLBACK(graph, .call = note_turn, .after = KEDGE_NODES(root));
  kedge_run *run = submit(PLAN());
  gate_open(first_call); /* only now are both branches sure to be queued */
  finish(run);
  expect_that(busy_calls_before_latecomer <= 2 * FEW, "%d callbacks went first", busy_calls_before_latecomer);
}

/* Submits go to the workers' queues in turn, so one of two latecomers lands behind the callback that never returns. */
Test(fairness, work_in_the_queue_of_a_stuck_worker_goes_to_a_busy_one) {
  begin_with_workers(2);
  gate_t *stuck = gate_closed();
  STEP("stuck", KEDGE_HOST, .writes = INTS("x"), .gate = stuck);
  kedge_plan *sticking = PLAN(), *latecomers[] = {plan_latecomer(false), plan_latecomer(false)};
  new_graph();
  add_busy_callbacks(true, false);
  kedge_plan *busy = PLAN();

  kedge_run *runs[4] = {submit(sticking)};
  await_arrival(stuck);
  runs[1] = submit(busy);
  await_arrival(first_call);
  FOR_RANGE (i, 2) runs[2 + i] = submit(latecomers[i]);
  latecomer_calls = -1; /* so that the later of the two latecomers notes its turn */
  gate_open(first_call);
  expect_early_turn();
  gate_open(stuck);
  FOR_EACH (run, runs) finish(*run);
}

Test(fairness, a_wait_on_the_loop_neither_queues_behind_anothers_backlog_nor_delivers_it) {
  NOT_IN_CHECK_MODE(NEEDS_WORKERS);
  begin_with_workers(1);
  gate_open(first_call);
  add_busy_callbacks(false, true);
  kedge_run *busy = submit(PLAN());
  run_once(plan_latecomer(true));
  expect_that(busy_calls <= FEW, "the wait made %d other calls", busy_calls);
  kedge_runtime_dispatch(runtime);
  expect_eq(busy_calls, MANY);
  finish(busy);
}

Test(fairness, a_cancel_takes_its_own_callbacks_out_of_the_queues_and_no_others) {
  FOR_RANGE (on_loop, 2) {
    begin_case("on_loop is %d", on_loop);
    begin_with_workers(1);
    KEDGE_ADD_CALLBACK(graph, .call = be_busy);
    kedge_run *hog = submit(PLAN());
    await_arrival(first_call);
    new_graph();
    add_busy_callbacks(false, on_loop);
    kedge_plan *plan = PLAN(.max_in_flight = 3);
    kedge_run *before = submit(plan), *cancelled = submit(plan), *after = submit(plan);
    kedge_run_cancel(cancelled);
    expect_status(kedge_run_wait(cancelled, 0, &last_error), KEDGE_ERROR_CANCELLED);
    gate_open(first_call);
    finish(hog);
    finish(before);
    finish(after);
    expect_eq(busy_calls, 1 + 2 * MANY);
  }
}

#ifdef KEDGE_TEST_DOUBLE
/* Each run waits at one mark. A poll that asked about all of them would cost as much as there are other runs. */
Test(fairness, a_poll_asks_about_few_marks_and_a_backlog_of_marks_still_ends) {
  NOT_IN_CHECK_MODE(NEEDS_WORKERS);
  enum { WAITING = 1000 };
  begin_with_workers(1);
  STEP("hold", KEDGE_DEVICE(0), .writes = INTS("x", KEDGE_DEVICE(0)), .gate = first_call);
  kedge_plan *holding = PLAN();
  new_graph();
  KEDGE_ADD_CALLBACK(graph, .call = note_turn);
  kedge_plan *following = PLAN(.max_in_flight = WAITING);
  driver_load();
  driver_enter(0);
  kedge_stream stream = host_stream(NON_BLOCKING_STREAM);

  kedge_run *held = submit(holding), *last = NULL;
  must(kedge_run_join(held, stream, &last_error));
  FOR_RANGE (i, WAITING) last = SUBMIT(following, .after = &stream, .after_count = 1);
  uint64_t fewest_queries = UINT64_MAX; /* the best of several tries, since other threads poll too */
  FOR_RANGE (i, 50) {
    uint64_t before = double_calls("cuEventQuery");
    expect_status(kedge_run_wait(last, 0, &last_error), KEDGE_ERROR_TIMEOUT);
    uint64_t queries = double_calls("cuEventQuery") - before;
    /* A count below 100 means that another thread was polling the marks, so this poll skipped them. */
    if (queries >= 100 && queries < fewest_queries) fewest_queries = queries;
    uv_sleep(1);
  }
  expect_that(fewest_queries < WAITING / 2, "a poll made %llu queries", (unsigned long long)fewest_queries);
  gate_open(first_call);
  await_count(&latecomer_calls, WAITING);
  finish(last);
}
#endif
