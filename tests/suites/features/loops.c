/* Loops that succeed: how often they run, and where their data lies meanwhile. */
#include "suite.h"

#include <math.h>

SUITE_OPENED_BY(loops, fixture_open_devices);

typedef struct {
  int count;
} count_params_t;

static kedge_run *submit_count(kedge_plan *plan, int count) {
  return SUBMIT(plan, .params = &(count_params_t){count}, .params_size = sizeof count);
}

static kedge_size count_param(size_t most) {
  return KEDGE_ADD_SIZE(graph, .name = "count", .from = KEDGE_PARAM(count_params_t, count), .most = most);
}

/* Counts ------------------------------------------------------------------------------------------------------------
 */

Test(loops, body_runs_in_order_between_its_neighbours) {
  FOR_RANGE (pair, SIDE_PAIRS * HOMES) {
    place_pair_t on = begin_sides(pair % SIDE_PAIRS);
    kedge_view x = INTS("x", home_place(pair / SIDE_PAIRS));
    STEP("before", on.second, .writes = x, .digit = 1);
    KEDGE_BEGIN_LOOP(graph, .count = 3);
    STEP("first", on.first, .updates = x, .digit = 2);
    STEP("second", on.second, .updates = x, .digit = 3);
    kedge_node loop = kedge_end(graph);
    STEP("after", on.first, .updates = x, .digit = 4);
    kedge_plan *plan = PLAN();
    FOR_RANGE (i, RUNS) {
      kedge_run *run = submit(plan);
      finish(run);
      expect_all(x, 12323234);
      expect_iterations(run, loop, 3);
    }
  }
}

Test(loops, count_follows_each_run) {
  static const int COUNTS[] = {5, 0, 1, 100, 2};
  FOR_RANGE (way, SIDES * PREPARATIONS) {
    kedge_place on = begin_side(way % SIDES);
    kedge_view total = add_number("total", 0);
    KEDGE_BEGIN_LOOP(graph, .run_count = count_param(100));
    kedge_node inner = add_increment(on, total, 1), loop = kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(way / SIDES);
    FOR_EACH (count, COUNTS) {
      set_all(total, 0);
      kedge_run *run = submit_count(plan, *count);
      finish(run);
      expect_all(total, *count);
      expect_iterations(run, loop, *count);
      expect_iterations(run, inner, 0);
      expect_eq(kedge_run_outcome(run, loop), KEDGE_NODE_DONE);
      expect_eq(kedge_run_outcome(run, inner), *count ? KEDGE_NODE_DONE : KEDGE_NODE_NOT_TAKEN);
    }
  }
}

Test(loops, count_in_an_element_is_read_once) {
  FOR_RANGE (way, SIDES * PREPARATIONS) {
    kedge_place on = begin_side(way % SIDES);
    kedge_view count = add_number("count", 0);
    add_increment(on, count, 4);
    KEDGE_BEGIN_LOOP(graph, .run_count = size_in(count, 1000));
    add_increment(on, count, 1);
    kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(way / SIDES);
    static const int RESULTS[] = {8, 24, 56};
    FOR_EACH (result, RESULTS) {
      run_once(plan);
      expect_all(count, *result);
    }
  }
}

Test(loops, empty_body_only_counts) {
  KEDGE_BEGIN_LOOP(graph, .count = 1000);
  kedge_node loop = kedge_end(graph);
  kedge_run *run = submit(PLAN());
  finish(run);
  expect_iterations(run, loop, 1000);
}

/* Conditions --------------------------------------------------------------------------------------------------------
 */

