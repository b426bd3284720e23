/* kedge_plan_prepare: what it changes, when it may be called, and what it leaves as it was. On the CPU backend the
 * results are the same, and there are no launches to save. */
#include "suite.h"

/* These tests choose for themselves when a plan is prepared, and whether it is checked. */
static void open_with_defaults(void) {
  unsetenv("KEDGE_REWRITE");
  unsetenv("KEDGE_CHECK");
  fixture_open();
  if (on_cuda()) driver_load();
}

SUITE_OPENED_BY(prepare, open_with_defaults);

enum { WIDTH = 6, LEVELS = 2 };

static kedge_view cell(kedge_view row, int i) { return kedge_slice(row, (size_t)i, 1); }

static kedge_plan *prepared(kedge_plan *plan) {
  must(kedge_plan_prepare(plan, &last_error));
  return plan;
}

/* The CPU backend batches any kernel, prepared or not. */
#define expect_cuda_launches(plan, count) (on_cuda() ? expect_eq(describe(plan).launches, count) : (void)0)

/* Adds a step of an unmodified kernel for each element, which appends the run's digit. */
static void add_level(kedge_view row, kedge_place on, kedge_nodes after) {
  FOR_RANGE (i, row.count)
    STEP("step", on, .updates = cell(row, i), .digit_of_run = true, .unmodified = true, .after = after);
}

static kedge_view add_levels(void) {
  kedge_view x = INTS("x", KEDGE_DEVICE(0), WIDTH);
  FOR_RANGE (level, LEVELS) add_level(x, KEDGE_DEVICE(0), (kedge_nodes){0});
  return x;
}

static void expect_levels_work(kedge_plan *plan, kedge_view x) {
  set_all(x, 0);
  FOR_RANGE (run, RUNS) finish(submit_digit(plan, run + 1));
  expect_all(x, 112233);
}

/* Shared launches ------------------------------------------------------------------------------------------------ */

static void check_first_run(void) {
  begin_case("the first run");
  gate_t *callback = new_gate();
  kedge_view x = add_levels();
  STEP("callback", KEDGE_HOST, .gate = callback);
  kedge_plan *plan = PLAN();
  expect_cuda_launches(plan, LEVELS * WIDTH);
  prepared(plan);
  expect_cuda_launches(plan, LEVELS);
  expect_all(x, 0);
  expect_eq(callback->arrivals, 0);
  expect_eq(describe(plan).segments_replayed, 0);
#ifdef KEDGE_TEST_DOUBLE
  uint64_t built = double_calls("cuGraphInstantiateWithFlags");
  FOR_RANGE (run, RUNS) finish(submit_digit(plan, run));
  expect_eq(double_calls("cuGraphInstantiateWithFlags"), built);
  expect_eq(double_calls("cuGraphExecKernelNodeSetParams"), 0);
#endif
  expect_levels_work(plan, x);
  expect_eq(describe(plan).segments_streamed, 0);
}

/* No record's grid is the launch's, and none is flat. */
static void check_grids(void) {
  begin_case("grids");
  const kedge_dim GRIDS[] = {{3, 4, 3}, {4, 3, 3}, {3, 3, 4}, {3, 3, 3}}, BLOCK = {4, 2, 1};
  kedge_view visits[LENGTH(GRIDS)], seen[LENGTH(GRIDS)];
  FOR_RANGE (i, LENGTH(GRIDS)) {
    visits[i] = INTS("visits", KEDGE_DEVICE(0), (size_t)GRIDS[i].x * GRIDS[i].y * GRIDS[i].z * BLOCK.x * BLOCK.y);
    seen[i] = INTS("seen", KEDGE_DEVICE(0), 6);
    KEDGE_ADD_KERNEL(graph, .kernel = UNMODIFIED(count_visits), .grid = GRIDS[i], .block = BLOCK,
                     .args = KEDGE_ARGS(kedge_update(visits[i]), kedge_write(seen[i])), .place = KEDGE_DEVICE(0));
  }
  kedge_plan *plan = prepared(PLAN());
  expect_cuda_launches(plan, 1);
  FOR_RANGE (run, RUNS) run_once(plan);
  FOR_RANGE (i, LENGTH(GRIDS)) {
    expect_all(visits[i], RUNS);
    expect_ints(seen[i], (int[]){(int)GRIDS[i].x, (int)GRIDS[i].y, (int)GRIDS[i].z, (int)BLOCK.x, (int)BLOCK.y, 1});
  }
}

