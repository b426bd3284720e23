/* Check mode names the node, the buffer and the offset where a node breaks what it declared, and keeps the damage in.
 */
#include "suite.h"

static void open_checking(void) {
  USE_RUNTIME(.workers = WORKERS, .check = true);
  new_graph();
}

SUITE_OPENED_BY(check, open_checking);

static int scribble_on_host(kedge_task *task) {
  scribble_on(task->args[0].data, task->args[0].pitch / sizeof(int), *(const scribbling_t *)task->args[2].data);
  return 0;
}

static kedge_node add_scribbler(kedge_place on, kedge_arg (*declared)(kedge_view), kedge_view view, scribbling_t how) {
  kedge_args args = KEDGE_ARGS(declared(view), kedge_stride(view), KEDGE_VALUE(how));
  if (on == KEDGE_HOST) return KEDGE_ADD_CALLBACK(graph, .name = "culprit", .call = scribble_on_host, .args = args);
  return KEDGE_ADD_KERNEL(graph, .name = "culprit", .kernel = KERNEL(scribble), .grid = {1}, .block = {1}, .args = args,
                          .place = on);
}

static void expect_finding(const char *offset, const char *rule) {
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, 2) {
    expect_end(submit(plan), KEDGE_ERROR_CHECK);
    expect_named("culprit");
    expect_named("x");
    expect_mention(offset);
    expect_mention(rule);
  }
}

Test(check, finds_each_broken_declaration_on_every_side_and_home) {
  static const struct {
    kedge_arg (*declared)(kedge_view);
    scribbling_t how;
    const char *offset, *rule;
  } CASES[] = {
      {kedge_write, {0, 11, 1}, "offset 30,", "outside its view"},
      {kedge_update, {-1, 2, 1}, "offset 19,", "outside its view"},
      {kedge_update, {500, 1, 1}, "offset 520,", "outside its view"},
      {kedge_read, {3, 1, 1}, "offset 23,", "declared it as read"},
      {kedge_write, {0, 9, 1}, "offset 29,", "unwritten"},
      {kedge_write, {0, 10, 1, 4}, "offset 24,", "unwritten"},
  };
  FOR_EACH (scenario, CASES)
    FOR_RANGE (i, SIDES * HOMES) {
      begin_case("%s at %s side %d, home %d", scenario->rule, scenario->offset, i % SIDES, i / SIDES);
      kedge_view x = INTS("x", home_place(i / SIDES), .value = 1), view = kedge_slice(x, 20, 10);
      add_scribbler(side(i % SIDES), scenario->declared, view, scenario->how);
      expect_finding(scenario->offset, scenario->rule);
      expect_all(x, 1);
    }
}

Test(check, finds_a_write_into_the_gap_beside_a_rectangle_and_past_its_last_row) {
  FOR_RANGE (i, SIDES * 2) {
    kedge_place on = begin_side(i / 2);
    kedge_view x = INTS("x", on == KEDGE_HOST ? on : KEDGE_DEVICE(0), 8, 6, 11, .value = 1);
    add_scribbler(on == KEDGE_HOST ? on : KEDGE_DEVICE(0), kedge_update, area(x, 2, 3, 1, 2),
                  i % 2 ? (scribbling_t){0, 3, 3} : (scribbling_t){0, 4, 2});
    expect_finding(i % 2 ? "offset 2 of row 3" : "offset 5 of row 1", "outside its view");
    expect_all(x, 1);
  }
}

Test(check, finding_skips_what_reads_the_nodes_output_and_nothing_else) {
  kedge_view x = INTS("x"), y = INTS("y"), z = INTS("z");
  kedge_node culprit = add_scribbler(0, kedge_write, x, (scribbling_t){0, COUNT - 1, 1});
  kedge_node reader = STEP("reader", KEDGE_HOST, .reads = x, .writes = y, .digit = 1);
  STEP("bystander", .updates = z, .digit = 2);
  kedge_run *run = submit(PLAN());
  expect_end(run, KEDGE_ERROR_CHECK);
  expect_eq(last_error.node.index, culprit.index);
  expect_eq(kedge_run_outcome(run, culprit), KEDGE_NODE_FAILED);
  expect_eq(kedge_run_outcome(run, reader), KEDGE_NODE_SKIPPED);
  expect_all(y, 0);
  expect_all(z, 2);
}