Test(loops, condition_is_tested_before_each_iteration) {
  static const struct {
    int start, iterations, at_least_once;
  } CASES[] = {{7, 7, false}, {0, 0, false}, {1, 1, false}, {50, 20, false},
               {7, 7, true},  {0, 1, true},  {50, 20, true}};
  FOR_RANGE (way, SIDES * PREPARATIONS * 2) {
    kedge_place on = begin_side(way % SIDES);
    bool at_least_once = way / SIDES / PREPARATIONS;
    kedge_view left = add_number("left", 0);
    KEDGE_BEGIN_LOOP(graph, .count = 20, .condition = {.view = left, .is = KEDGE_GREATER},
                     .at_least_once = at_least_once);
    add_increment(on, left, -1);
    kedge_node loop = kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(way / SIDES % PREPARATIONS);
    FOR_EACH (scenario, CASES) {
      if (scenario->at_least_once != at_least_once) continue;
      set_all(left, scenario->start);
      kedge_run *run = submit(plan);
      finish(run);
      expect_iterations(run, loop, scenario->iterations);
      expect_all(left, scenario->start - scenario->iterations);
    }
  }
}

Test(loops, must_converge_fails_only_if_the_condition_holds_at_the_bound) {
  FOR_RANGE (way, SIDES * PREPARATIONS) {
    kedge_place on = begin_side(way % SIDES);
    kedge_view left = add_number("left", 0), copy = add_number("copy", -1);
    KEDGE_BEGIN_LOOP(graph, .name = "solve", .count = 10, .condition = {.view = left}, .must_converge = true);
    add_increment(on, left, -1);
    kedge_node loop = kedge_end(graph);
    kedge_node reader = KEDGE_ADD_COPY(graph, .from = left, .to = copy);
    kedge_plan *plan = plan_prepared_if(way / SIDES);
    FOR_RANGE (i, RUNS) {
      set_all(left, 10);
      run_once(plan);
      expect_all(copy, 0);

      set_all(left, 11);
      kedge_run *run = submit(plan);
      expect_end(run, KEDGE_ERROR_LIMIT);
      expect_mention("loop \"solve\" has not converged: its condition still holds after 10 iterations");
      expect_eq(last_error.node.index, loop.index);
      expect_eq(kedge_run_outcome(run, loop), KEDGE_NODE_FAILED);
      expect_eq(kedge_run_outcome(run, reader), KEDGE_NODE_SKIPPED);
      expect_all(left, 1);
      expect_all(copy, 0);
    }
  }
}

typedef struct {
  kedge_type type;
  size_t size;
  uint64_t low, high; /* the bits of two values; the first is the lesser */
} ordered_pair_t;

/* Each pair would be in the other order, or equal, if it were taken for a type of another sign or width. */
static const ordered_pair_t PAIRS[] = {{KEDGE_U8, 1, 1, 0x80},
                                       {KEDGE_I8, 1, 0x80, 1},
                                       {KEDGE_U16, 2, 0x100, 0x8000},
                                       {KEDGE_I16, 2, 0x8000, 0x100},
                                       {KEDGE_U32, 4, 0x10000, 0x80000000},
                                       {KEDGE_I32, 4, 0x80000000, 0x10000},
                                       {KEDGE_U64, 8, UINT64_C(1) << 32, UINT64_C(1) << 63},
                                       {KEDGE_I64, 8, UINT64_C(1) << 63, UINT64_C(1) << 32},
                                       {KEDGE_F32, 4, 0xc0000000, 0xbf800000},
                                       {KEDGE_F64, 8, UINT64_C(0xc) << 60, UINT64_C(0xbff) << 52},
                                       {KEDGE_F16, 2, 0x8002, 0x8001},
                                       {KEDGE_BF16, 2, 0xc000, 0xbf80}};

/* A loop of at most 3 iterations, whose body writes the element anew. So each test but the first is a device's, if it
 * runs the loop. Returns whether the comparison held. */
