/* Failure: a home ends with the last value that a node which ran wrote to it, even if a later writer is skipped or
 * cancelled. In each graph, a callback called the valve follows the first writers, and the later writers follow it. */
#include "suite.h"

SUITE_OPENED_BY(results, fixture_open_devices);

enum { CODE = 42, INITIAL = 9 };

typedef enum { GOES_ON, SKIPS, FAILS, CANCELS } ending_t;

/* Each way of stopping comes on streams and after a replay, and sound runs lie between them. */
static const ending_t ENDINGS[] = {CANCELS, GOES_ON, GOES_ON, SKIPS, FAILS, CANCELS, GOES_ON};

static kedge_node add_valve(gate_t *gate, kedge_nodes after) {
  return STEP("valve", KEDGE_HOST, .gate = gate, .after = after);
}

/* A cancel comes while the valve is held at its gate, and so after the first writers and before the later ones. */
static kedge_run *run_with_ending(kedge_plan *plan, gate_t *valve, ending_t ending) {
  static const int RESULTS[] = {[GOES_ON] = 0, [SKIPS] = KEDGE_SKIP, [FAILS] = CODE, [CANCELS] = 0};
  static const kedge_status STATUSES[] = {
      [GOES_ON] = KEDGE_OK, [SKIPS] = KEDGE_OK, [FAILS] = KEDGE_ERROR_CALLBACK, [CANCELS] = KEDGE_ERROR_CANCELLED};
  valve->result = RESULTS[ending];
  gate_close(valve);
  kedge_run *run = submit(plan);
  await_arrival(valve);
  if (ending == CANCELS) kedge_run_cancel(run);
  gate_open(valve);
  expect_end(run, STATUSES[ending]);
  return run;
}

/* Runs the plan with each ending, and compares the home with one of the two sets of values. */
static void expect_results(kedge_plan *plan, gate_t *valve, kedge_view home, const int *stopped, const int *complete) {
  FOR_EACH (ending, ENDINGS) {
    set_all(home, INITIAL);
    run_with_ending(plan, valve, *ending);
    expect_ints(home, *ending == GOES_ON ? complete : stopped);
  }
}

typedef enum { BY_UPDATE, BY_WRITE, BY_SUM, BY_FILL, BY_COPY, BY_SPLIT_COPY, WRITER_KINDS } writer_kind_t;

/* Adds a node that writes `x` after the valve. Returns what it makes of the value 91. */
static int add_later_writer(writer_kind_t kind, kedge_place on, kedge_view x, kedge_node valve) {
  const kedge_nodes after = KEDGE_NODES(valve);
  if (kind == BY_UPDATE) {
    STEP("later", on, .updates = x, .digit = 2, .after = after);
    return 912;
  }
  if (kind == BY_SUM) {
    STEP("later", on, .sums = x, .digit = 2, .after = after);
    return 93;
  }
  if (kind == BY_WRITE) STEP("later", on, .writes = x, .digit = 2, .after = after);
  if (kind == BY_FILL) KEDGE_ADD_FILL(graph, .to = x, .value = KEDGE_VALUE(2), .after = after);
  if (kind == BY_COPY || kind == BY_SPLIT_COPY) {
    kedge_view source = INTS("source", .value = 2);
    if (kind == BY_SPLIT_COPY) STEP("moves half", KEDGE_DEVICE(1), .writes = kedge_slice(source, 0, 50), .digit = 2);
    KEDGE_ADD_COPY(graph, .from = source, .to = x, .after = after);
  }
  return 2;
}

static void expect_first_result_to_survive(writer_kind_t kind) {
  FOR_RANGE (home, HOMES)
    FOR_RANGE (i, SIDE_PAIRS) {
      begin_case("writer of kind %d, home %d, sides %d and %d", kind, home, i / SIDES, i % SIDES);
      gate_t *gate = new_gate();
      kedge_view x = INTS("x", home_place(home));
      kedge_node first = STEP("first", side(i / SIDES), .updates = x, .digit = 1);
      int complete = add_later_writer(kind, side(i % SIDES), x, add_valve(gate, KEDGE_NODES(first)));
      /* This draws a fill or a copy to its side, and has a transfer of its own that is skipped. */
      STEP("reader", side(i % SIDES), .reads = x);
      expect_results(PLAN(), gate, x, repeat(91, COUNT), repeat(complete, COUNT));
    }
}