Test(check, honest_nodes_pass_with_aliased_views_reductions_and_runs_in_flight) {
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    kedge_view x = INTS("x", KEDGE_PINNED, 7, 3, 9), sums = INTS("sums"),
               between = SCRATCH("between", .count = 7, .rows = 3);
    STEP("out", on.first, .reads = x, .writes = between, .digit = 1);
    STEP("in place", on.second, .reads = between, .writes = between, .digit = 2);
    STEP("back", on.first, .reads = between, .writes = x, .digit = 3);
    STEP("sum", on.second, .sums = sums, .digit = 5);
    kedge_plan *plan = PLAN(.max_in_flight = 2);
    kedge_run *first = submit(plan), *second = submit(plan);
    finish(first);
    finish(second);
    expect_all(x, 123123);
    expect_all(sums, 10);
  }
}

static int write_through_user(kedge_task *task) {
  scribble_on(task->user, 0, (scribbling_t){0, COUNT, 1});
  return 0;
}

Test(check, callback_may_write_its_home_through_a_pointer_of_its_own) {
  kedge_view x = INTS("x");
  KEDGE_ADD_CALLBACK(graph, .call = write_through_user, .user = address_of(x), .args = KEDGE_ARGS(kedge_write(x)));
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, 2) run_once(plan);
  expect_all(x, 7);
}

Test(check, cpu_backend_finds_a_pointer_into_another_devices_memory) {
  USE_RUNTIME(.backend = KEDGE_BACKEND_CPU, .ordinals = (int[]){0, 0}, .device_count = 2, .check = true);
  kedge_view x = INTS("x", KEDGE_DEVICE(1));
  const int *raw = address_of(x) + 5;
  const scribbling_t how = {0, 1, 1};
  KEDGE_ADD_KERNEL(graph, .name = "culprit", .kernel = KEDGE_KERNEL(scribble), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_value(&raw, sizeof raw), KEDGE_VALUE((size_t)0), KEDGE_VALUE(how)),
                   .place = KEDGE_DEVICE(0));
  expect_finding("offset 5,", "device 1");
  expect_all(x, 0);
}

static int do_nothing(kedge_task *task) { return (void)task, 0; }

Test(check, what_an_old_pointer_left_in_padding_is_no_finding) {
  USE_RUNTIME(.backend = KEDGE_BACKEND_CPU, .ordinals = (int[]){0, 0}, .device_count = 2, .check = true);
  const int *stale = address_of(INTS("x", KEDGE_DEVICE(1)));
  struct {
    size_t count;
    bool flag;
  } padded = {0};
  memcpy((char *)&padded + sizeof padded.count, &stale, sizeof stale);
  memset(&padded.flag, false, sizeof padded.flag);
  KEDGE_ADD_ENQUEUE(graph, .cpu_call = do_nothing, .args = KEDGE_ARGS(kedge_value(&padded, sizeof padded)),
                    .place = KEDGE_DEVICE(0));
  finish(submit(PLAN()));
}

/* Loops, branches and late sizes ----------------------------------------------------------------------------------- */

/* Writes 7 to as many elements as the size says, from the start of the view, which it declares as updated. */
static kedge_node add_sized_scribbler(kedge_place on, kedge_view view, kedge_size count) {
  const scribbling_t how = {.rows = 1};
  kedge_args args = KEDGE_ARGS(kedge_update(view), kedge_stride(view), KEDGE_VALUE(how),
                               KEDGE_FIELD(kedge_size_value(count), scribbling_t, count));
  if (on == KEDGE_HOST) return KEDGE_ADD_CALLBACK(graph, .name = "culprit", .call = scribble_on_host, .args = args);
  return KEDGE_ADD_KERNEL(graph, .name = "culprit", .kernel = KERNEL(scribble), .grid = {1}, .block = {1}, .args = args,
                          .place = on);
}

