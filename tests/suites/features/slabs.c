/* kedge_based and kedge_clobber, which let a kernel with no offset parameter work on a part of a buffer. */
#include "suite.h"

SUITE_OPENED_BY(slabs, fixture_open_devices);

enum { COLUMNS = 40, SLAB = 4, SLABS = 6, ROWS = SLAB * SLABS, SCRIBBLED = 7 };

/* The kernel writes SCRIBBLED to the rows that `how` gives, counting from its pointer, at this stride. */
static kedge_node add_scribble(kedge_place on, kedge_arg at, size_t stride, scribbling_t how, kedge_view clobbered) {
  return KEDGE_ADD_KERNEL(graph, .name = "scribble", .kernel = KERNEL(scribble), .grid = {1}, .block = {1}, .place = on,
                          .args = KEDGE_ARGS(at, KEDGE_VALUE(stride), KEDGE_VALUE(how), kedge_clobber(clobbered)));
}

/* Writes a slab, and the same to its halo. */
static kedge_node add_slab(kedge_view field, int slab, kedge_place on) {
  int first = slab * SLAB - (slab > 0), end = (slab + 1) * SLAB + (slab < SLABS - 1);
  kedge_view with_halo = kedge_rows(field, first, end - first), written = kedge_rows(field, (size_t)slab * SLAB, SLAB);
  return add_scribble(on, kedge_based(kedge_write(written), with_halo), COLUMNS,
                      (scribbling_t){.count = COLUMNS, .rows = end - first}, with_halo);
}

static void expect_slabs(kedge_view field, int even, int odd) {
  FOR_RANGE (slab, SLABS) expect_all(kedge_rows(field, (size_t)slab * SLAB, SLAB), slab % 2 ? odd : even);
}

Test(slabs, based_tile_is_found_from_the_origin_at_the_pitch_of_the_home) {
  enum { STRIDE = COLUMNS + 3, FIRST = 5, WIDTH = 6, TOP = 9 };
#ifdef KEDGE_TEST_DOUBLE
  double_allow_any_pointer();
#endif
  FOR_RANGE (home, HOMES) {
    kedge_view field = INTS("field", begin_home(home), COLUMNS, ROWS, STRIDE, .value = 1);
    kedge_view tile = area(field, FIRST, WIDTH, TOP, SLAB), rows = kedge_rows(field, TOP, SLAB);
    add_scribble(KEDGE_DEVICE(0), kedge_based(kedge_write(tile), rows), STRIDE,
                 (scribbling_t){.first = FIRST, .count = WIDTH, .rows = SLAB}, kedge_rows(field, 0, 0));
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) run_once(plan);
    int *expected = repeat(1, ROWS * COLUMNS);
    FOR_RANGE (i, SLAB * WIDTH) expected[(TOP + i / WIDTH) * COLUMNS + FIRST + i % WIDTH] = SCRIBBLED;
    expect_ints(field, expected);
  }
}

Test(slabs, clobbered_halo_changes_neither_the_home_nor_what_others_wrote) {
  FOR_RANGE (home, HOMES)
    FOR_RANGE (device, DEVICES) {
      kedge_view field = INTS("field", begin_home(home), COLUMNS, ROWS, .value = 1),
                 seen = INTS("seen", .count = COLUMNS, .rows = ROWS);
      STEP("before", KEDGE_DEVICE(0), .updates = field, .digit = 2);
      for (int slab = 0; slab < SLABS; slab += 2) add_slab(field, slab, KEDGE_DEVICE(device));
      STEP("after", KEDGE_DEVICE(device), .reads = field, .writes = seen, .digit = 3);
      kedge_plan *plan = PLAN();
      FOR_RANGE (run, RUNS) {
        set_all(field, 1);
        run_once(plan);
        expect_slabs(field, SCRIBBLED, 12);
        expect_slabs(seen, 10 * SCRIBBLED + 3, 123);
      }
    }
}

Test(slabs, nobody_waits_for_a_node_that_only_clobbers_their_rows) {
  kedge_view field = INTS("field", KEDGE_PINNED, COLUMNS, ROWS, .value = 1);
  gate_t *held = new_gate(), *neighbour = new_gate();
  kedge_add_edge(graph, STEP("hold", KEDGE_HOST, .gate = held), add_slab(field, 0, KEDGE_DEVICE(0)));
  kedge_node update = STEP("update", KEDGE_DEVICE(1), .updates = kedge_rows(field, SLAB, SLAB), .digit = 2);
  STEP("neighbour", KEDGE_HOST, .gate = neighbour, .after = KEDGE_NODES(update));
  expect_unordered(PLAN(), held, neighbour);
  expect_all(kedge_rows(field, 0, SLAB), SCRIBBLED);
  expect_all(kedge_rows(field, SLAB, SLAB), 12);
}

