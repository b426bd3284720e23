/* Machines that are not ideal: GPUs that differ or cannot be used, and paths that are slow or broken. Only the driver's
 * double can be such a machine. Its GPUs 0 and 1 reach each other, 1 reaches 2, and 3 has no peer. */
#include "suite.h"

static void open_later(void) {}
SUITE_OPENED_BY(machines, open_later);

enum { ROW_BYTES = COUNT * sizeof(int) };

static kedge_link_info link_of(kedge_place from, kedge_place to) {
  kedge_link_info link = {.struct_size = sizeof link};
  must(kedge_link_describe(runtime, from, to, &link, &last_error));
  return link;
}

/* Passes a value from one device to another in a new graph, and returns the bytes that went directly. */
static size_t pass_value(int from, int to) {
  new_graph();
  kedge_view x = INTS("x", KEDGE_DEVICE(from), .value = 4), y = INTS("y", KEDGE_DEVICE(to));
  STEP("first", KEDGE_DEVICE(from), .updates = x, .digit = 1);
  STEP("second", KEDGE_DEVICE(to), .reads = x, .writes = y, .digit = 2);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) run_once(plan);
  expect_all(y, 41112);
  return describe(plan).bytes_between_devices;
}

/* On every backend ---------------------------------------------------------------------------------------------------
 */

Test(machines, pageable_memory_costs_more_than_pinned_and_bad_places_are_refused) {
  fixture_open();
  kedge_link_info pinned = link_of(KEDGE_PINNED, KEDGE_DEVICE(0)), pageable = link_of(KEDGE_HOST, KEDGE_DEVICE(0));
  expect(pageable.latency_us > pinned.latency_us && pageable.bytes_per_us < pinned.bytes_per_us &&
         pageable.bytes_per_us > 0);
  expect_status(kedge_link_describe(runtime, 0, KEDGE_HOST, &pinned, &last_error), KEDGE_ERROR_INVALID);
  expect_status(kedge_link_describe(runtime, KEDGE_HOST, KEDGE_DEVICE(63), &pinned, &last_error), KEDGE_ERROR_INVALID);
  expect_mention("no device 63");
  expect_status(kedge_link_describe(runtime, KEDGE_HOST, KEDGE_HOST, NULL, &last_error), KEDGE_ERROR_INVALID);
  expect_status(kedge_link_describe(NULL, KEDGE_HOST, KEDGE_HOST, &pinned, &last_error), KEDGE_ERROR_INVALID);
}

Test(machines, prediction_follows_the_costs_and_refuses_a_loop) {
  NOT_IN_CHECK_MODE(ADDS_OPERATIONS);
  fixture_open_devices();
  double microseconds = 0;
  FOR_RANGE (i, 3) STEP("step", KEDGE_DEVICE(i / 2), .writes = SCRATCH("x"), .cost_us = 1000, .unmodified = true);
  must(kedge_plan_predict(PLAN(), &microseconds, &last_error));
  expect_eq((int)microseconds, 2000);

  KEDGE_BEGIN_LOOP(graph, .count = 2);
  STEP("step", .updates = INTS("y"));
  kedge_end(graph);
  expect_status(kedge_plan_predict(PLAN(), &microseconds, &last_error), KEDGE_ERROR_UNSUPPORTED);
  expect_status(kedge_plan_predict(NULL, &microseconds, &last_error), KEDGE_ERROR_INVALID);
}

Test(machines, without_peers_every_copy_goes_through_the_host) {
  setenv("KEDGE_PEERS", "0", 1);
  fixture_open_devices();
  expect_eq(describe_device(0).peers, 0);
  expect(link_of(KEDGE_DEVICE(0), KEDGE_DEVICE(1)).through_host);
  expect_eq(pass_value(0, 1), 0);

  setenv("KEDGE_PEERS", "on", 1);
  USE_RUNTIME(.ordinals = (int[]){0, 0}, .device_count = 2);
  expect_eq(pass_value(0, 1), ROW_BYTES);
  USE_RUNTIME(.ordinals = (int[]){0, 0}, .device_count = 2, .no_peers = true);
  expect_eq(pass_value(0, 1), 0);

  setenv("KEDGE_PEERS", "/opt/peers", 1);
  kedge_runtime *refused = NULL;
  expect_status(kedge_runtime_open(NULL, &refused, &last_error), KEDGE_ERROR_INVALID);
  expect_mention("KEDGE_PEERS");
}

/* Homes that peer access does not cover ------------------------------------------------------------------------------
 */

