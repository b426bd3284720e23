/* Ordinary kernels give the results that they give on a GPU, where this suite runs too. */
#include "kernels.h"
#include "suite.h"

SUITE(results);

#define LAUNCH(name, ...) KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(name), __VA_ARGS__)

static int volume(kedge_dim size) { return (int)(size.x * size.y * size.z); }

static kedge_view add_noise(const char *name, size_t count) {
  kedge_view view = INTS(name, .count = count);
  FOR_RANGE (i, count) address_of(view)[i] = (int)((i + 1U) * 2654435761U >> 22) + *name;
  return view;
}

static int sum_of(const int *terms, int count) {
  int sum = 0;
  FOR_RANGE (i, count) sum += terms[i];
  return sum;
}

Test(results, reduction_by_shuffles_and_shared_memory_in_blocks_of_any_shape) {
  static const kedge_dim BLOCKS[] = {{32, 1, 1}, {24, 4, 1}, {4, 2, 8}, {1024, 1, 1}, {8, 8, 16}};
  FOR_EACH (block, BLOCKS) {
    begin_case("%u x %u x %u", block->x, block->y, block->z);
    const kedge_dim grid = volume(*block) < 1024 ? (kedge_dim){3, 2, 2} : (kedge_dim){1, 1, 2};
    kedge_view terms = add_noise("terms", volume(grid) * volume(*block)), sums = INTS("sums", .count = volume(grid));
    LAUNCH(sum_blocks, .grid = grid, .block = *block, .args = KEDGE_ARGS(kedge_read(terms), kedge_write(sums)));
    run_once(PLAN());
    FOR_RANGE (i, volume(grid))
      expect_eq(get_ints(sums)[i], sum_of(address_of(terms) + i * volume(*block), volume(*block)));
  }
}

Test(results, last_block_sees_the_others_through_a_fence_and_a_device_variable) {
  enum { TERMS = 10007, BLOCKS = 50 };
  kedge_view terms = add_noise("terms", TERMS), total = INTS("total", .count = 1);
  LAUNCH(sum_grid, .grid = {BLOCKS}, .block = {64},
         .args = KEDGE_ARGS(kedge_read(terms), kedge_workspace(BLOCKS * sizeof(int)), kedge_write(total),
                            KEDGE_VALUE((int)TERMS)));
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) {
    address_of(terms)[run] = 0;
    run_once(plan);
    expect_all(total, sum_of(address_of(terms), TERMS));
  }
}

Test(results, tiled_matrix_product) {
  enum { SIZE = 3 * TILE + 3, CELLS = SIZE * SIZE };
  kedge_view left = add_noise("left", CELLS), right = add_noise("right", CELLS),
             product = INTS("product", .count = CELLS);
  LAUNCH(multiply_tiles, .grid = {4, 4}, .block = {TILE, TILE},
         .args = KEDGE_ARGS(kedge_read(left), kedge_read(right), kedge_write(product), KEDGE_VALUE((int)SIZE)));
  run_once(PLAN());
  int *expected = repeat(0, CELLS);
  const int *a = address_of(left), *b = address_of(right);
  FOR_RANGE (cell, CELLS)
    FOR_RANGE (i, SIZE) expected[cell] += a[cell / SIZE * SIZE + i] * b[i * SIZE + cell % SIZE];
  expect_ints(product, expected);
}

Test(results, scan_in_dynamic_shared_memory_of_the_least_and_the_most_size) {
  static const struct { unsigned threads, bytes; } CASES[] = {{1, 4}, {45, 180}, {1024, 227 << 10}};
  FOR_EACH (scan, CASES) {
    begin_case("%u threads", scan->threads);
    kedge_view values = INTS("values", .count = scan->threads, .value = 1);
    LAUNCH(scan_block, .grid = {1}, .block = {scan->threads}, .shared_bytes = scan->bytes,
           .args = KEDGE_ARGS(kedge_update(values)));
    run_once(PLAN());
    expect_ints(values, ramp(1, scan->threads));
  }
}

Test(results, histogram_as_a_reduction_over_several_devices) {
  enum { PART = 1000 };
  use_devices(DEVICES);
  kedge_view values = add_noise("values", DEVICES * PART), bins = INTS("bins", .count = BINS);
  FOR_RANGE (i, DEVICES)
    LAUNCH(count_in_bins, .grid = {5}, .block = {40}, .shared_bytes = BINS * sizeof(int), .place = KEDGE_DEVICE(i),
           .args = KEDGE_ARGS(kedge_read(kedge_slice(values, i * PART, PART)), kedge_reduce(bins, KEDGE_REDUCE_SUM),
                              KEDGE_VALUE(PART / 4)));
  run_once(PLAN());
  int expected[BINS] = {0};
  FOR_RANGE (i, values.count) expected[address_of(values)[i] % BINS]++;
  expect_ints(bins, expected);
}

