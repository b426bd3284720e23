/* Data that does not fit a memory limit streams through it. */
#include "suite.h"

SUITE_OPENED_BY(eviction, fixture_open_devices);

enum { COLUMNS = 256, ROW_BYTES = COLUMNS * sizeof(int), SLAB = 8, SLABS = 24, ROWS = SLAB * SLABS };
enum { SLAB_BYTES = SLAB * ROW_BYTES, FIELD_BYTES = ROWS * ROW_BYTES, LIMIT = FIELD_BYTES / 4 };

static kedge_view slab_of(kedge_view field, int slab) { return kedge_rows(field, (size_t)slab * SLAB, SLAB); }

static void add_sweep(kedge_view from, kedge_view to, kedge_place on) {
  FOR_RANGE (slab, SLABS) add_stencil(from, to, (size_t)slab * SLAB, SLAB, on);
}

static kedge_plan *plan_within(size_t limit, int max_in_flight) {
  kedge_plan *plan = PLAN(.max_in_flight = max_in_flight, .memory_limit = limit);
  expect(describe(plan).device_memory <= limit);
  return plan;
}

Test(eviction, slabs_with_halos_stream_and_go_up_once) {
  FOR_RANGE (home, 2) {
    kedge_place at = begin_home(home);
    kedge_view from = INTS("from", at, COLUMNS, ROWS), to = INTS("to", at, COLUMNS, ROWS);
    add_sweep(from, to, KEDGE_DEVICE(0));
    kedge_plan *plan = plan_within(LIMIT, 1);
    expect_eq(describe(plan).bytes_to_device, FIELD_BYTES);
    expect_eq(describe(plan).bytes_to_host, FIELD_BYTES);
    FOR_RANGE (run, RUNS) {
      int *field = ramp(run, ROWS * COLUMNS);
      set_ints(from, field);
      run_once(plan);
      expect_ints(to, stencil_of(field, COLUMNS, ROWS));
    }
  }
}

/* The least limit has room for one slab with its halo, and for the slab that is written. */
Test(eviction, many_sweeps_give_the_serial_result_under_any_limit) {
  enum { SWEEPS = 10, LEAST = 2 * SLAB_BYTES + 2 * ROW_BYTES };
  static const struct {
    kedge_place home, on;
    bool through_scratch;
    int limit, max_in_flight;
  } CASES[] = {{KEDGE_PINNED, KEDGE_DEVICE(0), false, LIMIT, 1},
               {KEDGE_HOST, KEDGE_DEVICE(0), true, LIMIT, 1},
               {KEDGE_PINNED, KEDGE_DEVICE(0), true, LEAST, 1},
               {KEDGE_DEVICE(1), KEDGE_DEVICE(0), false, LEAST, 1},
               {KEDGE_PINNED, 0, true, LIMIT / 2, 1},
               {KEDGE_HOST, 0, false, 2 * LEAST, 2}};
  FOR_EACH (scenario, CASES) {
    begin_case("case %td", scenario - CASES);
    kedge_view fields[] = {INTS("even", scenario->home, COLUMNS, ROWS),
                           scenario->through_scratch ? SCRATCH("odd", .count = COLUMNS, .rows = ROWS)
                                                     : INTS("odd", scenario->home, COLUMNS, ROWS)};
    FOR_RANGE (sweep, SWEEPS) add_sweep(fields[sweep % 2], fields[1 - sweep % 2], scenario->on);
    kedge_plan *plan = plan_within(scenario->limit, scenario->max_in_flight);
    int *expected = ramp(1, ROWS * COLUMNS);
    set_ints(fields[0], expected);
    FOR_RANGE (run, RUNS - 1) submit(plan);
    run_once(plan);
    FOR_RANGE (sweep, SWEEPS * RUNS) expected = stencil_of(expected, COLUMNS, ROWS);
    expect_ints(fields[0], expected);
  }
}

/* Returns a node that follows these. It keeps a later phase from being interleaved with an earlier one. */
static kedge_node add_barrier(const kedge_node *nodes, gate_t *gate) {
  return STEP("barrier", KEDGE_HOST, .gate = gate, .after = {nodes, SLABS});
}

