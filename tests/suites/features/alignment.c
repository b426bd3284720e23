/* What is aligned in a home is aligned wherever a node finds it. */
#include "suite.h"

SUITE_OPENED_BY(alignment, fixture_open_devices);

enum { MOST_ALIGNMENT = 256, WIDEST_ACCESS = 16, ROOM = 1 << 14, MOST_PROBES = 16 };

/* A node that only notes where its view lies. */
typedef struct {
  uint64_t address, pitch;
} sighting_t;

typedef struct {
  size_t offset; /* of the view's start in the home */
  size_t row_bytes, rows, home_pitch;
} probe_t;

static probe_t probes[MOST_PROBES];
static sighting_t *sightings;
static int probe_count;

static int locate_on_host(kedge_task *task) {
  *(sighting_t *)task->args[2].data = (sighting_t){(uintptr_t)task->args[0].data, task->args[0].pitch};
  return 0;
}

static void begin_probes(void) {
  probe_count = 0;
  sightings = allocate(KEDGE_PINNED, MOST_PROBES * sizeof(sighting_t));
}

static kedge_view next_sighting(kedge_view view, size_t home_pitch) {
  kedge_buffer_info info = {sizeof info};
  must(kedge_buffer_describe(graph, view, &info, &last_error));
  probes[probe_count] = (probe_t){view.first_row * home_pitch + view.first * info.element_size,
                                  view.count * info.element_size, view.rows, home_pitch};
  return KEDGE_ADD_BUFFER(graph, .home = &sightings[probe_count++], .type = KEDGE_U64, .count = 2);
}

/* `access` is a read of the view, or a reduction into it. */
static void add_probe(kedge_place on, kedge_view view, kedge_arg access, size_t home_pitch) {
  const kedge_arg args[] = {access, kedge_pitch(view), kedge_write(next_sighting(view, home_pitch))};
  if (on == KEDGE_HOST) KEDGE_ADD_CALLBACK(graph, .call = locate_on_host, .args = {args, 3});
  else KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(locate), .grid = {1}, .block = {1}, .args = {args, 3}, .place = on);
}

static void probe_read(kedge_place on, kedge_view view, size_t home_pitch) {
  add_probe(on, view, kedge_read(view), home_pitch);
}

static void expect_aligned_like(const void *home) {
  FOR_RANGE (i, probe_count) {
    const probe_t *view = &probes[i];
    uintptr_t start = (uintptr_t)home + view->offset;
    for (size_t width = 2; width <= MOST_ALIGNMENT && start % width == 0; width *= 2)
      expect_that(sightings[i].address % width == 0, "view %d does not start at a multiple of %zu", i, width);
    for (size_t width = 2; width <= WIDEST_ACCESS; width *= 2)
      for (size_t row = 0; row < view->rows; row++) {
        size_t skipped = -(start + row * view->home_pitch) % width;
        bool aligned = (sightings[i].address + row * sightings[i].pitch + skipped) % width == 0;
        expect_that(aligned || skipped + width > view->row_bytes, "view %d misaligns %zu bytes in row %zu", i, width,
                    row);
      }
  }
}

/* A home that begins `offset` bytes after a multiple of 256, in memory that a node at `far_from` cannot use. */
static char *home_at(size_t offset, kedge_place far_from) {
  char *room = allocate(far_from == KEDGE_HOST ? KEDGE_DEVICE(0) : KEDGE_PINNED, ROOM);
  return room + -(uintptr_t)room % MOST_ALIGNMENT + offset;
}

static void run_and_expect_aligned_like(const void *home) {
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) {
    run_once(plan);
    expect_aligned_like(home);
  }
}

Test(alignment, views_that_share_a_replica_keep_theirs_in_every_row) {
  static const size_t OFFSETS[] = {0, 4, 16, 252}, PITCHES[] = {512, 516, 528};
  FOR_RANGE (i, 2 * LENGTH(OFFSETS))
    FOR_EACH (pitch, PITCHES) {
      begin_case("side %d, offset %zu, pitch %zu", i % 2, OFFSETS[i / 2], *pitch);
      begin_probes();
      kedge_place on = side(i % 2);
      char *home = home_at(OFFSETS[i / 2], on);
      kedge_view x =
          KEDGE_ADD_BUFFER(graph, .home = home, .type = KEDGE_F32, .count = 120, .rows = 12, .pitch = *pitch);
      probe_read(on, area(x, 1, 101, 1, 10), *pitch);
      probe_read(on, area(x, 64, 32, 4, 4), *pitch);
      probe_read(on, area(x, 63, 9, 3, 5), *pitch);
      probe_read(on, area(x, 60, 4, 2, 1), *pitch);
      probe_read(on, area(x, 105, 7, 0, 12), *pitch);
      run_and_expect_aligned_like(home);
    }
}