Test(results, barrier_does_not_wait_for_threads_that_have_returned) {
  static const int SPANS[][2] = {{0, COUNT}, {0, 37}, {1, COUNT}, {45, 70}, {64, 96}, {COUNT - 1, COUNT}, {0, 0}};
  FOR_EACH (span, SPANS) {
    const int first = (*span)[0], end = (*span)[1];
    begin_case("threads %d to %d", first, end);
    kedge_view values = INTS("values");
    int *expected = ramp(0, COUNT);
    set_ints(values, expected);
    LAUNCH(rotate_survivors, .grid = {1}, .block = {5, 4, 5},
           .args = KEDGE_ARGS(kedge_update(values), KEDGE_VALUE(first), KEDGE_VALUE(end)));
    run_once(PLAN());
    for (int i = first; i < end; i++) expected[i] = i + 1 < end ? i + 1 : first;
    expect_ints(values, expected);
  }
}

static void add_reversal(kedge_view values) {
  LAUNCH(reverse_by_macro, .grid = {1}, .block = {COUNT}, .shared_bytes = COUNT * sizeof(int),
         .args = KEDGE_ARGS(kedge_update(values)));
}

Test(results, macro_defined_kernel_in_a_batch_a_loop_and_a_live_graph) {
  int *backward = ramp(0, COUNT);
  FOR_RANGE (i, COUNT) backward[i] = COUNT - 1 - i;
  FOR_RANGE (is_live, 2) {
    begin_case("%s", is_live ? "live" : "planned");
    if (is_live) OPEN_LIVE();
    kedge_view views[] = {INTS("a"), INTS("b"), INTS("c")};
    FOR_EACH (view, views) set_ints(*view, ramp(0, COUNT));
    KEDGE_BEGIN_LOOP(graph, .count = 3);
    FOR_EACH (view, views) add_reversal(*view);
    kedge_end(graph);
    if (is_live) end_live(KEDGE_OK);
    else run_once(PLAN());
    FOR_EACH (view, views) expect_ints(*view, backward);
  }
}

Test(results, dynamic_shared_memory_follows_a_size) {
  kedge_view values = INTS("values", .value = 1);
  kedge_size bytes =
      KEDGE_ADD_SIZE(graph, .from = kedge_read(INTS("bytes", .count = 1, .value = COUNT * sizeof(int))), .most = 4096);
  LAUNCH(scan_block, .grid = {1}, .block = {COUNT}, .run_shared_bytes = bytes,
         .args = KEDGE_ARGS(kedge_update(values)));
  run_once(PLAN());
  expect_ints(values, ramp(1, COUNT));
}

Test(results, structs_small_parameters_and_module_variables) {
  const formula_t formula = {.sign = 1, .factor = 1.0, .addends = {1, 2, 3}};
  kedge_view values = INTS("values");
  kedge_node first = LAUNCH(set_bias, .grid = {1}, .block = {1});
  kedge_node second = LAUNCH(
      apply_formula, .grid = {1}, .block = {COUNT},
      .args = KEDGE_ARGS(KEDGE_VALUE((char)4), KEDGE_VALUE(formula), KEDGE_VALUE((short)20000), kedge_write(values)));
  kedge_add_edge(graph, first, second);
  run_once(PLAN());
  expect_ints(values, ramp(25325, COUNT));
}

static void expect_checks_to_hold(const kedge_kernel *kernel, unsigned blocks, kedge_dim block) {
  begin_case("%s", kernel->name);
  kedge_view failed_line = INTS("the line of kernels.cu that failed", .count = 1);
  KEDGE_ADD_KERNEL(graph, .kernel = kernel, .grid = {blocks}, .block = block,
                   .args = KEDGE_ARGS(kedge_update(failed_line)));
  run_once(PLAN());
  expect_eq(*get_ints(failed_line), 0);
}

Test(results, barriers_count_and_vote) {
  expect_checks_to_hold(KEDGE_KERNEL(check_barriers), 20, (kedge_dim){7, 5, 2});
}
Test(results, warp_operations) { expect_checks_to_hold(KEDGE_KERNEL(check_warps), 20, (kedge_dim){12, 4, 2}); }
Test(results, atomics) { expect_checks_to_hold(KEDGE_KERNEL(check_atomics), 1, (kedge_dim){1}); }
Test(results, math_and_intrinsics) { expect_checks_to_hold(KEDGE_KERNEL(check_intrinsics), 1, (kedge_dim){1}); }
