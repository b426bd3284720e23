/* Which loops a device runs by itself, and what the report says of the others. The other suites of loops check the
 * results of both kinds. */
#include "suite.h"

static void open_with_driver(void) {
  fixture_open();
  if (on_cuda()) driver_load();
}

SUITE_OPENED_BY(loops_on_device, open_with_driver);

enum { MANY = 400 };

static void expect_report(const kedge_run *run, const char *words) {
  static char text[8192];
  FILE *out = fmemopen(text, sizeof text, "w");
  must(kedge_run_write_report(run, out, &last_error));
  fclose(out);
  expect_that(strstr(text, words), "no '%s' in:\n%s", words, text);
}
#define expect_report(...) HERE(expect_report(__VA_ARGS__))

static size_t count_launches(const kedge_plan *plan) {
  return describe(plan).segments_replayed + describe(plan).segments_streamed;
}

static void begin_countdown(kedge_view left) {
  KEDGE_BEGIN_LOOP(graph, .name = "solve", .count = SIZE_MAX, .condition = {.view = left, .is = KEDGE_GREATER});
  add_increment(KEDGE_DEVICE(0), left, -1);
}

/* The double's clock makes a loop hand back about once in 16 iterations. */
Test(loops_on_device, one_launch_serves_many_iterations_from_the_first_run_on) {
  NOT_IN_CHECK_MODE(DRIVES_LOOPS);
  NEED_CUDA();
  FOR_RANGE (prepares, PREPARATIONS) {
    begin_case(prepares ? "prepared" : "not prepared");
    kedge_view left = add_number("left", MANY);
    begin_countdown(left);
    kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(prepares);
    kedge_run *run = submit(plan);
    finish(run);
    expect_all(left, 0);
    expect_report(run, "loop \"solve\": 400 iterations, run by the device.");
    expect(count_launches(plan) < MANY / 4);
  }
}

Test(loops_on_device, inner_loops_branches_and_sizes_run_there_too) {
  NOT_IN_CHECK_MODE(DRIVES_LOOPS);
  NEED_CUDA();
  kedge_view left = add_number("left", 0), total = add_number("total", 0), marks = INTS("marks", .count = 30);
  begin_countdown(left);
  KEDGE_BEGIN_LOOP(graph, .name = "inner", .run_count = size_in(left, 30));
  add_increment(KEDGE_DEVICE(0), total, 1);
  kedge_end(graph);
  KEDGE_BEGIN_IF(graph, .name = "late", .condition = {.view = total, .is = KEDGE_GREATER, .than = KEDGE_VALUE(429)});
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(add_int), .block = {1}, .place = KEDGE_DEVICE(0),
                   .args = KEDGE_ARGS(kedge_update(marks), KEDGE_VALUE(1)), .run_grid = {.x = size_in(left, 30)});
  kedge_begin_else(graph);
  kedge_end(graph);
  kedge_end(graph);
  kedge_plan *plan = plan_prepared_if(true);
  for (int runs = 1; runs <= RUNS; runs++) {
    set_all(left, 30);
    set_all(total, 0);
    kedge_run *run = submit(plan);
    finish(run);
    expect_ints(kedge_slice(marks, 0, 4), (int[]){3 * runs, 2 * runs, runs, 0});
    expect_report(run, "loop \"solve\": 30 iterations, run by the device.");
    expect_report(run, "loop \"inner\": 435 iterations in all, run by the device.");
    expect_report(run, "branch \"late\": taken 4 times, and its else 26 times, run by the device.");
  }
}

