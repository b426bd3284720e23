/* Several devices: placement, homes on any of them, and moves of only what is missing. */
#include "suite.h"

SUITE_OPENED_BY(devices, fixture_open_devices);

enum { ROW_BYTES = COUNT * sizeof(int) };

Test(devices, value_passes_between_every_pair_both_ways) {
  int count = kedge_device_count(runtime);
  FOR_RANGE (from, count)
    FOR_RANGE (to, count) {
      if (from == to) continue;
      begin_case("from %d to %d", from, to);
      gate_t *first = new_gate(), *second = new_gate();
      kedge_view x = INTS("x", KEDGE_DEVICE(from)), y = INTS("y", KEDGE_DEVICE(to));
      STEP("first", KEDGE_DEVICE(from), .updates = x, .digit = 1, .gate = first);
      STEP("second", KEDGE_DEVICE(to), .reads = x, .writes = y, .digit = 2, .gate = second);
      kedge_plan *plan = PLAN();
      FOR_RANGE (run, RUNS) expect_ordered(plan, first, second);
      expect_all(y, 1112);
      expect_moved_between_devices(plan, ROW_BYTES);
      if (describe_device(from).peers >> to & describe_device(to).peers >> from & 1)
        expect_eq(describe(plan).bytes_between_devices, ROW_BYTES);
    }
}

Test(devices, pitched_home_on_one_device_is_updated_on_the_others) {
  FOR_RANGE (home, DEVICES) {
    begin_case("home on device %d", home);
    kedge_view x = INTS("x", KEDGE_DEVICE(home), .count = 4, .rows = 3, .stride = 7);
    FOR_RANGE (on, DEVICES) STEP("step", KEDGE_DEVICE(on), .updates = area(x, on, 2, on % 2, 2), .digit = on + 1);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      set_all(x, 0);
      run_once(plan);
      expect_ints(x, (int[]){1, 1, 3, 3, 1, 12, 23, 3, 0, 2, 2, 0});
    }
  }
}

Test(devices, copies_pass_each_devices_value_to_the_next) {
  kedge_view values[DEVICES], received[DEVICES];
  FOR_RANGE (i, DEVICES) {
    values[i] = INTS("value", KEDGE_DEVICE(i), .rows = 2, .stride = COUNT + i, .value = 5 * i);
    received[i] = INTS("received", KEDGE_DEVICE(i), .rows = 2);
  }
  FOR_RANGE (i, DEVICES) KEDGE_ADD_COPY(graph, .from = values[i], .to = received[(i + 1) % DEVICES]);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) {
    set_all(values[0], run);
    run_once(plan);
    FOR_RANGE (i, DEVICES) expect_all(received[(i + 1) % DEVICES], i ? 5 * i : run);
  }
  expect_moved_between_devices(plan, DEVICES * 2 * ROW_BYTES);
}

Test(devices, node_at_its_views_home_moves_and_allocates_nothing) {
  FOR_RANGE (placed, 2) {
    begin_case("%s", placed ? "placed" : "unplaced");
    kedge_view homes[DEVICES];
    FOR_RANGE (i, DEVICES) homes[i] = INTS("x", KEDGE_DEVICE(i), .count = 1 << 14);
    FOR_RANGE (digit, 2)
      FOR_RANGE (i, DEVICES) {
        int at = DEVICES - 1 - i;
        STEP("step", placed ? KEDGE_DEVICE(at) : 0, .updates = homes[at], .digit = digit + 1);
      }
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) run_once(plan);
    FOR_EACH (home, homes) expect_all(*home, 121212);
    expect_eq(describe(plan).transfers, 0);
    expect_eq(describe(plan).device_memory, 0);
  }
}

Test(devices, only_the_missing_rectangles_move) {
  kedge_view x = INTS("x", KEDGE_DEVICE(0), .count = 10, .rows = 10);
  kedge_view y = INTS("y", KEDGE_DEVICE(1), .count = 4, .rows = 4);
  STEP("16 elements", KEDGE_DEVICE(1), .reads = area(x, 0, 4, 0, 4));
  STEP("12 more", KEDGE_DEVICE(1), .reads = area(x, 2, 4, 2, 4));
  STEP("none more", KEDGE_DEVICE(1), .reads = area(x, 1, 3, 1, 3));
  STEP("makes 2 stale", KEDGE_DEVICE(0), .writes = area(x, 3, 5, 2, 2), .digit = 7);
  STEP("2 more", KEDGE_DEVICE(1), .reads = area(x, 0, 4, 0, 4), .writes = y);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) {
    set_all(x, run);
    run_once(plan);
    expect_all(kedge_slice(y, 0, 3), 10 * run);
    expect_ints(kedge_slice(y, 3, 1), (int[]){10 * run, 10 * run, 70, 70});
  }
  expect_moved_between_devices(plan, (16 + 12 + 2) * sizeof(int));
}

