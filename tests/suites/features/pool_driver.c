/* What the pool asks of the driver: few allocations, no free beside a run, and every spare back when memory is short.
 * Only the driver's double can count calls and refuse them. */
#include "suite.h"

SUITE(pool_driver);

static kedge_status trim_until_told(void *done) {
  while (!__atomic_load_n((bool *)done, __ATOMIC_SEQ_CST)) {
    kedge_runtime_trim(runtime);
    uv_sleep(0);
  }
  return KEDGE_OK;
}

/* Appends 1 and 2 to x, by way of scratch on the device and on the host. */
static void add_round_trip(kedge_view x) {
  kedge_view between = SCRATCH("between");
  STEP("out", KEDGE_DEVICE(0), .reads = x, .writes = between, .digit = 1);
  STEP("back", KEDGE_HOST, .reads = between, .writes = x, .digit = 2);
}

Test(pool_driver, other_threads_may_trim_beside_plans_and_runs) {
  bool done = false;
  thread_call_t trimmers[2];
  kedge_view x = INTS("x");
  add_round_trip(x);
  FOR_EACH (trimmer, trimmers) start_thread_call(trimmer, trim_until_told, &done);
  FOR_RANGE (i, 50) {
    set_all(x, i);
    expect_status(kedge_graph_run(graph, runtime, &last_error), KEDGE_OK);
    expect_all(x, 100 * i + 12);
  }
  __atomic_store_n(&done, true, __ATOMIC_SEQ_CST);
  FOR_EACH (trimmer, trimmers) must(join_thread_call(trimmer));
}

#ifdef KEDGE_TEST_DOUBLE
enum { OUT_OF_MEMORY = 2 };
static const size_t MIB = (size_t)1 << 20;

static void leave_spare(kedge_place place, size_t bytes) {
  void *block = NULL;
  must(kedge_alloc(runtime, place, bytes, &block, &last_error));
  kedge_free(runtime, block);
}

Test(pool_driver, sizes_that_recur_are_allocated_only_in_their_first_round) {
  enum { SIZES = 40, ROUNDS = 20 };
  FOR_RANGE (order, 3) {
    uint64_t settled = 0;
    kedge_runtime_trim(runtime);
    FOR_RANGE (round, ROUNDS) {
      if (round == 1) settled = double_calls("cuMemAlloc");
      FOR_RANGE (i, SIZES) {
        const int ranks[] = {i, SIZES - 1 - i, i * 17 % SIZES};
        leave_spare(KEDGE_DEVICE(0), (size_t)(1 + ranks[order]) * MIB / 2);
      }
    }
    expect_eq(double_calls("cuMemAlloc"), settled);
  }
}

Test(pool_driver, stale_spares_wait_for_the_end_of_a_run) {
  gate_t *held = gate_closed();
  STEP("held", KEDGE_DEVICE(0), .writes = INTS("x", KEDGE_DEVICE(0)), .gate = held);
  kedge_run *run = submit(PLAN());
  await_arrival(held);
  FOR_RANGE (i, 300) leave_spare(KEDGE_DEVICE(0), i ? MIB : 20 * MIB);
  expect_eq(double_calls("cuMemFree"), 0);
  gate_open(held);
  finish(run);
  for (int waited = 0; !double_calls("cuMemFree") && waited < PATIENCE_MS; waited++) uv_sleep(1);
  expect(double_calls("cuMemFree") > 0);
}

/* Leaves a spare that nothing in these tests would use, and makes the driver refuse one call. */
static void run_short_at(const char *call) {
  begin_case("%s", call);
  USE_RUNTIME(.device_count = 1);
  leave_spare(KEDGE_DEVICE(0), MIB);
  double_fail_named_call(call, 1, OUT_OF_MEMORY);
}

static void expect_spare_gone(void) {
  expect(double_failed_call() != NULL);
  expect(kedge_runtime_trim(runtime) < MIB);
}

Test(pool_driver, a_plan_is_made_once_the_spares_are_freed_whichever_call_found_no_memory) {
  static const char *const CALLS[] = {"cuMemAlloc", "cuMemHostAlloc", "cuStreamCreateWithPriority", "cuFuncLoad"};
  FOR_EACH (call, CALLS) {
    run_short_at(*call);
    kedge_view x = INTS("x");
    add_round_trip(x);
    run_once(PLAN());
    expect_all(x, 12);
    expect_spare_gone();
  }
}

Test(pool_driver, so_are_the_staging_buffers) {
  run_short_at("cuMemHostAlloc");
  KEDGE_ADD_COPY(
      graph, .from = INTS("x"),
      .to = KEDGE_ADD_BUFFER(graph, .scratch = true, .type = KEDGE_I32, .count = COUNT, .place = KEDGE_DEVICE(0)));
  run_once(PLAN());
  expect_spare_gone();
}

Test(pool_driver, so_is_a_store) {
  static const char *const CALLS[] = {"cuMemAlloc", "cuStreamCreateWithPriority"};
  FOR_EACH (call, CALLS) {
    run_short_at(*call);
    kedge_store *store = NULL;
    must(kedge_store_create(runtime, KEDGE_DESC(kedge_store_desc, .type = KEDGE_I32, .count = COUNT), &store,
                            &last_error));
    kedge_store_destroy(store);
    expect_spare_gone();
  }
}

Test(pool_driver, so_is_a_cuda_graph_when_preparing_or_after_the_run_that_could_not_build_it) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  FOR_RANGE (prepares, 2) {
    run_short_at("cuGraphInstantiateWithFlags");
    kedge_view x = SCRATCH("x");
    STEP("first", KEDGE_DEVICE(0), .writes = x);
    STEP("second", KEDGE_DEVICE(0), .updates = x);
    kedge_plan *plan = PLAN();
    uint64_t frees = double_calls("cuMemFree");
    if (prepares) must(kedge_plan_prepare(plan, &last_error));
    if (prepares) expect(double_live(DOUBLE_EXEC) > 0);
    FOR_RANGE (run, 2) run_once(plan);
    for (int waited = 0; !plans_are_prepared() && double_calls("cuMemFree") == frees && waited < PATIENCE_MS; waited++)
      uv_sleep(1);
    expect_spare_gone();
  }
}

Test(pool_driver, spares_of_another_device_on_the_same_gpu_count_as_free) {
  USE_RUNTIME(.ordinals = (int[]){0, 0, 1}, .device_count = 3);
  leave_spare(KEDGE_DEVICE(0), MIB);
  FOR_RANGE (device, 3) expect_eq(describe_device(device).free_memory, describe_device(device).memory);
}

/* The first slot would take the spare, which is twice as large as it needs, and leave no room for the second. */
Test(pool_driver, a_plan_fits_in_all_the_memory_that_counts_as_free) {
  USE_RUNTIME(.device_count = 1);
  const size_t slot_bytes = 4 * MIB;
  double_leave_free(0, 2 * slot_bytes);
  leave_spare(KEDGE_DEVICE(0), 2 * slot_bytes);
  KEDGE_ADD_FILL(graph, .to = KEDGE_ADD_BUFFER(graph, .scratch = true, .type = KEDGE_U8, .count = slot_bytes - 4096,
                                               .place = KEDGE_DEVICE(0)));
  run_once(PLAN(.max_in_flight = 2));
}
#endif
