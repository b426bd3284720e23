/* Loops beside the other features, as a program would combine them. */
#include "suite.h"

#include <poll.h>

static void open_in_context(void) {
  fixture_open_devices();
  if (on_cuda()) driver_enter(0);
}

SUITE_OPENED_BY(loops_beside, open_in_context);

enum { BYTES = COUNT * sizeof(int) };

/* Enqueue nodes and workspaces ------------------------------------------------------------------------------------- */

/* The library in these tests is the driver's copy and fill. On the CPU backend it is plain host code. */
static int copy_ints(const kedge_task *task, void *to, const void *from) {
  if (task->stream) return driver.copy(to, from, BYTES, task->stream);
  memcpy(to, from, BYTES);
  return 0;
}

static struct {
  void *streams[64]; /* A state is one of these, and holds its stream until it is closed. */
  int opens, closes;
} library;

static int open_state(void *stream, void *user, void **state) {
  (void)user;
  int index = __atomic_fetch_add(&library.opens, 1, __ATOMIC_SEQ_CST);
  if (index >= (int)LENGTH(library.streams)) return 1;
  library.streams[index] = stream;
  *state = &library.streams[index];
  return 0;
}

static void close_state(void *state) {
  *(void **)state = NULL;
  __atomic_fetch_add(&library.closes, 1, __ATOMIC_SEQ_CST);
}

/* Copies its first argument to its third, by way of the workspace between them. Its gate counts the calls. */
static int relay(kedge_task *task) {
  gate_t *calls = task->user;
  gate_pass(calls);
  if (calls->result && calls->arrivals == calls->result) return kedge_task_fail(task, "the library objects");
  if (task->stream && *(void **)task->state != task->stream) return kedge_task_fail(task, "the wrong state");
  return copy_ints(task, task->args[1].data, task->args[0].data) ||
         copy_ints(task, task->args[2].data, task->args[1].data);
}

typedef struct {
  bool replayable, shares_state;
} relay_options_t;

static void add_relay(kedge_place on, kedge_view from, kedge_view to, gate_t *calls, relay_options_t options) {
  static const kedge_stream_state STATE = {open_state, close_state};
  kedge_args args = KEDGE_ARGS(kedge_read(from), kedge_workspace(BYTES), kedge_write(to));
  if (on == KEDGE_HOST) KEDGE_ADD_CALLBACK(graph, .name = "relay", .call = relay, .user = calls, .args = args);
  else
    KEDGE_ADD_ENQUEUE(graph, .name = "relay", .state = &STATE, .call = relay, .cpu_call = relay, .user = calls,
                      .args = args, .place = on, .replayable = options.replayable,
                      .shares_state = options.shares_state);
}

Test(loops_beside, library_call_has_its_state_in_each_iteration_and_it_is_closed_once) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  enum { ITERATIONS = 3, IN_FLIGHT = 2 };
  FOR_RANGE (way, 8) {
    const relay_options_t options = {way & 1, way & 2};
    begin_case("replayable: %d, shares its state: %d, prepared: %d", options.replayable, options.shares_state, way / 4);
    memset(&library, 0, sizeof library);
    USE_RUNTIME(.workers = WORKERS);
    gate_t *calls = new_gate();
    kedge_view x = INTS("x", KEDGE_PINNED), between = SCRATCH("between");
    KEDGE_BEGIN_LOOP(graph, .count = ITERATIONS);
    STEP("append", KEDGE_DEVICE(0), .reads = x, .writes = between, .digit = 1);
    add_relay(KEDGE_DEVICE(0), between, x, calls, options);
    kedge_end(graph);
    kedge_plan *plan = PLAN(.max_in_flight = IN_FLIGHT);
    if (way / 4) must(kedge_plan_prepare(plan, &last_error));
    kedge_run *runs[RUNS];
    FOR_EACH (run, runs) *run = submit(plan);
    FOR_EACH (run, runs) finish(*run);
    expect_all(x, 111111111);
    if (options.replayable && on_cuda()) expect(calls->arrivals < RUNS * ITERATIONS);
    else expect_eq(calls->arrivals, RUNS * ITERATIONS);
    expect(on_cuda() ? library.opens > 0 && library.opens <= 2 * IN_FLIGHT : !library.opens);
    expect_eq(library.closes, 0);
    begin_case("after the runtime has closed");
    expect_eq(library.closes, library.opens);
  }
}

