/* Failure: a node is skipped when it reads what a failed or skipped node was to write, or has an explicit edge from
 * one. Every other node runs, and its results reach home. */
#include "suite.h"

SUITE(failure);

enum { CODE = 42 };

#define expect_outcome(run, node, outcome) expect_eq(kedge_run_outcome(run, node), KEDGE_NODE_##outcome)

/* Failures on streams and after replays, with sound runs between them. */
static const bool FAILS[] = {true, false, false, true, true, false};

static kedge_run *run_failing_if(bool fails, kedge_plan *plan, gate_t *culprit) {
  culprit->result = fails ? CODE : 0;
  kedge_run *run = submit(plan);
  expect_end(run, fails ? KEDGE_ERROR_CALLBACK : KEDGE_OK);
  return run;
}

static void expect_skipped_if(bool fails, const kedge_run *run, kedge_nodes nodes) {
  FOR_RANGE (i, nodes.count) {
    kedge_outcome outcome = kedge_run_outcome(run, nodes.items[i]);
    expect_that(outcome == (fails ? KEDGE_NODE_SKIPPED : KEDGE_NODE_DONE), "node %d of the list has outcome %d", i,
                outcome);
  }
}

Test(failure, skip_follows_the_data_and_does_not_cross_runs) {
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    gate_t *culprit = new_gate(), *second = new_gate();
    kedge_view x = SCRATCH("x"), y = INTS("y"), z = INTS("z", home_place(i % HOMES));
    kedge_node failed = STEP("culprit", KEDGE_HOST, .writes = x, .digit = 1, .gate = culprit);
    kedge_node next = STEP("first", on.first, .reads = x, .writes = y, .digit = 2);
    kedge_node last = STEP("second", on.second, .reads = y, .writes = z, .digit = 3, .gate = second);
    kedge_plan *plan = PLAN();
    FOR_EACH (fails, FAILS) {
      set_all(y, 8);
      set_all(z, 9);
      second->arrivals = 0;
      kedge_run *run = run_failing_if(*fails, plan, culprit);
      expect_eq(kedge_run_outcome(run, failed), *fails ? KEDGE_NODE_FAILED : KEDGE_NODE_DONE);
      expect_skipped_if(*fails, run, KEDGE_NODES(next, last));
      expect_eq(second->arrivals, !*fails);
      expect_all(y, *fails ? 8 : 12);
      expect_all(z, *fails ? 9 : 123);
    }
  }
}

Test(failure, skip_passes_through_every_kind_of_node_and_edge) {
  FOR_RANGE (i, HOMES) {
    kedge_place at = begin_home(i);
    gate_t *culprit = new_gate();
    kedge_view filled = INTS("filled", at), copied = INTS("copied", at), sum = INTS("sum", at);
    kedge_view token = kedge_add_token(graph, "token"), none = kedge_slice(filled, 0, 0);
    kedge_node failed = STEP("culprit", KEDGE_HOST, .gate = culprit);
    kedge_node fill = KEDGE_ADD_FILL(graph, .to = filled, .value = KEDGE_VALUE(5), .after = KEDGE_NODES(failed));
    kedge_node copy = KEDGE_ADD_COPY(graph, .from = filled, .to = copied);
    kedge_node one = STEP("one element", .reads = kedge_slice(copied, 7, 1), .also = KEDGE_ARGS(kedge_write(token)));
    kedge_node join = KEDGE_ADD_CALLBACK(graph, .args = KEDGE_ARGS(kedge_read(token)));
    kedge_node reduce = STEP("reduce", .sums = sum, .digit = 3);
    kedge_node empty = KEDGE_ADD_FILL(graph, .to = none, .after = KEDGE_NODES(join));
    kedge_add_edge(graph, empty, reduce);
    kedge_node end = STEP("end", KEDGE_HOST, .reads = sum);
    kedge_plan *plan = PLAN();
    FOR_EACH (fails, FAILS) {
      set_all(filled, 1);
      set_all(copied, 2);
      set_all(sum, 4);
      kedge_run *run = run_failing_if(*fails, plan, culprit);
      expect_skipped_if(*fails, run, KEDGE_NODES(fill, copy, one, join, empty, reduce, end));
      expect_all(filled, *fails ? 1 : 5);
      expect_all(copied, *fails ? 2 : 5);
      expect_all(sum, *fails ? 4 : 7);
    }
  }
}