/* The driver's double refuses conditional nodes that run side by side or have no kernel, as these would. */
Test(loops_on_device, independent_and_empty_bodies_run_there_too) {
  NOT_IN_CHECK_MODE(DRIVES_LOOPS);
  NEED_CUDA();
  kedge_view left = add_number("left", 0), flag = add_number("flag", 1), total = add_number("total", 0);
  kedge_view copy = INTS("copy", KEDGE_DEVICE(0), .count = 1),
             source = INTS("source", KEDGE_DEVICE(0), .count = 1, .value = 7);
  begin_countdown(left);
  KEDGE_BEGIN_IF(graph, .condition = {.view = flag});
  KEDGE_BEGIN_LOOP(graph, .count = 2);
  kedge_end(graph);
  kedge_end(graph);
  KEDGE_BEGIN_IF(graph, .condition = {.view = flag});
  KEDGE_BEGIN_IF(graph, .condition = {.view = flag});
  kedge_end(graph);
  kedge_end(graph);
  KEDGE_BEGIN_IF(graph, .condition = {.view = flag});
  KEDGE_ADD_COPY(graph, .from = source, .to = copy);
  kedge_end(graph);
  KEDGE_BEGIN_LOOP(graph, .count = 3);
  KEDGE_BEGIN_IF(graph, .condition = {.view = flag});
  kedge_end(graph);
  add_increment(KEDGE_DEVICE(0), total, 1);
  kedge_end(graph);
  kedge_end(graph);
  kedge_plan *plan = plan_prepared_if(true);
  for (int runs = 1; runs <= RUNS; runs++) {
    set_all(left, 30);
    set_all(copy, 0);
    kedge_run *run = submit(plan);
    finish(run);
    expect_all(total, 90 * runs);
    expect_all(copy, 7);
    expect_report(run, "loop \"solve\": 30 iterations, run by the device.");
  }
}

Test(loops_on_device, windows_and_sizes_reach_the_fields_of_a_struct) {
  NOT_IN_CHECK_MODE(DRIVES_LOOPS);
  enum { ROWS = 40 };
  kedge_view sums = INTS("sums", KEDGE_DEVICE(0), 3, ROWS + 1, 5, .value = 1);
  kedge_size i = KEDGE_BEGIN_LOOP(graph, .name = "scan", .count = ROWS), one = kedge_constant_size(graph, 1);
  kedge_size next = kedge_combine_sizes(graph, i, KEDGE_SIZE_PLUS, one);
  kedge_size columns = kedge_combine_sizes(graph, kedge_constant_size(graph, 3), KEDGE_SIZE_MIN, next);
  kedge_view from = KEDGE_ADD_WINDOW(graph, .bounds = sums, .first_row = i, .rows = one);
  kedge_view to = KEDGE_ADD_WINDOW(graph, .bounds = sums, .first_row = next, .rows = one);
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(add_to_matrix), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(KEDGE_VALUE((matrix_t){0}), KEDGE_FIELD(kedge_read(from), matrix_t, data),
                                      KEDGE_VALUE(0), KEDGE_VALUE((matrix_t){.rows = 1}),
                                      KEDGE_FIELD(kedge_update(to), matrix_t, data),
                                      KEDGE_FIELD(kedge_size_value(columns), matrix_t, columns)));
  kedge_end(graph);
  kedge_run *run = submit(plan_prepared_if(true));
  finish(run);
  expect_ints(kedge_rows(sums, ROWS, 1), (int[]){ROWS + 1, ROWS, ROWS - 1});
  if (on_cuda()) expect_report(run, "loop \"scan\": 40 iterations, run by the device.");
}

/* A body of such kernels is unrolled, so these counts end a loop after each of its copies. The inner loop's grid is
 * fixed, and must come back each time that the loop is entered. */
Test(loops_on_device, unrolled_loop_does_nothing_after_its_last_iteration) {
  NOT_IN_CHECK_MODE(DRIVES_LOOPS);
  enum { MOST = 20 };
  kedge_view count = add_number("count", 0), sum = add_number("sum", 0), marks = INTS("marks", .count = MOST + 1);
  kedge_size outer = KEDGE_BEGIN_LOOP(graph, .name = "outer", .run_count = size_in(count, MOST));
  kedge_size inner = KEDGE_BEGIN_LOOP(graph, .name = "inner", .run_count = outer);
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(add_int), .grid = {1}, .block = {1}, .place = KEDGE_DEVICE(0),
                   .args = KEDGE_ARGS(kedge_update(sum), kedge_size_value(inner)));
  kedge_end(graph);
  kedge_end(graph);
  kedge_size width = KEDGE_BEGIN_LOOP(graph, .name = "widening", .run_count = size_in(count, MOST));
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(add_int), .block = {1}, .place = KEDGE_DEVICE(0),
                   .args = KEDGE_ARGS(kedge_update(marks), KEDGE_VALUE(1)), .run_grid = {.x = width});
  kedge_node widening = kedge_end(graph);
  kedge_plan *plan = plan_prepared_if(true);
  for (int n = MOST; n > 0; n--) {
    set_all(count, n);
    set_all(sum, 0);
    set_all(marks, 0);
    kedge_run *run = submit(plan);
    finish(run);
    expect_all(sum, n * (n - 1) * (n - 2) / 6);
    FOR_RANGE (i, MOST + 1) expect_all(kedge_slice(marks, i, 1), i < n ? n - 1 - i : 0);
    expect_iterations(run, widening, n);
    if (on_cuda() && n > 1) expect_report(run, "run by the device.");
  }
}