Test(check, finds_a_stray_write_in_iteration_3_and_keeps_what_came_before) {
  FOR_RANGE (i, SIDES * HOMES) {
    begin_case("side %d, home %d", i % SIDES, i / SIDES);
    kedge_view x = INTS("x", home_place(i / SIDES), 6, .value = 1), turns = add_number("turns", 0);
    kedge_size iteration = KEDGE_BEGIN_LOOP(graph, .name = "solve", .count = 10);
    kedge_node culprit = add_sized_scribbler(side(i % SIDES), kedge_slice(x, 1, 2), iteration);
    add_increment(side(i % SIDES), turns, 1);
    kedge_node loop = kedge_end(graph);
    kedge_plan *plan = PLAN();
    for (int runs = 1; runs <= 2; runs++) {
      kedge_run *run = submit(plan);
      expect_end(run, KEDGE_ERROR_CHECK);
      expect_mention("\"culprit\": writes buffer \"x\" at offset 3, outside its view [1, 3)");
      expect_mention("(in iteration 3 of loop \"solve\")");
      expect_eq(last_error.node.index, culprit.index);
      expect_eq(kedge_run_outcome(run, culprit), KEDGE_NODE_FAILED);
      expect_iterations(run, loop, 4);
      expect_all(turns, 4 * runs);
      expect_all(kedge_slice(x, 0, 1), 1);
      expect_all(kedge_slice(x, 3, 3), 1);
    }
  }
}

/* The stray element lies within the window's bounds, so only the window of that very iteration tells that it strays. */
Test(check, finds_a_write_past_a_window_that_follows_the_iteration_or_an_element) {
  FOR_RANGE (i, SIDES * 2) {
    kedge_place on = begin_side(i % SIDES);
    kedge_view x = INTS("x", .value = 1), offset = SCRATCH("offset", .count = 1);
    KEDGE_ADD_FILL(graph, .to = offset);
    kedge_size iteration = KEDGE_BEGIN_LOOP(graph, .name = "solve", .count = 10);
    add_sized_scribbler(on, elements_at(x, i / SIDES ? size_in(offset, 9) : iteration, 2), iteration);
    add_increment(on, offset, 1);
    kedge_end(graph);
    expect_finding("offset 5, outside its view [3, 5)", "(in iteration 3 of loop \"solve\")");
    expect_all(kedge_slice(x, 5, COUNT - 5), 1);
  }
}

Test(check, finds_each_broken_declaration_in_the_body_of_a_branch_that_runs) {
  FOR_RANGE (i, SIDES * 2) {
    kedge_place on = begin_side(i % SIDES);
    kedge_view x = INTS("x"), flag = add_number("flag", 1);
    KEDGE_BEGIN_IF(graph, .condition = {.view = flag});
    kedge_begin_else(graph);
    add_scribbler(on, i / SIDES ? kedge_read : kedge_write, x, (scribbling_t){0, COUNT - 1, 1});
    kedge_end(graph);
    run_once(PLAN());
    set_all(flag, 0);
    expect_finding(i / SIDES ? "offset 0," : "offset 99,", i / SIDES ? "declared it as read" : "unwritten");
  }
}

