/* Live graphs: nodes run as they are added, in the order that their views imply, and data stays where it is. */
#include "suite.h"

SUITE_OPENED_BY(live, fixture_open_devices);

enum { BYTES = COUNT * sizeof(int) };

Test(live, result_is_that_of_the_order_added_wherever_nodes_and_homes_are) {
  FOR_RANGE (i, SIDE_PAIRS * HOMES) {
    const place_pair_t on = begin_sides(i / HOMES);
    OPEN_LIVE();
    kedge_view x = INTS("x", home_place(i % HOMES), .rows = 3, .stride = COUNT + 3),
               between = SCRATCH("between", .rows = 3);
    STEP("first", on.first, .updates = x, .digit = 1);
    STEP("second", on.second, .reads = x, .writes = between, .digit = 2);
    STEP("middle row", on.first, .updates = kedge_rows(between, 1, 1), .digit = 3);
    STEP("back", on.second, .reads = between, .writes = x, .digit = 4);
    end_live(KEDGE_OK);
    expect_all(kedge_rows(x, 0, 1), 124);
    expect_all(kedge_rows(x, 1, 1), 1234);
    expect_all(kedge_rows(x, 2, 1), 124);
  }
}

Test(live, node_starts_with_no_further_call) {
  FOR_RANGE (i, SIDES) {
    const kedge_place on = begin_side(i);
    gate_t *gate = new_gate();
    OPEN_LIVE();
    kedge_view x = INTS("x");
    FOR_RANGE (round, 2) {
      STEP("step", on, .updates = x, .digit = 1, .gate = gate);
      await_count(&gate->arrivals, round + 1);
    }
    end_live(KEDGE_OK);
  }
}

Test(live, acquire_waits_for_just_what_a_callback_would) {
  FOR_RANGE (i, SIDES) {
    const kedge_place on = begin_side(i);
    gate_t *gate = gate_closed();
    OPEN_LIVE();
    kedge_view in = INTS("in", .value = 1), out = INTS("out");
    kedge_view left = kedge_slice(out, 0, COUNT / 2), right = kedge_slice(out, COUNT / 2, COUNT / 2);
    STEP("held", on, .reads = kedge_slice(in, 0, COUNT / 2), .writes = left, .digit = 2, .gate = gate);
    await_arrival(gate);
    expect_not_ready(kedge_read(out));
    expect_named("out");
    expect_not_ready(kedge_write(in));
    expect_status(kedge_graph_finish(graph, 0, &last_error), KEDGE_ERROR_TIMEOUT);
    must(await_access(kedge_read(in)));
    must(await_access(kedge_update(right)));
    gate_open(gate);
    expect_acquired(left, 12);
    end_live(KEDGE_OK);
  }
}

Test(live, later_chunk_does_not_wait_for_an_earlier_one_that_it_has_no_view_of) {
  FOR_RANGE (i, SIDE_PAIRS) {
    const place_pair_t on = begin_sides(i);
    gate_t *first = gate_closed(), *second = new_gate();
    OPEN_LIVE();
    kedge_view x = INTS("x", KEDGE_DEVICE(0));
    kedge_view left = kedge_slice(x, 0, COUNT / 2), right = kedge_slice(x, COUNT / 2, COUNT / 2);
    STEP("warm", on.second, .updates = right, .digit = 1);
    must(kedge_graph_finish(graph, PATIENCE_MS, &last_error));
    STEP("step", on.first, .updates = left, .digit = 1, .gate = first);
    await_arrival(first);
    STEP("step", on.second, .updates = right, .digit = 2, .gate = second);
    await_arrival(second);
    gate_open(first);
    end_live(KEDGE_OK);
    expect_all(left, 1);
    expect_all(right, 12);
  }
}