enum { CHUNK = 2 << 20, ON_DEVICE = 1, FULL_ACCESS = 3 };

static void free_on_device(void *memory) { driver.free(memory); }

static void *take_from_pool(int device) {
  int (*take)(void **, size_t, void *stream);
  void *memory = NULL;
  driver_enter(device);
  driver_find("cuMemAllocAsync", &take);
  if (take(&memory, ROW_BYTES, NULL) || driver.synchronize()) give_up("no pool");
  defer(free_on_device, memory);
  return memory;
}

static void unmap_chunk(void *chunk) {
  int (*unmap)(void *, size_t);
  driver_find("cuMemUnmap", &unmap);
  unmap(chunk, CHUNK);
}

/* Returns a row that straddles two mappings. The arrays are the driver's CUmemAllocationProp and CUmemAccessDesc. */
static void *map_virtual(int device) {
  int (*reserve)(char **, size_t, size_t alignment, void *hint, uint64_t flags);
  int (*create)(uint64_t * handle, size_t, const void *properties, uint64_t flags);
  int (*release)(uint64_t handle);
  int (*map)(void *, size_t, size_t offset, uint64_t handle, uint64_t flags);
  int (*set_access)(void *, size_t, const void *access, size_t count);
  driver_enter(device);
  driver_find("cuMemAddressReserve", &reserve);
  driver_find("cuMemCreate", &create);
  driver_find("cuMemRelease", &release);
  driver_find("cuMemMap", &map);
  driver_find("cuMemSetAccess", &set_access);
  const int ordinal = describe_device(device).ordinal;
  _Alignas(8) const int properties[8] = {1, 0, ON_DEVICE, ordinal};
  char *chunks = NULL;
  if (reserve(&chunks, (size_t)2 * CHUNK, 0, NULL, 0)) give_up("no addresses");
  FOR_RANGE (i, 2) {
    char *chunk = chunks + (size_t)i * CHUNK;
    uint64_t handle;
    if (create(&handle, CHUNK, properties, 0) || map(chunk, CHUNK, 0, handle, 0) || release(handle) ||
        set_access(chunk, CHUNK, (const int[]){ON_DEVICE, ordinal, FULL_ACCESS}, 1))
      give_up("no virtual memory");
    defer(unmap_chunk, chunk);
  }
  return chunks + CHUNK - 256;
}

Test(machines, pool_and_virtual_homes_replay_across_devices) {
  fixture_open_devices();
  NEED_CUDA();
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  FOR_RANGE (is_virtual, 2) {
    begin_case("%s", is_virtual ? "virtual" : "pool");
    kedge_view x = INTS("x", KEDGE_DEVICE(0), .home = is_virtual ? map_virtual(0) : take_from_pool(0));
    set_all(x, 4);
    STEP("there", KEDGE_DEVICE(1), .updates = x, .digit = 1);
    STEP("here", KEDGE_DEVICE(0), .updates = x, .digit = 2);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) run_once(plan);
    expect_all(x, 4121212);
    expect_eq(describe(plan).segments_streamed, first_runs_streamed() * describe(plan).segments);
  }
}

#ifdef KEDGE_TEST_DOUBLE

static void open_gpus(int count) {
  USE_RUNTIME(.device_count = count, .workers = WORKERS);
  new_graph();
}

/* The cost model --------------------------------------------------------------------------------------------------- */

Test(machines, links_and_speeds_follow_what_the_driver_reports) {
  double_set_path(1, 2, DOUBLE_PCIE);
  double_set_gpu(3, (double_gpu_t){.slowdown = 4});
  USE_RUNTIME(.ordinals = (int[]){0, 1, 2, 3, 3}, .device_count = 5);
  const double host_rate = link_of(KEDGE_PINNED, KEDGE_DEVICE(1)).bytes_per_us;
  expect(link_of(KEDGE_DEVICE(0), KEDGE_DEVICE(1)).bytes_per_us > 2 * host_rate);
  expect(link_of(KEDGE_DEVICE(1), KEDGE_DEVICE(2)).bytes_per_us == host_rate);
  expect(link_of(KEDGE_DEVICE(2), KEDGE_DEVICE(1)).bytes_per_us == host_rate);
  const kedge_link_info indirect = link_of(KEDGE_DEVICE(0), KEDGE_DEVICE(3));
  expect(indirect.through_host && indirect.bytes_per_us == host_rate / 2);
  expect(link_of(KEDGE_DEVICE(3), KEDGE_DEVICE(4)).latency_us > 100);
  expect(describe_device(2).speed == 1 && describe_device(3).speed == 0.25);
}

