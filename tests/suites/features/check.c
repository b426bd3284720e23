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
