/* Planned memory: space is reused where the order allows, and edges are added only to fit a limit. */
#include "suite.h"

SUITE(memory);

enum { TILE = 4096, TILE_BYTES = TILE * sizeof(int) };

static kedge_view add_tile(void) { return SCRATCH("tile", .count = TILE); }

Test(memory, chain_through_100_scratch_buffers_needs_at_most_three) {
  kedge_view x = INTS("x", .count = TILE), last = x;
  FOR_RANGE (i, 100) {
    kedge_view next = add_tile();
    STEP("link", KEDGE_DEVICE(0), .reads = last, .writes = next, .digit = i % 10);
    last = next;
  }
  KEDGE_ADD_COPY(graph, .from = last, .to = x);
  kedge_plan *plan = PLAN();
  expect(describe(plan).device_memory >= 2 * TILE_BYTES && describe(plan).device_memory <= 3 * TILE_BYTES);
  expect_eq(describe(plan).memory_edges, 0);
  int expected = 0;
  FOR_RANGE (run, RUNS) {
    run_once(plan);
    FOR_RANGE (i, 100) expected = append_digit(expected, i % 10);
    expect_all(x, expected);
  }
}

Test(memory, only_the_views_in_use_take_space) {
  kedge_view vast = SCRATCH("vast", .count = 1UL << 40), x = INTS("x", .count = TILE);
  kedge_view far = kedge_slice(vast, (1UL << 40) - TILE, TILE);
  STEP("writer", KEDGE_DEVICE(0), .writes = far, .digit = 4);
  STEP("reader", KEDGE_DEVICE(0), .reads = far, .writes = x, .digit = 2);
  kedge_plan *plan = PLAN();
  run_once(plan);
  expect_all(x, 42);
  expect_eq(describe(plan).device_memory, 2 * TILE_BYTES);
}

Test(memory, space_is_not_reused_while_a_slow_reader_needs_it) {
  FOR_RANGE (limited, 2)
    FOR_RANGE (i, 2) {
      kedge_place on = begin_side(i);
      gate_t *slow = new_gate();
      kedge_view first = add_tile(), results = INTS("results", KEDGE_DEVICE(0), .count = TILE, .rows = 2);
      kedge_node start = STEP("first", KEDGE_DEVICE(0), .writes = first, .digit = 1);
      STEP("slow", on, .reads = first, .gate = slow);
      kedge_view second = add_tile();
      STEP("second", KEDGE_DEVICE(0), .writes = second, .digit = 2, .after = KEDGE_NODES(start));
      STEP("save", KEDGE_DEVICE(0), .reads = second, .writes = kedge_rows(results, 1, 1));
      kedge_plan *plan = PLAN(.memory_limit = limited ? TILE_BYTES : 0);
      FOR_RANGE (k, RUNS) {
        gate_close(slow);
        kedge_run *run = submit(plan);
        await_arrival(slow);
        expect_unfinished(run);
        gate_open(slow);
        finish(run);
        expect_eq(slow->seen, 1);
      }
      expect_all(kedge_rows(results, 1, 1), 20);
    }
}

/* Each row goes to a device, through scratch, and to the same row of the result. */
static void add_tiles(kedge_view from, kedge_view to, kedge_place on) {
  FOR_RANGE (i, from.rows) {
    kedge_view between = add_tile();
    STEP("first", on, .reads = kedge_rows(from, i, 1), .writes = between, .digit = 1);
    STEP("second", on, .reads = between, .writes = kedge_rows(to, i, 1), .digit = 2);
  }
}

Test(memory, tiles_stream_through_a_device_too_small_for_them) {
  enum { TILES = 24 };
  static const struct {
    kedge_place home, on;
    int tiles, max_in_flight;
  } LIMITS[] = {{KEDGE_HOST, KEDGE_DEVICE(0), 2, 1},
                {KEDGE_PINNED, KEDGE_DEVICE(0), 2, 1},
                {KEDGE_HOST, KEDGE_DEVICE(0), 7, 1},
                {KEDGE_PINNED, KEDGE_DEVICE(0), 8, 2},
                {KEDGE_HOST, 0, 5, 1}};
  FOR_EACH (scenario, LIMITS) {
    begin_case("limit %td", scenario - LIMITS);
    kedge_view from = INTS("from", scenario->home, TILE, TILES), to = INTS("to", scenario->home, TILE, TILES);
    add_tiles(from, to, scenario->on);
    size_t limit = scenario->tiles * TILE_BYTES;
    kedge_plan *plan = PLAN(.max_in_flight = scenario->max_in_flight, .memory_limit = limit);
    expect(describe(plan).device_memory <= limit);
    expect(describe(plan).memory_edges > 0);
    expect_eq(describe(plan).bytes_to_device, TILES * TILE_BYTES);
    FOR_RANGE (run, RUNS) {
      int *values = ramp(run, TILES * TILE);
      set_ints(from, values);
      submit(plan);
      finish(submit(plan));
      FOR_RANGE (i, TILES * TILE) values[i] = 100 * values[i] + 12;
      expect_ints(to, values);
    }
  }
}

