/* Refusal of kernels whose arguments or launch cannot be right. */
#include "suite.h"

typedef struct {
  double wide;
  int whole;
  float real;
} params_t;

/* scale takes (const int *from, int *to, float factor, int count). */
#define ADD_SCALE(...) \
  KEDGE_ADD_KERNEL(graph, .name = "blur", .kernel = KERNEL(scale), .grid = {1}, .block = {COUNT}, __VA_ARGS__)

static void add_scale(kedge_arg factor, kedge_arg count) {
  ADD_SCALE(.args = KEDGE_ARGS(kedge_read(INTS("from")), kedge_write(INTS("to")), factor, count));
}

Test(refusal, arguments_whose_count_or_sizes_differ_from_the_kernels) {
  FOR_RANGE (count, 6) {
    if (count == 4) continue;
    kedge_arg args[] = {kedge_read(INTS("from")), kedge_write(INTS("to")), KEDGE_VALUE(1.0F), KEDGE_VALUE(1),
                        KEDGE_VALUE(1)};
    ADD_SCALE(.args = {args, count});
    expect_refusal(KEDGE_ERROR_INVALID, "blur", NULL);
    expect_mention("4");
  }

  const kedge_arg TOO_WIDE[] = {KEDGE_VALUE(1.0), KEDGE_PARAM(params_t, wide), kedge_value("1234567", 8)};
  FOR_EACH (factor, TOO_WIDE) {
    add_scale(*factor, KEDGE_VALUE(1));
    expect_refusal(KEDGE_ERROR_INVALID, "blur", NULL);
    expect_mention("is 8 bytes, but the kernel takes 4");
  }

  add_scale(KEDGE_VALUE(1.0F), KEDGE_VALUE((short)1));
  expect_refusal(KEDGE_ERROR_INVALID, "blur", NULL);
  add_scale(KEDGE_VALUE(1.0F), kedge_read(INTS("a view for an int")));
  expect_refusal(KEDGE_ERROR_INVALID, "blur", NULL);
}

Test(refusal, integer_for_a_float_or_the_reverse) {
  const kedge_arg PAIRS[][2] = {{KEDGE_VALUE(2), KEDGE_VALUE(1)},
                                {KEDGE_PARAM(params_t, whole), KEDGE_VALUE(1)},
                                {KEDGE_VALUE(2.0F), KEDGE_VALUE(1.0F)},
                                {KEDGE_VALUE(2.0F), KEDGE_PARAM(params_t, real)}};
  FOR_RANGE (i, LENGTH(PAIRS)) {
    begin_case("pair %d", i);
    add_scale(PAIRS[i][0], PAIRS[i][1]);
    expect_refusal(KEDGE_ERROR_INVALID, "blur", NULL);
    expect_mention("float");
  }

  begin_case("a pitch for a float");
  add_scale(kedge_pitch(INTS("x")), KEDGE_VALUE(1));
  expect_refusal(KEDGE_ERROR_INVALID, "blur", NULL);
}

Test(refusal, raw_pointer_through_a_value) {
  const int *raw = address_of(SPARE(.at = KEDGE_PINNED, .value = 4));
  ADD_SCALE(.args = KEDGE_ARGS(KEDGE_VALUE(raw), kedge_write(INTS("to")), KEDGE_VALUE(2.0F), KEDGE_VALUE((int)COUNT)));
  expect_refusal(KEDGE_ERROR_INVALID, "blur", NULL);
  expect_mention("pointer");

  /* Bytes of no stated kind are the way round. */
  kedge_view to = INTS("to");
  ADD_SCALE(.args = KEDGE_ARGS(kedge_value(&raw, sizeof raw), kedge_write(to), kedge_value(&(float){2}, 4),
                               KEDGE_VALUE((int)COUNT)));
  run_once(PLAN());
  expect_all(to, 8);
}

Test(refusal, read_into_a_pointer_that_is_not_const) {
  ADD_SCALE(.args = KEDGE_ARGS(kedge_read(INTS("from")), kedge_read(INTS("to")), KEDGE_VALUE(1.0F), KEDGE_VALUE(1)));
  expect_refusal(KEDGE_ERROR_INVALID, "blur", "to");
  expect_mention("const");
}