static bool holds_for(kedge_type type, size_t size, uint64_t left, kedge_comparison is, kedge_arg than) {
  new_graph();
  kedge_view element = KEDGE_ADD_BUFFER(graph, .scratch = true, .type = type, .count = 1, .place = KEDGE_DEVICE(0));
  KEDGE_BEGIN_LOOP(graph, .count = 3, .at_least_once = true, .condition = {.view = element, .is = is, .than = than});
  KEDGE_ADD_FILL(graph, .to = element, .value = kedge_value(&left, size));
  kedge_node loop = kedge_end(graph);
  kedge_plan *plan = PLAN();
  size_t iterations[RUNS];
  FOR_EACH (count, iterations) {
    kedge_run *run = submit(plan);
    finish(run);
    *count = kedge_run_iterations(run, loop);
    expect(*count == iterations[0] && *count != 2);
  }
  return iterations[0] == 3;
}

Test(loops, conditions_compare_each_element_type) {
  FOR_EACH (pair, PAIRS)
    FOR_RANGE (is, KEDGE_GREATER + 1) {
      begin_case("type %d, comparison %d", pair->type, is);
      const kedge_arg low = kedge_value(&pair->low, pair->size), high = kedge_value(&pair->high, pair->size);
      expect_eq(holds_for(pair->type, pair->size, pair->low, is, high), is == KEDGE_LESS || is == KEDGE_UNEQUAL);
      expect_eq(holds_for(pair->type, pair->size, pair->high, is, low), is == KEDGE_GREATER || is == KEDGE_UNEQUAL);
      expect_eq(holds_for(pair->type, pair->size, pair->low, is, low), is == KEDGE_EQUAL);
    }
}

Test(loops, nan_makes_every_comparison_false_and_zeros_are_equal) {
  static const ordered_pair_t NANS_AND_MINUS_ZEROS[] = {{KEDGE_F32, 4, 0x7fc00000, 0x80000000},
                                                        {KEDGE_F64, 8, UINT64_C(0x7ff8) << 48, UINT64_C(1) << 63},
                                                        {KEDGE_F16, 2, 0x7e00, 0x8000},
                                                        {KEDGE_BF16, 2, 0x7fc0, 0x8000}};
  FOR_EACH (pair, NANS_AND_MINUS_ZEROS)
    FOR_RANGE (is, KEDGE_GREATER + 1) {
      begin_case("type %d, comparison %d", pair->type, is);
      expect(!holds_for(pair->type, pair->size, pair->low, is, (kedge_arg){0}));
      expect(!holds_for(pair->type, pair->size, 0, is, kedge_value(&pair->low, pair->size)));
      expect_eq(holds_for(pair->type, pair->size, pair->high, is, (kedge_arg){0}), is == KEDGE_EQUAL);
    }
}

Test(loops, half_is_compared_with_a_float) {
  enum { HALF_OF_ONE = 0x3c00, BFLOAT_OF_ONE = 0x3f80 };
  expect(holds_for(KEDGE_F16, 2, HALF_OF_ONE, KEDGE_GREATER, KEDGE_VALUE(0.99999F)));
  expect(holds_for(KEDGE_BF16, 2, BFLOAT_OF_ONE, KEDGE_LESS, KEDGE_VALUE(1.00001F)));
  expect(!holds_for(KEDGE_F16, 2, HALF_OF_ONE, KEDGE_UNEQUAL, KEDGE_VALUE(NAN)));
}

Test(loops, condition_takes_its_number_from_each_run) {
  FOR_RANGE (way, SIDES * PREPARATIONS) {
    kedge_place on = begin_side(way % SIDES);
    kedge_view x = add_number("x", 0);
    KEDGE_BEGIN_LOOP(graph, .count = 100,
                     .condition = {.view = x, .is = KEDGE_LESS, .than = KEDGE_PARAM(count_params_t, count)});
    add_increment(on, x, 1);
    kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(way / SIDES);
    for (int wanted = 5; wanted < 50; wanted += 11) {
      finish(submit_count(plan, wanted));
      expect_all(x, wanted);
    }
    expect_status(kedge_plan_submit(plan, NULL, NULL, &last_error), KEDGE_ERROR_INVALID);
    expect_mention("loop #0 reads bytes [0, 4) of the run's params");
  }
}