/* The grid follows a param, and the host drives the runs that have one iteration. */
Test(loops_on_device, unrolled_loop_leaves_the_host_a_table_that_it_can_replay) {
  enum { MOST = 12 };
  kedge_view marks = INTS("marks", KEDGE_DEVICE(0), .count = MOST), left = add_number("left", 0);
  kedge_size blocks = KEDGE_ADD_SIZE(graph, .from = KEDGE_PARAM(step_params_t, digit), .most = MOST);
  KEDGE_BEGIN_LOOP(graph, .run_count = size_in(left, 100), .condition = {.view = left, .is = KEDGE_GREATER});
  add_increment(KEDGE_DEVICE(0), left, -1);
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(add_int), .block = {1}, .place = KEDGE_DEVICE(0),
                   .args = KEDGE_ARGS(kedge_update(marks), KEDGE_VALUE(1)), .run_grid = {.x = blocks});
  kedge_end(graph);
  kedge_plan *plan = plan_prepared_if(true);
  FOR_RANGE (run, 2 * MOST) {
    const int width = 1 + run / 2, iterations = run % 2 ? 1 : width + 1;
    set_all(left, iterations);
    set_all(marks, 0);
    finish(submit_digit(plan, width));
    FOR_RANGE (i, MOST) expect_all(kedge_slice(marks, i, 1), (int)i < width ? iterations : 0);
    expect_all(left, 0);
  }
}

Test(loops_on_device, unrolled_loop_hands_back_a_bad_size_from_any_copy) {
  enum { MOST = 1000 };
  kedge_view x = add_number("x", 0);
  KEDGE_BEGIN_LOOP(graph, .count = 100);
  KEDGE_ADD_KERNEL(graph, .name = "double", .kernel = KERNEL(add_int), .grid = {1}, .block = {1},
                   .place = KEDGE_DEVICE(0), .args = KEDGE_ARGS(kedge_update(x), kedge_size_value(size_in(x, MOST))));
  kedge_node loop = kedge_end(graph);
  kedge_plan *plan = plan_prepared_if(true);
  FOR_RANGE (doublings, 11) {
    set_all(x, 1024 >> doublings);
    kedge_run *run = submit(plan);
    expect_end(run, KEDGE_ERROR_INVALID);
    expect_mention("is 1024, outside");
    expect_iterations(run, loop, doublings + 1);
  }
}

Test(loops_on_device, submit_launches_a_loop_while_no_worker_is_free) {
  NOT_IN_CHECK_MODE(DRIVES_LOOPS);
  NEED_CUDA();
  use_runtime(KEDGE_DESC(kedge_runtime_desc, .workers = 1));
  new_graph();
  kedge_view left = INTS("left", KEDGE_DEVICE(0), .count = 1, .value = 2);
  KEDGE_BEGIN_LOOP(graph, .count = SIZE_MAX, .condition = {.view = left, .is = KEDGE_GREATER}, .at_least_once = true);
  add_increment(KEDGE_DEVICE(0), left, -2);
  kedge_node loop = kedge_end(graph);
  kedge_plan *plan = plan_prepared_if(true);
  new_graph();
  gate_t *gate = gate_closed();
  STEP("busy", KEDGE_HOST, .updates = INTS("y"), .gate = gate);
  kedge_run *busy = submit(PLAN());
  await_arrival(gate);
  kedge_run *run = submit(plan);
  finish(run);
  expect_iterations(run, loop, 1);
  gate_open(gate);
  finish(busy);
}

static int copy_on_stream(kedge_task *task) {
  gate_pass(task->user);
  return driver.copy(task->args[1].data, task->args[0].data, sizeof(int), task->stream);
}

static void add_library_copy(kedge_view from, kedge_view to, gate_t *calls, bool replayable) {
  KEDGE_ADD_ENQUEUE(graph, .name = "library", .call = copy_on_stream, .user = calls, .replayable = replayable,
                    .place = KEDGE_DEVICE(0), .args = KEDGE_ARGS(kedge_read(from), kedge_write(to)));
}