Test(failure, one_of_many_writers_skips_every_reader_but_no_later_writer) {
  enum { MANY = 40 };
  gate_t *culprit = new_gate();
  kedge_view x = INTS("x", .count = MANY), copies = INTS("copies", .count = MANY, .rows = MANY);
  kedge_node readers[MANY];
  FOR_RANGE (i, MANY)
    STEP("writer", side(i % SIDES), .writes = kedge_slice(x, i, 1), .digit = 1, .gate = i == SIDES ? culprit : NULL);
  FOR_RANGE (i, MANY) readers[i] = STEP("reader", side(i % SIDES), .reads = x, .writes = kedge_rows(copies, i, 1));
  FOR_RANGE (i, 2) STEP("later writer", .writes = kedge_slice(x, i * MANY / 2, MANY / 2), .digit = 2);
  kedge_plan *plan = PLAN();
  FOR_EACH (fails, FAILS) {
    set_all(x, 9);
    set_all(copies, 9);
    expect_skipped_if(*fails, run_failing_if(*fails, plan, culprit), (kedge_nodes){readers, MANY});
    expect_all(copies, *fails ? 9 : 10);
    expect_all(x, 2);
  }
}

Test(failure, nodes_that_are_only_ordered_after_it_still_run) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    gate_t *culprit = new_gate();
    kedge_view read = INTS("read"), both = INTS("both", .rows = 2), results = INTS("results", .rows = 2);
    kedge_view written = kedge_rows(both, 0, 1);
    STEP("culprit", KEDGE_HOST, .reads = read, .writes = written, .gate = culprit);
    STEP("skipped", on, .updates = written);
    kedge_node others[4];
    others[0] = STEP("writes what it read", on, .updates = read, .digit = 1);
    others[1] = STEP("overwrites", on, .writes = written, .digit = 2);
    others[2] = STEP("reads the new", on, .reads = both, .writes = results, .digit = 3);
    others[3] = STEP("after those", on, .after = KEDGE_NODES(others[0], others[2]));
    kedge_plan *plan = PLAN();
    FOR_EACH (fails, FAILS) {
      set_all(read, 7);
      set_all(both, 8);
      set_all(results, 9);
      expect_skipped_if(false, run_failing_if(*fails, plan, culprit), (kedge_nodes){others, LENGTH(others)});
      expect_all(read, 71);
      expect_all(written, 2);
      expect_all(kedge_rows(results, 0, 1), 23);
      expect_all(kedge_rows(results, 1, 1), 83);
    }
  }
}

Test(failure, result_beside_a_skipped_one_reaches_home) {
  FOR_RANGE (home, HOMES)
    FOR_RANGE (i, SIDES) {
      kedge_place on = begin_side(i);
      gate_t *culprit = new_gate();
      kedge_view x = INTS("x", home_place(home), .count = 6);
      kedge_node failed = STEP("culprit", KEDGE_HOST, .gate = culprit);
      STEP("left", on, .writes = kedge_slice(x, 0, 2), .digit = 1);
      STEP("middle", on, .writes = kedge_slice(x, 2, 2), .digit = 2, .after = KEDGE_NODES(failed));
      STEP("right", on, .writes = kedge_slice(x, 4, 2), .digit = 3);
      STEP("reads all", on, .reads = x);
      kedge_plan *plan = PLAN();
      FOR_EACH (fails, FAILS) {
        int middle = *fails ? 9 : 2;
        set_all(x, 9);
        run_failing_if(*fails, plan, culprit);
        expect_ints(x, (int[]){1, 1, middle, middle, 3, 3});
      }
    }
}

Test(failure, bytes_of_a_skipped_node_keep_an_earlier_value) {
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    gate_t *culprit = new_gate();
    kedge_view x = INTS("x", home_place((i + i / SIDES) % HOMES)), half = kedge_slice(x, 0, COUNT / 2);
    kedge_node failed = STEP("culprit", KEDGE_HOST, .gate = culprit);
    STEP("earlier", on.first, .updates = x, .digit = 1);
    STEP("skipped", on.second, .writes = half, .digit = 2, .after = KEDGE_NODES(failed));
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, LENGTH(FAILS)) {
      int start = 30 + run, updated = 10 * start + 1, strays = 0;
      set_all(x, start);
      run_failing_if(FAILS[run], plan, culprit);
      const int *kept = get_ints(half);
      FOR_RANGE (k, half.count) strays += FAILS[run] ? kept[k] != start && kept[k] != updated : kept[k] != 2;
      expect_eq(strays, 0);
      expect_all(kedge_slice(x, COUNT / 2, COUNT / 2), updated);
    }
  }
}

Test(failure, skipped_node_keeps_its_turn) {
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    gate_t *reader = new_gate(), *writer = new_gate();
    kedge_view x = INTS("x");
    kedge_node skipper = STEP("skipper", KEDGE_HOST, .gate = gate_returning(KEDGE_SKIP));
    STEP("slow reader", on.first, .reads = x, .gate = reader);
    STEP("skipped", side((i + i / SIDES) % SIDES), .writes = x, .digit = 1, .after = KEDGE_NODES(skipper));
    STEP("writer", on.second, .writes = x, .digit = 2, .gate = writer);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      set_all(x, 7);
      expect_ordered(plan, reader, writer);
      expect_eq(reader->seen, 7);
      expect_all(x, 2);
    }
  }
}