/* The second node conflicts by each kind of hazard, by a token, or by an edge. */
Test(live, conflicting_node_waits_across_a_cut) {
  enum { READS, WRITES_INPUT, WRITES_OUTPUT, TOKEN, EDGE, THROUGH_A_JOIN, WAYS };
  FOR_RANGE (i, SIDE_PAIRS * WAYS) {
    const int way = i % WAYS;
    const place_pair_t on = begin_sides(i / WAYS);
    gate_t *first = gate_closed(), *second = new_gate();
    OPEN_LIVE();
    kedge_view in = INTS("in"), out = INTS("out"), other = INTS("other"), token = kedge_add_token(graph, "token");
    kedge_node held =
        STEP("held", on.first, .reads = in, .writes = out, .gate = first, .also = KEDGE_ARGS(kedge_write(token)));
    await_arrival(first);
    step_t step = {"later", on.second,
                   .writes = way == WRITES_INPUT    ? in
                             : way == WRITES_OUTPUT ? out
                                                    : other,
                   .gate = second};
    const kedge_arg read = kedge_read(token);
    if (way == READS) step.reads = out;
    if (way == TOKEN) step.also = (kedge_args){&read, 1};
    if (way == THROUGH_A_JOIN) held = KEDGE_ADD_CALLBACK(graph, .after = KEDGE_NODES(held));
    if (way >= EDGE) step.after = (kedge_nodes){&held, 1};
    add_step(step);
    expect_not_ready(kedge_read(step.writes));
    expect_that(!second->arrivals, "the later node began in way %d", way);
    gate_open(first);
    end_live(KEDGE_OK);
    expect_eq(second->arrivals, 1);
  }
}

Test(live, data_moves_only_when_it_is_needed_elsewhere) {
  OPEN_LIVE();
  kedge_view weights = INTS("weights", .value = 1), x = INTS("x");
  FOR_RANGE (i, 5) {
    STEP("step", KEDGE_DEVICE(0), .reads = weights, .writes = x, .digit = i);
    expect_acquired(kedge_slice(x, 0, 1), 10 + i);
    must(await_access(kedge_read(weights)));
  }
  expect_eq(describe_live().bytes_to_device, BYTES);
  expect_eq(describe_live().bytes_to_host, 5 * sizeof(int));

  must(await_access(kedge_write(kedge_slice(weights, 3, 2))));
  set_all(kedge_slice(weights, 3, 2), 7);
  STEP("step", KEDGE_DEVICE(0), .reads = weights, .writes = x, .digit = 9);
  expect_acquired(kedge_slice(x, 3, 2), 79);
  expect_eq(describe_live().bytes_to_device, BYTES + 2 * sizeof(int));
  end_live(KEDGE_OK);
  expect_all(kedge_slice(x, 5, COUNT - 5), 19);
}

Test(live, host_may_change_every_home_after_a_finish_and_the_graph_goes_on) {
  OPEN_LIVE();
  kedge_view x = INTS("x"), kept = SCRATCH("kept");
  STEP("keep", .reads = x, .writes = kept, .digit = 1);
  must(kedge_graph_finish(graph, PATIENCE_MS, &last_error));
  set_all(x, 5);
  STEP("new value", .updates = x, .digit = 2);
  expect_acquired(x, 52);
  STEP("old scratch", .reads = kept, .writes = x, .digit = 3);
  forget(graph);
  kedge_graph_destroy(graph);
  expect_all(x, 13);
}

Test(live, unplaced_nodes_spread_and_then_follow_their_data) {
  OPEN_LIVE();
  kedge_view weights = INTS("weights", .value = 1), lines[DEVICES];
  FOR_EACH (line, lines) *line = INTS("line");
  FOR_EACH (line, lines) STEP("begin", .reads = weights, .writes = *line, .digit = 1);
  FOR_RANGE (i, 2 * DEVICES) STEP("go on", .updates = lines[i / 2], .digit = 2);
  must(kedge_graph_finish(graph, PATIENCE_MS, &last_error));
  /* Each device gets the weights, and each line goes home once. */
  expect_eq(describe_live().bytes_to_device + describe_live().bytes_between_devices, DEVICES * BYTES);
  expect_eq(describe_live().bytes_to_host, DEVICES * BYTES);
  end_live(KEDGE_OK);
  FOR_EACH (line, lines) expect_all(*line, 1122);
}