#ifdef KEDGE_TEST_DOUBLE
static uint64_t count_polls(void) { return double_calls("cuStreamQuery") + double_calls("cuEventQuery"); }

static struct {
  gate_t *first_iteration;
  int calls;
  uint64_t polls;
} held_capture;

/* The second call is captured. It waits until the first iteration has been polled, and then opens its gate. */
static int copy_in_long_capture(kedge_task *task) {
  if (++held_capture.calls == 2) {
    const uint64_t before = count_polls();
    for (int ms = 0; ms < PATIENCE_MS && count_polls() < before + 2; ms++) uv_sleep(1);
    held_capture.polls = count_polls() - before;
    gate_open(held_capture.first_iteration);
  }
  return copy_ints(task, task->args[1].data, task->args[0].data);
}

/* A query of a stream would spoil its capture, and the double aborts on one. */
Test(loops_beside, polling_one_iteration_leaves_the_capture_of_the_next_alone) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  unsetenv("KEDGE_REWRITE"); /* Only a plan that is not prepared has its first iteration on streams. */
  USE_RUNTIME(.workers = WORKERS);
  held_capture.first_iteration = gate_closed();
  kedge_view x = INTS("x", KEDGE_PINNED), between = SCRATCH("between");
  KEDGE_BEGIN_LOOP(graph, .count = 3);
  STEP("append", KEDGE_DEVICE(0), .reads = x, .writes = between, .digit = 1, .gate = held_capture.first_iteration);
  KEDGE_ADD_ENQUEUE(graph, .call = copy_in_long_capture, .args = KEDGE_ARGS(kedge_read(between), kedge_write(x)),
                    .place = KEDGE_DEVICE(0), .replayable = true);
  kedge_end(graph);
  finish(submit(PLAN()));
  expect(held_capture.polls >= 2);
  expect_all(x, 111);
}
#endif

static int fill_with_iteration(kedge_task *task) {
  int *to = task->args[0].data, value = (int)*(const size_t *)task->args[1].data;
  if (task->stream) return driver.set_ints(to, value, 1, task->stream);
  *to = value;
  return 0;
}

Test(loops_beside, library_call_follows_the_iteration_and_a_computed_window) {
  enum { ITERATIONS = 6 };
  FOR_RANGE (way, 2 * PREPARATIONS) {
    begin_case("replayable: %d, prepared: %d", way % 2, way / 2);
    kedge_view x = INTS("x", .count = ITERATIONS), offset = add_number("offset", 0);
    kedge_size i = KEDGE_BEGIN_LOOP(graph, .count = ITERATIONS);
    add_increment(KEDGE_DEVICE(0), offset, -1);
    KEDGE_ADD_ENQUEUE(graph, .call = fill_with_iteration, .cpu_call = fill_with_iteration, .place = KEDGE_DEVICE(0),
                      .args = KEDGE_ARGS(kedge_write(elements_at(x, size_in(offset, 9), 1)), kedge_size_value(i)),
                      .replayable = way % 2);
    kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(way / 2);
    FOR_RANGE (run, RUNS) {
      set_all(offset, ITERATIONS);
      set_all(x, -7);
      run_once(plan);
      expect_ints(x, (int[]){5, 4, 3, 2, 1, 0});
    }
  }
}

Test(loops_beside, library_call_that_fails_ends_the_loop_in_that_iteration) {
  gate_t *calls = gate_returning(3);
  kedge_view turns = add_number("turns", 0), y = INTS("y");
  KEDGE_BEGIN_LOOP(graph, .name = "solve", .count = 100);
  add_relay(KEDGE_DEVICE(0), INTS("x", .value = 4), y, calls, (relay_options_t){0});
  add_increment(KEDGE_DEVICE(0), turns, 1);
  kedge_end(graph);
  kedge_plan *plan = PLAN();
  expect_end(submit(plan), KEDGE_ERROR_CALLBACK);
  expect_mention("the library objects (in iteration 2 of loop \"solve\")");
  expect_all(turns, 3);
  run_once(plan);
  expect_all(turns, 103);
  expect_all(y, 4);
}

Test(loops_beside, workspaces_serve_each_iteration_on_every_side) {
  FOR_RANGE (pair, SIDE_PAIRS) {
    place_pair_t on = begin_sides(pair);
    memset(&library, 0, sizeof library);
    kedge_view x = INTS("x"), first = SCRATCH("first"), second = SCRATCH("second");
    KEDGE_BEGIN_LOOP(graph, .count = 3);
    add_relay(on.first, x, first, new_gate(), (relay_options_t){.replayable = true});
    add_relay(on.second, first, second, new_gate(), (relay_options_t){.replayable = true});
    STEP("append", on.first, .reads = second, .writes = x, .digit = 2);
    kedge_end(graph);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) run_once(plan);
    expect_all(x, 222222222);
  }
}