Test(failure, run_reports_its_earliest_added_failed_node) {
  gate_t *early = gate_returning(KEDGE_PENDING), *late = gate_returning(KEDGE_PENDING);
  STEP("sound", KEDGE_HOST);
  kedge_node first = STEP("early", KEDGE_HOST, .gate = early), second = STEP("late", KEDGE_HOST, .gate = late);
  kedge_plan *plan = PLAN();
  FOR_RANGE (i, 2) {
    kedge_run *run = submit(plan);
    kedge_task *tasks[] = {await_task(early, i), await_task(late, i)};
    kedge_task_finish(tasks[i], CODE + i);
    expect_unfinished(run);
    kedge_task_finish(tasks[1 - i], CODE + 1 - i);
    expect_end(run, KEDGE_ERROR_CALLBACK);
    expect_named("early");
    expect_eq(last_error.code, CODE);
    expect(last_error.node.graph == first.graph && last_error.node.index == first.index);
    expect_outcome(run, first, FAILED);
    expect_outcome(run, second, FAILED);
  }
}

static int fail_with_message(kedge_task *task) {
  char *message = strdup(task->user);
  int code = kedge_task_fail(task, message);
  free(message);
  return code;
}

Test(failure, callback_message_reaches_the_caller_as_text) {
  KEDGE_ADD_CALLBACK(graph, .name = "decode %s", .call = fail_with_message, .user = "100%n of \"a.png\" is bad");
  expect_status(kedge_graph_run(graph, runtime, &last_error), KEDGE_ERROR_CALLBACK);
  expect_named("decode %s");
  expect_mention("100%n of \"a.png\" is bad");
  expect_eq(last_error.code, 1);

  new_graph();
  char *endless = memset(allocate(KEDGE_HOST, 5001), 'e', 5000);
  KEDGE_ADD_CALLBACK(graph, .name = "talker", .call = fail_with_message, .user = endless);
  expect_status(kedge_graph_run(graph, runtime, &last_error), KEDGE_ERROR_CALLBACK);
  expect_named("talker");
  expect(memchr(last_error.message, 0, sizeof last_error.message));
}

Test(failure, callback_may_skip_its_dependents_with_no_error) {
  gate_t *decider = new_gate();
  kedge_view x = SCRATCH("x"), y = INTS("y"), z = INTS("z");
  STEP("decider", KEDGE_HOST, .writes = x, .digit = 1, .gate = decider);
  kedge_node dependent = STEP("dependent", .reads = x, .writes = y, .digit = 2);
  STEP("other", .updates = z, .digit = 3);
  kedge_plan *plan = PLAN();
  FOR_EACH (skips, FAILS) {
    set_all(y, 9);
    set_all(z, 9);
    decider->result = *skips ? KEDGE_SKIP : 0;
    kedge_run *run = submit(plan);
    finish(run);
    expect_skipped_if(*skips, run, KEDGE_NODES(dependent));
    expect_all(y, *skips ? 9 : 12);
    expect_all(z, 93);
  }
}

static int note_call(kedge_task *task) { return ++((gate_t *)task->user)->skips; }

static int note_skip(kedge_task *task) {
  gate_t *gate = task->user;
  gate->seen = task->arg_count && task->args[0].data;
  gate_pass(gate);
  return 0;
}

Test(failure, on_skip_is_called_in_the_nodes_place_and_turn_with_no_views) {
  gate_t *before = new_gate(), *skipped = new_gate(), *after = new_gate();
  kedge_view x = INTS("x");
  kedge_node skipper = STEP("skipper", KEDGE_HOST, .gate = gate_returning(KEDGE_SKIP));
  STEP("before", .reads = x, .gate = before);
  KEDGE_ADD_CALLBACK(graph, .call = note_call, .on_skip = note_skip, .user = skipped,
                     .args = KEDGE_ARGS(kedge_write(x)), .after = KEDGE_NODES(skipper));
  STEP("after", .writes = x, .gate = after);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) {
    expect_ordered(plan, before, skipped);
    expect_ordered(plan, skipped, after);
    expect_that(!skipped->seen, "on_skip was given a view");
    expect_that(!skipped->skips, "the skipped callback was called");
  }
}

Test(failure, join_after_a_kernel_gets_its_on_skip) {
  gate_t *skipped = new_gate();
  kedge_view x = INTS("x");
  STEP("skipper", KEDGE_HOST, .updates = x, .gate = gate_returning(KEDGE_SKIP));
  kedge_node kernel = STEP("kernel", .updates = x);
  KEDGE_ADD_CALLBACK(graph, .on_skip = note_skip, .user = skipped, .after = KEDGE_NODES(kernel));
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) run_once(plan);
  expect_eq(skipped->arrivals, RUNS);
}