/* Dropping --------------------------------------------------------------------------------------------------------- */

static void count_release(void *gate) { __atomic_fetch_add(&((gate_t *)gate)->arrivals, 1, __ATOMIC_SEQ_CST); }

Test(live, drop_brings_the_contents_home_unless_they_are_discarded) {
  FOR_RANGE (discards, 2) {
    begin_case("discards: %d", discards);
    OPEN_LIVE();
    kedge_view x = INTS("x", .value = 1);
    STEP("step", .updates = x, .digit = 2);
    KEDGE_DROP_BUFFER(graph, .buffer = x, .discard = discards);
    expect_all(x, discards ? 1 : 12);
    STEP("again", .updates = add_again(x), .digit = 3);
    end_live(KEDGE_OK);
    expect_all(x, discards ? 13 : 123);
  }
}

Test(live, release_and_finalizer_wait_for_their_node_and_the_caller_does_not) {
  FOR_RANGE (i, SIDES) {
    const kedge_place on = begin_side(i);
    gate_t *gate = gate_closed(), *released = new_gate();
    OPEN_LIVE();
    kedge_view x = INTS("x", .value = 1);
    kedge_graph_keep(graph, count_release, released);
    STEP("held", on, .updates = x, .digit = 2, .gate = gate);
    KEDGE_DROP_BUFFER(graph, .buffer = x, .release = count_release, .user = released);
    await_arrival(gate);
    expect_status(kedge_graph_finish(graph, GRACE_MS, &last_error), KEDGE_ERROR_TIMEOUT);
    expect_eq(released->arrivals, 0);
    gate_open(gate);
    kedge_view again = add_again(x); /* This waits for the drop. */
    expect_acquired(again, 12);
    must(kedge_graph_finish(graph, PATIENCE_MS, &last_error));
    expect_eq(released->arrivals, 2);
    end_live(KEDGE_OK);
  }
}

/* Limits ----------------------------------------------------------------------------------------------------------- */

static kedge_status add_third(void *x) {
  STEP("third", .updates = *(kedge_view *)x, .digit = 3);
  return KEDGE_OK;
}

Test(live, add_waits_while_max_pending_nodes_have_not_ended) {
  gate_t *gate = gate_closed();
  OPEN_LIVE(.max_pending = 2);
  kedge_view x = INTS("x");
  STEP("held", KEDGE_HOST, .updates = x, .digit = 1, .gate = gate);
  STEP("second", .updates = x, .digit = 2);
  thread_call_t adder;
  start_thread_call(&adder, add_third, &x);
  uv_sleep(30); /* longer than a stalled rendezvous would hold it */
  expect(!__atomic_load_n(&adder.finished, __ATOMIC_SEQ_CST));
  expect_eq(describe_live().pending, 2);
  expect(strstr(live_report(), "callback \"held\" is running") != NULL);
  gate_open(gate);
  join_thread_call(&adder);
  end_live(KEDGE_OK);
  expect_all(x, 123);
}

static int meet(kedge_task *task) {
  kedge_task *other = __atomic_exchange_n((kedge_task **)task->user, task, __ATOMIC_SEQ_CST);
  if (other) kedge_task_finish(other, 0);
  return other ? 0 : KEDGE_PENDING;
}

Test(live, max_pending_does_not_order_one_rendezvous_behind_another) {
  kedge_task *waiting = NULL;
  OPEN_LIVE(.max_pending = 1);
  KEDGE_ADD_CALLBACK(graph, .call = meet, .user = &waiting, .rendezvous = true);
  STEP("between", .updates = INTS("x"));
  KEDGE_ADD_CALLBACK(graph, .call = meet, .user = &waiting, .rendezvous = true);
  end_live(KEDGE_OK);
}

