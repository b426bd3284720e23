/* Faults that other runtimes shipped, where the suites of the promises do not already force them. */
#include "suite.h"

#include <time.h>

SUITE(shipped);

static int sleep_a_second(kedge_task *task) {
  gate_pass(task->user);
  uv_sleep(1000);
  return 0;
}

Test(shipped, callback_that_sleeps_while_the_caller_waits_uses_no_cpu) {
  gate_t *started = new_gate();
  kedge_view x = INTS("x");
  STEP("before", .updates = x, .digit = 1);
  KEDGE_ADD_CALLBACK(graph, .call = sleep_a_second, .user = started, .args = KEDGE_ARGS(kedge_update(x)));
  STEP("after", .updates = x, .digit = 2);
  kedge_run *run = submit(PLAN());
  await_arrival(started);
  clock_t before = clock();
  kedge_run_wait(run, 900, NULL); /* the work after the callback is not part of the wait */
  double used = (double)(clock() - before) / CLOCKS_PER_SEC;
  expect_that(used < 0.02 * 0.9, "0.9 s of waiting used %.3f s of CPU", used);
  finish(run);
  expect_all(x, 12);
}

static int pass_gate(kedge_task *task) {
  gate_pass(task->user);
  return 0;
}

/* A run must outlast a callback that has started, and an on_skip or an on_done needs a worker. No other run does. */
Test(shipped, device_fault_ends_runs_while_every_worker_is_busy) {
  NOT_IN_CHECK_MODE(NEEDS_WORKERS);
  NEED_DEVICE_FAULTS();
  static gate_t busy = {.closed = 1}, unreached; /* a fault takes pinned memory with it */
  USE_RUNTIME(.workers = WORKERS);
  FOR_RANGE (i, WORKERS) KEDGE_ADD_CALLBACK(graph, .call = pass_gate, .user = &busy);
  kedge_plan *hog = PLAN();
  new_graph();
  kedge_view x = INTS("x");
  STEP("kernel", .updates = x);
  KEDGE_ADD_CALLBACK(graph, .call = pass_gate, .user = &unreached, .args = KEDGE_ARGS(kedge_read(x)));
  KEDGE_ADD_CALLBACK(graph, .call = pass_gate, .user = &unreached);
  kedge_plan *starved = PLAN();
  new_graph();
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(fault), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(KEDGE_VALUE((int *)NULL)));
  kedge_plan *faulty = PLAN();

  kedge_run *hogging = submit(hog);
  await_count(&busy.arrivals, WORKERS);
  kedge_run *runs[4];
  runs[0] = submit(hog);
  runs[1] = submit(starved);
  runs[2] = submit(starved);
  runs[3] = submit(faulty);
  /* The double shares the cores with other tests, so only a GPU is held to a second. */
  FOR_EACH (run, runs)
    expect_status(kedge_run_wait(*run, ON_DOUBLE ? PATIENCE_MS : 1000, &last_error), KEDGE_ERROR_DEVICE_LOST);
  expect_unfinished(hogging);
  gate_open(&busy);
  expect_end(hogging, KEDGE_ERROR_DEVICE_LOST);
  expect_eq(busy.arrivals, WORKERS);
  expect_eq(unreached.arrivals, 0);
}