static int fail_on_odd_digit(kedge_task *task) { return *(const int *)task->args[0].data % 2; }

Test(failure, failure_does_not_cross_runs_in_flight) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    gate_t *held = gate_closed();
    kedge_view x = INTS("x"), token = kedge_add_token(graph, "token");
    STEP("held", KEDGE_HOST, .gate = held, .also = KEDGE_ARGS(kedge_update(token)));
    KEDGE_ADD_CALLBACK(graph, .call = fail_on_odd_digit,
                       .args = KEDGE_ARGS(KEDGE_PARAM(step_params_t, digit), kedge_update(token)));
    STEP("append", on, .updates = x, .digit_of_run = true, .also = KEDGE_ARGS(kedge_read(token)));
    kedge_plan *plan = PLAN(.max_in_flight = 3);
    kedge_run *runs[9];
    FOR_RANGE (k, LENGTH(runs)) runs[k] = submit_digit(plan, k + 1);
    gate_open(held);
    FOR_RANGE (k, LENGTH(runs)) expect_end(runs[k], k % 2 ? KEDGE_OK : KEDGE_ERROR_CALLBACK);
    expect_all(x, 2468);
  }
}

Test(failure, device_fault_ends_every_run_and_refuses_later_ones) {
  NEED_DEVICE_FAULTS();
  /* A fault takes pinned memory with it. */
  static gate_t pending = {.result = KEDGE_PENDING};
  kedge_view x = INTS("x");
  STEP("pending", KEDGE_HOST, .writes = x, .gate = &pending);
  STEP("kernel", .updates = x);
  kedge_plan *bystander = PLAN();
  new_graph();
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(fault), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(KEDGE_VALUE((int *)NULL)));
  kedge_plan *faulty = PLAN();

  kedge_run *running = submit(bystander), *queued = submit(bystander);
  kedge_task *task = await_task(&pending, 0);
  pending.result = 0;
  expect_end(submit(faulty), KEDGE_ERROR_DEVICE_LOST);
  expect_unfinished(running);
  kedge_task_finish(task, 0);
  expect_end(running, KEDGE_ERROR_DEVICE_LOST);
  expect_end(queued, KEDGE_ERROR_DEVICE_LOST);
  expect_status(kedge_plan_submit(bystander, NULL, NULL, &last_error), KEDGE_ERROR_DEVICE_LOST);
}

#ifdef KEDGE_TEST_DOUBLE
enum { CUDA_INVALID_VALUE = 1 };

/* The result of "compute" is on the device when the copy home fails. That matters more than what happened before. */
Test(failure, a_failed_transfer_outranks_an_earlier_node_failure_or_cancel) {
  NOT_IN_CHECK_MODE(ADDS_OPERATIONS);
  FOR_RANGE (cancels, 2) {
    begin_case("after %s", cancels ? "a cancel" : "a node's failure");
    gate_t *culprit = gate_returning(!cancels), *computing = gate_closed();
    kedge_node first = STEP("culprit", KEDGE_HOST, .writes = INTS("x"), .gate = culprit);
    STEP("compute", KEDGE_DEVICE(0), .writes = INTS("y"), .gate = computing);
    kedge_run *run = submit(PLAN());
    await_arrival(computing);
    while (kedge_run_outcome(run, first) == KEDGE_NODE_UNKNOWN) uv_sleep(1);
    if (cancels) kedge_run_cancel(run);
    double_fail_named_call("cuMemcpyAsync", 1, CUDA_INVALID_VALUE);
    gate_open(computing);
    expect_end(run, KEDGE_ERROR_DRIVER);
    expect_named("y");
  }
}

Test(failure, a_failure_of_the_backend_outranks_an_earlier_node_failure_or_cancel) {
  NOT_IN_CHECK_MODE(ADDS_OPERATIONS);
  FOR_RANGE (cancels, 2) {
    begin_case("after %s", cancels ? "a cancel" : "a node's failure");
    gate_t *culprit = gate_returning(KEDGE_PENDING);
    STEP("culprit", KEDGE_HOST, .writes = INTS("x"), .gate = culprit);
    gate_t *computed = new_gate();
    STEP("compute", KEDGE_DEVICE(0), .writes = INTS("y", KEDGE_DEVICE(0)), .gate = computed);
    kedge_run *run = submit(PLAN());
    kedge_task *task = await_task(culprit, 0);
    await_arrival(computed);
    if (cancels) kedge_run_cancel(run);
    double_fail_named_call("cuEventRecord", 1, CUDA_INVALID_VALUE); /* the fence at the run's end */
    kedge_task_finish(task, !cancels);
    expect_end(run, KEDGE_ERROR_DRIVER);
  }
}
#endif