Test(machines, one_gpu_is_asked_nothing_about_links_and_opening_launches_nothing) {
  FOR_RANGE (i, 2) {
    USE_RUNTIME(.ordinals = (int[]){1, i + 1}, .device_count = i + 1);
    expect_eq(double_calls("cuDeviceCanAccessPeer") > 0, i);
    expect_eq(double_calls("cuCtxEnablePeerAccess") + double_calls("cuMemAlloc") + double_calls("cuMemGetInfo") +
                  double_live(DOUBLE_STREAM),
              0);
  }
}

Test(machines, a_copy_comes_over_the_faster_of_two_paths) {
  FOR_RANGE (slow_to_0, 2) {
    begin_case("PCIe to device %d", slow_to_0 ? 0 : 2);
    double_set_path(1, 0, slow_to_0 ? DOUBLE_PCIE : DOUBLE_NVLINK);
    double_set_path(1, 2, slow_to_0 ? DOUBLE_NVLINK : DOUBLE_PCIE);
    open_gpus(3);
    kedge_view x = INTS("x", KEDGE_PINNED);
    FOR_RANGE (i, 3) STEP("read", KEDGE_DEVICE(2 * i % 3), .reads = x);
    run_once(PLAN());
    expect_eq(double_has_peer_access(1, 2), slow_to_0);
    expect_eq(double_has_peer_access(1, 0), !slow_to_0);
  }
}

static int count_place(kedge_task *task) {
  __atomic_fetch_add((int *)task->user + (task->place - KEDGE_DEVICE(0)), 1, __ATOMIC_SEQ_CST);
  return 0;
}

Test(machines, a_slow_gpu_gets_less_work_in_plans_live_graphs_and_stores) {
  double_set_gpu(0, (double_gpu_t){.slowdown = 4});
  open_gpus(2);
  FOR_RANGE (is_live, 2) {
    begin_case("live: %d", is_live);
    int nodes_on[2] = {0};
    if (is_live) OPEN_LIVE();
    FOR_RANGE (i, 20) KEDGE_ADD_ENQUEUE(graph, .call = count_place, .user = nodes_on, .cost_us = 1e4);
    if (is_live) end_live(KEDGE_OK);
    else run_once(PLAN());
    expect_eq(nodes_on[0], 4);
    expect_eq(nodes_on[1], 16);
  }
  size_t first, count;
  kedge_store_shard(make_store(KEDGE_DESC(kedge_store_desc, .type = KEDGE_I32, .count = 1001)), KEDGE_DEVICE(1), &first,
                    &count);
  expect(first == 201 && count == 800);
}

/* Kernels that not every GPU can run ---------------------------------------------------------------------------------
 */

typedef struct {
  const char *name;
  double_gpu_t gpu;
  kedge_status refusal;
  unsigned grid, cluster;
  bool cooperative;
} weakness_t;

static const weakness_t WEAKNESSES[] = {
    {"no code", {.has_no_code_for = "add_int"}, KEDGE_ERROR_UNSUPPORTED, 1},
    {"small blocks", {.max_threads = 128}, KEDGE_ERROR_LIMIT, 1},
    {"no clusters", {.lacks_clusters = true}, KEDGE_ERROR_UNSUPPORTED, 2, .cluster = 2},
    {"holds too few blocks", {.multiprocessors = 7}, KEDGE_ERROR_LIMIT, 64, .cooperative = true}};

enum { BLOCK = 256 };

static void add_demanding(const weakness_t *weakness, kedge_view x, kedge_place place) {
  KEDGE_ADD_KERNEL(graph, .name = "demanding", .kernel = KERNEL(add_int), .grid = {weakness->grid}, .block = {BLOCK},
                   .cluster = {weakness->cluster}, .cooperative = weakness->cooperative,
                   .args = KEDGE_ARGS(kedge_update(x), KEDGE_VALUE(1)), .place = place, .cost_us = 1000);
}