Test(devices, callback_and_home_share_one_download) {
  kedge_view x = INTS("x", .rows = DEVICES);
  gate_t *reader = new_gate();
  FOR_RANGE (i, DEVICES) STEP("writer", KEDGE_DEVICE(i), .writes = kedge_rows(x, i, 1), .digit = i + 1);
  STEP("reader", KEDGE_HOST, .reads = kedge_rows(x, 1, DEVICES - 1), .gate = reader);
  kedge_plan *plan = PLAN();
  run_once(plan);
  expect_eq(reader->seen, 2);
  FOR_RANGE (i, DEVICES) expect_all(kedge_rows(x, i, 1), i + 1);
  expect_eq(describe(plan).bytes_to_host, DEVICES * ROW_BYTES);
  expect_eq(describe(plan).bytes_to_device + describe(plan).bytes_between_devices, 0);
}

static int note_place(kedge_task *task) {
  *(kedge_place *)task->user = task->place;
  return 0;
}

/* Only an enqueue node is told where it runs. */
static void add_witness(kedge_place *place, kedge_arg arg, double cost_us) {
  KEDGE_ADD_ENQUEUE(graph, .call = note_place, .cpu_call = note_place, .user = place, .args = KEDGE_ARGS(arg),
                    .cost_us = cost_us);
}

Test(devices, unplaced_node_follows_its_data) {
  kedge_place places[DEVICES] = {0};
  FOR_RANGE (i, DEVICES) {
    kedge_view x = SCRATCH("x", .count = 1 << 18);
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(store_int), .grid = {1 << 10}, .block = {1 << 8},
                     .args = KEDGE_ARGS(kedge_write(x), KEDGE_VALUE(i)), .place = KEDGE_DEVICE(DEVICES - 1 - i));
    add_witness(&places[i], kedge_read(x), 0);
  }
  kedge_plan *plan = PLAN();
  run_once(plan);
  FOR_RANGE (i, DEVICES) expect_eq(places[i], KEDGE_DEVICE(DEVICES - 1 - i));
  expect_eq(describe(plan).transfers, 0);
}

Test(devices, independent_heavy_nodes_spread_evenly_and_alike_in_every_plan) {
  NOT_IN_CHECK_MODE(FINDS_THIS_FAULT);
  enum { EACH = 4 };
  int count = kedge_device_count(runtime), load[64] = {0};
  kedge_place *places = repeat(0, count * EACH), *first = repeat(0, count * EACH);
  FOR_RANGE (i, count * EACH) add_witness(&places[i], kedge_write(SCRATCH("x")), 10000);
  run_once(PLAN());
  FOR_RANGE (i, count * EACH) load[(first[i] = places[i]) - KEDGE_DEVICE(0)]++;
  FOR_RANGE (i, count) expect_eq(load[i], EACH);
  run_once(PLAN());
  expect(!memcmp(first, places, count * EACH * sizeof *places));
}

Test(devices, unplaced_stencil_gives_the_same_field) {
  enum { BANDS = 6, STEPS = 4 };
  kedge_view fields[] = {INTS("even", .rows = 2 * BANDS), SCRATCH("odd", .rows = 2 * BANDS)};
  FOR_RANGE (i, STEPS)
    FOR_RANGE (band, BANDS) add_stencil(fields[i % 2], fields[1 - i % 2], 2 * band, 2, 0);
  kedge_plan *plan = PLAN();
  int *expected = ramp(0, 2 * BANDS * COUNT);
  set_ints(fields[0], expected);
  FOR_RANGE (run, RUNS) {
    run_once(plan);
    FOR_RANGE (i, STEPS) expected = stencil_of(expected, COUNT, 2 * BANDS);
    expect_ints(fields[0], expected);
  }
}

Test(devices, work_runs_where_declared_whichever_is_current_in_the_caller) {
  if (!on_cuda()) cr_skip("only CUDA has a current device");
  FOR_RANGE (current, DEVICES) {
    begin_case("device %d is current", current);
    void *context = driver_enter(current), *after = NULL;
    kedge_view x = INTS("x", KEDGE_DEVICE((current + 1) % DEVICES));
    FOR_RANGE (on, DEVICES) STEP("step", KEDGE_DEVICE(on), .updates = x, .digit = on + 1);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) run_once(plan);
    expect_all(x, 123123123);
    expect(!driver.get_context(&after) && after == context);
  }
}
