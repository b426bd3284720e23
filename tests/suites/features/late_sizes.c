/* Sizes that follow an element which the run itself computes. */
#include "suite.h"

SUITE_OPENED_BY(late_sizes, fixture_open_devices);

enum { MOST = 8 };

/* Adds 1 to as many elements as the size says. */
static kedge_node add_marks(kedge_view marks, kedge_size count) {
  return KEDGE_ADD_KERNEL(graph, .name = "mark", .kernel = KERNEL(add_int), .block = {1}, .place = KEDGE_DEVICE(0),
                          .args = KEDGE_ARGS(kedge_update(marks), KEDGE_VALUE(1)), .run_grid = {.x = count});
}

Test(late_sizes, each_node_reads_the_element_in_its_own_turn) {
  FOR_RANGE (way, SIDES * PREPARATIONS) {
    kedge_place on = begin_side(way % SIDES);
    kedge_view count = add_number("count", 0), marks = INTS("marks", .count = MOST);
    kedge_size size = size_in(count, MOST);
    add_marks(marks, size);
    add_increment(on, count, 2);
    add_marks(marks, size);
    add_increment(on, count, 1);
    add_marks(marks, size);
    kedge_plan *plan = plan_prepared_if(way / SIDES);
    run_once(plan);
    expect_ints(marks, (int[]){2, 2, 1, 0, 0, 0, 0, 0});
    run_once(plan);
    expect_ints(marks, (int[]){5, 5, 4, 2, 2, 1, 0, 0});
  }
}

Test(late_sizes, grid_follows_an_element_in_a_loop) {
  FOR_RANGE (way, SIDES * PREPARATIONS) {
    kedge_place on = begin_side(way % SIDES);
    kedge_view count = add_number("count", 0), marks = INTS("marks", .count = MOST);
    KEDGE_BEGIN_LOOP(graph, .count = 100, .condition = {.view = count});
    add_increment(on, count, -1);
    add_marks(marks, size_in(count, MOST));
    kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(way / SIDES);
    FOR_RANGE (run, RUNS) {
      set_all(count, 6);
      set_all(marks, 0);
      run_once(plan);
      expect_ints(marks, (int[]){5, 4, 3, 2, 1, 0, 0, 0});
    }
  }
}

/* Each element holds the position of the next, as in a linked list. */
Test(late_sizes, element_is_found_through_a_window_that_follows_another) {
  FOR_RANGE (prepares, PREPARATIONS) {
    begin_case(prepares ? "prepared" : "not prepared");
    kedge_view next = INTS("next", .count = 5), at = add_number("at", 0), visited = INTS("visited", .count = 5);
    set_ints(next, (int[]){2, 4, 3, 1, 0});
    kedge_view here = elements_at(next, size_in(at, 4), 1);
    kedge_size i = KEDGE_BEGIN_LOOP(graph, .count = 5, .condition = {.view = here});
    const kedge_view targets[] = {elements_at(visited, i, 1), at};
    FOR_EACH (target, targets)
      KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(store_int), .grid = {1}, .block = {1}, .place = KEDGE_DEVICE(0),
                       .args = KEDGE_ARGS(kedge_write(*target), kedge_size_value(size_in(here, 4))));
    kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(prepares);
    FOR_RANGE (run, RUNS) {
      set_all(at, 0);
      set_all(visited, -5);
      run_once(plan);
      expect_ints(visited, (int[]){2, 3, 1, 4, -5});
    }
  }
}

Test(late_sizes, value_out_of_range_fails_the_node_and_keeps_the_rest) {
  static const struct {
    int step;
    const char *message;
  } CASES[] = {{3, "kernel \"mark\": size \"computed\" is 10, outside [0, 8]"},
               {-1, "kernel \"mark\": size \"computed\" is -1, outside [0, 8]"}};
  FOR_RANGE (way, LENGTH(CASES) * PREPARATIONS) {
    int step = CASES[way % 2].step;
    begin_case("a step of %d, prepared: %d", step, way / 2);
    kedge_view count = add_number("count", 0), marks = INTS("marks", .count = MOST), beside = add_number("beside", 0);
    KEDGE_BEGIN_LOOP(graph, .name = "grow", .count = 100);
    add_increment(KEDGE_DEVICE(0), count, step);
    kedge_node node = add_marks(marks, size_in(count, MOST));
    kedge_node dependent = add_increment(KEDGE_DEVICE(0), kedge_slice(marks, MOST - 1, 1), 10);
    kedge_node independent = add_increment(KEDGE_DEVICE(0), beside, 1);
    kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(way / 2);
    FOR_RANGE (i, RUNS) {
      set_all(count, step > 0 ? 1 : 2);
      set_all(marks, 0);
      set_all(beside, 0);
      kedge_run *run = submit(plan);
      expect_end(run, KEDGE_ERROR_INVALID);
      expect_mention(CASES[way % 2].message);
      expect_mention("(in iteration 2 of loop \"grow\")");
      expect_eq(last_error.node.index, node.index);
      expect_eq(kedge_run_outcome(run, node), KEDGE_NODE_FAILED);
      expect_eq(kedge_run_outcome(run, dependent), KEDGE_NODE_SKIPPED);
      expect_eq(kedge_run_outcome(run, independent), KEDGE_NODE_DONE);
      expect_ints(marks, step > 0 ? (int[]){2, 2, 2, 2, 1, 1, 1, 20} : (int[]){1, 0, 0, 0, 0, 0, 0, 20});
      expect_all(beside, 3);
    }
  }
}