/* The iteration as a size -------------------------------------------------------------------------------------------
 */

Test(loops, iteration_moves_a_window_and_is_an_argument) {
  enum { ITERATIONS = 40 };
  FOR_RANGE (way, HOMES * PREPARATIONS) {
    kedge_place at = begin_home(way % HOMES);
    kedge_view stored = INTS("stored", at, ITERATIONS), filled = INTS("filled", at, ITERATIONS);
    kedge_view copied = INTS("copied", at, ITERATIONS);
    kedge_size i = KEDGE_BEGIN_LOOP(graph, .count = ITERATIONS);
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(store_int), .grid = {1}, .block = {1}, .place = KEDGE_DEVICE(0),
                     .args = KEDGE_ARGS(kedge_write(elements_at(stored, i, 1)), kedge_size_value(i)));
    kedge_end(graph);
    i = KEDGE_BEGIN_LOOP(graph, .count = ITERATIONS);
    KEDGE_ADD_FILL(graph, .to = elements_at(filled, i, 1), .value = kedge_size_value(i));
    KEDGE_ADD_COPY(graph, .from = elements_at(stored, i, 1), .to = elements_at(copied, i, 1));
    kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(way / HOMES);
    FOR_RANGE (run, RUNS) {
      const kedge_view views[] = {stored, filled, copied};
      FOR_EACH (view, views) set_all(*view, -7);
      run_once(plan);
      FOR_EACH (view, views) expect_ints(*view, ramp(0, ITERATIONS));
    }
  }
}

Test(loops, two_rows_take_turns_as_source_and_target) {
  FOR_RANGE (prepares, PREPARATIONS) {
    begin_case(prepares ? "prepared" : "not prepared");
    kedge_view both = INTS("both", .count = 8, .rows = 2);
    kedge_size one = kedge_constant_size(graph, 1), two = kedge_constant_size(graph, 2);
    kedge_size from = kedge_combine_sizes(graph, KEDGE_BEGIN_LOOP(graph, .count = 7), KEDGE_SIZE_MODULO, two);
    kedge_size to = kedge_combine_sizes(graph, one, KEDGE_SIZE_MINUS, from);
    KEDGE_ADD_KERNEL(
        graph, .kernel = KERNEL(add_one), .grid = {1}, .block = {8},
        .args = KEDGE_ARGS(kedge_read(KEDGE_ADD_WINDOW(graph, .bounds = both, .first_row = from, .rows = one)),
                           kedge_write(KEDGE_ADD_WINDOW(graph, .bounds = both, .first_row = to, .rows = one))));
    kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(prepares);
    FOR_RANGE (run, RUNS) {
      run_once(plan);
      expect_all(kedge_rows(both, 0, 1), 6 * run + 6);
      expect_all(kedge_rows(both, 1, 1), 6 * run + 7);
    }
  }
}

Test(loops, inner_count_follows_the_outer_iteration) {
  FOR_RANGE (way, SIDE_PAIRS * PREPARATIONS) {
    place_pair_t on = begin_sides(way % SIDE_PAIRS);
    kedge_view total = add_number("total", 0);
    kedge_size i = KEDGE_BEGIN_LOOP(graph, .count = 6);
    add_increment(on.first, total, 100);
    KEDGE_BEGIN_LOOP(graph, .run_count = i);
    add_increment(on.second, total, 1);
    kedge_node inner = kedge_end(graph), outer = kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(way / SIDE_PAIRS);
    for (int runs = 1; runs <= RUNS; runs++) {
      kedge_run *run = submit(plan);
      finish(run);
      expect_all(total, 615 * runs);
      expect_iterations(run, outer, 6);
      expect_iterations(run, inner, 15);
    }
  }
}