Test(results, survive_every_kind_of_later_writer_on_every_side_and_home) {
  FOR_RANGE (kind, WRITER_KINDS) expect_first_result_to_survive(kind);
}

Test(results, survive_in_check_mode) {
  USE_RUNTIME(.ordinals = (int[DEVICES]){0}, .device_count = DEVICES, .workers = WORKERS, .check = true);
  expect_first_result_to_survive(BY_WRITE);
}

/* On the driver's double, the devices are linked both ways, one way, or not at all. */
Test(results, survive_a_chain_of_skipped_writers_over_any_two_devices) {
  int devices = kedge_device_count(runtime) < 4 ? kedge_device_count(runtime) : 4;
  FOR_RANGE (i, devices * devices) {
    kedge_place one = KEDGE_DEVICE(i / devices), other = KEDGE_DEVICE(i % devices);
    begin_case("devices %d and %d", i / devices, i % devices);
    gate_t *gate = new_gate();
    kedge_view x = INTS("x", home_place(i % HOMES), .rows = 3, .stride = COUNT + 5);
    kedge_node first = STEP("first", one, .updates = x, .digit = 1), valve = add_valve(gate, KEDGE_NODES(first));
    STEP("overwrites", other, .writes = x, .digit = 2, .after = KEDGE_NODES(valve));
    STEP("updates", one, .updates = x, .digit = 3);
    STEP("overwrites again", other, .writes = x, .digit = 4, .after = KEDGE_NODES(valve));
    STEP("updates again", KEDGE_HOST, .updates = x, .digit = 5);
    kedge_plan *plan = PLAN();
    if (i % 2) must(kedge_plan_prepare(plan, &last_error));
    expect_results(plan, gate, x, repeat(91, 3 * (size_t)COUNT), repeat(45, 3 * (size_t)COUNT));
  }
}

/* The later writer's replica has bytes that no node wrote, and a cancel may skip their upload. */
Test(results, only_bytes_that_a_node_wrote_come_home_from_overlapping_views) {
  enum { SIDE = 6 };
  FOR_RANGE (updates, 2)
    FOR_RANGE (i, SIDE_PAIRS) {
      place_pair_t on = begin_sides(i);
      gate_t *gate = new_gate();
      kedge_view x = INTS("x", home_place(i % HOMES), .count = SIDE, .rows = SIDE, .stride = SIDE + 1);
      kedge_node corner = STEP("corner", on.first, .writes = area(x, 0, 3, 0, 3), .digit = 1);
      kedge_node column = STEP("column", KEDGE_DEVICE(1), .updates = area(x, 4, 1, 0, SIDE), .digit = 3);
      kedge_node valve = add_valve(gate, KEDGE_NODES(corner, column));
      step_t later = {"later", on.second, .digit = 2, .after = KEDGE_NODES(valve)};
      *(updates ? &later.updates : &later.writes) = area(x, 2, 4, 1, 4);
      add_step(later);

      int stopped[SIDE * SIDE], complete[SIDE * SIDE];
      FOR_RANGE (cell, SIDE * SIDE) {
        int across = cell % SIDE, down = cell / SIDE;
        stopped[cell] = across == 4 ? 93 : INITIAL;
        if (across < 3 && down < 3) stopped[cell] = 1;
        complete[cell] = stopped[cell];
        if (across >= 2 && down >= 1 && down < 5) complete[cell] = append_digit(updates ? stopped[cell] : 0, 2);
      }
      expect_results(PLAN(), gate, x, stopped, complete);
    }
}

Test(results, an_overwriter_that_runs_wins_and_its_readers_run_although_the_first_writer_is_skipped) {
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    kedge_view x = INTS("x", home_place(i % HOMES)), y = INTS("y");
    STEP("first", on.first, .updates = x, .digit = 1);
    kedge_node valve = add_valve(gate_returning(KEDGE_SKIP), (kedge_nodes){0});
    STEP("skipped", on.first, .updates = x, .digit = 2, .after = KEDGE_NODES(valve));
    STEP("overwrites", on.second, .writes = x, .digit = 3);
    STEP("reader", on.first, .reads = x, .writes = y, .digit = 4);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      set_all(y, INITIAL);
      run_once(plan);
      expect_all(x, 3);
      expect_all(y, 34);
    }
  }
}