Test(alignment, structs_of_any_size_keep_theirs_and_whole_strides) {
  static const size_t SIZES[] = {3, 6, 12, 24, 40};
  FOR_EACH (size, SIZES) {
    begin_case("elements of %zu bytes", *size);
    begin_probes();
    char *home = home_at(8, KEDGE_DEVICE(0));
    kedge_view x = KEDGE_ADD_BUFFER(graph, .home = home, .element_size = *size, .count = 32, .rows = 6);
    probe_read(KEDGE_DEVICE(0), area(x, 1, 7, 1, 5), 32 * *size);
    probe_read(KEDGE_DEVICE(0), area(x, 2, 3, 2, 3), 32 * *size);
    run_and_expect_aligned_like(home);
    expect_eq(sightings[0].pitch % *size, 0);
  }
}

Test(alignment, replica_begins_at_256_bytes_and_has_no_gaps_where_nothing_asks_otherwise) {
  begin_probes();
  char *home = home_at(16, KEDGE_DEVICE(0));
  kedge_view x = KEDGE_ADD_BUFFER(graph, .home = home, .type = KEDGE_F32, .count = 7, .rows = 40);
  probe_read(KEDGE_DEVICE(0), kedge_rows(x, 0, 5), 28);
  probe_read(KEDGE_DEVICE(0), kedge_rows(x, 8, 5), 28);
  probe_read(KEDGE_DEVICE(0), area(x, 1, 2, 20, 1), 28); /* too short to hold an aligned pair */
  probe_read(KEDGE_DEVICE(0), area(x, 3, 1, 24, 9), 28);
  run_and_expect_aligned_like(home);
  FOR_RANGE (i, probe_count) {
    expect_eq(sightings[i].address % MOST_ALIGNMENT, 0);
    expect_eq(sightings[i].pitch, probes[i].row_bytes);
  }
}

Test(alignment, scratch_and_stores_count_as_aligned_arrays) {
  FOR_RANGE (i, 2 * SIDES) {
    begin_case("side %d, %s", i / 2, i % 2 ? "store" : "scratch");
    begin_probes();
    kedge_store *store;
    must(kedge_store_create(runtime, KEDGE_DESC(kedge_store_desc, .type = KEDGE_F32, .count = 1000, .halo = 1), &store,
                            &last_error));
    kedge_view x = i % 2 ? kedge_add_store(graph, store) : SCRATCH("x", .count = 1000);
    kedge_store_destroy(store);
    KEDGE_ADD_FILL(graph, .to = kedge_slice(x, 1, 999));
    for (size_t first = 64; first < 900; first += 128) {
      probe_read(side(i / 2), kedge_slice(x, first - 1, 66), 4000);
      probe_read(side(i / 2), kedge_slice(x, first, 64), 4000);
    }
    run_and_expect_aligned_like(NULL);
  }
}

Test(alignment, private_copy_is_aligned_like_its_view) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    begin_probes();
    char *home = home_at(4, on);
    kedge_view x = KEDGE_ADD_BUFFER(graph, .home = home, .type = KEDGE_I32, .count = 64, .rows = 4);
    const kedge_view views[] = {area(x, 0, 9, 0, 4), area(x, 3, 5, 1, 3)};
    FOR_EACH (view, views) add_probe(on, *view, kedge_reduce(*view, KEDGE_REDUCE_SUM), 256);
    run_and_expect_aligned_like(home);
  }
}

Test(alignment, private_copy_has_no_gaps_for_a_kernel_that_takes_no_pitch) {
  enum { WIDTH = 5, ROWS = 3, BYTES = WIDTH * ROWS * sizeof(int) };
  kedge_view x = INTS("x", .count = 16, .rows = ROWS), partial = INTS("partial", .count = (size_t)WIDTH * ROWS);
  kedge_view tile = area(x, 1, WIDTH, 0, ROWS), found = INTS("found", .count = (size_t)WIDTH * ROWS);
  set_ints(partial, ramp(1, (size_t)WIDTH * ROWS));
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(exchange_bytes), .grid = {1}, .block = {BYTES},
                   .args = KEDGE_ARGS(kedge_reduce(tile, KEDGE_REDUCE_SUM), kedge_read(partial), kedge_write(found)));
  run_once(PLAN());
  expect_ints(tile, ramp(1, (size_t)WIDTH * ROWS));
}

static kedge_view add_external_floats(kedge_place place, size_t count, size_t rows) {
  return KEDGE_ADD_BUFFER(graph, .name = "x", .external = true, .place = place, .type = KEDGE_F32, .count = count,
                          .rows = rows);
}