Test(live, memory_limit_evicts_and_loses_nothing) {
  enum { BUFFERS = 6, ROOM = 3, LIMIT = (ROOM + 1) * BYTES - 1 };
  FOR_RANGE (is_scratch, 2) {
    begin_case("scratch: %d", is_scratch);
    OPEN_LIVE(.memory_limit = LIMIT);
    kedge_view buffers[BUFFERS], out = INTS("out", .rows = BUFFERS);
    FOR_RANGE (i, BUFFERS) {
      buffers[i] = is_scratch ? SCRATCH("x") : INTS("x");
      STEP("write", KEDGE_DEVICE(0), .writes = buffers[i], .digit = i);
    }
    FOR_RANGE (i, 2 * BUFFERS) STEP("update", KEDGE_DEVICE(0), .updates = buffers[i % BUFFERS], .digit = 7);
    FOR_RANGE (i, BUFFERS)
      STEP("gather", KEDGE_DEVICE(0), .reads = buffers[i], .writes = kedge_rows(out, i, 1), .digit = 8);
    FOR_RANGE (i, BUFFERS) expect_acquired(kedge_rows(out, i, 1), 1000 * i + 778);
    expect(describe_live().evictions >= BUFFERS - ROOM);
    expect(describe_live().device_memory <= LIMIT);
    end_live(KEDGE_OK);
  }
}

Test(live, node_whose_own_views_cannot_fit_fails_by_name_and_the_rest_goes_on) {
  OPEN_LIVE(.memory_limit = 2 * BYTES);
  kedge_view large = INTS("large", .rows = 16), small = INTS("small");
  STEP("greedy", KEDGE_DEVICE(0), .updates = large, .digit = 1);
  STEP("modest", KEDGE_DEVICE(0), .updates = small, .digit = 2);
  end_live(KEDGE_ERROR_NO_MEMORY);
  expect_named("greedy");
  expect_all(large, 0);
  expect_all(small, 2);
}

Test(live, scratch_that_is_dropped_gives_its_memory_back) {
  OPEN_LIVE();
  kedge_view x = INTS("x", KEDGE_DEVICE(0)), seen = INTS("seen");
  FOR_RANGE (i, 200) {
    kedge_view between = KEDGE_ADD_BUFFER(graph, .scratch = true, .type = KEDGE_I32, .count = COUNT);
    STEP("out", KEDGE_DEVICE(0), .reads = x, .writes = between, .digit = 1);
    STEP("in", KEDGE_DEVICE(0), .reads = between, .writes = seen, .digit = 2);
    KEDGE_DROP_BUFFER(graph, .buffer = between);
    expect_acquired(seen, 12);
  }
  expect(describe_live().device_memory < 50 * BYTES);
  end_live(KEDGE_OK);
}

/* The cache -------------------------------------------------------------------------------------------------------- */

/* Each round has other values, another grid, a slice that has moved and grown, and other homes. */
Test(live, rounds_that_differ_only_in_variables_reuse_one_plan) {
  enum { ROUNDS = 24, KERNELS = 6, WIDTH = 64 };
  OPEN_LIVE();
  kedge_view homes[] = {INTS("a", KEDGE_DEVICE(0), .count = 256), INTS("b", KEDGE_DEVICE(0), .count = 256)};
  int expected[2][256] = {0};
  size_t first_misses = 0;
  FOR_RANGE (round, ROUNDS) {
    const unsigned count = WIDTH / 2 + 1 + round;
    FOR_RANGE (i, KERNELS)
      KEDGE_ADD_KERNEL(
          graph, .kernel = UNMODIFIED(add_int), .grid = {count}, .block = {1}, .place = KEDGE_DEVICE(0),
          .args = KEDGE_ARGS(kedge_update(kedge_slice(homes[round % 2], 3 * round, count)), KEDGE_VALUE(round + i)));
    FOR_RANGE (i, count * KERNELS) expected[round % 2][3 * round + i / KERNELS] += round + i % KERNELS;
    must(await_access(kedge_read(homes[round % 2])));
    if (!round) first_misses = describe_live().misses;
  }
  /* A pause may cut a round anywhere, which can give a chunk of each length. Check mode has a plan for each view. */
  if (!check_mode_is_on()) {
    expect_that(describe_live().misses <= first_misses + KERNELS, "%s", live_report());
    expect(describe_live().hits >= ROUNDS - KERNELS - 1);
    expect(!on_cuda() || describe_live().replays > 0);
  }
  end_live(KEDGE_OK);
  FOR_RANGE (i, 2) expect_ints(homes[i], expected[i]);
}

