/* Workspaces: uninitialized memory that only one node uses. */
#include "suite.h"

static void open_with_driver(void) {
  fixture_open();
  if (on_cuda()) driver_load();
}

SUITE_OPENED_BY(workspace, open_with_driver);

enum { BYTES = COUNT * sizeof(int) };

/* Copies its first argument to its last, by way of the workspace between them. */
static int relay(kedge_task *task) {
  const kedge_span workspace = task->args[1];
  if ((uintptr_t)workspace.data % 256 || workspace.count < BYTES) return kedge_task_fail(task, "a bad workspace");
  if (task->stream)
    return driver.copy(workspace.data, task->args[0].data, BYTES, task->stream) ||
           driver.copy(task->args[2].data, workspace.data, BYTES, task->stream);
  memcpy(workspace.data, task->args[0].data, BYTES);
  if (task->user) gate_pass(task->user);
  memcpy(task->args[2].data, workspace.data, BYTES);
  return 0;
}

static void add_relay(kedge_place on, kedge_view from, kedge_view to, size_t bytes, gate_t *gate) {
  kedge_args args = KEDGE_ARGS(kedge_read(from), kedge_workspace(bytes), kedge_write(to));
  if (on == KEDGE_HOST) KEDGE_ADD_CALLBACK(graph, .name = "relay", .call = relay, .user = gate, .args = args);
  else
    KEDGE_ADD_ENQUEUE(graph, .name = "relay", .call = relay, .cpu_call = relay, .args = args, .place = on,
                      .replayable = true);
}

Test(workspace, callbacks_and_enqueue_nodes_get_aligned_memory_that_they_need_not_fill) {
  FOR_RANGE (check, 2)
    FOR_RANGE (i, SIDE_PAIRS) {
      place_pair_t on = begin_sides(i);
      if (check) USE_RUNTIME(.check = true);
      kedge_view x = INTS("x"), between = SCRATCH("between"), y = INTS("y");
      add_relay(on.first, x, between, BYTES + 1, NULL);
      add_relay(on.second, between, y, 10 * BYTES + 3, NULL);
      kedge_plan *plan = PLAN();
      FOR_RANGE (run, RUNS) {
        set_all(x, run + 1);
        run_once(plan);
        expect_all(y, run + 1);
      }
    }
}

Test(workspace, nodes_that_run_at_once_do_not_share_one) {
  gate_t *gates[] = {new_gate(), new_gate()};
  kedge_view results[2];
  FOR_RANGE (i, 2) {
    results[i] = INTS("result");
    add_relay(KEDGE_HOST, INTS("x", .value = i + 1), results[i], BYTES, gates[i]);
  }
  expect_unordered(PLAN(), gates[0], gates[1]);
  FOR_RANGE (i, 2) expect_all(results[i], i + 1);
}

Test(workspace, kernels_get_distinct_aligned_addresses_and_null_for_no_bytes) {
  const size_t sizes[] = {1, 257, 0};
  uint64_t *seen = allocate(KEDGE_HOST, 2 * LENGTH(sizes) * sizeof *seen);
  kedge_view all = KEDGE_ADD_BUFFER(graph, .home = seen, .type = KEDGE_U64, .count = 2, .rows = LENGTH(sizes));
  FOR_RANGE (i, LENGTH(sizes))
    KEDGE_ADD_KERNEL(
        graph, .kernel = KERNEL(locate), .grid = {1}, .block = {1}, .place = KEDGE_DEVICE(0),
        .args = KEDGE_ARGS(kedge_workspace(sizes[i]), KEDGE_VALUE((size_t)0), kedge_write(kedge_rows(all, i, 1))));
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) {
    run_once(plan);
    expect(seen[0] && seen[2] && seen[0] != seen[2]);
    expect_eq((seen[0] | seen[2]) % 256, 0);
    expect_eq(seen[4], 0);
  }
}

static int fill_matrix(kedge_task *task) {
  const matrix_t *matrix = task->args[0].data;
  if (matrix->data != task->args[1].data) return kedge_task_fail(task, "the field is not the workspace");
  memset(matrix->data, 0, BYTES);
  return 0;
}