static kedge_status run_bound_to(kedge_plan *plan, kedge_view external, char *home) {
  const kedge_binding binding = {external, home, ROOM / 2};
  kedge_run *run;
  kedge_status status =
      kedge_plan_submit(plan, KEDGE_DESC(kedge_run_desc, .bindings = &binding, .binding_count = 1), &run, &last_error);
  if (status) return status;
  status = kedge_run_wait(run, PATIENCE_MS, &last_error);
  kedge_run_release(run);
  return status;
}

Test(alignment, each_run_follows_its_own_binding) {
  static const size_t OFFSETS[] = {4, 0, 0, 252, 16, 8, 8, 240, 0};
  FOR_RANGE (i, 2) {
    kedge_place on = begin_side(i);
    begin_probes();
    kedge_view x = add_external_floats(on == KEDGE_HOST ? KEDGE_DEVICE(0) : KEDGE_PINNED, 128, 8);
    probe_read(on, area(x, 0, 99, 0, 7), 512);
    probe_read(on, area(x, 1, 8, 1, 7), 512);
    probe_read(on, area(x, 4, 8, 2, 2), 512);
    probe_read(on, area(x, 63, 5, 3, 1), 512);
    kedge_view reduced = area(x, 100, 6, 0, 3);
    add_probe(on, reduced, kedge_reduce(reduced, KEDGE_REDUCE_MAX), 512);
    kedge_plan *plan = PLAN();
    FOR_EACH (offset, OFFSETS) {
      char *home = home_at(*offset, on);
      must(run_bound_to(plan, x, home));
      expect_aligned_like(home);
    }
  }
}

Test(alignment, nodes_on_an_external_buffer_still_batch_and_replay_while_its_bindings_are_aligned) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  enum { TILES = 8, TILE = 8, ELEMENTS = TILES * TILE };
  kedge_view x = EXTERNAL("x", KEDGE_PINNED, ELEMENTS);
  FOR_RANGE (i, TILES) STEP("step", KEDGE_DEVICE(0), .updates = kedge_slice(x, (size_t)i * TILE, TILE), .digit = 7);
  kedge_plan *plan = PLAN();
  expect_eq(describe(plan).launches, 1);
  static const size_t OFFSETS[] = {0, 16, 4, 48, 12, 0};
  FOR_EACH (offset, OFFSETS) {
    int *home = (int *)home_at(*offset, KEDGE_DEVICE(0));
    memcpy(home, ramp(0, ELEMENTS), ELEMENTS * sizeof *home);
    must(run_bound_to(plan, x, (char *)home));
    FOR_RANGE (i, ELEMENTS) expect_eq(home[i], 10 * i + 7);
  }
  expect_eq(describe(plan).segments_replayed, 4 - first_runs_streamed());
}

Test(alignment, padding_counts_against_the_memory_limit) {
  begin_probes();
  char *home = home_at(0, KEDGE_DEVICE(0));
  kedge_view x = KEDGE_ADD_BUFFER(graph, .home = home, .type = KEDGE_F32, .count = 2048);
  FOR_RANGE (i, 6) probe_read(KEDGE_DEVICE(0), kedge_slice(x, 257 * (size_t)i, 256), 8192);
  kedge_plan *plan = PLAN(.memory_limit = 1024 + 2 * MOST_ALIGNMENT, .max_in_flight = 1);
  run_once(plan);
  expect_aligned_like(home);
  expect_status(
      kedge_plan_create(runtime, graph,
                        KEDGE_DESC(kedge_plan_desc, .memory_limit = 1024 + MOST_ALIGNMENT, .max_in_flight = 1), &plan,
                        &last_error),
      KEDGE_ERROR_NO_MEMORY);
}

Test(alignment, plan_that_only_just_fits_takes_aligned_bindings_and_refuses_others) {
  begin_probes();
  kedge_view x = add_external_floats(KEDGE_PINNED, 256, 1);
  probe_read(KEDGE_DEVICE(0), x, 1024);
  kedge_plan *tight = PLAN(.memory_limit = 1024 + MOST_ALIGNMENT, .max_in_flight = 1);
  kedge_plan *roomy = PLAN(.memory_limit = 1024 + 2 * MOST_ALIGNMENT, .max_in_flight = 1);
  char *aligned = home_at(16, KEDGE_DEVICE(0)), *unaligned = aligned + 4;
  expect_status(run_bound_to(tight, x, unaligned), KEDGE_ERROR_NO_MEMORY);
  expect_named("x");
  must(run_bound_to(tight, x, aligned));
  expect_aligned_like(aligned);
  must(run_bound_to(roomy, x, unaligned));
  expect_aligned_like(unaligned);
}