#define COLUMN(view, access)                                                                   \
  KEDGE_VALUE((matrix_t){.columns = 1, .rows = 3}), KEDGE_FIELD(access(view), matrix_t, data), \
      KEDGE_FIELD(kedge_stride(view), matrix_t, stride)

static void check_structs(void) {
  begin_case("structs");
  kedge_view from = EXTERNAL("from", KEDGE_DEVICE(0), WIDTH, 3, 7), to = EXTERNAL("to", KEDGE_DEVICE(0), WIDTH, 3, 9);
  FOR_RANGE (i, WIDTH)
    KEDGE_ADD_KERNEL(graph, .kernel = UNMODIFIED(add_to_matrix), .grid = {1}, .block = {1}, .place = KEDGE_DEVICE(0),
                     .args = KEDGE_ARGS(COLUMN(cell(from, i), kedge_read), KEDGE_PARAM(step_params_t, digit),
                                        COLUMN(cell(to, i), kedge_update)));
  kedge_plan *plan = prepared(PLAN());
  expect_cuda_launches(plan, 1);
  FOR_RANGE (run, RUNS) {
    kedge_view source = SPARE(.at = KEDGE_DEVICE(0), WIDTH, 3, 7, .value = 10 * run);
    kedge_view target = SPARE(.at = KEDGE_DEVICE(0), WIDTH, 3, 9, .value = 100);
    finish(submit_bound(plan, run, binding(from, source), binding(to, target)));
    expect_all(target, 100 + 11 * run);
  }
}

/* The plain kernel is allowed so much only after its variant has been compiled. */
static void check_shared_memory(void) {
  for (size_t kilobytes = 0; kilobytes <= 60; kilobytes += 60) {
    begin_case("%zu KB of shared memory", kilobytes);
    kedge_view x = INTS("x", KEDGE_DEVICE(0), WIDTH);
    FOR_RANGE (i, WIDTH)
      KEDGE_ADD_KERNEL(graph, .kernel = UNMODIFIED(store_int), .grid = {1}, .block = {1}, .place = KEDGE_DEVICE(0),
                       .shared_bytes = kilobytes << 10, .args = KEDGE_ARGS(kedge_write(cell(x, i)), KEDGE_VALUE(i)));
    kedge_plan *plan = prepared(PLAN());
    expect_cuda_launches(plan, 1);
    run_once(plan);
    expect_ints(x, ramp(0, WIDTH));
    expect_eq(describe(plan).segments_streamed, 0);
  }
}

Test(prepare, unmodified_kernels_share_launches_from_the_first_run) {
  check_first_run();
  check_grids();
  check_structs();
  check_shared_memory();
}

/* A slot queues 16 runs, and has as many staging copies of its tables. */
static void check_queued_runs(int in_flight, int devices) {
  enum { QUEUED = 40, ALIGNED = 64 };
  begin_case("%d in flight on %d devices", in_flight, devices);
  gate_t *held = gate_closed();
  kedge_node gatekeeper = STEP("gatekeeper", KEDGE_DEVICE(0), .writes = SCRATCH("unused"), .gate = held);
  kedge_view rows[DEVICES], homes[DEVICES];
  FOR_RANGE (device, devices) {
    rows[device] = EXTERNAL("row", KEDGE_DEVICE(device), WIDTH);
    homes[device] = SPARE(.at = KEDGE_DEVICE(device), (size_t)QUEUED * ALIGNED);
    FOR_RANGE (level, LEVELS) add_level(rows[device], KEDGE_DEVICE(device), KEDGE_NODES(gatekeeper));
  }
  kedge_plan *plan = prepared(PLAN(.max_in_flight = in_flight));
  expect_cuda_launches(plan, 1 + LEVELS * devices);

  kedge_run *runs[QUEUED];
  int expected[QUEUED * ALIGNED] = {0};
  FOR_RANGE (run, QUEUED) {
    kedge_binding bindings[DEVICES];
    FOR_RANGE (device, devices)
      bindings[device] =
          (kedge_binding){rows[device], address_of(cell(homes[device], run * ALIGNED)), WIDTH * sizeof(int)};
    runs[run] = SUBMIT(plan, .params = &(step_params_t){run + 1}, .params_size = sizeof(step_params_t),
                       .bindings = bindings, .binding_count = (size_t)devices);
    FOR_RANGE (i, WIDTH) expected[run * ALIGNED + i] = 11 * (run + 1);
  }
  await_arrival(held);
  expect_unfinished(runs[0]);
  gate_open(held);
  FOR_EACH (run, runs) finish(*run);
  FOR_RANGE (device, devices) expect_ints(homes[device], expected);
  expect_eq(describe(plan).segments_streamed, 0);
}