Test(loops_on_device, library_call_is_captured_once_for_the_loop) {
  NOT_IN_CHECK_MODE(DRIVES_LOOPS);
  NEED_CUDA();
  gate_t *calls = new_gate();
  kedge_view left = add_number("left", 0), copy = add_number("copy", 0);
  begin_countdown(left);
  KEDGE_BEGIN_IF(graph, .condition = {.view = left});
  add_library_copy(left, copy, calls, true);
  kedge_end(graph);
  kedge_end(graph);
  kedge_plan *plan = plan_prepared_if(true);
  FOR_RANGE (i, RUNS) {
    set_all(left, MANY);
    kedge_run *run = submit(plan);
    finish(run);
    expect_all(copy, 1);
    expect_report(run, "run by the device.");
  }
  expect_eq(calls->arrivals, 1);
}

static void add_callback(kedge_view x) { add_increment(KEDGE_HOST, x, 1); }
static void add_second_device(kedge_view x) { add_increment(KEDGE_DEVICE(1), x, 1); }
static void add_unreplayable(kedge_view x) { add_library_copy(x, add_number("copy", 0), new_gate(), false); }
static void add_late_fill(kedge_view x) {
  KEDGE_ADD_FILL(graph, .name = "clear", .to = elements_at(INTS("y"), size_in(x, 9), 1));
}

static void add_late_grid(kedge_view x) {
  KEDGE_ADD_KERNEL(graph, .name = "wide", .kernel = KERNEL(add_int), .block = {1}, .place = KEDGE_DEVICE(0),
                   .args = KEDGE_ARGS(kedge_update(INTS("y")), KEDGE_VALUE(1)), .run_grid = {.x = size_in(x, 1 << 30)});
}

Test(loops_on_device, report_says_why_the_host_drove_a_loop) {
  NOT_IN_CHECK_MODE(DRIVES_LOOPS);
  NEED_CUDA();
  use_devices(2);
  static const struct {
    void (*add)(kedge_view);
    bool prepares;
    const char *reason;
  } CASES[] = {
      {add_callback, true, "callback \"increment\" runs on the host."},
      {add_second_device, true, "it uses both device 0 and device 1."},
      {add_unreplayable, true, "enqueue \"library\" is not `replayable`."},
      {add_late_fill, true, "fill \"clear\" follows an element or an iteration, which on a device only a kernel can."},
      {add_late_grid, true, "kernel \"wide\" follows an element or an iteration, but is not launched from a record"},
      {add_late_grid, false, "which needs a variant: call kedge_plan_prepare."}};
  FOR_EACH (scenario, CASES) {
    if (!scenario->prepares && plans_are_prepared()) continue;
    begin_case("%s", scenario->reason);
    kedge_view left = add_number("left", 5);
    begin_countdown(left);
    scenario->add(add_number("x", 1));
    kedge_end(graph);
    kedge_run *run = submit(plan_prepared_if(scenario->prepares));
    finish(run);
    expect_report(run, "loop \"solve\": 5 iterations, driven by the host. The reason: ");
    expect_report(run, scenario->reason);
  }
}

static int upload_on_stream(kedge_task *task) {
  return driver.copy(task->args[0].data, task->user, sizeof(int), task->stream);
}

/* Pinned memory is allocated in the first device's context. A real driver hangs or faults if a CUDA loop in another
 * context uploads it, and the double refuses that. */
Test(loops_on_device, host_drives_a_loop_that_uploads_memory_of_another_context) {
  NOT_IN_CHECK_MODE(DRIVES_LOOPS);
  NEED_CUDA();
  enum { TOO_MANY_TO_LEND = 1 << 20 }; /* A smaller source would be uploaded once, before the loop. */
  use_devices(2);
  FOR_RANGE (device, 2)
    FOR_RANGE (by_library, 2) {
      begin_case("device %d, by %s", (int)device, by_library ? "a library" : "a copy node");
      const kedge_place place = KEDGE_DEVICE(device);
      kedge_view source = INTS("source", KEDGE_PINNED, .count = TOO_MANY_TO_LEND, .value = 7);
      kedge_view copy = INTS("copy", place, .count = 1), left = INTS("left", place, .count = 1);
      kedge_view element = elements_at(source, kedge_constant_size(graph, 5), 1);
      KEDGE_BEGIN_LOOP(graph, .count = SIZE_MAX, .condition = {.view = left, .is = KEDGE_GREATER});
      add_increment(place, left, -1);
      if (by_library)
        KEDGE_ADD_ENQUEUE(graph, .name = "upload", .call = upload_on_stream, .user = address_of(source),
                          .replayable = true, .place = place, .args = KEDGE_ARGS(kedge_write(copy)));
      else KEDGE_ADD_COPY(graph, .name = "upload", .from = element, .to = copy);
      kedge_end(graph);
      kedge_plan *plan = plan_prepared_if(true);
      FOR_RANGE (i, RUNS) {
        set_all(left, 30);
        set_all(copy, 0);
        kedge_run *run = submit(plan);
        finish(run);
        expect_all(left, 0);
        expect_all(copy, 7);
        expect_report(run, device ? "\"upload\" copies memory of another device's CUDA context" : "run by the device.");
      }
    }
}