/* Stores, constants and reductions --------------------------------------------------------------------------------- */

static void add_sweep(kedge_store *sharded, kedge_view from, kedge_view to) {
  FOR_RANGE (device, DEVICES) {
    size_t first, count;
    kedge_store_shard(sharded, KEDGE_DEVICE(device), &first, &count);
    add_stencil(from, to, first, count, 0);
  }
}

Test(loops_beside, halos_of_sharded_stores_are_current_in_each_iteration_and_after_the_loop) {
  enum { ROWS = 12, ITERATIONS = 4 };
  FOR_RANGE (way, 2 * PREPARATIONS) {
    begin_case("halo of %d, prepared: %d", way % 2, way / 2);
    const kedge_store_desc desc = {
        .type = KEDGE_I32, .count = COUNT, .rows = ROWS, .devices = (1 << DEVICES) - 1, .halo = way % 2};
    kedge_store *stores[] = {make_store(&desc), make_store(&desc)};
    int *field = ramp(1, ROWS * COUNT);
    must(kedge_store_write(stores[0], field, &last_error));
    kedge_view even = kedge_add_store(graph, stores[0]), odd = kedge_add_store(graph, stores[1]);
    kedge_view result = INTS("result", .rows = ROWS);
    KEDGE_BEGIN_LOOP(graph, .count = ITERATIONS);
    add_sweep(stores[0], even, odd);
    add_sweep(stores[0], odd, even);
    kedge_end(graph);
    add_sweep(stores[0], even, odd);
    KEDGE_ADD_COPY(graph, .from = odd, .to = result);
    kedge_plan *plan = plan_prepared_if(way / 2);
    FOR_RANGE (run, RUNS) {
      run_once(plan);
      FOR_RANGE (sweep, 2 * ITERATIONS) field = stencil_of(field, COUNT, ROWS);
      expect_ints(result, stencil_of(field, COUNT, ROWS));
    }
  }
}

Test(loops_beside, replicated_store_that_a_body_writes_is_current_on_every_device) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    kedge_store *store =
        make_store(KEDGE_DESC(kedge_store_desc, .type = KEDGE_I32, .count = COUNT, .replicated = true));
    kedge_view all = kedge_add_store(graph, store), seen[DEVICES];
    KEDGE_BEGIN_LOOP(graph, .count = 2);
    STEP("first", on, .updates = all, .digit = 1);
    STEP("second", KEDGE_DEVICE(1), .updates = all, .digit = 2);
    kedge_end(graph);
    run_once(PLAN());
    new_graph();
    FOR_RANGE (device, DEVICES) {
      seen[device] = INTS("seen");
      STEP("read", KEDGE_DEVICE(device), .reads = kedge_add_store(graph, store), .writes = seen[device]);
    }
    run_once(PLAN());
    FOR_EACH (view, seen) expect_all(*view, 12120);
  }
}

Test(loops_beside, constant_is_loaded_once_for_nested_bodies_on_each_device) {
  FOR_RANGE (prepares, PREPARATIONS) {
    begin_case(prepares ? "prepared" : "not prepared");
    kedge_view weights = INTS("weights", .value = 3, .constant = true);
    kedge_view results[] = {INTS("near", KEDGE_DEVICE(0)), INTS("far", KEDGE_DEVICE(2))};
    KEDGE_BEGIN_LOOP(graph, .count = 2);
    STEP("near", KEDGE_DEVICE(0), .reads = weights, .writes = results[0], .digit = 1);
    KEDGE_BEGIN_LOOP(graph, .count = 2);
    STEP("far", KEDGE_DEVICE(2), .reads = weights, .writes = results[1], .digit = 2);
    kedge_end(graph);
    kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(prepares);
    FOR_RANGE (run, RUNS) {
      FOR_EACH (result, results) set_all(*result, 0);
      run_once(plan);
      expect_all(results[0], 31);
      expect_all(results[1], 32);
    }
    expect_eq(describe(plan).bytes_to_device + describe(plan).bytes_between_devices, 0);
  }
}