Test(machines, a_gpu_that_cannot_run_a_node_only_does_not_get_it) {
  FOR_EACH (weakness, WEAKNESSES)
    FOR_RANGE (weak, 2) {
      begin_case("GPU %d: %s", weak, weakness->name);
      double_set_gpu(weak, weakness->gpu);
      double_set_gpu(!weak, (double_gpu_t){0});
      open_gpus(2);
      /* The data lies on the weak GPU, which would draw the nodes. */
      kedge_view x = INTS("x", KEDGE_DEVICE(weak), .count = (size_t)weakness->grid * BLOCK);
      KEDGE_BEGIN_LOOP(graph, .count = 2);
      add_demanding(weakness, x, 0);
      kedge_end(graph);
      add_demanding(weakness, x, 0);
      kedge_plan *plan = PLAN();
      FOR_RANGE (run, RUNS) run_once(plan);
      expect_all(x, 3 * RUNS);

      OPEN_LIVE();
      kedge_view live_x = add_again(x);
      FOR_RANGE (i, 2) add_demanding(weakness, live_x, 0);
      STEP("any kernel", KEDGE_DEVICE(weak), .updates = live_x, .digit = 7);
      end_live(KEDGE_OK);
      expect_all(x, 10 * (3 * RUNS + 2) + 7);

      new_graph();
      add_demanding(weakness, add_again(x), KEDGE_DEVICE(weak));
      expect_refusal(weakness->refusal, "demanding", NULL);
      expect_mention(weak ? "device 1" : "device 0");
    }
}

Test(machines, a_node_that_no_gpu_can_run_is_refused) {
  FOR_EACH (weakness, WEAKNESSES) {
    begin_case("%s", weakness->name);
    FOR_RANGE (i, 2) double_set_gpu(i, weakness->gpu);
    open_gpus(2);
    add_demanding(weakness, INTS("x", .count = (size_t)weakness->grid * BLOCK), 0);
    expect_refusal(weakness->refusal, "demanding", NULL);
  }
}

/* GPUs that cannot be used -------------------------------------------------------------------------------------------
 */

static void expect_open_refused(const kedge_runtime_desc *desc, const char *why) {
  kedge_runtime *refused = NULL;
  expect(kedge_runtime_open(desc, &refused, &last_error) && !refused);
  expect_mention(why);
}

Test(machines, an_unusable_gpu_is_left_out_and_is_named_if_asked_for) {
  static const char *const REASONS[] = {"GPU 0 is prohibited", "GPU 1 is exclusive", "GPU 2 is full"};
  double_set_gpu(0, (double_gpu_t){.is_prohibited = true});
  double_set_gpu(1, (double_gpu_t){.is_taken = true});
  double_leave_free(2, 0);
  fixture_open();
  expect(kedge_device_count(runtime) == 1 && describe_device(0).ordinal == 3);
  kedge_view x = INTS("x");
  STEP("step", .updates = x, .digit = 1);
  run_once(PLAN());
  expect_all(x, 1);
  FOR_RANGE (ordinal, 3) {
    expect(strstr(describe_device(0).note, REASONS[ordinal]));
    expect_open_refused(KEDGE_DESC(kedge_runtime_desc, .ordinals = (int[]){3, ordinal}, .device_count = 2),
                        REASONS[ordinal]);
  }
  expect_open_refused(KEDGE_DESC(kedge_runtime_desc, .device_count = 2), REASONS[0]);
  USE_RUNTIME(.only_device = KEDGE_DEVICE(2));
  expect_eq(describe_device(0).ordinal, 3);

  /* It is an error, and no quiet change to the CPU backend. */
  unsetenv("KEDGE_BACKEND");
  double_set_gpu(3, (double_gpu_t){.is_taken = true});
  expect_open_refused(NULL, REASONS[0]);
}

Test(machines, a_nearly_full_gpu_is_left_out_unless_this_process_uses_it) {
  double_leave_free(1, 16 << 20);
  fixture_open();
  expect(kedge_device_count(runtime) == 3 && describe_device(1).ordinal == 2);
  USE_RUNTIME(.ordinals = (int[]){1}, .device_count = 1);
  fixture_open();
  expect_eq(kedge_device_count(runtime), 4);
}

/* Paths --------------------------------------------------------------------------------------------------------------
 */

Test(machines, peer_access_is_enabled_and_checked_once_for_pairs_that_copy) {
  fixture_open();
  FOR_RANGE (i, 4) STEP("alone", KEDGE_DEVICE(i), .updates = INTS("x"));
  run_once(PLAN());
  expect_eq(double_calls("cuCtxEnablePeerAccess"), 0);
  expect_eq(pass_value(1, 2), ROW_BYTES);
  expect(double_has_peer_access(1, 2) && !double_has_peer_access(0, 1) && !double_has_peer_access(1, 0));

  const uint64_t copies = double_calls("cuMemcpyPeerAsync");
  PLAN();
  expect_eq(double_calls("cuMemcpyPeerAsync"), copies);
  expect_eq(double_calls("cuCtxEnablePeerAccess"), 1);
}