Test(refusal, view_with_gaps_and_no_pitch_or_stride) {
  static const struct {
    ints_t shape;
    size_t count, rows;
    bool has_gaps;
  } VIEWS[] = {{{"to", .count = 8, .rows = 2, .stride = 9}, 8, 2, true},
               {{"to", .count = 8, .rows = 2}, 7, 2, true},
               {{"to", .count = 8, .rows = 2, .stride = 9}, 7, 1, false},
               {{"to", .count = 8, .rows = 3}, 8, 2, false}};
  FOR_EACH (view, VIEWS) {
    begin_case("view %td", view - VIEWS);
    kedge_view to = area(add_ints(view->shape), 0, view->count, 0, view->rows);
    KEDGE_ADD_KERNEL(graph, .name = "store", .kernel = KERNEL(store_int), .grid = {view->rows}, .block = {view->count},
                     .args = KEDGE_ARGS(kedge_write(to), KEDGE_VALUE(5)));
    if (view->has_gaps) {
      expect_refusal(KEDGE_ERROR_INVALID, "store", "to");
      expect_mention("kedge_pitch");
    } else {
      run_once(PLAN());
      expect_all(to, 5);
    }
  }

  begin_case("another view's stride");
  kedge_view from = INTS("from", .rows = 2, .stride = 128), to = INTS("to", .rows = 2, .stride = 128);
  ADD_SCALE(.args = KEDGE_ARGS(kedge_read(from), kedge_write(to), KEDGE_VALUE(1.0F), kedge_stride(from)));
  expect_refusal(KEDGE_ERROR_INVALID, "blur", "to");
}

Test(refusal, launch_that_the_device_cannot_make) {
  static const struct {
    kedge_kernel_desc launch;
    kedge_status status;
  } WRONG[] = {
      {{.name = "wide block", .grid = {1}, .block = {1025}}, KEDGE_ERROR_LIMIT},
      {{.name = "large block", .grid = {1}, .block = {32, 32, 2}}, KEDGE_ERROR_LIMIT},
      {{.name = "deep block", .grid = {1}, .block = {1, 1, 65}}, KEDGE_ERROR_LIMIT},
      {{.name = "block that wraps", .grid = {1}, .block = {65536, 65536}}, KEDGE_ERROR_LIMIT},
      {{.name = "wide grid", .grid = {1U << 31}, .block = {1}}, KEDGE_ERROR_LIMIT},
      {{.name = "tall grid", .grid = {1, 65536}, .block = {1}}, KEDGE_ERROR_LIMIT},
      {{.name = "shared memory", .grid = {1}, .block = {1}, .shared_bytes = 1 << 24}, KEDGE_ERROR_LIMIT},
      {{.name = "shared that wraps", .grid = {1}, .block = {1}, .shared_bytes = 1UL << 32}, KEDGE_ERROR_LIMIT},
      {{.name = "bare device number", .grid = {1}, .block = {1}, .place = 1}, KEDGE_ERROR_INVALID},
      {{.name = "no such device", .grid = {1}, .block = {1}, .place = KEDGE_DEVICE(63)}, KEDGE_ERROR_INVALID},
      {{.name = "negative cost", .grid = {1}, .block = {1}, .cost_us = -1}, KEDGE_ERROR_INVALID},
      {{.name = "on the host", .grid = {1}, .block = {1}, .place = KEDGE_HOST}, KEDGE_ERROR_INVALID},
  };
  FOR_EACH (wrong, WRONG) {
    begin_case("%s", wrong->launch.name);
    kedge_kernel_desc launch = wrong->launch;
    launch.kernel = KERNEL(tick);
    kedge_add_kernel(graph, &launch);
    expect_refusal(wrong->status, launch.name, NULL);
  }
}

Test(refusal, write_with_no_thread_launched) {
  FOR_RANGE (i, 2) {
    KEDGE_ADD_KERNEL(graph, .name = "store", .kernel = KERNEL(store_int), .grid = {i}, .block = {1 - i},
                     .args = KEDGE_ARGS(kedge_write(INTS("to")), KEDGE_VALUE(5)));
    expect_refusal(KEDGE_ERROR_INVALID, "store", "to");
  }
}

/* Compiled as C it has no GPU entry either. */
KEDGE_DEFINE_GPU_KERNEL(no_entry) {}

Test(refusal, no_entry_for_this_backend) {
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(no_entry), .grid = {1}, .block = {1});
  expect_refusal(KEDGE_ERROR_UNSUPPORTED, "no_entry", NULL);

  KEDGE_ADD_KERNEL(graph, .name = "no kernel", .grid = {1}, .block = {1});
  expect_refusal(KEDGE_ERROR_INVALID, "no kernel", NULL);

  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_DESC(kedge_kernel, .name = "no code"), .grid = {1}, .block = {1});
  expect_refusal(KEDGE_ERROR_INVALID, "no code", NULL);
}