Test(loops_on_device, options_of_the_plan_and_the_run_keep_a_loop_on_the_host) {
  NOT_IN_CHECK_MODE(DRIVES_LOOPS);
  kedge_view left = add_number("left", 5);
  begin_countdown(left);
  kedge_end(graph);
  kedge_run *run = SUBMIT(PLAN(), .trace = true);
  finish(run);
  expect_report(run, on_cuda() ? "the run was traced" : "only the CUDA backend runs loops on its devices");
  NEED_CUDA();
  set_all(left, 5);
  run = submit(PLAN(.no_replay = true));
  finish(run);
  expect_report(run, "the plan has `no_replay`");
}

Test(loops_on_device, fault_in_the_loop_ends_the_run) {
  NEED_DEVICE_FAULTS();
  kedge_view left = add_number("left", MANY);
  begin_countdown(left);
  KEDGE_BEGIN_IF(graph, .condition = {.view = left, .is = KEDGE_EQUAL, .than = KEDGE_VALUE(MANY - 10)});
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(fault), .grid = {1}, .block = {1}, .place = KEDGE_DEVICE(0),
                   .args = KEDGE_ARGS(KEDGE_VALUE((int *)NULL)));
  kedge_end(graph);
  kedge_end(graph);
  expect_end(submit(plan_prepared_if(true)), KEDGE_ERROR_DEVICE_LOST);
}

#ifdef KEDGE_TEST_DOUBLE
Test(loops_on_device, host_takes_over_from_a_driver_that_refuses_the_loop_and_tries_again_later) {
  NOT_IN_CHECK_MODE(DRIVES_LOOPS);
  enum { NOT_SUPPORTED = 801 };
  static const char *const CALLS[] = {"cuGraphConditionalHandleCreate", "cuGraphAddNode", "cuGraphInstantiateWithFlags",
                                      "cuGraphLaunch"};
  FOR_EACH (call, CALLS) {
    begin_case("%s", *call);
    kedge_view left = add_number("left", 20);
    begin_countdown(left);
    kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(true);
    double_fail_named_call(*call, 1, NOT_SUPPORTED);
    FOR_RANGE (i, 2) {
      kedge_run *run = submit(plan);
      finish(run);
      expect_all(left, 0);
      expect_report(run, i ? "20 iterations, run by the device." : *call);
      set_all(left, 20);
    }
  }
}

Test(loops_on_device, changed_params_are_patched_or_else_built_anew) {
  NOT_IN_CHECK_MODE(DRIVES_LOOPS);
  enum { INVALID_VALUE = 1 };
  kedge_view x = INTS("x", KEDGE_DEVICE(0)), left = add_number("left", 0);
  begin_countdown(left);
  STEP("append", KEDGE_DEVICE(0), .updates = x, .digit_of_run = true);
  KEDGE_ADD_FILL(graph, .to = INTS("y", KEDGE_DEVICE(0))); /* A body of kernels alone would read from a table. */
  kedge_end(graph);
  kedge_plan *plan = plan_prepared_if(true);
  for (int digit = 1; digit <= 4; digit++) {
    set_all(x, 0);
    set_all(left, 3);
    uint64_t nodes = double_calls("cuGraphAddNode");
    if (digit == 3) double_fail_named_call("cuGraphExecKernelNodeSetParams", 1, INVALID_VALUE);
    finish(submit_digit(plan, digit));
    expect_all(x, 111 * digit);
    expect_eq(double_calls("cuGraphAddNode") - nodes, digit % 2);
  }
}
#endif