Test(results, survive_although_later_work_reuses_device_memory) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    gate_t *gate = new_gate();
    kedge_view x = INTS("x", KEDGE_PINNED), litter = SCRATCH("litter");
    kedge_node first = STEP("first", KEDGE_DEVICE(0), .updates = x, .digit = 1);
    kedge_node litters = STEP("litters", KEDGE_DEVICE(0), .writes = litter, .digit = 7, .after = KEDGE_NODES(first));
    STEP("later", on, .writes = x, .digit = 2, .after = KEDGE_NODES(add_valve(gate, KEDGE_NODES(litters))));
    expect_results(PLAN(), gate, x, repeat(91, COUNT), repeat(2, COUNT));
  }
}

static int skip_odd_runs(kedge_task *task) { return task->run_index % 2 ? KEDGE_SKIP : 0; }

Test(results, each_run_in_flight_starts_from_what_the_last_one_rescued_and_fills_its_own_binding) {
  enum { IN_FLIGHT = 3, RUN_COUNT = 6 };
  FOR_RANGE (i, HOMES) {
    kedge_place at = begin_home(i);
    kedge_view x = INTS("x", at), out = EXTERNAL("out", at), bound[RUN_COUNT];
    STEP("first", KEDGE_DEVICE(0), .updates = x, .digit = 1);
    STEP("first out", KEDGE_DEVICE(0), .reads = x, .writes = out, .digit = 3);
    kedge_node valve = KEDGE_ADD_CALLBACK(graph, .call = skip_odd_runs);
    STEP("later", KEDGE_DEVICE(1), .updates = x, .digit = 2, .after = KEDGE_NODES(valve));
    STEP("later out", KEDGE_DEVICE(1), .writes = out, .digit = 4, .after = KEDGE_NODES(valve));
    kedge_plan *plan = PLAN(.max_in_flight = IN_FLIGHT);
    kedge_run *runs[RUN_COUNT];
    FOR_RANGE (run, RUN_COUNT) bound[run] = SPARE(.at = at);
    FOR_RANGE (run, RUN_COUNT)
      runs[run] = SUBMIT(plan, .bindings = (kedge_binding[]){binding(out, bound[run])}, .binding_count = 1);
    int value = 0;
    FOR_RANGE (run, RUN_COUNT) {
      finish(runs[run]);
      value = append_digit(value, 1);
      expect_all(bound[run], run % 2 ? append_digit(value, 3) : 4);
      if (run % 2 == 0) value = append_digit(value, 2);
    }
    expect_all(x, value);
  }
}

static void destroy_store(void *store) { kedge_store_destroy(store); }

/* A reader on each device then sees that device's own rows and its halo, or its whole copy. */
Test(results, reach_every_halo_and_every_copy_of_a_store) {
  enum { ROWS = 2 * DEVICES, ALL_DEVICES = (1 << DEVICES) - 1 };
  FOR_RANGE (replicated, 2)
    FOR_RANGE (i, SIDE_PAIRS) {
      begin_case("%s, sides %d and %d", replicated ? "replicated" : "with halos", i / SIDES, i % SIDES);
      kedge_store *store = NULL;
      const kedge_store_desc desc = {.type = KEDGE_I32,
                                     .count = COUNT,
                                     .rows = ROWS,
                                     .devices = ALL_DEVICES,
                                     .halo = !replicated,
                                     .replicated = replicated};
      must(kedge_store_create(runtime, &desc, &store, &last_error));
      defer(destroy_store, store);
      gate_t *gate = new_gate();
      kedge_view all = kedge_add_store(graph, store), seen[DEVICES];
      kedge_node first = STEP("first", side(i / SIDES), .writes = all, .digit = 1);
      STEP("later", side(i % SIDES), .writes = all, .digit = 2,
           .after = KEDGE_NODES(add_valve(gate, KEDGE_NODES(first))));
      kedge_plan *writers = PLAN();

      new_graph();
      all = kedge_add_store(graph, store);
      FOR_RANGE (device, DEVICES) {
        size_t top = device ? 2 * device - 1 : 0, rows = device == 1 ? 4 : 3;
        seen[device] = INTS("seen", .rows = rows);
        STEP("reader", KEDGE_DEVICE(device), .reads = kedge_rows(all, top, rows), .writes = seen[device]);
      }
      kedge_plan *readers = PLAN();
      FOR_EACH (ending, ENDINGS) {
        run_with_ending(writers, gate, *ending);
        run_once(readers);
        FOR_RANGE (device, DEVICES) expect_all(seen[device], *ending == GOES_ON ? 20 : 10);
      }
    }
}