Test(prepare, each_queued_run_gets_its_own_params_and_bindings) {
  use_devices(DEVICES);
  check_queued_runs(1, 1);
  check_queued_runs(2, 1);
  check_queued_runs(1, DEVICES);
  check_queued_runs(2, DEVICES);
}

/* The two kernels are alike, and at one level. A step with a gate has a block of its own shape, so both get one. */
Test(prepare, callback_does_not_wait_for_a_kernel_that_it_does_not_follow) {
  FOR_RANGE (follows_both, 2) {
    begin_case("it follows %s", follows_both ? "both" : "one");
    gate_t *slow = new_gate(), *waiting = new_gate();
    kedge_view x = SCRATCH("x"), y = SCRATCH("y");
    kedge_node first = STEP("slow", KEDGE_DEVICE(0), .writes = x, .gate = slow, .unmodified = true);
    STEP("quick", KEDGE_DEVICE(0), .writes = y, .gate = new_gate(), .unmodified = true);
    kedge_node callback = STEP("callback", KEDGE_HOST, .updates = y, .gate = waiting);
    if (follows_both) kedge_add_edge(graph, first, callback);
    kedge_plan *plan = prepared(PLAN());
    expect_cuda_launches(plan, follows_both ? 1 : 2);
    FOR_RANGE (run, RUNS) (follows_both ? expect_ordered : expect_unordered)(plan, slow, waiting);
  }
}

/* When it may be called ------------------------------------------------------------------------------------------ */

static kedge_status call_prepare(void *plan) { return kedge_plan_prepare(plan, NULL); }
static int prepare_own_plan(kedge_task *task) { return (int)call_prepare(*(kedge_plan **)task->user); }

static void check_threads(void) {
  begin_case("from two threads, and again");
  kedge_view x = add_levels();
  kedge_plan *plan = PLAN(.max_in_flight = 2);
  thread_call_t calls[2];
  FOR_EACH (call, calls) start_thread_call(call, call_prepare, plan);
  expect_levels_work(plan, x);
  FOR_EACH (call, calls) expect_status(join_thread_call(call), KEDGE_OK);
  expect_levels_work(prepared(plan), x);
  expect_cuda_launches(plan, LEVELS);
}

/* A callback holds the run, since CUDA may wait for a kernel while it loads a variant. */
static void check_pending_run(void) {
  begin_case("while a run is pending");
  gate_t *pending = gate_returning(KEDGE_PENDING);
  kedge_view x = add_levels();
  STEP("pending", KEDGE_HOST, .updates = x, .digit = 0, .gate = pending);
  add_level(x, KEDGE_DEVICE(0), (kedge_nodes){0});
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) {
    set_all(x, 0);
    kedge_run *held = submit_digit(plan, run + 1);
    kedge_task *task = await_task(pending, run);
    if (run == 1) prepared(plan); /* by when it has built some graphs without variants */
    kedge_task_finish(task, 0);
    finish(held);
    expect_all(x, 1101 * (run + 1));
  }
  expect_cuda_launches(plan, LEVELS + 1);
}

static void check_own_callback(bool on_loop) {
  begin_case("from its own callback, %s", on_loop ? "on the loop" : "on a worker");
  kedge_plan *plan = NULL;
  kedge_view x = add_levels();
  KEDGE_ADD_CALLBACK(graph, .call = prepare_own_plan, .user = &plan, .on_loop = on_loop);
  plan = PLAN();
  expect_levels_work(plan, x);
  expect_cuda_launches(plan, LEVELS);
}

static void check_own_enqueue(bool replayable) {
  begin_case("from its own enqueue node, %s", replayable ? "replayable" : "not replayable");
  kedge_plan *plan = NULL;
  kedge_view x = add_levels();
  kedge_node between = STEP("between", KEDGE_HOST, .also = KEDGE_ARGS(kedge_read(x))); /* makes two segments */
  KEDGE_ADD_ENQUEUE(graph, .call = prepare_own_plan, .cpu_call = prepare_own_plan, .user = &plan,
                    .after = KEDGE_NODES(between), .replayable = replayable);
  plan = PLAN();
  expect_levels_work(plan, x);
}

