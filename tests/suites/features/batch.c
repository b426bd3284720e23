/* Batches: independent nodes of one macro-defined kernel share a launch, and nothing else about them changes. */
#include "suite.h"

SUITE(batch);

enum { WIDTH = 12, LEVELS = 3 };

static kedge_view cell(kedge_view row, int i) { return kedge_slice(row, (size_t)i, 1); }

Test(batch, each_level_of_a_wide_graph_is_one_launch) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  kedge_view x = INTS("x", KEDGE_DEVICE(0), WIDTH);
  FOR_RANGE (level, LEVELS)
    FOR_RANGE (i, WIDTH) STEP("step", KEDGE_DEVICE(0), .updates = cell(x, i), .digit = (level + i) % 10);
  kedge_plan *plan = PLAN();
  expect_eq(describe(plan).launches, LEVELS);
  FOR_RANGE (run, RUNS) {
    set_all(x, 0);
    run_once(plan);
    FOR_RANGE (i, WIDTH) expect_all(cell(x, i), i % 10 * 100 + (i + 1) % 10 * 10 + (i + 2) % 10);
  }
  expect_eq(describe(plan).segments_replayed, RUNS - first_runs_streamed());
}

Test(batch, members_keep_their_own_grids) {
  const kedge_dim GRIDS[] = {{3, 2, 2}, {1, 1, 1}, {2, 5, 1}, {7, 1, 1}, {1, 1, 4}}, BLOCK = {4, 2, 1};
  kedge_view visits[LENGTH(GRIDS)], seen[LENGTH(GRIDS)];
  FOR_RANGE (i, LENGTH(GRIDS)) {
    visits[i] = INTS("visits", KEDGE_DEVICE(0), (size_t)GRIDS[i].x * GRIDS[i].y * GRIDS[i].z * BLOCK.x * BLOCK.y);
    seen[i] = INTS("seen", KEDGE_DEVICE(0), 6);
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(count_visits), .grid = GRIDS[i], .block = BLOCK,
                     .args = KEDGE_ARGS(kedge_update(visits[i]), kedge_write(seen[i])), .place = KEDGE_DEVICE(0));
  }
  kedge_plan *plan = PLAN();
  expect_eq(describe(plan).launches, 1);
  FOR_RANGE (run, RUNS) run_once(plan);
  FOR_RANGE (i, LENGTH(GRIDS)) {
    expect_all(visits[i], RUNS);
    expect_ints(seen[i], (int[]){(int)GRIDS[i].x, (int)GRIDS[i].y, (int)GRIDS[i].z, (int)BLOCK.x, (int)BLOCK.y, 1});
  }
}

/* A step with a gate has a block of another shape, so both kernels get one. */
Test(batch, nodes_with_different_callbacks_after_them_stay_apart) {
  gate_t *slow = new_gate(), *waiting = new_gate();
  kedge_view x = SCRATCH("x"), y = SCRATCH("y");
  STEP("slow", KEDGE_DEVICE(0), .writes = x, .gate = slow);
  STEP("quick", KEDGE_DEVICE(0), .writes = y, .gate = new_gate());
  STEP("after slow", KEDGE_HOST, .updates = x);
  STEP("after quick", KEDGE_HOST, .updates = y, .gate = waiting);
  kedge_plan *plan = PLAN();
  expect_eq(describe(plan).launches, 2);
  FOR_RANGE (run, RUNS) expect_unordered(plan, slow, waiting);
}

/* The two sets have the same ends, and their middles lie 64 apart. */
Test(batch, nodes_stay_apart_that_differ_in_one_of_many_callbacks) {
  enum { CALLBACKS = 129 };
  for (int differs = 0; differs < 2; differs++) {
    begin_case("%s callbacks", differs ? "different" : "equal");
    gate_t *slow = new_gate(), *waiting = new_gate();
    kedge_node first = STEP("slow", KEDGE_DEVICE(0), .writes = SCRATCH("x"), .gate = slow);
    kedge_node second = STEP("quick", KEDGE_DEVICE(0), .writes = SCRATCH("y"), .gate = new_gate());
    kedge_node source = STEP("source", KEDGE_HOST), callbacks[CALLBACKS];
    FOR_RANGE (i, CALLBACKS)
      callbacks[i] = STEP("callback", KEDGE_HOST, .gate = i == 65 ? waiting : NULL, .after = KEDGE_NODES(source));
    const int after_first[] = {0, differs ? 1 : 65, 128}, after_second[] = {0, 65, 128};
    FOR_EACH (i, after_first) kedge_add_edge(graph, first, callbacks[*i]);
    FOR_EACH (i, after_second) kedge_add_edge(graph, second, callbacks[*i]);
    kedge_plan *plan = PLAN();
    expect_eq(describe(plan).launches, 1 + differs);
    if (differs) expect_unordered(plan, slow, waiting);
  }
}

Test(batch, skipped_member_leaves_the_others_running) {
  gate_t *source = new_gate();
  kedge_view x = INTS("x", KEDGE_DEVICE(0), WIDTH), turn = kedge_add_token(graph, "turn");
  kedge_node feeder = STEP("feeder", KEDGE_HOST, .gate = source, .also = KEDGE_ARGS(kedge_read(turn)));
  /* Both nodes follow the feeder, but only one reads what it writes. */
  STEP("fed", KEDGE_DEVICE(0), .updates = cell(x, 0), .digit = 1, .after = KEDGE_NODES(feeder));
  STEP("ordered", KEDGE_DEVICE(0), .updates = cell(x, 1), .digit = 2, .also = KEDGE_ARGS(kedge_write(turn)));
  kedge_plan *plan = PLAN();
  expect_eq(describe(plan).launches, 1);
  FOR_RANGE (run, RUNS + 2) {
    source->result = run == RUNS ? KEDGE_SKIP : 0;
    set_all(x, 0);
    run_once(plan);
    expect_all(cell(x, 0), source->result ? 0 : 1);
    expect_all(cell(x, 1), 2);
  }
}

Test(batch, nodes_that_take_run_parameters_get_each_runs_own) {
  kedge_view x = INTS("x", KEDGE_DEVICE(0), WIDTH);
  FOR_RANGE (i, WIDTH) STEP("step", KEDGE_DEVICE(0), .updates = cell(x, i), .digit_of_run = true);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) finish(submit_digit(plan, run + 1));
  expect_all(x, 123);
}

/* The home lies on the device, so the tables are all that the plan allocates. */
Test(batch, tables_count_towards_the_memory_limit) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  enum { MANY = 200 };
  FOR_RANGE (prepares, 2) {
    begin_case(prepares ? "prepared" : "not prepared");
    kedge_view x = INTS("x", KEDGE_DEVICE(0), MANY);
    FOR_RANGE (i, MANY) STEP("step", KEDGE_DEVICE(0), .updates = cell(x, i), .digit = 1);
    size_t unlimited = describe(PLAN()).device_memory;
    expect(unlimited >= MANY * sizeof(void *));
    kedge_plan *plan = PLAN(.memory_limit = unlimited / 4);
    if (prepares) must(kedge_plan_prepare(plan, &last_error));
    expect(describe(plan).device_memory <= unlimited / 4);
    expect(describe(plan).launches > 1 && describe(plan).launches < MANY);
    FOR_RANGE (run, RUNS) run_once(plan);
    expect_all(x, 111);
  }
}