Test(loops, nest_as_deep_as_the_limit) {
  enum { DEEPEST = 32 };
  FOR_RANGE (on, SIDES) {
    kedge_place place = begin_side(on);
    kedge_view total = add_number("total", 0);
    FOR_RANGE (depth, DEEPEST) KEDGE_BEGIN_LOOP(graph, .count = depth % 8 ? 1 : 2);
    add_increment(place, total, 1);
    FOR_RANGE (depth, DEEPEST) kedge_end(graph);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) run_once(plan);
    expect_all(total, 16 * RUNS);
  }
}

/* Data --------------------------------------------------------------------------------------------------------------
 */

Test(loops, data_goes_up_before_the_loop_and_home_after_it) {
  kedge_view input = INTS("input", .value = 1), x = INTS("x"), between = SCRATCH("between");
  KEDGE_BEGIN_LOOP(graph, .count = 50);
  STEP("first", KEDGE_DEVICE(0), .reads = input, .writes = between, .digit = 2);
  STEP("second", KEDGE_DEVICE(0), .reads = between, .writes = x, .digit = 3);
  kedge_end(graph);
  kedge_plan *plan = PLAN();
  run_once(plan);
  expect_all(x, 123);
  expect_eq(describe(plan).bytes_to_device, 2 * sizeof(int[COUNT])); /* A loop's write counts as an update. */
  expect_eq(describe(plan).bytes_to_host, sizeof(int[COUNT]));
  expect_eq(describe(plan).nodes, 3);
  expect_eq(describe(plan).launches, 2);
}

Test(loops, scratch_keeps_its_value_between_iterations) {
  FOR_RANGE (pair, SIDE_PAIRS) {
    place_pair_t on = begin_sides(pair);
    kedge_view kept = SCRATCH("kept"), result = INTS("result");
    STEP("start", on.first, .writes = kept, .digit = 1);
    KEDGE_BEGIN_LOOP(graph, .count = 3);
    STEP("report", on.first, .reads = kept, .writes = result, .digit = 9);
    STEP("advance", on.second, .updates = kept, .digit = 2);
    kedge_end(graph);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) run_once(plan);
    expect_all(result, 1229);
  }
}

Test(loops, body_follows_each_runs_bindings_with_runs_in_flight) {
  enum { IN_FLIGHT = 6 };
  FOR_RANGE (way, HOMES * PREPARATIONS) {
    kedge_place at = begin_home(way % HOMES);
    kedge_view from = EXTERNAL("from", at), to = EXTERNAL("to", at), homes[IN_FLIGHT][2];
    FOR_RANGE (i, IN_FLIGHT) {
      homes[i][0] = kedge_slice(SPARE(.at = at, .count = COUNT + IN_FLIGHT, .value = i), i, COUNT);
      homes[i][1] = SPARE(.at = at);
    }
    KEDGE_BEGIN_LOOP(graph, .count = 3);
    STEP("append", KEDGE_DEVICE(0), .updates = from, .digit_of_run = true);
    STEP("copy", side(2), .reads = from, .writes = to, .digit = 0);
    kedge_end(graph);
    kedge_plan *plan = PLAN(.max_in_flight = 2);
    if (way / HOMES) must(kedge_plan_prepare(plan, &last_error));
    kedge_run *runs[IN_FLIGHT];
    FOR_RANGE (i, IN_FLIGHT) runs[i] = submit_bound(plan, i + 1, binding(from, homes[i][0]), binding(to, homes[i][1]));
    FOR_EACH (run, runs) finish(*run);
    FOR_RANGE (i, IN_FLIGHT) expect_all(homes[i][1], i * 10000 + (i + 1) * 1110);
  }
}