Test(eviction, scratch_spills_to_the_host_only_while_it_is_needed) {
  kedge_view between = SCRATCH("between", .count = COLUMNS, .rows = ROWS),
             to = INTS("to", KEDGE_DEVICE(0), COLUMNS, ROWS);
  kedge_node writers[SLABS];
  FOR_RANGE (slab, SLABS) writers[slab] = STEP("write", KEDGE_DEVICE(0), .writes = slab_of(between, slab), .digit = 1);
  kedge_node barrier = add_barrier(writers, NULL);
  FOR_RANGE (slab, SLABS) {
    STEP("update", KEDGE_DEVICE(0), .updates = slab_of(between, slab), .digit = 2, .after = KEDGE_NODES(barrier));
    STEP("read", KEDGE_DEVICE(0), .reads = slab_of(between, slab), .writes = slab_of(to, slab), .digit = 3);
  }
  kedge_plan *plan = plan_within(LIMIT, 1);
  expect(describe(plan).bytes_to_host >= FIELD_BYTES - LIMIT && describe(plan).bytes_to_host < FIELD_BYTES);
  expect_eq(describe(plan).bytes_to_device, describe(plan).bytes_to_host);
  FOR_RANGE (run, RUNS) {
    set_all(to, 0);
    run_once(plan);
    expect_all(to, 123);
  }

  kedge_plan *refused = NULL;
  const kedge_plan_desc desc = {sizeof desc, .memory_limit = LIMIT, .host_memory_limit = LIMIT};
  expect_status(kedge_plan_create(runtime, graph, &desc, &refused, &last_error), KEDGE_ERROR_NO_MEMORY);
  expect_named("between");
  expect_mention("host_memory_limit");
}

Test(eviction, evicted_results_stay_at_home_when_later_writers_are_skipped_or_cancelled) {
  FOR_RANGE (cancels, 2)
    FOR_RANGE (home, 2) {
      kedge_view field = INTS("field", begin_home(home), COLUMNS, ROWS);
      gate_t *gate = gate_returning(cancels ? 0 : 1);
      kedge_node firsts[SLABS];
      FOR_RANGE (slab, SLABS)
        firsts[slab] = STEP("first", KEDGE_DEVICE(0), .updates = slab_of(field, slab), .digit = 1);
      kedge_node barrier = add_barrier(firsts, gate);
      FOR_RANGE (slab, SLABS) {
        step_t second = {"second", KEDGE_DEVICE(0), .digit = 2, .after = KEDGE_NODES(barrier)};
        *(slab % 2 ? &second.writes : &second.updates) = slab_of(field, slab);
        add_step(second);
      }
      kedge_plan *plan = plan_within(LIMIT, 1);
      FOR_RANGE (k, RUNS) {
        set_all(field, 7);
        gate_close(gate);
        kedge_run *run = submit(plan);
        await_arrival(gate);
        if (cancels) kedge_run_cancel(run);
        gate_open(gate);
        expect_end(run, cancels ? KEDGE_ERROR_CANCELLED : KEDGE_ERROR_CALLBACK);
        expect_all(field, 71);
      }
    }
}

Test(eviction, fill_and_copy_larger_than_the_limit_feed_slabs) {
  kedge_view from = INTS("from", KEDGE_PINNED, COLUMNS, ROWS, .value = 4),
             sums = INTS("sums", KEDGE_HOST, COLUMNS, ROWS);
  kedge_view copied = SCRATCH("copied", .count = COLUMNS, .rows = ROWS), to = INTS("to", KEDGE_HOST, COLUMNS, ROWS);
  KEDGE_ADD_COPY(graph, .from = from, .to = copied);
  KEDGE_ADD_FILL(graph, .to = sums, .value = KEDGE_VALUE((int){30}));
  FOR_RANGE (slab, SLABS) {
    STEP("use", KEDGE_DEVICE(0), .reads = slab_of(copied, slab), .writes = slab_of(to, slab), .digit = 2);
    STEP("add", KEDGE_DEVICE(0), .sums = slab_of(sums, slab), .digit = 5);
  }
  kedge_plan *plan = plan_within(LIMIT, 1);
  FOR_RANGE (run, RUNS) {
    run_once(plan);
    expect_all(to, 42);
    expect_all(sums, 35);
  }
}