Test(loops_beside, reduction_from_every_side_decides_when_the_loop_ends) {
  FOR_RANGE (way, HOMES * PREPARATIONS) {
    kedge_view sums = INTS("sums", begin_home(way % HOMES));
    KEDGE_BEGIN_LOOP(graph, .count = 100, .must_converge = true,
                     .condition = {.view = kedge_slice(sums, 7, 1), .is = KEDGE_LESS, .than = KEDGE_VALUE(25)});
    FOR_RANGE (i, SIDES) STEP("part", side(i), .sums = sums, .digit = i + 1);
    kedge_node loop = kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(way / HOMES);
    FOR_RANGE (i, RUNS) {
      set_all(sums, 0);
      kedge_run *run = submit(plan);
      finish(run);
      expect_iterations(run, loop, 5);
      expect_all(sums, 30);
    }
  }
}

/* Callbacks -------------------------------------------------------------------------------------------------------- */

static int count_on_own_thread(kedge_task *task) {
  uv_thread_t self = uv_thread_self();
  if (!uv_thread_equal(&self, task->user)) return kedge_task_fail(task, "another thread");
  ++*(int *)task->args[0].data;
  return 0;
}

Test(loops_beside, on_loop_callback_runs_only_when_it_is_dispatched) {
  uv_thread_t own = uv_thread_self();
  gate_t *before = new_gate();
  kedge_view total = add_number("total", 0);
  KEDGE_BEGIN_LOOP(graph, .count = 3);
  STEP("before", KEDGE_DEVICE(0), .updates = total, .digit = 1, .gate = before);
  KEDGE_ADD_CALLBACK(graph, .call = count_on_own_thread, .user = &own, .args = KEDGE_ARGS(kedge_update(total)),
                     .on_loop = true);
  kedge_end(graph);
  kedge_run *run = submit(PLAN());
  struct pollfd mail = {kedge_runtime_fd(runtime), POLLIN};
  expect_eq(poll(&mail, 1, PATIENCE_MS), 1);
  expect_eq(poll(NULL, 0, GRACE_MS), 0); /* A wait for the run would dispatch. */
  expect_eq(before->arrivals, 1);
  finish(run);
  expect_all(total, 222);
}

static int pend(kedge_task *task) {
  gate_t *gate = task->user;
  __atomic_store_n(&gate->tasks[*(const size_t *)task->args[1].data], task, __ATOMIC_SEQ_CST);
  return KEDGE_PENDING;
}

/* With one worker, a loop that kept it while its task was pending would starve the other plan. */
Test(loops_beside, pending_callback_feeds_each_iteration_and_holds_no_worker) {
  static const int INPUTS[] = {4, 2, 0};
  USE_RUNTIME(.workers = 1);
  gate_t *source = new_gate();
  add_increment(KEDGE_HOST, add_number("other", 0), 1);
  kedge_plan *other = PLAN();
  new_graph();
  kedge_view input = SCRATCH("input", .count = 1), log = INTS("log", .count = 4, .value = 9);
  kedge_size i = KEDGE_BEGIN_LOOP(graph, .count = 4, .condition = {.view = input}, .at_least_once = true);
  KEDGE_ADD_CALLBACK(graph, .call = pend, .user = source, .args = KEDGE_ARGS(kedge_write(input), kedge_size_value(i)));
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(add_one), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_read(input), kedge_write(elements_at(log, i, 1))));
  kedge_end(graph);
  kedge_run *run = submit(PLAN());
  FOR_RANGE (iteration, LENGTH(INPUTS)) {
    kedge_task *task = await_task(source, iteration);
    run_once(other);
    expect(!source->tasks[iteration + 1]);
    *(int *)task->args[0].data = INPUTS[iteration];
    kedge_task_finish(task, 0);
  }
  finish(run);
  expect_ints(log, (int[]){5, 3, 1, 9});
}

Test(loops_beside, on_skip_in_a_body_is_called_for_a_skip_in_its_iteration_but_not_if_the_loop_is_skipped) {
  FOR_RANGE (skips_inside, 2) {
    begin_case("skips inside: %d", skips_inside);
    gate_t *reader = new_gate(), *skipper = gate_returning(KEDGE_SKIP);
    kedge_view x = INTS("x");
    if (!skips_inside) STEP("skips", KEDGE_HOST, .writes = x, .gate = skipper);
    KEDGE_BEGIN_LOOP(graph, .count = 5);
    if (skips_inside) STEP("skips", KEDGE_HOST, .writes = x, .gate = skipper);
    STEP("reader", KEDGE_HOST, .reads = x, .gate = reader);
    kedge_end(graph);
    run_once(PLAN());
    expect_eq(reader->skips, skips_inside);
    expect_eq(reader->arrivals, 0);
  }
}

