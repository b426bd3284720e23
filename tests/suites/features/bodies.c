/* What a body borrows from the graph around it, and what its errors say. */
#include "suite.h"

SUITE_OPENED_BY(bodies, fixture_open_devices);

static int skip(kedge_task *task) {
  (void)task;
  return KEDGE_SKIP;
}

Test(bodies, halo_that_a_skipped_body_would_clobber_is_still_read) {
  FOR_RANGE (which, SIDES) {
    kedge_place on = begin_side(which);
    kedge_store *store;
    must(kedge_store_create(runtime,
                            KEDGE_DESC(kedge_store_desc, .type = KEDGE_I32, .count = COUNT, .rows = 6, .halo = 1),
                            &store, &last_error));
    kedge_view field = kedge_add_store(graph, store), copy = INTS("copy", .value = -1);
    kedge_store_destroy(store);
    KEDGE_ADD_FILL(graph, .to = field, .value = KEDGE_VALUE(7));
    kedge_node skipper = KEDGE_ADD_CALLBACK(graph, .call = skip);
    KEDGE_BEGIN_LOOP(graph, .count = 2, .after = KEDGE_NODES(skipper));
    STEP("step", on, .updates = kedge_rows(field, 1, 1), .also = KEDGE_ARGS(kedge_clobber(kedge_rows(field, 2, 1))));
    kedge_end(graph);
    kedge_node reader = KEDGE_ADD_COPY(graph, .from = kedge_rows(field, 2, 1), .to = copy);
    kedge_run *run = submit(PLAN());
    finish(run);
    expect_eq(kedge_run_outcome(run, reader), KEDGE_NODE_DONE);
    expect_all(copy, 7);
  }
}

/* The body has only the last of the graph's buffers. */
Test(bodies, window_that_leaves_its_bounds_names_its_own_buffer) {
  FOR_RANGE (i, 8) add_increment(KEDGE_HOST, add_number("unrelated", 0), 1);
  kedge_view cache = INTS("cache", .count = 2);
  kedge_size iteration = KEDGE_BEGIN_LOOP(graph, .count = 3);
  add_increment(KEDGE_DEVICE(0), elements_at(cache, iteration, 1), 1);
  kedge_end(graph);
  expect_end(submit(PLAN()), KEDGE_ERROR_INVALID);
  expect_mention("its window in buffer \"cache\" takes 1 elements from 2 on");
  expect_all(cache, 1);
}

Test(bodies, node_that_cannot_fit_gives_its_bytes_for_all_runs_in_flight) {
  kedge_view x = INTS("x", .count = 1024);
  KEDGE_BEGIN_LOOP(graph, .count = 2);
  STEP("large", KEDGE_DEVICE(0), .updates = x);
  kedge_end(graph);
  kedge_plan *plan;
  expect_eq(kedge_plan_create(runtime, graph, KEDGE_DESC(kedge_plan_desc, .max_in_flight = 3, .memory_limit = 6144),
                              &plan, &last_error),
            KEDGE_ERROR_NO_MEMORY);
  expect_mention("\"large\" needs 12288 bytes");
  expect_mention("for 3 runs in flight, but may have 6144");
}

/* The columns cross many rows of another device, so they are fetched through the host. One row was never written. */
Test(bodies, scratch_that_is_partly_unwritten_arrives_before_the_loop) {
  enum { SIDE = 96 };
  kedge_view t = SCRATCH("t", .count = SIDE, .rows = SIDE + 1), result = INTS("result", .count = SIDE, .rows = SIDE);
  FOR_RANGE (row, SIDE) STEP("row", KEDGE_DEVICE(0), .writes = kedge_rows(t, row, 1), .digit = 1);
  FOR_RANGE (column, SIDE) {
    KEDGE_BEGIN_LOOP(graph, .count = 1);
    STEP("foot", KEDGE_DEVICE(1), .writes = area(t, column, 1, SIDE, 1));
    STEP("column", KEDGE_DEVICE(1), .reads = area(t, column, 1, 0, SIDE), .writes = kedge_slice(result, column, 1),
         .digit = 2);
    STEP("all", KEDGE_DEVICE(1), .writes = kedge_slice(t, column, 1));
    kedge_end(graph);
  }
  run_once(PLAN());
  expect_all(result, 12);
}

/* The columns come through the host again. The last one's copy is skipped, and covers an element that was there. */
Test(bodies, element_in_a_skipped_column_is_still_read_elsewhere) {
  enum { SIDE = 96 };
  kedge_view t = SCRATCH("t", .count = SIDE, .rows = SIDE), corner = area(t, SIDE - 1, 1, SIDE - 1, 1);
  kedge_view result = INTS("result", .count = SIDE, .rows = SIDE), copy = add_number("copy", 0);
  FOR_RANGE (row, SIDE) STEP("row", KEDGE_DEVICE(0), .writes = kedge_rows(t, row, 1), .digit = 1);
  kedge_add_edge(graph, KEDGE_ADD_CALLBACK(graph, .call = skip),
                 STEP("skipped", KEDGE_DEVICE(0), .writes = kedge_rows(t, 0, 1)));
  STEP("corner", KEDGE_DEVICE(1), .writes = corner, .digit = 3);
  FOR_RANGE (column, SIDE)
    STEP("column", KEDGE_DEVICE(1), .reads = kedge_slice(t, column, 1), .writes = kedge_slice(result, column, 1));
  STEP("reader", KEDGE_DEVICE(2), .reads = corner, .writes = copy, .digit = 4);
  run_once(PLAN());
  expect_all(copy, 34);
}