Test(eviction, reduction_needs_room_only_for_its_private_copy) {
  kedge_view sums = INTS("sums", KEDGE_PINNED, FIELD_BYTES / sizeof(int));
  FOR_RANGE (i, 3) STEP("add", KEDGE_DEVICE(0), .sums = sums, .digit = 2);
  kedge_plan *plan = plan_within(FIELD_BYTES, 1);
  FOR_RANGE (run, RUNS) run_once(plan);
  expect_all(sums, RUNS * 3 * 2);
}

Test(eviction, bindings_of_any_alignment_stream) {
  kedge_view from = EXTERNAL("from", .count = COLUMNS, .rows = ROWS),
             to = EXTERNAL("to", .count = COLUMNS, .rows = ROWS);
  add_sweep(from, to, KEDGE_DEVICE(0));
  kedge_plan *plan = plan_within(LIMIT, 1);
  FOR_RANGE (run, RUNS) {
    int *field = ramp(run, ROWS * COLUMNS), *room = allocate(KEDGE_HOST, FIELD_BYTES + RUNS * sizeof(int));
    kedge_view in = SPARE(.count = COLUMNS, .rows = ROWS, .home = room + run),
               out = SPARE(.count = COLUMNS, .rows = ROWS);
    set_ints(in, field);
    finish(submit_bound(plan, 0, binding(from, in), binding(to, out)));
    expect_ints(out, stencil_of(field, COLUMNS, ROWS));
  }
}

Test(eviction, refusal_names_the_node_whose_own_views_do_not_fit) {
  kedge_view from = INTS("from", .count = COLUMNS, .rows = ROWS), to = INTS("to", .count = COLUMNS, .rows = ROWS);
  add_sweep(from, to, KEDGE_DEVICE(0));
  STEP("greedy", KEDGE_DEVICE(0), .reads = kedge_rows(to, 0, ROWS / 4), .writes = kedge_rows(from, 0, ROWS / 4));
  add_sweep(from, to, KEDGE_DEVICE(0));
  kedge_plan *plan = NULL;
  expect_status(
      kedge_plan_create(runtime, graph, KEDGE_DESC(kedge_plan_desc, .memory_limit = 2 * LIMIT - 1), &plan, &last_error),
      KEDGE_ERROR_NO_MEMORY);
  expect_named("greedy");
  expect_mention("needs 98304 bytes on device 0");
  run_once(plan_within(2 * LIMIT, 1));
}

#ifdef KEDGE_TEST_DOUBLE
Test(eviction, with_no_limit_data_streams_through_most_of_what_is_free) {
  NOT_IN_CHECK_MODE(MOVES_VIEWS);
  USE_RUNTIME(.device_count = 1);
  kedge_view fields[] = {INTS("even", KEDGE_PINNED, COLUMNS, ROWS), INTS("odd", KEDGE_PINNED, COLUMNS, ROWS)};
  FOR_RANGE (sweep, 2) add_sweep(fields[sweep], fields[1 - sweep], 0);
  int *field = ramp(1, ROWS * COLUMNS);
  set_ints(fields[0], field);
  double_leave_free(0, FIELD_BYTES / 2);
  kedge_plan *plan = PLAN();
  expect(describe(plan).device_memory <= FIELD_BYTES / 2 - FIELD_BYTES / 16);
  run_once(plan);
  expect_ints(fields[0], stencil_of(stencil_of(field, COLUMNS, ROWS), COLUMNS, ROWS));
}
#endif

Test(eviction, callbacks_stream_a_device_home_through_the_host_limit) {
  kedge_view field = INTS("field", KEDGE_DEVICE(0), COLUMNS, ROWS);
  FOR_RANGE (sweep, 2)
    FOR_RANGE (slab, SLABS - 1)
      STEP("update", KEDGE_HOST, .updates = kedge_rows(field, (size_t)slab * SLAB, SLAB + 1), .digit = sweep + 1);
  kedge_plan *plan = PLAN(.host_memory_limit = LIMIT);
  expect(describe(plan).host_memory <= LIMIT);
  FOR_RANGE (run, RUNS) {
    set_all(field, 0);
    run_once(plan);
    expect_all(kedge_rows(field, 1, SLAB - 1), 12);
    FOR_RANGE (slab, SLABS - 2) expect_all(kedge_rows(field, (size_t)(slab + 1) * SLAB, 1), 1122);
  }
}
