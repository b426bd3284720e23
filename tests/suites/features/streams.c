/* The host's streams: runs that start after them, and streams that wait for a run. Whatever may wait for the device,
 * such as allocating and planning, comes before a gate closes on a kernel. */
#include "suite.h"

static void open_in_context(void) {
  fixture_open();
  if (on_cuda()) driver_enter(0);
}

SUITE_OPENED_BY(streams, open_in_context);

static void expect_no_arrival(kedge_run *run, const gate_t *later) {
  expect_unfinished(run);
  expect_eq(later->arrivals, 0);
}

Test(streams, run_starts_after_what_is_queued_on_the_hosts_stream) {
  NEED_CUDA();
  FOR_RANGE (i, STREAM_KINDS * SIDES) {
    kedge_stream stream = begin_stream(i / SIDES);
    gate_t *hosts = new_gate(), *gate = new_gate();
    kedge_view x = INTS("x", i % 2 ? KEDGE_PINNED : KEDGE_DEVICE(0));
    STEP("step", side(i % SIDES), .updates = x, .digit = 2, .gate = gate);
    kedge_plan *plan = PLAN();
    FOR_RANGE (k, RUNS) {
      gate_close(hosts);
      gate->arrivals = 0;
      host_step(stream, x, 1, hosts);
      kedge_run *run = SUBMIT(plan, .after = &stream, .after_count = 1);
      await_arrival(hosts);
      expect_no_arrival(run, gate);
      gate_open(hosts);
      finish(run);
    }
    expect_all(x, 121212);
  }
}

Test(streams, run_waits_for_each_of_several_streams) {
  NEED_CUDA();
  FOR_RANGE (i, 2) {
    kedge_place on = begin_side(i);
    kedge_stream all[] = {host_stream(DEFAULT_STREAM), host_stream(NON_BLOCKING_STREAM),
                          host_stream(NON_BLOCKING_STREAM)};
    gate_t *hosts = new_gate(), *gate = new_gate();
    kedge_view x = INTS("x", KEDGE_PINNED, .count = LENGTH(all));
    STEP("step", on, .updates = x, .digit = 2, .gate = gate);
    kedge_plan *plan = PLAN();
    FOR_RANGE (held, LENGTH(all)) {
      gate_close(hosts);
      gate->arrivals = 0;
      FOR_RANGE (k, LENGTH(all)) host_step(all[k], kedge_slice(x, k, 1), 1, k == held ? hosts : NULL);
      kedge_run *run = SUBMIT(plan, .after = all, .after_count = LENGTH(all));
      await_arrival(hosts);
      expect_no_arrival(run, gate);
      gate_open(hosts);
      finish(run);
    }
    expect_all(x, 121212);
  }
}

/* A join that waited would hold this thread until the gate gave up. */
Test(streams, runs_with_no_host_work_take_their_places_in_a_stream_that_is_held) {
  NOT_IN_CHECK_MODE(NEEDS_WORKERS);
  NEED_CUDA();
  FOR_RANGE (i, STREAM_KINDS) {
    kedge_stream stream = begin_stream(i);
    gate_t *hosts = new_gate(), *gate = new_gate();
    kedge_view x = INTS("x", KEDGE_DEVICE(0));
    STEP("step", KEDGE_DEVICE(0), .updates = x, .digit = 2, .gate = gate);
    kedge_plan *plan = PLAN();
    gate_close(hosts);
    host_step(stream, x, 1, hosts);
    kedge_run *runs[RUNS];
    FOR_EACH (run, runs) {
      *run = SUBMIT(plan, .after = &stream, .after_count = 1);
      must(kedge_run_join(*run, stream, &last_error));
      host_step(stream, x, 3, NULL);
    }
    expect_no_arrival(runs[0], gate);
    gate_open(hosts);
    host_synchronize(stream);
    FOR_EACH (run, runs) finish(*run);
    expect_all(x, 1232323);
  }
}

typedef struct {
  kedge_run *run;
  kedge_stream stream;
} joining_t;

static kedge_status join(void *what) {
  return kedge_run_join(((joining_t *)what)->run, ((joining_t *)what)->stream, NULL);
}

Test(streams, join_waits_for_host_work_and_leaves_device_work_to_the_stream) {
  NOT_IN_CHECK_MODE(NEEDS_WORKERS);
  NEED_CUDA();
  FOR_RANGE (i, STREAM_KINDS) {
    kedge_stream stream = begin_stream(i);
    gate_t *callback = new_gate(), *kernel = new_gate(), *hosts = new_gate();
    kedge_view x = INTS("x", KEDGE_PINNED);
    STEP("callback", KEDGE_HOST, .updates = x, .digit = 1, .gate = callback);
    STEP("kernel", side(SIDES - 1), .updates = x, .digit = 2, .gate = kernel);
    kedge_plan *plan = PLAN();
    FOR_RANGE (k, RUNS) {
      gate_close(callback);
      gate_close(kernel);
      hosts->arrivals = 0;
      joining_t what = {submit(plan), stream};
      thread_call_t joiner;
      start_thread_call(&joiner, join, &what);
      expect_unfinished(what.run);
      expect(!joiner.finished);
      gate_open(callback);
      must(join_thread_call(&joiner));
      host_step(stream, x, 3, hosts);
      expect_no_arrival(what.run, hosts);
      gate_open(kernel);
      host_synchronize(stream);
      finish(what.run);
    }
    expect_all(x, 123123123);
  }
}