Test(workspace, can_be_a_field_of_a_struct) {
  const kedge_args args =
      KEDGE_ARGS(KEDGE_VALUE((matrix_t){.columns = COUNT}), KEDGE_FIELD(kedge_workspace(BYTES), matrix_t, data));
  KEDGE_ADD_CALLBACK(graph, .call = fill_matrix, .args = args);
  run_once(PLAN());
}

Test(workspace, a_chain_reuses_one_and_a_limit_makes_independent_nodes_take_turns) {
  enum { LARGE = 1 << 20, NODES = 10 };
  FOR_RANGE (independent, 2) {
    begin_case(independent ? "independent" : "chain");
    kedge_view first = INTS("x", KEDGE_DEVICE(0), .value = 7), last = first;
    FOR_RANGE (i, NODES) {
      kedge_view next = INTS("next", KEDGE_DEVICE(0));
      add_relay(KEDGE_DEVICE(0), independent ? first : last, next, LARGE, NULL);
      last = next;
    }
    kedge_plan *plan = PLAN(.memory_limit = independent ? 2 * LARGE : 0, .max_in_flight = 1);
    expect(describe(plan).device_memory >= LARGE && describe(plan).device_memory <= (size_t)2 * LARGE);
    expect_eq(describe(plan).transfers, 0);
    run_once(plan);
    expect_all(last, 7);
  }
}

Test(workspace, node_that_does_no_work_takes_no_memory_for_one) {
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(store_int), .args = KEDGE_ARGS(kedge_workspace(BYTES), KEDGE_VALUE(1)));
  KEDGE_ADD_CALLBACK(graph, .args = KEDGE_ARGS(kedge_workspace(PTRDIFF_MAX)));
  kedge_plan *plan = PLAN();
  expect_eq(describe(plan).device_memory, 0);
  run_once(plan);
}

Test(workspace, check_mode_finds_a_write_past_either_end) {
  USE_RUNTIME(.check = true);
  FOR_RANGE (past_end, 2) {
    const scribbling_t how = {past_end ? COUNT : -1, 1, 1};
    new_graph();
    KEDGE_ADD_KERNEL(graph, .name = "culprit", .kernel = KERNEL(scribble), .grid = {1}, .block = {1},
                     .args = KEDGE_ARGS(kedge_workspace(BYTES), KEDGE_VALUE((size_t)0), KEDGE_VALUE(how)));
    expect_end(submit(PLAN()), KEDGE_ERROR_CHECK);
    expect_named("culprit");
    expect_mention(past_end ? "offset 400," : "offset -4,");
    expect_mention("outside its workspace of 400 bytes");
  }
}

Test(workspace, one_that_no_memory_holds_is_refused) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    add_relay(on, INTS("x"), INTS("y"), (size_t)-4, NULL);
    expect_refusal(KEDGE_ERROR_INVALID, "relay", NULL);
    expect_mention("workspace of 18446744073709551612 bytes");
    if (on == KEDGE_HOST) continue;
    add_relay(on, INTS("x"), INTS("y"), PTRDIFF_MAX, NULL);
    expect_refusal(KEDGE_ERROR_NO_MEMORY, "relay", NULL);
  }
}

Test(workspace, is_refused_where_it_means_nothing) {
  KEDGE_ADD_FILL(graph, .name = "fill", .to = INTS("x"), .value = kedge_workspace(sizeof(int)));
  expect_refusal(KEDGE_ERROR_INVALID, "fill", NULL);
  STEP("hidden", .also = KEDGE_ARGS(kedge_implicit(kedge_workspace(BYTES))));
  expect_refusal(KEDGE_ERROR_INVALID, "hidden", NULL);
  expect_mention("implicit workspace");
  KEDGE_ADD_KERNEL(graph, .name = "too few", .kernel = KERNEL(store_int), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_write(INTS("x")), kedge_workspace(BYTES)));
  expect_refusal(KEDGE_ERROR_INVALID, "too few", NULL);
}

Test(workspace, no_other_node_reaches_it_through_a_view_made_by_hand) {
  kedge_view x = INTS("x"), by_hand = x;
  by_hand.buffer++;
  add_relay(KEDGE_HOST, kedge_slice(x, 0, 1), kedge_slice(x, 1, 1), BYTES, NULL);
  KEDGE_ADD_FILL(graph, .name = "fill", .to = by_hand);
  expect_refusal(KEDGE_ERROR_INVALID, "fill", "relay");
}
