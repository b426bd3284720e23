/* Macro-defined kernels: parameters of every kind, and grids of every shape. */
#include "suite.h"

SUITE(kernels);

Test(kernels, no_parameter_and_one) {
  kedge_view count = INTS("count", .count = 1), token = kedge_add_token(graph, "ticks");
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(tick), .grid = {3, 2}, .block = {5}, .args = KEDGE_ARGS(kedge_update(token)),
                   .place = KEDGE_DEVICE(0));
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(take_ticks), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_update(token), kedge_write(count)), .place = KEDGE_DEVICE(0));
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) {
    run_once(plan);
    expect_all(count, 30);
  }
  expect_eq(describe(plan).launches, 2);
}

typedef struct {
  int8_t i8;
  double f64;
  uint8_t u8;
  int16_t i16;
  odd_struct_t odd;
  float f32;
  bool flag;
  wide_struct_t wide;
  uint16_t u16;
  int64_t i64;
  int32_t i32;
  colour_t tint;
  uint64_t u64;
} everything_t;

static everything_t everything_for(int run) {
  return (everything_t){.i8 = -8 - run,
                        .f64 = 0.64 + run,
                        .u8 = 208 + run,
                        .i16 = -1600 - run,
                        .odd = {{1, 2, 3 + run}},
                        .f32 = 0.25F + run,
                        .flag = run % 2 == 0,
                        .wide = {{[8] = 9.5 + run}},
                        .u16 = 61600 + run,
                        .i64 = -(INT64_C(64) << 40) - run,
                        .i32 = -320000 - run,
                        .tint = run % 2 ? RED : GREEN,
                        .u64 = (UINT64_C(1) << 63) + 4096 * run};
}

#define SIXTEEN_ARGS(ARG, from, to)                                                                              \
  KEDGE_ARGS(ARG(i8), ARG(f64), ARG(u8), ARG(i16), ARG(odd), ARG(f32), ARG(flag), ARG(wide), ARG(u16), ARG(i64), \
             ARG(i32), kedge_read(from), ARG(tint), ARG(u64), KEDGE_VALUE((const void *)NULL), kedge_write(to))
#define AS_VALUE(member) KEDGE_VALUE(fixed.member)
#define AS_PARAM(member) KEDGE_PARAM(everything_t, member)

enum { LISTED = 15 };

static void expect_listed(const double *listed, everything_t all) {
  const double expected[LISTED] = {
      all.i8,  all.f64,         all.u8,  all.i16, all.odd.bytes[2], all.f32,         all.flag, all.wide.numbers[8],
      all.u16, (double)all.i64, all.i32, 77,      all.tint,         (double)all.u64, 1};
  FOR_RANGE (i, LISTED) expect_that(listed[i] == expected[i], "parameter %d is %g, not %g", i, listed[i], expected[i]);
}

Test(kernels, sixteen_parameters_of_every_kind_as_values_and_as_params) {
  double listed[2][LISTED];
  const everything_t fixed = everything_for(9);
  kedge_view from = INTS("from", .value = 77);
  kedge_view to = KEDGE_ADD_BUFFER(graph, .home = listed, .type = KEDGE_F64, .count = LISTED, .rows = 2);
  const kedge_args LISTS[] = {SIXTEEN_ARGS(AS_VALUE, from, kedge_rows(to, 0, 1)),
                              SIXTEEN_ARGS(AS_PARAM, from, kedge_rows(to, 1, 1))};
  FOR_EACH (args, LISTS)
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(list_sixteen), .grid = {1}, .block = {1}, .args = *args);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) {
    everything_t params = everything_for(run);
    memset(listed, 0, sizeof listed);
    finish(SUBMIT(plan, .params = &params, .params_size = sizeof params));
    expect_listed(listed[0], fixed);
    expect_listed(listed[1], params);
  }
}

Test(kernels, pitch_and_stride_fit_any_integer) {
  FOR_RANGE (i, HOMES) {
    kedge_view x = INTS("x", begin_home(i), .count = 10, .rows = 4, .stride = 13), part = area(x, 2, 5, 1, 2);
    kedge_view found = INTS("found", .count = 4);
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(list_pitches), .grid = {1}, .block = {1},
                     .args = KEDGE_ARGS(kedge_read(part), kedge_pitch(part), kedge_pitch(part), kedge_stride(part),
                                        kedge_stride(part), kedge_write(found)));
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      set_ints(x, ramp(run, 40));
      run_once(plan);
      expect_all(found, run + 22);
    }
  }
}

Test(kernels, pitch_that_its_parameter_cannot_hold_is_refused) {
  kedge_view x = INTS("x", .count = 1 << 14, .rows = 2);
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(list_pitches), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_read(x), kedge_pitch(x), kedge_pitch(x), kedge_stride(x), kedge_stride(x),
                                      kedge_write(INTS("found", .count = 4))));
  expect_refusal(KEDGE_ERROR_INVALID, "list_pitches", "x");
}

static int or_one(unsigned size) { return size ? (int)size : 1; }

Test(kernels, every_thread_of_a_grid_runs_once) {
  static const struct {
    kedge_dim grid, block;
  } SHAPES[] = {{{1}, {1}},          {{1000}, {3}},          {{2}, {1024}},          {{5, 7}, {16, 8}},
                {{1, 1, 9}, {1, 3}}, {{3, 4, 5}, {4, 3, 2}}, {{2, 0, 2}, {2, 0, 64}}};
  FOR_EACH (shape, SHAPES) {
    begin_case("shape %td", shape - SHAPES);
    const int sizes[] = {or_one(shape->grid.x),  or_one(shape->grid.y),  or_one(shape->grid.z),
                         or_one(shape->block.x), or_one(shape->block.y), or_one(shape->block.z)};
    size_t threads = 1;
    FOR_EACH (size, sizes) threads *= *size;
    kedge_view visits = INTS("visits", .count = threads), seen = INTS("seen", .count = LENGTH(sizes));
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(count_visits), .grid = shape->grid, .block = shape->block,
                     .args = KEDGE_ARGS(kedge_update(visits), kedge_write(seen)));
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) run_once(plan);
    expect_all(visits, RUNS);
    expect_ints(seen, sizes);
  }
}

Test(kernels, many_launches_of_one_kernel_keep_their_own_grids_and_values) {
  enum { LAUNCHES = 50, BLOCK = 4 };
  kedge_view x = INTS("x", .count = LAUNCHES * BLOCK, .rows = LAUNCHES, .value = 9);
  FOR_RANGE (i, LAUNCHES)
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(store_int), .grid = {i + 1}, .block = {BLOCK},
                     .args = KEDGE_ARGS(kedge_write(area(x, 0, (i + 1) * BLOCK, i, 1)), KEDGE_VALUE(100 + i)));
  int *expected = repeat(9, x.count * x.rows);
  FOR_RANGE (i, LAUNCHES)
    FOR_RANGE (k, (i + 1) * BLOCK) expected[i * x.count + k] = 100 + i;
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) {
    set_all(x, 9);
    run_once(plan);
    expect_ints(x, expected);
  }
}