Test(streams, join_gives_the_error_of_a_run_that_failed) {
  STEP("culprit", KEDGE_HOST, .gate = gate_returning(5));
  expect_status(kedge_run_join(submit(PLAN()), (kedge_stream){0}, &last_error), KEDGE_ERROR_CALLBACK);
  expect_named("culprit");
}

/* Checks that a submit and a join both refuse this stream, and that the plan still works. */
static void expect_stream_refused(kedge_stream stream, kedge_status status, const char *mention) {
  kedge_view x = INTS("x");
  STEP("step", .updates = x, .digit = 1);
  kedge_plan *plan = PLAN();
  expect_status(
      kedge_plan_submit(plan, KEDGE_DESC(kedge_run_desc, .after = &stream, .after_count = 1), NULL, &last_error),
      status);
  expect_mention(mention);
  kedge_run *run = submit(plan);
  expect_status(kedge_run_join(run, stream, &last_error), status);
  expect_mention(mention);
  finish(run);
  expect_all(x, 1);
}

Test(streams, capturing_stream_is_refused_and_its_capture_survives) {
  NEED_CUDA();
  kedge_stream stream = host_stream(NON_BLOCKING_STREAM);
  expect_eq(host_begin_capture(stream), 0);
  expect_stream_refused(stream, KEDGE_ERROR_INVALID, "capturing");
  expect_eq(host_end_capture(stream), 0);
}

Test(streams, stream_of_no_device_is_refused) {
  expect_stream_refused((kedge_stream){NULL, KEDGE_DEVICE(kedge_device_count(runtime))}, KEDGE_ERROR_INVALID, "device");
}

Test(streams, cpu_backend_has_only_stream_0_and_its_join_waits) {
  if (on_cuda()) cr_skip("this is about the CPU backend");
  expect_stream_refused((kedge_stream){&last_error}, KEDGE_ERROR_UNSUPPORTED, "stream");
  begin_case("stream 0");
  gate_t *held = gate_closed();
  kedge_view x = INTS("x", KEDGE_PINNED);
  STEP("held", .updates = x, .digit = 1, .gate = held);
  joining_t what = {SUBMIT(PLAN(), .after = &(kedge_stream){0}, .after_count = 1)};
  thread_call_t joiner;
  start_thread_call(&joiner, join, &what);
  expect_unfinished(what.run);
  expect(!joiner.finished);
  gate_open(held);
  must(join_thread_call(&joiner));
  expect_all(x, 1);
  finish(what.run);
}

/* The host clears its memory on the stream, and kedge updates it as a home and as a binding. */
static void expect_hosts_memory_serves(void *memory, kedge_stream stream) {
  kedge_view home = INTS("home", KEDGE_DEVICE(0), .home = memory);
  FOR_RANGE (bound, 2) {
    new_graph();
    kedge_view x = bound ? EXTERNAL("x", KEDGE_DEVICE(0)) : add_again(home);
    FOR_RANGE (i, SIDES) STEP("step", side(i), .updates = x, .digit = i + 1);
    kedge_plan *plan = PLAN();
    kedge_binding given = binding(x, home);
    expect_eq(driver.set_ints(memory, 0, COUNT, stream.handle), 0);
    FOR_RANGE (i, RUNS)
      finish(SUBMIT(plan, .bindings = &given, .binding_count = bound, .after = &stream, .after_count = 1));
    expect_all(home, 123123123);
  }
}

Test(streams, hosts_allocation_serves_as_a_home_and_a_binding) {
  NEED_CUDA();
  int *memory = NULL;
  expect_eq(driver.allocate((void **)&memory, sizeof(int) * 2 * COUNT), 0);
  expect_hosts_memory_serves(memory + COUNT, host_stream(DEFAULT_STREAM));
  expect_eq(driver.free(memory), 0);
}

Test(streams, memory_from_the_hosts_pool_serves_as_a_home_and_a_binding) {
  if (!on_cuda() || ON_DOUBLE) cr_skip("only a real driver has pools");
  int (*take)(void **, size_t, void *stream);
  int (*give_back)(void *, void *stream);
  driver_find("cuMemAllocAsync", &take);
  driver_find("cuMemFreeAsync", &give_back);
  kedge_stream stream = host_stream(NON_BLOCKING_STREAM);
  void *memory = NULL;
  expect_eq(take(&memory, COUNT * sizeof(int), stream.handle), 0);
  expect_hosts_memory_serves(memory, stream);
  expect_eq(give_back(memory, stream.handle), 0);
  host_synchronize(stream);
}
