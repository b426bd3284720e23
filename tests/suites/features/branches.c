/* Branches: a body that runs only if a condition holds. */
#include "suite.h"

SUITE_OPENED_BY(branches, fixture_open_devices);

Test(branches, run_one_body_and_skip_nothing) {
  FOR_RANGE (way, SIDE_PAIRS * 2) {
    place_pair_t on = begin_sides(way % SIDE_PAIRS);
    bool has_else = way / SIDE_PAIRS;
    kedge_view x = INTS("x"), choice = add_number("choice", 0);
    STEP("before", on.first, .writes = x, .digit = 1);
    KEDGE_BEGIN_IF(graph, .condition = {.view = choice});
    kedge_node first = STEP("then", on.first, .updates = x, .digit = 2), second = {0};
    if (has_else) kedge_begin_else(graph);
    if (has_else) second = STEP("else", on.second, .writes = x, .digit = 3);
    kedge_node branch = kedge_end(graph), after = STEP("after", on.second, .updates = x, .digit = 4);
    kedge_plan *plan = PLAN();
    FOR_RANGE (i, 2 * RUNS) {
      bool holds = i % 2;
      set_all(choice, holds);
      kedge_run *run = submit(plan);
      finish(run);
      int otherwise = has_else ? 34 : 14;
      expect_all(x, holds ? 124 : otherwise);
      expect_iterations(run, branch, holds);
      expect_eq(kedge_run_outcome(run, branch), KEDGE_NODE_DONE);
      expect_eq(kedge_run_outcome(run, after), KEDGE_NODE_DONE);
      expect_eq(kedge_run_outcome(run, first), holds ? KEDGE_NODE_DONE : KEDGE_NODE_NOT_TAKEN);
      if (has_else) expect_eq(kedge_run_outcome(run, second), holds ? KEDGE_NODE_NOT_TAKEN : KEDGE_NODE_DONE);
    }
  }
}

Test(branches, write_that_does_not_happen_leaves_the_home_as_it_was) {
  FOR_RANGE (home, HOMES) {
    kedge_view x = INTS("x", begin_home(home), .value = 5);
    KEDGE_BEGIN_IF(graph, .condition = {.view = add_number("never", 0)});
    STEP("write", KEDGE_DEVICE(0), .writes = x, .digit = 1);
    kedge_end(graph);
    run_once(PLAN());
    expect_all(x, 5);
  }
}

Test(branches, in_a_loop_follow_its_iteration_and_its_elements) {
  FOR_RANGE (way, SIDE_PAIRS * PREPARATIONS) {
    place_pair_t on = begin_sides(way % SIDE_PAIRS);
    kedge_view total = add_number("total", 0), large = add_number("large", 0);
    kedge_size i = KEDGE_BEGIN_LOOP(graph, .count = 10);
    kedge_size rest = kedge_combine_sizes(graph, i, KEDGE_SIZE_MODULO, kedge_constant_size(graph, 3));
    KEDGE_BEGIN_IF(graph, .condition = {.size = rest, .is = KEDGE_EQUAL});
    add_increment(on.first, total, 100);
    kedge_begin_else(graph);
    add_increment(on.first, total, 1);
    kedge_node third = kedge_end(graph);
    KEDGE_BEGIN_IF(graph, .condition = {.view = total, .is = KEDGE_GREATER, .than = KEDGE_VALUE(300)});
    add_increment(on.second, large, 1);
    kedge_node is_large = kedge_end(graph);
    kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(way / SIDE_PAIRS);
    for (int runs = 1; runs <= RUNS; runs++) {
      set_all(total, 0);
      kedge_run *run = submit(plan);
      finish(run);
      expect_all(total, 406);
      expect_all(large, 4 * runs);
      expect_iterations(run, third, 4);
      expect_iterations(run, is_large, 4);
    }
  }
}

Test(branches, scratch_that_both_bodies_write_can_be_read) {
  kedge_view chosen = SCRATCH("chosen"), result = INTS("result"), choice = add_number("choice", 0);
  KEDGE_BEGIN_IF(graph, .condition = {.view = choice});
  STEP("then", KEDGE_DEVICE(0), .writes = chosen, .digit = 1);
  kedge_begin_else(graph);
  STEP("else", KEDGE_HOST, .writes = chosen, .digit = 2);
  kedge_end(graph);
  STEP("read", side(2), .reads = chosen, .writes = result, .digit = 3);
  kedge_plan *plan = PLAN();
  FOR_RANGE (holds, 2) {
    set_all(choice, holds);
    run_once(plan);
    expect_all(result, holds ? 13 : 23);
  }
}

Test(branches, failure_in_a_body_fails_the_branch) {
  kedge_view x = INTS("x"), done = INTS("done");
  KEDGE_BEGIN_IF(graph, .condition = {.view = add_number("always", 1)});
  STEP("done", KEDGE_DEVICE(0), .writes = done, .digit = 7);
  kedge_node failing = STEP("fails", KEDGE_HOST, .writes = x, .gate = gate_returning(3));
  kedge_begin_else(graph);
  kedge_node other = STEP("else", KEDGE_HOST, .writes = x);
  kedge_node branch = kedge_end(graph), reader = STEP("read", KEDGE_DEVICE(0), .updates = done);
  kedge_run *run = submit(PLAN());
  expect_end(run, KEDGE_ERROR_CALLBACK);
  expect_eq(last_error.node.index, failing.index);
  expect_eq(kedge_run_outcome(run, branch), KEDGE_NODE_FAILED);
  expect_eq(kedge_run_outcome(run, other), KEDGE_NODE_NOT_TAKEN);
  expect_eq(kedge_run_outcome(run, reader), KEDGE_NODE_SKIPPED);
  expect_all(done, 7);
}

Test(branches, many_in_one_graph) {
  enum { BRANCHES = 300 };
  kedge_view total = add_number("total", 0), choices = INTS("choices", .count = BRANCHES);
  FOR_RANGE (i, BRANCHES) {
    address_of(choices)[i] = i % 3;
    KEDGE_BEGIN_IF(graph, .condition = {.view = kedge_slice(choices, i, 1)});
    add_increment(KEDGE_DEVICE(0), total, 1);
    kedge_end(graph);
  }
  run_once(PLAN());
  expect_all(total, BRANCHES / 3 * 2);
}