static void use_path_in_live_graph(void) {
  kedge_view home = SPARE(.value = 4);
  OPEN_LIVE();
  kedge_view x = add_again(home);
  FOR_RANGE (i, 4) STEP("step", KEDGE_DEVICE(i % 2), .updates = x, .digit = i + 1);
  end_live(KEDGE_OK);
  expect_all(home, 41234);
}

static void use_path_in_loop(void) {
  kedge_view x = INTS("x", .value = 4);
  KEDGE_BEGIN_LOOP(graph, .count = 2);
  FOR_RANGE (i, 2) STEP("step", KEDGE_DEVICE(i), .updates = x, .digit = i + 1);
  kedge_end(graph);
  run_once(PLAN());
  expect_all(x, 41212);
}

static void use_path_for_constant(void) {
  kedge_view y = INTS("y");
  STEP("step", KEDGE_DEVICE(1), .reads = INTS("x", KEDGE_DEVICE(0), .value = 4, .constant = true), .writes = y,
       .digit = 1);
  run_once(PLAN());
  expect_all(y, 41);
}

static void use_path_in_plan(void) { pass_value(0, 1); }

Test(machines, a_path_that_fails_in_any_way_is_replaced_by_the_host) {
  static void (*const USES[])(void) = {use_path_in_plan, use_path_in_live_graph, use_path_in_loop,
                                       use_path_for_constant};
  enum { WORKS, DROPS, TOO_MANY, ENABLE_FAILS, COPY_FAILS, FAULTS, UNKNOWN_ERROR = 999 };
  FOR_RANGE (fault, FAULTS)
    FOR_RANGE (use, LENGTH(USES)) {
      begin_case("fault %d, use %d", fault, use);
      double_set_path(0, 1,
                      fault == DROPS      ? DOUBLE_DROPS_COPIES
                      : fault == TOO_MANY ? DOUBLE_TOO_MANY_PEERS
                                          : DOUBLE_NVLINK);
      open_gpus(2);
      if (fault >= ENABLE_FAILS)
        double_fail_named_call(fault == COPY_FAILS ? "cuMemcpyPeerAsync" : "cuCtxEnablePeerAccess", 2, UNKNOWN_ERROR);
      USES[use]();
      expect_eq(describe_device(0).peers, fault == WORKS ? 2 : 0);
      expect_eq(link_of(KEDGE_DEVICE(1), KEDGE_DEVICE(0)).through_host, fault != WORKS);
      expect_eq(pass_value(1, 0), fault == WORKS ? ROW_BYTES : 0);
    }
}

/* Managed memory -----------------------------------------------------------------------------------------------------
 */

Test(machines, managed_home_is_refused_where_the_host_may_not_touch_it) {
  FOR_RANGE (locks, 2) {
    begin_case("locks: %d", locks);
    double_set_gpu(1, (double_gpu_t){.locks_managed_memory = locks});
    open_gpus(2);
    int (*allocate_managed)(int **, size_t, unsigned attach), *managed = NULL;
    driver_enter(0);
    driver_find("cuMemAllocManaged", &allocate_managed);
    if (allocate_managed(&managed, ROW_BYTES, 1)) give_up("no managed memory");
    defer(free_on_device, managed);
    memset(managed, 0, ROW_BYTES);
    const kedge_status expected = locks ? KEDGE_ERROR_INVALID : KEDGE_OK;

    STEP("step", .updates = INTS("shared", .home = managed), .digit = 1);
    expect_status(kedge_graph_run(graph, runtime, &last_error), expected);
    if (locks) {
      expect_named("shared");
      expect_mention("managed memory");
    }

    new_graph();
    const kedge_binding bound = {EXTERNAL("shared"), managed, ROW_BYTES};
    STEP("step", .updates = bound.buffer, .digit = 2);
    kedge_run *run = NULL;
    expect_status(kedge_plan_submit(PLAN(), KEDGE_DESC(kedge_run_desc, .bindings = &bound, .binding_count = 1), &run,
                                    &last_error),
                  expected);
    if (run) finish(run);
    kedge_run_release(run);

    OPEN_LIVE();
    STEP("step", .updates = INTS("shared", .home = managed), .digit = 3);
    end_live(expected);
    expect_eq(*managed, locks ? 0 : 123);
  }
}

#endif