Test(loops, body_larger_than_the_memory_limit_streams_its_data) {
  enum { PARTS = 16, PART = 4096 };
  kedge_view x = INTS("x", .count = (size_t)PARTS * PART);
  KEDGE_BEGIN_LOOP(graph, .count = 3);
  FOR_RANGE (i, PARTS) STEP("part", KEDGE_DEVICE(0), .updates = kedge_slice(x, (size_t)i * PART, PART), .digit = 7);
  kedge_end(graph);
  static const size_t PARTS_THAT_FIT[] = {1, 4, 12};
  FOR_EACH (parts, PARTS_THAT_FIT) {
    kedge_plan *plan = PLAN(.memory_limit = *parts * sizeof(int[PART]));
    expect(describe(plan).device_memory <= *parts * sizeof(int[PART]));
    FOR_RANGE (run, RUNS) {
      set_all(x, 1);
      run_once(plan);
      expect_all(x, 1777);
    }
  }
}

/* The host cannot keep all that the callbacks use between iterations. */
Test(loops, body_that_streams_for_the_hosts_limit_takes_little_of_the_device) {
  enum { PARTS = 16, PART = 4096 };
  kedge_view x = INTS("x", KEDGE_DEVICE(0), .count = (size_t)PARTS * PART);
  KEDGE_BEGIN_LOOP(graph, .count = 3);
  FOR_RANGE (i, PARTS) STEP("part", KEDGE_HOST, .updates = kedge_slice(x, (size_t)i * PART, PART), .digit = 7);
  STEP("whole", KEDGE_DEVICE(0), .updates = kedge_slice(x, 0, 1), .digit = 0);
  kedge_end(graph);
  kedge_plan *plan = PLAN(.host_memory_limit = 2 * sizeof(int[PART]));
  expect(describe(plan).device_memory <= 8 * sizeof(int[PARTS][PART]));
  set_all(x, 1);
  run_once(plan);
  expect_all(kedge_slice(x, 0, 1), 1707070);
  expect_all(kedge_slice(x, 1, (size_t)PARTS * PART - 1), 1777);
}

/* Order -------------------------------------------------------------------------------------------------------------
 */

Test(loops, unrelated_node_runs_beside_the_loop_and_an_edge_orders_it) {
  FOR_RANGE (has_edge, 2) {
    begin_case(has_edge ? "with an edge" : "with no edge");
    gate_t *inside = new_gate(), *outside = new_gate();
    KEDGE_BEGIN_LOOP(graph, .count = 1);
    STEP("inside", KEDGE_HOST, .updates = INTS("x"), .gate = inside);
    kedge_node loop = kedge_end(graph);
    kedge_node other = STEP("outside", KEDGE_HOST, .updates = INTS("y"), .gate = outside);
    if (has_edge) kedge_add_edge(graph, loop, other);
    if (has_edge) expect_ordered(PLAN(), inside, outside);
    else expect_unordered(PLAN(), inside, outside);
  }
}

Test(loops, iteration_waits_for_every_callback_of_the_one_before) {
  gate_t *held = gate_closed(), *unrelated = new_gate();
  KEDGE_BEGIN_LOOP(graph, .count = 2);
  STEP("held", KEDGE_HOST, .updates = INTS("x"), .gate = held);
  STEP("unrelated", KEDGE_DEVICE(0), .updates = INTS("y"), .gate = unrelated);
  kedge_end(graph);
  kedge_run *run = submit(PLAN());
  await_arrival(held);
  await_arrival(unrelated);
  expect_unfinished(run);
  expect_eq(unrelated->arrivals, 1);
  gate_open(held);
  finish(run);
  expect_eq(unrelated->arrivals, 2);
}

static int note_run(kedge_task *task) {
  *(uint64_t *)task->run_user += task->run_index;
  return 0;
}

Test(loops, task_sees_the_index_and_the_user_of_the_whole_run) {
  uint64_t sum = 0;
  KEDGE_BEGIN_LOOP(graph, .count = 5);
  KEDGE_ADD_CALLBACK(graph, .call = note_run, .on_loop = true);
  kedge_end(graph);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, 3) finish(SUBMIT(plan, .user = &sum));
  expect_eq(sum, 15);
}