Test(check, finds_a_computed_grid_that_leaves_part_of_a_written_view_unwritten) {
  kedge_view x = INTS("x", .count = 8), blocks = add_number("blocks", 0);
  add_increment(KEDGE_DEVICE(0), blocks, 8);
  KEDGE_ADD_KERNEL(graph, .name = "culprit", .kernel = KERNEL(store_int), .block = {1},
                   .args = KEDGE_ARGS(kedge_write(x), KEDGE_VALUE(7)), .run_grid = {.x = size_in(blocks, 8)});
  kedge_plan *plan = PLAN();
  run_once(plan);
  expect_all(x, 7);
  set_all(blocks, -3);
  expect_end(submit(plan), KEDGE_ERROR_CHECK);
  expect_mention("offset 5,");
  expect_mention("unwritten");
}

Test(check, finds_a_changed_constant_that_only_a_body_reads) {
  kedge_view weights = INTS("weights", .value = 1, .constant = true), y = INTS("y");
  KEDGE_BEGIN_LOOP(graph, .count = 2);
  STEP("use", KEDGE_DEVICE(0), .reads = weights, .writes = y, .digit = 2);
  kedge_end(graph);
  kedge_plan *plan = PLAN();
  run_once(plan);
  address_of(weights)[4] = 5;
  expect_end(submit(plan), KEDGE_ERROR_CHECK);
  expect_named("weights");
  expect_all(y, 12);
}

Test(check, honest_bodies_pass_with_scratch_reductions_windows_and_runs_in_flight) {
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    kedge_view x = INTS("x", KEDGE_PINNED, 7, 3, 9), between = SCRATCH("between", .count = 7, .rows = 3);
    kedge_view sums = INTS("sums"), left = SCRATCH("left", .count = 1), log = INTS("log", .count = 4, .value = 9);
    KEDGE_ADD_FILL(graph, .to = left, .value = KEDGE_VALUE(2));
    kedge_size iteration = KEDGE_BEGIN_LOOP(graph, .count = 9, .condition = {.view = left});
    STEP("out", on.first, .reads = x, .writes = between, .digit = 1);
    STEP("back", on.second, .reads = between, .writes = x, .digit = 2);
    KEDGE_BEGIN_IF(graph, .condition = {.size = iteration});
    STEP("sum", on.second, .sums = sums, .digit = 5);
    kedge_end(graph);
    add_increment(on.first, left, -1);
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(store_int), .grid = {1}, .block = {1},
                     .args =
                         KEDGE_ARGS(kedge_write(elements_at(log, size_in(left, 3), 1)), kedge_size_value(iteration)));
    kedge_end(graph);
    kedge_plan *plan = PLAN(.max_in_flight = 2);
    kedge_run *first = submit(plan), *second = submit(plan);
    finish(first);
    finish(second);
    expect_all(x, 12121212);
    expect_all(sums, 10);
    expect_ints(log, (int[]){1, 0, 9, 9});
  }
}

/* The stray element lies within the capacity, but past the shape of the second run. */
Test(check, body_follows_the_run_shape_of_a_buffer) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    kedge_size count = KEDGE_ADD_SIZE(graph, .from = KEDGE_PARAM(step_params_t, digit), .most = 8);
    kedge_view x =
        KEDGE_ADD_BUFFER(graph, .name = "x", .external = true, .type = KEDGE_I32, .count = 8, .run_count = count);
    add_sized_scribbler(on, x, KEDGE_BEGIN_LOOP(graph, .name = "solve", .count = 6));
    kedge_end(graph);
    kedge_plan *plan = PLAN();
    for (int length = 5; length >= 2; length -= 3) {
      kedge_view home = SPARE(.count = 8, .value = 1);
      const kedge_binding bound = {x, address_of(home), length * sizeof(int)};
      kedge_run *run =
          SUBMIT(plan, .params = &length, .params_size = sizeof length, .bindings = &bound, .binding_count = 1);
      expect_end(run, length == 5 ? KEDGE_OK : KEDGE_ERROR_CHECK);
      if (length == 2) expect_mention("at offset 2, outside its view [0, 2)");
      if (length == 5) expect_all(kedge_slice(home, 0, 5), 7);
      expect_all(kedge_slice(home, length, 8 - length), 1);
    }
  }
}