Test(results, of_many_writers_survive_a_long_chain_of_skipped_updates) {
  enum { WRITERS = 2000, CHAIN = 20000 };
  gate_t *gate = gate_returning(KEDGE_SKIP);
  kedge_view x = INTS("x", .count = WRITERS), last = kedge_slice(x, WRITERS - 1, 1);
  FOR_RANGE (i, WRITERS) STEP("writer", KEDGE_DEVICE(i % 2), .writes = kedge_slice(x, i, 1), .digit = i);
  STEP("all", KEDGE_DEVICE(2), .writes = x, .after = KEDGE_NODES(add_valve(gate, (kedge_nodes){0})));
  FOR_RANGE (i, CHAIN) STEP("link", KEDGE_DEVICE(2), .updates = last);
  run_once(PLAN());
  expect_ints(x, ramp(0, WRITERS));
}

static int skip_always(kedge_task *task) {
  (void)task;
  return KEDGE_SKIP;
}

/* Submits a run whose write-back of `x` is skipped, and gets its turn only once another plan has the only worker. */
static kedge_run *submit_with_rescue_behind(gate_t *busy, kedge_view x) {
  gate_t *held = gate_closed();
  kedge_node valve = KEDGE_ADD_CALLBACK(graph, .call = skip_always);
  STEP("first", KEDGE_DEVICE(0), .writes = x, .digit = 1, .gate = held);
  STEP("later", KEDGE_DEVICE(0), .updates = x, .after = KEDGE_NODES(valve));
  kedge_plan *plan = PLAN();
  new_graph();
  STEP("busy", KEDGE_HOST, .gate = busy);
  kedge_plan *hog = PLAN();

  kedge_run *run = submit(plan);
  while (kedge_run_outcome(run, valve) == KEDGE_NODE_UNKNOWN) expect_unfinished(run);
  submit(hog);
  await_arrival(busy);
  gate_open(held);
  expect_unfinished(run);
  return run;
}

Test(results, a_cancel_does_not_drop_a_rescue_that_waits_for_a_worker) {
  USE_RUNTIME(.workers = 1);
  gate_t *busy = gate_closed();
  kedge_view x = INTS("x");
  kedge_run *run = submit_with_rescue_behind(busy, x);
  kedge_run_cancel(run);
  expect_unfinished(run);
  gate_open(busy);
  expect_end(run, KEDGE_ERROR_CANCELLED);
  expect_all(x, 1);
}

Test(results, a_device_fault_ends_a_run_whose_rescue_waits_for_a_worker) {
  NOT_IN_CHECK_MODE(NEEDS_WORKERS);
  NEED_DEVICE_FAULTS();
  USE_RUNTIME(.workers = 1);
  static gate_t busy = {.closed = true}; /* A fault takes pinned memory with it. */
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(fault), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(KEDGE_VALUE((int *)NULL)));
  kedge_plan *faulty = PLAN();
  new_graph();
  kedge_run *run = submit_with_rescue_behind(&busy, INTS("x"));
  expect_end(submit(faulty), KEDGE_ERROR_DEVICE_LOST);
  expect_end(run, KEDGE_ERROR_DEVICE_LOST);
  expect(!busy.gave_up);
  gate_open(&busy);
}

Test(results, a_run_without_skips_copies_no_old_value) {
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    kedge_view x = INTS("x", KEDGE_PINNED);
    STEP("first", on.first, .writes = x);
    STEP("later", on.second, .writes = x);
    const kedge_plan_info info = describe(PLAN());
    size_t write_backs = on.second == KEDGE_HOST ? 0 : 1;
    expect_eq(info.transfers, write_backs);
    expect_eq(info.bytes_to_host, write_backs * COUNT * sizeof(int));
    expect_eq(info.bytes_to_device + info.bytes_between_devices, 0);
  }
}
