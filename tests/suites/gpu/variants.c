/* What only a GPU can show of kernel variants, and of what kedge learns from compiled code. */
#include "suite.h"

static void open_for_rewriting(void) {
  unsetenv("KEDGE_REWRITE");
  unsetenv("KEDGE_CHECK");
  fixture_open();
}

SUITE_OPENED_BY(gpu_variants, open_for_rewriting);

enum { ROUNDS = 8, BLOCK = 32, MOST_LANES = 2 };

static kedge_node add_copy_kernel(kedge_view from, kedge_view to, kedge_node after) {
  return KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(copy_read_only), .grid = {(unsigned)to.count / BLOCK},
                          .block = {BLOCK}, .args = KEDGE_ARGS(kedge_read(from), kedge_write(to)),
                          .after = KEDGE_NODES(after), .place = KEDGE_DEVICE(0));
}

/* In each round a producer lets its successor start at once, and writes long after. The consumer follows it through
 * `links` quick kernels that have nothing to do with its data, so it reads too soon unless every one of them waits.
 * Returns what the consumers read, with a row for each round. */
static kedge_view add_lane(unsigned blocks, int links) {
  size_t count = (size_t)blocks * BLOCK;
  kedge_view counters = INTS("counters", KEDGE_DEVICE(0), count), seen = INTS("seen", KEDGE_DEVICE(0), count, ROUNDS);
  kedge_view source = INTS("source", KEDGE_DEVICE(0), count), sink = INTS("sink", KEDGE_DEVICE(0), count);
  FOR_RANGE (round, ROUNDS) {
    kedge_node last = KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(increment_late), .grid = {blocks}, .block = {BLOCK},
                                       .args = KEDGE_ARGS(kedge_update(counters)), .place = KEDGE_DEVICE(0));
    FOR_RANGE (link, links) last = add_copy_kernel(source, sink, last);
    add_copy_kernel(counters, kedge_rows(seen, (size_t)round, 1), last);
  }
  return seen;
}

/* One lane runs early variants. Two share launches of indirect ones, in which some blocks have no work. That they do
 * share them shows that these kernels are not declined. */
Test(gpu_variants, kernel_that_starts_early_reads_what_a_slow_one_wrote) {
  if (!on_cuda()) cr_skip("only CUDA has variants");
  for (int lanes = 1; lanes <= MOST_LANES; lanes++)
    for (int links = 0; links <= 5; links += 5) {
      begin_case("%d lanes with %d links", lanes, links);
      kedge_view seen[MOST_LANES];
      FOR_RANGE (lane, lanes) seen[lane] = add_lane(3 + (unsigned)lane, links);
      kedge_plan *plan = PLAN();
      must(kedge_plan_prepare(plan, &last_error));
      expect_eq(describe(plan).launches, ROUNDS * (links + 2));
      FOR_RANGE (run, RUNS) {
        run_once(plan);
        FOR_RANGE (lane, lanes) {
          int *expected = repeat(0, seen[lane].count * ROUNDS);
          FOR_RANGE (i, seen[lane].count * ROUNDS) expected[i] = run * ROUNDS + i / (int)seen[lane].count + 1;
          expect_ints(seen[lane], expected);
        }
      }
      expect_eq(describe(plan).segments_streamed, 0);
    }
}

static void add_reversal(kedge_view x, unsigned blocks) {
  KEDGE_ADD_KERNEL(graph, .name = "reversal", .kernel = KERNEL(reverse_across_grid), .grid = {blocks}, .block = {128},
                   .args = KEDGE_ARGS(kedge_update(x)));
}

static void check_grid_sync(bool prepares) {
  enum { BLOCKS = 32, ELEMENTS = BLOCKS * 128 };
  begin_case("grid.sync(), %s", prepares ? "prepared" : "not prepared");
  kedge_view rows[] = {INTS("x", .count = ELEMENTS), INTS("y", .count = ELEMENTS)};
  int *backward = ramp(0, ELEMENTS);
  FOR_RANGE (i, ELEMENTS) backward[i] = ELEMENTS - 1 - i;
  FOR_EACH (row, rows) {
    set_ints(*row, ramp(0, ELEMENTS));
    add_reversal(*row, BLOCKS);
  }
  kedge_plan *plan = PLAN();
  if (prepares) must(kedge_plan_prepare(plan, &last_error));
  expect_eq(describe(plan).launches, LENGTH(rows));
  FOR_RANGE (run, 3) run_once(plan);
  FOR_EACH (row, rows) expect_ints(*row, backward);

  new_graph();
  add_reversal(INTS("never run"), 1 << 20);
  expect_refusal(KEDGE_ERROR_LIMIT, "reversal", NULL);
}

/* The homes lie on the last device, where the kernels would otherwise go. A variant would read a copy of its own. */
static void check_variable(const kedge_kernel *kernel, int value) {
  begin_case("%s", kernel->name);
  kedge_view rows[] = {INTS("x", KEDGE_DEVICE(DEVICES - 1)), INTS("y", KEDGE_DEVICE(DEVICES - 1))};
  FOR_EACH (row, rows)
    KEDGE_ADD_KERNEL(graph, .kernel = kernel, .grid = {1}, .block = {COUNT}, .args = KEDGE_ARGS(kedge_update(*row)));
  kedge_plan *plan = PLAN();
  run_once(plan);
  must(kedge_plan_prepare(plan, &last_error));
  run_once(plan);
  FOR_EACH (row, rows) expect_all(*row, 2 * value);
}

Test(gpu_variants, kernels_that_use_variables_or_synchronize_their_grid_need_no_care) {
  if (!on_cuda()) cr_skip("only CUDA loads these kernels");
  use_devices(DEVICES);
  FOR_RANGE (prepares, 2) check_grid_sync(prepares);
  begin_case("setting the variables");
  expect_eq(set_gpu_variables(describe_device(0).ordinal, 30, 400), 0);
  check_variable(KERNEL(add_constant_variable), 30);
  check_variable(KERNEL(add_device_variable), 400);
}