static void add_seven(kedge_view x, int period) {
  static const char *const NAMES[] = {"a", "b", "c", "d", "e", "f", "g"};
  FOR_EACH (name, NAMES)
    KEDGE_ADD_KERNEL(graph, .name = *name, .kernel = KERNEL(add_int), .grid = {1}, .block = {1},
                     .place = KEDGE_DEVICE(0), .args = KEDGE_ARGS(kedge_update(x), KEDGE_VALUE(period)));
}

/* The nodes wait behind a callback, so they are admitted in one go, and no pause can cut them. */
static void add_held_round(kedge_view x, gate_t *gate, int periods) {
  gate_close(gate);
  STEP("hold", KEDGE_HOST, .updates = x, .gate = gate);
  FOR_RANGE (i, periods) add_seven(x, i);
  gate_open(gate);
  must(kedge_graph_finish(graph, PATIENCE_MS, &last_error));
}

Test(live, long_loop_with_no_acquire_falls_into_equal_chunks) {
  enum { PERIODS = 400 };
  gate_t *gate = new_gate();
  OPEN_LIVE();
  kedge_view x = add_number("x", 0);
  add_held_round(x, gate, PERIODS);
  /* The callback, two transfers, and the first, a middle and the last chunk. */
  if (!check_mode_is_on()) expect_that(describe_live().misses <= 6 && describe_live().hits >= 15, "%s", live_report());
  end_live(KEDGE_OK);
  expect_all(x, 7 * PERIODS * (PERIODS - 1) / 2);
}

/* These kernels take turns, and differ only in what the guess of an outline leaves out. */
Test(live, kernel_is_not_taken_for_a_similar_one) {
  enum { ROUNDS = 3, KINDS = 4 };
  OPEN_LIVE();
  kedge_view x = INTS("x", KEDGE_DEVICE(0), .count = 1);
  FOR_RANGE (i, ROUNDS * KINDS)
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(add_int), .grid = {1}, .block = {1}, .place = KEDGE_DEVICE(0),
                     .shared_bytes = i % KINDS == 1 ? 64 : 0, .cost_us = i % KINDS == 2,
                     .args = KEDGE_ARGS(kedge_update(x),
                                        i % KINDS == 3 ? kedge_value(&(int){i}, sizeof(int)) : KEDGE_VALUE((int)i)));
  expect_that(strstr(live_report(), "Outlines: 4 were new"), "%s", live_report());
  end_live(KEDGE_OK);
  expect_all(x, ROUNDS * KINDS * (ROUNDS * KINDS - 1) / 2);
}

Test(live, report_says_why_a_chunk_missed) {
  gate_t *gate = new_gate();
  OPEN_LIVE();
  kedge_view x = add_number("x", 0);
  add_held_round(x, gate, 1);
  expect(strstr(live_report(), "began like no cached chunk") != NULL);
  add_held_round(x, gate, 2);
  if (!check_mode_is_on())
    expect_that(strstr(live_report(), "1 ended at another node than before"), "%s", live_report());
  FOR_RANGE (i, 2) {
    KEDGE_ADD_KERNEL(graph, .name = "wider\n", .kernel = KERNEL(tick), .grid = {1}, .block = {1 + i},
                     .place = KEDGE_DEVICE(0));
    must(kedge_graph_finish(graph, PATIENCE_MS, &last_error));
  }
  expect_that(strstr(live_report(),
                     "another block, size, shape of a view, or `user` for a capture. The latest was at kernel \"wider"),
              "%s", live_report());
  expect(!strstr(live_report(), "wider\n"));
  end_live(KEDGE_OK);
}
