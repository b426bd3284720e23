/* Loops that a failure, a skip or a cancel ends. */
#include "suite.h"

SUITE_OPENED_BY(loops_stopped, fixture_open_devices);

enum { FOR_EVER = 2000000000, FAILURE = 42 };

/* Gives the result in `user` in the iteration that its second argument names. */
static int stop_at(kedge_task *task) {
  return *(const size_t *)task->args[0].data == *(const size_t *)task->args[1].data ? *(const int *)task->user : 0;
}

static kedge_node add_stop(kedge_size iteration, size_t last, const int *result, kedge_view written) {
  return KEDGE_ADD_CALLBACK(graph, .name = "stop", .call = stop_at, .user = (void *)result,
                            .args = KEDGE_ARGS(kedge_size_value(iteration), KEDGE_VALUE(last), kedge_update(written)));
}

Test(loops_stopped, failure_or_skip_lets_its_iteration_finish_and_skips_the_readers) {
  static const int RESULTS[] = {FAILURE, KEDGE_SKIP};
  FOR_RANGE (way, SIDES * LENGTH(RESULTS)) {
    kedge_place on = begin_side(way % SIDES);
    const int *result = &RESULTS[way / SIDES];
    kedge_view before = add_number("before", 0), behind = add_number("behind", 0), beside = add_number("beside", 0);
    kedge_view copy = add_number("copy", -1), other = add_number("other", 0);
    kedge_size i = KEDGE_BEGIN_LOOP(graph, .name = "solve", .count = 10);
    kedge_node first = add_increment(on, before, 1), stop = add_stop(i, 3, result, behind);
    kedge_node dependent = add_increment(on, behind, 1), independent = add_increment(on, beside, 1);
    kedge_node loop = kedge_end(graph);
    kedge_node reader = KEDGE_ADD_COPY(graph, .from = before, .to = copy);
    add_increment(on, other, 1);
    kedge_plan *plan = PLAN();
    for (int runs = 1; runs <= RUNS; runs++) {
      kedge_run *run = submit(plan);
      expect_end(run, *result == FAILURE ? KEDGE_ERROR_CALLBACK : KEDGE_OK);
      if (*result == FAILURE) {
        expect_mention("callback \"stop\": failed with code 42 (in iteration 3 of loop \"solve\")");
        expect_eq(last_error.code, FAILURE);
        expect_eq(last_error.node.index, stop.index);
      }
      kedge_outcome stopped = *result == FAILURE ? KEDGE_NODE_FAILED : KEDGE_NODE_SKIPPED;
      expect_eq(kedge_run_outcome(run, stop), stopped);
      expect_eq(kedge_run_outcome(run, loop), stopped);
      expect_eq(kedge_run_outcome(run, first), KEDGE_NODE_DONE);
      expect_eq(kedge_run_outcome(run, independent), KEDGE_NODE_DONE);
      expect_eq(kedge_run_outcome(run, dependent), KEDGE_NODE_SKIPPED);
      expect_eq(kedge_run_outcome(run, reader), KEDGE_NODE_SKIPPED);
      expect_iterations(run, loop, 4);
      expect_all(before, 4 * runs);
      expect_all(beside, 4 * runs);
      expect_all(behind, 3 * runs);
      expect_all(copy, -1);
      expect_all(other, runs);
    }
  }
}

Test(loops_stopped, failure_ends_every_loop_around_it) {
  static const int RESULT = FAILURE;
  kedge_view total = add_number("total", 0);
  kedge_size outer = KEDGE_BEGIN_LOOP(graph, .name = "outer", .count = 10);
  kedge_size inner = KEDGE_BEGIN_LOOP(graph, .name = "inner", .count = 3);
  add_stop(kedge_combine_sizes(graph, outer, KEDGE_SIZE_TIMES, inner), 4, &RESULT, total);
  add_increment(KEDGE_DEVICE(0), total, 1);
  kedge_end(graph);
  kedge_end(graph);
  expect_end(submit(PLAN()), KEDGE_ERROR_CALLBACK);
  expect_mention("(in iteration 2 of loop \"inner\") (in iteration 2 of loop \"outer\")");
  expect_all(total, 8);
}

Test(loops_stopped, loop_that_reads_a_failed_result_is_skipped_with_its_body) {
  kedge_view x = INTS("x"), y = INTS("y", .value = 5);
  gate_t *inside = new_gate();
  STEP("fails", KEDGE_HOST, .writes = x, .gate = gate_returning(FAILURE));
  KEDGE_BEGIN_LOOP(graph, .count = 3);
  KEDGE_BEGIN_LOOP(graph, .count = 3);
  kedge_node node = STEP("inside", KEDGE_HOST, .reads = x, .writes = y, .gate = inside);
  kedge_node inner = kedge_end(graph), outer = kedge_end(graph);
  kedge_run *run = submit(PLAN());
  expect_end(run, KEDGE_ERROR_CALLBACK);
  const kedge_node nodes[] = {node, inner, outer};
  FOR_EACH (skipped, nodes) expect_eq(kedge_run_outcome(run, *skipped), KEDGE_NODE_SKIPPED);
  expect_eq(inside->arrivals, 0);
  expect_all(y, 5);
}