/* The host's streams ----------------------------------------------------------------------------------------------- */

Test(loops_beside, loop_starts_after_the_hosts_stream_and_the_stream_joins_it) {
  NEED_CUDA();
  FOR_RANGE (way, STREAM_KINDS * SIDES * PREPARATIONS) {
    kedge_stream stream = begin_stream(way % STREAM_KINDS);
    gate_t *hosts = new_gate(), *gate = new_gate();
    kedge_view x = INTS("x", way % 2 ? KEDGE_PINNED : KEDGE_DEVICE(0));
    KEDGE_BEGIN_LOOP(graph, .count = 5,
                     .condition = {.view = kedge_slice(x, 0, 1), .is = KEDGE_LESS, .than = KEDGE_VALUE(100)});
    STEP("step", side(way / STREAM_KINDS % SIDES), .updates = x, .digit = 2, .gate = gate);
    kedge_end(graph);
    kedge_plan *plan = plan_prepared_if(way / STREAM_KINDS / SIDES);
    FOR_RANGE (i, RUNS) {
      set_all(x, 0);
      gate_close(hosts);
      gate->arrivals = 0;
      host_step(stream, x, 1, hosts);
      kedge_run *run = SUBMIT(plan, .after = &stream, .after_count = 1);
      await_arrival(hosts);
      expect_unfinished(run);
      expect_eq(gate->arrivals, 0);
      gate_open(hosts);
      must(kedge_run_join(run, stream, &last_error));
      host_step(stream, x, 3, NULL);
      host_synchronize(stream);
      finish(run);
      expect_all(x, 1223);
    }
  }
}

/* Graphs and plans ------------------------------------------------------------------------------------------------- */

Test(loops_beside, graph_grows_after_planning_and_each_plan_keeps_its_own_loops) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    kedge_view x = INTS("x");
    kedge_plan *plans[3];
    STEP("start", on, .writes = x, .digit = 1);
    plans[0] = PLAN();
    KEDGE_BEGIN_LOOP(graph, .count = 2);
    STEP("first", on, .updates = x, .digit = 2);
    kedge_node first = kedge_end(graph);
    plans[1] = PLAN();
    kedge_size iteration = KEDGE_BEGIN_LOOP(graph, .count = 3, .after = KEDGE_NODES(first));
    KEDGE_BEGIN_IF(graph, .condition = {.size = iteration});
    STEP("second", on, .updates = x, .digit = 3);
    kedge_end(graph);
    kedge_node second = kedge_end(graph);
    plans[2] = PLAN();
    forget(graph);
    kedge_graph_destroy(graph);
    static const int RESULTS[] = {1, 122, 12233};
    FOR_RANGE (k, RUNS * LENGTH(plans)) {
      int which = k % (int)LENGTH(plans);
      kedge_run *run = submit(plans[which]);
      finish(run);
      expect_all(x, RESULTS[which]);
      expect_iterations(run, first, which >= 1 ? 2 : 0);
      expect_iterations(run, second, which == 2 ? 3 : 0);
    }
  }
}

Test(loops_beside, later_plan_waits_for_the_whole_loop_of_a_plan_that_is_destroyed_meanwhile) {
  FOR_RANGE (pair, SIDE_PAIRS) {
    place_pair_t on = begin_sides(pair);
    gate_t *held = gate_closed(), *later = new_gate();
    kedge_view x = INTS("x", KEDGE_PINNED);
    KEDGE_BEGIN_LOOP(graph, .count = 3);
    STEP("held", on.first, .updates = x, .digit = 1, .gate = held);
    kedge_end(graph);
    kedge_plan *looping = PLAN();
    new_graph();
    STEP("later", on.second, .updates = add_again(x), .digit = 2, .gate = later);
    kedge_plan *following = PLAN();
    must(kedge_plan_submit(looping, NULL, NULL, &last_error));
    forget(looping);
    kedge_plan_destroy(looping);
    kedge_run *run = submit(following);
    await_arrival(held);
    expect_unfinished(run);
    expect_eq(later->arrivals, 0);
    gate_open(held);
    finish(run);
    expect_all(x, 1112);
  }
}