/* No node needs more than two buffers, but their sizes fragment the memory. */
Test(memory, chains_of_unequal_buffers_fit_a_limit_of_their_largest_node) {
  enum { CHAINS = 4, LINKS = 8, MOST_TILES = 4 };
  FOR_RANGE (case_seed, 8) {
    begin_case("seed %d", case_seed);
    unsigned seed = case_seed;
    kedge_view results = INTS("results", KEDGE_DEVICE(0), .count = TILE, .rows = CHAINS);
    FOR_RANGE (chain, CHAINS) {
      kedge_view last = kedge_rows(results, chain, 1);
      FOR_RANGE (link, LINKS) {
        kedge_view next = SCRATCH("link", .count = TILE * (1 + rand_r(&seed) % MOST_TILES));
        STEP("clear", KEDGE_DEVICE(0), .writes = next);
        STEP("link", KEDGE_DEVICE(0), .reads = last, .writes = kedge_slice(next, 0, TILE), .digit = chain + 1);
        STEP("watch", KEDGE_DEVICE(0), .reads = next);
        last = kedge_slice(next, 0, TILE);
      }
      KEDGE_ADD_COPY(graph, .from = last, .to = kedge_rows(results, chain, 1));
    }
    kedge_plan *plan = PLAN(.memory_limit = 2 * MOST_TILES * TILE_BYTES);
    FOR_RANGE (run, RUNS) {
      set_all(results, 0);
      run_once(plan);
      FOR_RANGE (chain, CHAINS) expect_all(kedge_rows(results, chain, 1), 11111111 * (chain + 1));
    }
  }
}

Test(memory, ample_limit_adds_no_edge_and_each_run_in_flight_has_its_share) {
  add_tiles(INTS("from", .count = TILE, .rows = 4), INTS("to", .count = TILE, .rows = 4), KEDGE_DEVICE(0));
  size_t needed = describe(PLAN()).device_memory;
  expect_eq(describe(PLAN()).memory_edges, 0);
  expect_eq(describe(PLAN(.memory_limit = needed)).memory_edges, 0);
  expect(describe(PLAN(.memory_limit = needed - TILE_BYTES)).memory_edges > 0);
  expect_eq(describe(PLAN(.max_in_flight = 3)).device_memory, 3 * needed);
}

Test(memory, limit_holds_when_an_edge_delays_an_earlier_node) {
  kedge_view results = INTS("results", KEDGE_DEVICE(0), .count = TILE, .rows = 2);
  kedge_node writers[2], readers[2];
  FOR_RANGE (i, 2) {
    kedge_view tile = add_tile();
    writers[i] = STEP("writer", KEDGE_DEVICE(0), .writes = tile, .digit = i + 1);
    readers[i] = STEP("reader", KEDGE_DEVICE(0), .reads = tile, .writes = kedge_rows(results, i, 1));
  }
  kedge_add_edge(graph, readers[1], writers[0]);
  kedge_plan *plan = PLAN(.memory_limit = TILE_BYTES);
  FOR_RANGE (run, RUNS) run_once(plan);
  FOR_RANGE (i, 2) expect_all(kedge_rows(results, i, 1), 10 * (i + 1));
}

Test(memory, skip_does_not_spread_through_reused_space) {
  enum { TILES = 4, SKIPPED = 1 };
  kedge_view results = INTS("results", .count = TILE, .rows = TILES, .value = 9);
  kedge_node failed = STEP("culprit", KEDGE_HOST, .gate = gate_returning(1));
  FOR_RANGE (i, TILES)
    STEP("tile", KEDGE_DEVICE(0), .writes = kedge_rows(results, i, 1), .digit = i + 1,
         .after = {&failed, i == SKIPPED});
  kedge_plan *plan = PLAN(.memory_limit = TILE_BYTES);
  FOR_RANGE (run, RUNS) {
    expect_end(submit(plan), KEDGE_ERROR_CALLBACK);
    FOR_RANGE (i, TILES) expect_all(kedge_rows(results, i, 1), i == SKIPPED ? 9 : i + 1);
  }
}

Test(memory, plan_past_the_limit_is_refused_with_the_node_and_the_bytes) {
  kedge_view from = add_tile(), to = add_tile();
  STEP("modest", KEDGE_DEVICE(0), .writes = from);
  STEP("greedy", KEDGE_DEVICE(0), .reads = from, .writes = to);
  kedge_plan *plan = NULL;
  const kedge_plan_desc TOO_TIGHT[] = {{.max_in_flight = 2, .memory_limit = 4 * TILE_BYTES - 1},
                                       {.memory_limit = 2 * TILE_BYTES - 1}};
  FOR_EACH (desc, TOO_TIGHT) {
    expect_status(kedge_plan_create(runtime, graph, desc, &plan, &last_error), KEDGE_ERROR_NO_MEMORY);
    expect_named("greedy");
  }
  expect_mention("32768");
  run_once(PLAN(.memory_limit = 2 * TILE_BYTES));
}