Test(loops_stopped, cancel_lets_the_iteration_finish) {
  FOR_RANGE (pair, SIDE_PAIRS) {
    place_pair_t on = begin_sides(pair);
    gate_t *gate = gate_closed();
    kedge_view x = INTS("x"), first = add_number("first", 0), last = add_number("last", 0), after = INTS("after");
    KEDGE_BEGIN_LOOP(graph, .count = FOR_EVER,
                     .condition = {.view = last, .is = KEDGE_GREATER, .than = KEDGE_VALUE(-1)});
    kedge_node start = add_increment(on.second, first, 1);
    kedge_node held = STEP("held", on.first, .updates = x, .gate = gate, .after = {&start, 1});
    kedge_add_edge(graph, held, add_increment(on.second, last, 1));
    kedge_node loop = kedge_end(graph);
    STEP("after", on.first, .reads = x, .writes = after, .digit = 1);
    kedge_run *run = submit(PLAN());
    await_arrival(gate);
    kedge_run_cancel(run);
    expect_unfinished(run);
    gate_open(gate);
    expect_end(run, KEDGE_ERROR_CANCELLED);
    /* A device that runs the loop by itself learns of the cancel only when its time is up. */
    bool is_on_device = on_cuda() && on.first == on.second && on.first != KEDGE_HOST;
    int iterations = is_on_device ? gate->arrivals : 1;
    expect_iterations(run, loop, iterations);
    expect_all(first, iterations);
    expect_all(last, iterations);
    expect_all(after, 0);
    expect_eq(kedge_run_outcome(run, held), KEDGE_NODE_DONE);
    expect_eq(kedge_run_outcome(run, loop), KEDGE_NODE_SKIPPED);
  }
}

Test(loops_stopped, cancel_reaches_a_pending_task_in_the_body) {
  gate_t *gate = gate_returning(KEDGE_PENDING);
  KEDGE_BEGIN_LOOP(graph, .count = FOR_EVER);
  STEP("pending", KEDGE_HOST, .updates = INTS("x"), .gate = gate);
  kedge_end(graph);
  kedge_run *run = submit(PLAN());
  kedge_task *task = await_task(gate, 0);
  kedge_run_cancel(run);
  await_count(&gate->cancels, 1);
  expect(kedge_task_cancelled(task));
  kedge_task_finish(task, 0);
  expect_end(run, KEDGE_ERROR_CANCELLED);
}

/* The loop has no host work, so a device may be running it by itself when the cancel comes. */
Test(loops_stopped, very_long_loop_on_a_device_is_cancelled_or_closed) {
  FOR_RANGE (way, 8) {
    bool closes = way & 1, is_nested = way & 2, prepares = way & 4;
    begin_case("closes: %d, is nested: %d, prepares: %d", closes, is_nested, prepares);
    gate_t *gate = new_gate(); /* It must outlive the runtime that is closed. */
    USE_RUNTIME(.workers = WORKERS);
    kedge_view first = add_number("first", 0), last = add_number("last", 0);
    if (is_nested) KEDGE_BEGIN_LOOP(graph, .count = FOR_EVER);
    KEDGE_BEGIN_LOOP(graph, .count = FOR_EVER);
    add_increment(KEDGE_DEVICE(0), first, 1);
    STEP("seen", KEDGE_DEVICE(0), .reads = first, .writes = SCRATCH("unused", .count = 1), .gate = gate);
    add_increment(KEDGE_DEVICE(0), last, 1);
    kedge_node loop = kedge_end(graph);
    if (is_nested) kedge_end(graph);
    kedge_run *run = submit(plan_prepared_if(prepares));
    await_count(&gate->arrivals, 50);
    if (closes) {
      forget(runtime);
      kedge_runtime_close(runtime);
    } else {
      kedge_run_cancel(run);
    }
    expect_end(run, KEDGE_ERROR_CANCELLED);
    expect_iterations(run, loop, gate->arrivals);
    expect_eq(*address_of(first), gate->arrivals);
    expect_eq(*address_of(last), gate->arrivals);
  }
}

Test(loops_stopped, long_loop_with_nothing_to_wait_for_leaves_other_plans_their_turn) {
  USE_RUNTIME(.workers = 1);
  KEDGE_BEGIN_LOOP(graph, .count = SIZE_MAX);
  kedge_end(graph);
  kedge_run *endless = submit(PLAN());
  new_graph();
  kedge_view x = add_number("x", 0);
  add_increment(KEDGE_HOST, x, 1);
  kedge_plan *other = PLAN();
  FOR_RANGE (run, 20) run_once(other);
  kedge_run_cancel(endless);
  expect_end(endless, KEDGE_ERROR_CANCELLED);
}