Test(late_sizes, window_that_leaves_its_bounds_fails_the_node) {
  FOR_RANGE (prepares, PREPARATIONS) {
    begin_case(prepares ? "prepared" : "not prepared");
    kedge_view all = INTS("all", .count = 6, .value = -5);
    kedge_size i = KEDGE_BEGIN_LOOP(graph, .count = 6);
    KEDGE_ADD_KERNEL(graph, .name = "store", .kernel = KERNEL(store_int), .grid = {1}, .block = {1},
                     .args = KEDGE_ARGS(kedge_write(elements_at(kedge_slice(all, 0, 4), i, 1)), kedge_size_value(i)));
    kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(prepares);
    FOR_RANGE (run, RUNS) {
      expect_end(submit(plan), KEDGE_ERROR_INVALID);
      expect_mention("kernel \"store\": in this run its window in buffer \"all\" takes 1 elements from 4 on");
      expect_ints(all, (int[]){0, 1, 2, 3, -5, -5});
    }
  }
}

Test(late_sizes, empty_launch_that_should_write_fails_the_node) {
  kedge_view x = INTS("x", .value = 5);
  KEDGE_ADD_KERNEL(graph, .name = "store", .kernel = KERNEL(store_int), .block = {1},
                   .args = KEDGE_ARGS(kedge_write(x), KEDGE_VALUE(1)),
                   .run_grid = {.x = size_in(add_number("count", 0), COUNT)});
  expect_end(submit(PLAN()), KEDGE_ERROR_INVALID);
  expect_mention("kernel \"store\" writes buffer \"x\", but launches no thread");
  expect_all(x, 5);
}

Test(late_sizes, bad_size_in_a_count_or_a_condition_fails_the_loop) {
  FOR_RANGE (way, 2 * PREPARATIONS) {
    bool in_count = way % 2;
    begin_case("in the count: %d, prepared: %d", in_count, way / 2);
    kedge_view x = add_number("x", 0);
    kedge_size size = size_in(x, 3);
    if (in_count) KEDGE_BEGIN_LOOP(graph, .name = "grow", .run_count = size);
    else KEDGE_BEGIN_LOOP(graph, .name = "grow", .count = 10, .condition = {.size = size});
    add_increment(KEDGE_DEVICE(0), x, 1);
    kedge_node loop = kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(way / 2);
    FOR_RANGE (i, RUNS) {
      set_all(x, in_count ? 4 : 1);
      kedge_run *run = submit(plan);
      expect_end(run, KEDGE_ERROR_INVALID);
      expect_mention("loop \"grow\": size \"computed\" is 4, outside [0, 3]");
      expect_eq(kedge_run_outcome(run, loop), KEDGE_NODE_FAILED);
      expect_all(x, 4);
    }
  }
}

Test(late_sizes, condition_is_not_computed_at_the_bound) {
  FOR_RANGE (prepares, PREPARATIONS) {
    begin_case(prepares ? "prepared" : "not prepared");
    kedge_view x = add_number("x", 0);
    KEDGE_BEGIN_LOOP(graph, .count = 3, .condition = {.size = size_in(x, 3)});
    add_increment(KEDGE_DEVICE(0), x, 1);
    kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(prepares);
    FOR_RANGE (i, RUNS) {
      set_all(x, 1);
      run_once(plan);
      expect_all(x, 4);
    }
  }
}

Test(late_sizes, node_is_skipped_with_the_node_that_was_to_compute_its_size) {
  kedge_view count = add_number("count", 3), marks = INTS("marks", .count = MOST);
  STEP("skips", KEDGE_HOST, .writes = count, .gate = gate_returning(KEDGE_SKIP));
  kedge_node node = add_marks(marks, size_in(count, MOST));
  kedge_run *run = submit(PLAN());
  finish(run);
  expect_eq(kedge_run_outcome(run, node), KEDGE_NODE_SKIPPED);
  expect_all(marks, 0);
}