static void check_refusals(void) {
  begin_case("refusals");
  expect_status(kedge_plan_prepare(NULL, NULL), KEDGE_ERROR_INVALID);
  expect_status(kedge_plan_prepare(NULL, &last_error), KEDGE_ERROR_INVALID);
  expect_mention("NULL");
  USE_RUNTIME(.device_count = 1);
  STEP("step", .writes = SCRATCH("x"));
  kedge_plan *plan = PLAN();
  forget(runtime);
  must(kedge_runtime_close(runtime));
  expect_status(kedge_plan_prepare(plan, &last_error), KEDGE_ERROR_CANCELLED);
  expect_mention("closed");
}

Test(prepare, may_be_called_anywhere_and_again) {
  check_threads();
  check_pending_run();
  FOR_RANGE (on_loop, 2) check_own_callback(on_loop);
  FOR_RANGE (replayable, 2) check_own_enqueue(replayable);
  check_refusals();
}

/* Beside other features ------------------------------------------------------------------------------------------ */

/* Runs that go on streams, or nowhere, alternate with replays. Each has the digit of the run before it, so the table
 * on the device is not that of the last run. */
static void check_interruptions(void) {
  enum { SKIPPED, FAILED, CANCELLED, TRACED, KINDS };
  static const kedge_status ENDS[] = {
      [FAILED] = KEDGE_ERROR_CALLBACK, [CANCELLED] = KEDGE_ERROR_CANCELLED, [TRACED] = 0};
  begin_case("skips, failures, cancels and traces");
  gate_t *decider = new_gate();
  kedge_view x = INTS("x", KEDGE_DEVICE(0), WIDTH), y = INTS("y", KEDGE_DEVICE(0), 1);
  kedge_view turn = kedge_add_token(graph, "turn");
  kedge_node first = STEP("decider", KEDGE_HOST, .gate = decider, .also = KEDGE_ARGS(kedge_read(turn)));
  add_level(x, KEDGE_DEVICE(0), KEDGE_NODES(first));
  /* This follows the decider too, but is not skipped with it. */
  STEP("ordered", KEDGE_DEVICE(0), .updates = y, .digit_of_run = true, .unmodified = true,
       .also = KEDGE_ARGS(kedge_write(turn)));
  kedge_plan *plan = prepared(PLAN());
  expect_cuda_launches(plan, 1);
  FOR_RANGE (kind, KINDS) {
    int digit = kind + 1;
    set_all(x, 0);
    set_all(y, 0);
    decider->result = kind == SKIPPED ? KEDGE_SKIP : kind == FAILED;
    gate_close(decider);
    kedge_run *run = SUBMIT(plan, .params = &digit, .params_size = sizeof digit, .trace = kind == TRACED);
    await_arrival(decider);
    if (kind == CANCELLED) kedge_run_cancel(run);
    gate_open(decider);
    expect_end(run, ENDS[kind]);

    decider->result = 0;
    size_t streamed = describe(plan).segments_streamed;
    finish(submit_digit(plan, digit));
    expect_eq(describe(plan).segments_streamed, streamed);
    expect_all(x, kind == TRACED ? 11 * digit : digit);
    expect_all(y, kind == CANCELLED ? digit : 11 * digit);
  }
}

static void check_without_replay(bool check) {
  begin_case("%s", check ? "check mode" : "no_replay");
  if (check) USE_RUNTIME(.device_count = 1, .check = true);
  kedge_view x = add_levels();
  kedge_plan *plan = prepared(PLAN(.no_replay = !check));
  expect_cuda_launches(plan, LEVELS * WIDTH);
  expect_levels_work(plan, x);
  expect_eq(describe(plan).segments_replayed, 0);
}

static int add_marker(kedge_task *task) {
  int value = *(const int *)task->args[1].data;
  if (task->stream) return driver.set_ints(task->args[0].data, value, task->args[0].count, task->stream);
  FOR_RANGE (i, task->args[0].count) ((int *)task->args[0].data)[i] = value;
  return 0;
}

static void destroy_store(void *store) { kedge_store_destroy(store); }