Test(slabs, shard_clobbers_its_own_halo_in_place_and_gets_it_back) {
  enum { SHARD = ROWS / 2 };
  kedge_store *store = NULL;
  must(kedge_store_create(
      runtime, KEDGE_DESC(kedge_store_desc, .type = KEDGE_I32, .count = COLUMNS, .rows = ROWS, .devices = 3, .halo = 1),
      &store, &last_error));
  must(kedge_store_write(store, repeat(1, ROWS * COLUMNS), &last_error));
  kedge_view field = kedge_add_store(graph, store);
  add_scribble(KEDGE_DEVICE(0), kedge_write(kedge_rows(field, 0, SHARD)), COLUMNS,
               (scribbling_t){.count = COLUMNS, .rows = SHARD + 1}, kedge_rows(field, SHARD, 1));
  kedge_plan *plan = PLAN();
  expect_eq(describe(plan).device_memory, 0);
  FOR_RANGE (run, RUNS) run_once(plan);

  new_graph();
  kedge_view seen = INTS("seen", .count = COLUMNS, .rows = 2);
  STEP("look", KEDGE_DEVICE(0), .reads = kedge_rows(kedge_add_store(graph, store), SHARD - 1, 2), .writes = seen);
  run_once(PLAN());
  expect_all(kedge_rows(seen, 0, 1), 10 * SCRIBBLED);
  expect_all(kedge_rows(seen, 1, 1), 10);
  kedge_store_destroy(store);
}

Test(slabs, check_mode_allows_the_clobbered_rows_and_no_more) {
  use_runtime(KEDGE_DESC(kedge_runtime_desc, .check = true));
  FOR_RANGE (rows_too_many, 2) {
    begin_case("%d rows too many", rows_too_many);
    kedge_view field = INTS("field", .count = COLUMNS, .rows = ROWS, .value = 1);
    add_scribble(KEDGE_DEVICE(0), kedge_write(kedge_rows(field, 0, SLAB)), COLUMNS,
                 (scribbling_t){.count = COLUMNS, .rows = SLAB + 1 + rows_too_many}, kedge_rows(field, SLAB, 1));
    expect_end(submit(PLAN()), rows_too_many ? KEDGE_ERROR_CHECK : KEDGE_OK);
    if (rows_too_many) expect_mention("of row 5");
    expect_all(kedge_rows(field, SLAB, ROWS - SLAB), 1);
  }
}

static void expect_refused(const char *words, kedge_args args) {
  KEDGE_ADD_CALLBACK(graph, .name = "culprit", .args = args);
  expect_refusal(KEDGE_ERROR_INVALID, "culprit", NULL);
  expect_mention(words);
}

Test(slabs, misuse_is_refused) {
  kedge_view x = INTS("x");
  expect_refused("same buffer", KEDGE_ARGS(kedge_based(kedge_read(x), INTS("other"))));
  x = INTS("x");
  expect_refused("same buffer", KEDGE_ARGS(kedge_based(kedge_read(x), kedge_slice(x, COUNT, 1))));
  x = INTS("x");
  expect_refused("only a view that is passed", KEDGE_ARGS(kedge_based(KEDGE_VALUE(x.count), x)));
  x = INTS("x");
  expect_refused("only a view that is passed", KEDGE_ARGS(kedge_based(kedge_implicit(kedge_read(x)), x)));
  x = INTS("x");
  expect_refused("only a view that is passed", KEDGE_ARGS(kedge_based(kedge_clobber(x), x)));
  x = INTS("x");
  expect_refused("an implicit view", KEDGE_ARGS(kedge_implicit(kedge_write(kedge_slice(x, 0, 1))), kedge_clobber(x)));
  x = INTS("x");
  expect_refused("a reduced view",
                 KEDGE_ARGS(kedge_reduce(kedge_slice(x, 0, 1), KEDGE_REDUCE_SUM), kedge_clobber(kedge_slice(x, 1, 1))));
  expect_refused("has no bytes", KEDGE_ARGS(kedge_clobber(kedge_add_token(graph, "token"))));
}