static void check_store_reduction_and_enqueue(bool replayable) {
  begin_case("a store, a reduction and an enqueue node that is %s", replayable ? "replayable" : "not replayable");
  kedge_store *store;
  must(kedge_store_create(runtime, KEDGE_DESC(kedge_store_desc, .type = KEDGE_I32, .count = 1, .rows = WIDTH), &store,
                          &last_error));
  defer(destroy_store, store);
  kedge_view stored = kedge_add_store(graph, store), result = INTS("result", .count = 1, .rows = WIDTH);
  kedge_view sum = INTS("sum", .count = 1), marks = INTS("marks", KEDGE_DEVICE(0), WIDTH);
  KEDGE_ADD_ENQUEUE(graph, .call = add_marker, .cpu_call = add_marker, .replayable = replayable,
                    .args = KEDGE_ARGS(kedge_write(marks), KEDGE_PARAM(step_params_t, digit)));
  add_level(marks, KEDGE_DEVICE(0), (kedge_nodes){0});
  FOR_RANGE (i, WIDTH) {
    STEP("update", .updates = kedge_rows(stored, (size_t)i, 1), .digit_of_run = true, .unmodified = true);
    KEDGE_ADD_KERNEL(graph, .kernel = UNMODIFIED(sum_columns), .grid = {1}, .block = {1},
                     .args = KEDGE_ARGS(kedge_read(kedge_rows(stored, (size_t)i, 1)), KEDGE_VALUE(1),
                                        kedge_reduce(sum, KEDGE_REDUCE_SUM)));
  }
  KEDGE_ADD_COPY(graph, .from = stored, .to = result);
  kedge_plan *plan = PLAN();
  size_t launches = describe(plan).launches;
  expect(describe(prepared(plan)).launches < launches || !on_cuda());
  FOR_RANGE (run, RUNS) finish(submit_digit(plan, run + 1));
  expect_all(result, 123);
  expect_all(sum, WIDTH * (1 + 12 + 123));
  expect_all(marks, 33);
}

/* A replica is aligned like its binding, so these bindings move the addresses in the records. */
static void check_shifted_bindings(bool unmodified) {
  enum { ROOM = 64 };
  begin_case("shifted bindings of %s kernel", unmodified ? "an unmodified" : "a macro-defined");
  kedge_view row = EXTERNAL("row", KEDGE_PINNED, WIDTH), room = SPARE(.at = KEDGE_PINNED, ROOM);
  FOR_RANGE (i, WIDTH) STEP("step", KEDGE_DEVICE(0), .updates = cell(row, i), .digit = i, .unmodified = unmodified);
  kedge_plan *plan = prepared(PLAN());
  expect_cuda_launches(plan, 1);
  static const int OFFSETS[] = {1, 0, 4, 3, 0};
  FOR_EACH (offset, OFFSETS) {
    kedge_view home = kedge_slice(room, (size_t)*offset, WIDTH);
    set_all(room, 7);
    finish(SUBMIT(plan, .bindings = &(kedge_binding){row, address_of(home), WIDTH * sizeof(int)}, .binding_count = 1));
    expect_ints(home, ramp(70, WIDTH));
  }
}

Test(prepare, works_beside_other_features) {
  check_interruptions();
  FOR_RANGE (replayable, 2) check_store_reduction_and_enqueue(replayable);
  FOR_RANGE (unmodified, 2) check_shifted_bindings(unmodified);
  FOR_RANGE (check, 2) check_without_replay(check);
}

Test(prepare, rewriting_follows_the_descriptor_and_then_the_environment) {
  enum { PLAIN = LEVELS * WIDTH, SHARED = LEVELS };
  static const struct {
    const char *setting;
    bool no_rewrite;
    size_t created, prepared; /* the launches after each of the two calls */
  } CASES[] = {{"", false, PLAIN, SHARED},      {"1", false, SHARED, SHARED}, {"on", false, SHARED, SHARED},
               {"true", false, SHARED, SHARED}, {"0", false, PLAIN, PLAIN},   {"off", false, PLAIN, PLAIN},
               {"false", false, PLAIN, PLAIN},  {"", true, PLAIN, PLAIN},     {"1", true, PLAIN, PLAIN}};
  FOR_EACH (tried, CASES) {
    begin_case("KEDGE_REWRITE=%s, no_rewrite %d", tried->setting, tried->no_rewrite);
    setenv("KEDGE_REWRITE", tried->setting, 1);
    USE_RUNTIME(.device_count = 1, .workers = 1, .no_rewrite = tried->no_rewrite);
    kedge_view x = add_levels();
    kedge_plan *plan = PLAN();
    expect_cuda_launches(plan, tried->created);
    prepared(plan);
    expect_cuda_launches(plan, tried->prepared);
    expect_levels_work(plan, x);
    expect_eq(describe(plan).segments_streamed, 0);
  }
  kedge_runtime *refused;
  setenv("KEDGE_REWRITE", "2", 1);
  expect_status(kedge_runtime_open(NULL, &refused, &last_error), KEDGE_ERROR_INVALID);
  expect_mention("KEDGE_REWRITE");
}

/* What only the double can force or count ------------------------------------------------------------------------ */

#ifdef KEDGE_TEST_DOUBLE
Test(prepare, variant_that_compiles_badly_is_declined) {
  static const char *const SPOILED[] = {"indirect", "early", ""};
  for (double_flaw_t flaw = DOUBLE_SPILLS; flaw <= DOUBLE_REFUSED; flaw++)
    FOR_RANGE (i, LENGTH(SPOILED)) {
      begin_case("flaw %d in '%s'", flaw, SPOILED[i]);
      USE_RUNTIME(.workers = 1);
      double_spoil_variants(SPOILED[i], flaw);
      kedge_view x = add_levels(), y = INTS("y", KEDGE_DEVICE(0)), z = INTS("z", KEDGE_DEVICE(0));
      FOR_RANGE (k, 2)
        KEDGE_ADD_KERNEL(graph, .kernel = UNMODIFIED(add_one), .grid = {1}, .block = {COUNT}, .place = KEDGE_DEVICE(0),
                         .args = KEDGE_ARGS(kedge_read(k ? z : y), kedge_write(k ? y : z)));
      uint64_t edges_before = double_calls("cuGraphAddDependencies");
      kedge_plan *plan = prepared(PLAN());
      /* Without the indirect variant each cell's two steps are a chain, and so are the two additions. */
      expect_eq(describe(plan).launches, 2 + (i == 1 ? LEVELS : LEVELS * WIDTH));
      expect_eq(double_calls("cuGraphAddDependencies") - edges_before, ((int[]){WIDTH + 1, 1, 0}[i]));
      expect_levels_work(plan, x);
      expect_all(y, 2 * RUNS);
    }
}

static size_t launches_of_a_new_plan(void) {
  kedge_plan *plan = prepared(PLAN());
  size_t launches = describe(plan).launches;
  forget(plan);
  kedge_plan_destroy(plan);
  return launches;
}

/* Another library may since have been loaded at the same address, with another kernel behind the same handle. */
Test(prepare, kernel_is_known_to_later_plans_until_a_library_is_unloaded) {
  size_t libraries = double_live(DOUBLE_LIBRARY);
  begin_case("one runtime");
  USE_RUNTIME(.workers = 1);
  add_levels();
  double_spoil_variants("indirect", DOUBLE_REFUSED);
  expect_eq(launches_of_a_new_plan(), LEVELS * WIDTH);
  double_spoil_variants("", DOUBLE_NO_FLAW);
  uint64_t lookups = double_calls("cuLibraryGetKernel");
  expect_eq(launches_of_a_new_plan(), LEVELS * WIDTH);
  expect_eq(double_calls("cuLibraryGetKernel"), lookups);

  uv_lib_t unrelated;
  if (uv_dlopen("libBrokenLocale.so.1", &unrelated)) give_up(uv_dlerror(&unrelated));
  uv_dlclose(&unrelated);
  expect_eq(launches_of_a_new_plan(), LEVELS);
  begin_case("after it is closed");
  expect_eq(double_live(DOUBLE_LIBRARY), libraries);
}

/* The two kernels have the same code, and so the driver gives them one variant. */
Test(prepare, one_plan_takes_no_shared_memory_from_another) {
  static const char *const IMAGES[] = {
      ".version 8.0\n.target sm_90\n.address_size 64\n.entry store_int(.param .u64 to, .param .u32 value) { ret; }",
      ".version 8.0\n.target sm_90\n.address_size 64\n.entry store_int(.param .u64 to, .param .u32 value) { ret; }\n"};
  kedge_plan *plans[LENGTH(IMAGES)];
  FOR_RANGE (i, LENGTH(IMAGES)) {
    new_graph();
    kedge_view x = SCRATCH("x", .count = 1);
    FOR_RANGE (k, 2)
      KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_DESC(kedge_kernel, .name = "store_int", .image = IMAGES[i]), .grid = {1},
                       .block = {1}, .shared_bytes = i ? 0 : 60 << 10, .place = KEDGE_DEVICE(0),
                       .args = KEDGE_ARGS(kedge_write(x), KEDGE_PARAM(step_params_t, digit)));
    plans[i] = prepared(PLAN());
  }
  FOR_EACH (plan, plans) {
    finish(submit_digit(*plan, 1));
    expect_eq(describe(*plan).segments_streamed, 0);
  }
}
#endif
