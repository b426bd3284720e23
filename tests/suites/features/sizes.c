/* Sizes: one plan whose values, grids, windows and buffers differ from run to run. */
#include "suite.h"

#include <sys/mman.h>

SUITE(sizes);

typedef struct {
  int first;
  unsigned char second;
} two_sizes_t;

static kedge_size first_size(size_t most) {
  return KEDGE_ADD_SIZE(graph, .name = "first", .from = KEDGE_PARAM(two_sizes_t, first), .most = most);
}

static kedge_size second_size(size_t most) {
  return KEDGE_ADD_SIZE(graph, .name = "second", .from = KEDGE_PARAM(two_sizes_t, second), .most = most);
}

static kedge_size constant(size_t value) { return kedge_constant_size(graph, value); }

static kedge_run *submit_sizes(kedge_plan *plan, int first, int second) {
  const two_sizes_t params = {first, (unsigned char)second};
  return submit_with(plan, KEDGE_DESC(kedge_run_desc, .params = &params, .params_size = sizeof params));
}

static void expect_submit_refused(kedge_plan *plan, int first, int second, const char *words) {
  const two_sizes_t params = {first, (unsigned char)second};
  expect_status(kedge_plan_submit(plan, KEDGE_DESC(kedge_run_desc, .params = &params, .params_size = sizeof params),
                                  NULL, &last_error),
                KEDGE_ERROR_INVALID);
  expect_mention(words);
}

/* Each block stores the value in one element. */
static void add_store(kedge_arg to, kedge_arg value, kedge_size blocks) {
  KEDGE_ADD_KERNEL(graph, .name = "store", .kernel = KERNEL(store_int), .grid = {1}, .block = {1},
                   .place = KEDGE_DEVICE(0), .args = KEDGE_ARGS(to, value), .run_grid = {.x = blocks});
}

/* Values and grids ------------------------------------------------------------------------------------------------- */

Test(sizes, arithmetic_reaches_kernels_and_fills) {
  static const struct {
    int first, second, results[6];
  } CASES[] = {
      {7, 3, {10, 4, 21, 2, 3, 3}}, {2, 200, {202, 0, 400, 1, 2, 2}}, {0, 0, {0}}, {8, 9, {17, 0, 72, 2, 0, 8}}};
  kedge_view by_kernel = INTS("by kernel", .count = 6), by_fill = INTS("by fill", KEDGE_DEVICE(0), 6);
  kedge_size first = first_size(100), second = second_size(255);
  for (kedge_size_operator op = KEDGE_SIZE_PLUS; op <= KEDGE_SIZE_MIN; op++) {
    bool divides = op == KEDGE_SIZE_DIVIDE_UP || op == KEDGE_SIZE_MODULO;
    kedge_arg value = kedge_size_value(kedge_combine_sizes(graph, first, op, divides ? constant(4) : second));
    add_store(kedge_write(kedge_slice(by_kernel, op - 1, 1)), value, (kedge_size){0});
    KEDGE_ADD_FILL(graph, .to = kedge_slice(by_fill, op - 1, 1), .value = value);
  }
  kedge_plan *plan = PLAN();
  FOR_EACH (scenario, CASES) {
    finish(submit_sizes(plan, scenario->first, scenario->second));
    expect_ints(by_kernel, scenario->results);
    expect_ints(by_fill, scenario->results);
  }
}

static int keep_size(kedge_task *task) {
  *(size_t *)task->user = *(const size_t *)task->args[0].data;
  return 0;
}

Test(sizes, callback_gets_a_size_t) {
  size_t seen = 0;
  kedge_size huge = kedge_combine_sizes(graph, first_size(9), KEDGE_SIZE_TIMES, constant((size_t)1 << 40));
  KEDGE_ADD_CALLBACK(graph, .call = keep_size, .user = &seen, .args = KEDGE_ARGS(kedge_size_value(huge)));
  finish(submit_sizes(PLAN(), 5, 0));
  expect_eq(seen, (size_t)5 << 40);
}

Test(sizes, grid_follows_each_run_and_is_replayed) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  enum { MOST = 6 };
  FOR_RANGE (prepares, 2) {
    begin_case(prepares ? "prepared" : "not prepared");
    kedge_size x = first_size(MOST), z = second_size(2);
    kedge_view visits[4], seen[LENGTH(visits)];
    FOR_RANGE (i, LENGTH(visits)) { /* With so many, a prepared plan reads their grids from a table. */
      visits[i] = INTS("visits", KEDGE_DEVICE(0), (size_t)MOST * 3 * 2);
      seen[i] = INTS("seen", KEDGE_DEVICE(0), 6);
      KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(count_visits), .grid = {.y = 3}, .block = {1}, .place = KEDGE_DEVICE(0),
                       .args = KEDGE_ARGS(kedge_update(visits[i]), kedge_update(seen[i])),
                       .run_grid = {.x = x, .z = z});
    }
    kedge_plan *plan = PLAN();
    if (prepares) must(kedge_plan_prepare(plan, &last_error));
    for (int width = 1; width <= MOST; width++) {
      int depth = 1 + width % 2;
      set_all(visits[1], 0);
      finish(submit_sizes(plan, width, depth));
      expect_ints(seen[1], (int[]){width, 3, depth, 1, 1, 1});
      size_t blocks = (size_t)width * 3 * depth;
      expect_all(kedge_slice(visits[1], 0, blocks), 1);
      expect_all(kedge_slice(visits[1], blocks, visits[1].count - blocks), 0);
    }
    expect(describe(plan).segments_replayed >= MOST - 1);

    set_all(visits[1], 0);
    finish(submit_sizes(plan, MOST, 0));
    expect_all(visits[1], 0);
  }
}

Test(sizes, shared_memory_follows_each_run) {
  if (!on_cuda()) cr_skip_test("The CPU backend has no shared memory.");
  static const int BYTES[] = {16, 60000, 0, 1024};
  FOR_RANGE (prepares, 2) {
    begin_case(prepares ? "prepared" : "not prepared");
    kedge_view seen = INTS("seen", .count = 6);
    kedge_size bytes = first_size(60000);
    FOR_RANGE (i, seen.count)
      KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(measure_shared), .grid = {1}, .block = {1},
                       .args = KEDGE_ARGS(kedge_write(kedge_slice(seen, i, 1))), .run_shared_bytes = bytes);
    kedge_plan *plan = PLAN();
    if (prepares) must(kedge_plan_prepare(plan, &last_error));
    FOR_EACH (wanted, BYTES) {
      finish(submit_sizes(plan, *wanted, 0));
      expect_all(seen, *wanted);
    }
  }
}

/* Windows ---------------------------------------------------------------------------------------------------------- */

/* A decoder's step: it writes the row at its position, and reads all rows so far. The runs are queued at once. */
Test(sizes, one_plan_writes_each_row_of_a_cache_in_turn) {
  enum { ROWS = 9, COLUMNS = 5 };
  FOR_RANGE (home, HOMES) {
    kedge_view cache = INTS("cache", begin_home(home), COLUMNS, ROWS, COLUMNS + 2, .value = -5);
    kedge_view copy = INTS("copy", KEDGE_PINNED, COLUMNS, ROWS, .value = -7);
    kedge_size token = first_size(ROWS - 1), length = kedge_combine_sizes(graph, token, KEDGE_SIZE_PLUS, constant(1));
    kedge_view row = KEDGE_ADD_WINDOW(graph, .bounds = cache, .first_row = token, .rows = constant(1));
    add_store(kedge_write(row), kedge_size_value(length), constant(COLUMNS));
    KEDGE_ADD_COPY(graph, .from = KEDGE_ADD_WINDOW(graph, .bounds = cache, .rows = length),
                   .to = KEDGE_ADD_WINDOW(graph, .bounds = copy, .rows = length));
    kedge_plan *plan = PLAN(.max_in_flight = 2);
    FOR_RANGE (step, ROWS - 2) submit_sizes(plan, step, 0);
    finish(submit_sizes(plan, ROWS - 2, 0));
    FOR_RANGE (i, ROWS) {
      expect_all(kedge_rows(cache, i, 1), i < ROWS - 1 ? i + 1 : -5);
      expect_all(kedge_rows(copy, i, 1), i < ROWS - 1 ? i + 1 : -7);
    }
  }
}

Test(sizes, window_is_copied_across_the_shards_of_a_store) {
  enum { WIDTH = 40 };
  use_devices(DEVICES);
  kedge_store *store = NULL;
  must(kedge_store_create(runtime, KEDGE_DESC(kedge_store_desc, .type = KEDGE_I32, .count = COUNT), &store,
                          &last_error));
  kedge_view from = INTS("from", .count = WIDTH), seen = INTS("seen"), all = kedge_add_store(graph, store);
  set_ints(from, ramp(1, WIDTH));
  KEDGE_ADD_FILL(graph, .to = all);
  KEDGE_ADD_COPY(graph, .from = from,
                 .to = KEDGE_ADD_WINDOW(graph, .bounds = all, .first = first_size(COUNT), .count = constant(WIDTH)));
  KEDGE_ADD_COPY(graph, .from = all, .to = seen);
  kedge_plan *plan = PLAN();
  for (int first = 0; first <= COUNT - WIDTH; first += 15) {
    finish(submit_sizes(plan, first, 0));
    int *expected = repeat(0, COUNT);
    FOR_RANGE (i, WIDTH) expected[first + i] = i + 1;
    expect_ints(seen, expected);
  }
  kedge_store_destroy(store);
}

Test(sizes, copy_moves_a_window_within_its_own_bounds_unless_the_two_overlap) {
  kedge_view x = INTS("x", KEDGE_DEVICE(0), 6);
  kedge_size two = constant(2);
  KEDGE_ADD_COPY(graph, .name = "move",
                 .from = KEDGE_ADD_WINDOW(graph, .bounds = x, .first = first_size(4), .count = two),
                 .to = KEDGE_ADD_WINDOW(graph, .bounds = x, .first = second_size(4), .count = two));
  kedge_plan *plan = PLAN();
  set_ints(x, ramp(1, 6));
  finish(submit_sizes(plan, 0, 4));
  finish(submit_sizes(plan, 2, 0));
  expect_submit_refused(plan, 1, 2, "onto itself");
  expect_ints(x, (int[]){3, 4, 3, 4, 1, 2});
}

Test(sizes, check_mode_finds_a_write_beside_the_window) {
  USE_RUNTIME(.check = true);
  kedge_view x = INTS("x", .value = 1);
  kedge_view window = KEDGE_ADD_WINDOW(graph, .bounds = x, .first = first_size(50), .count = constant(4));
  add_store(kedge_write(window), KEDGE_VALUE((int){7}), second_size(5));
  kedge_plan *plan = PLAN();
  finish(submit_sizes(plan, 10, 4));
  expect_end(submit_sizes(plan, 20, 5), KEDGE_ERROR_CHECK);
  expect_mention("at offset 24, outside its view [20, 24)");
  expect_all(kedge_slice(x, 10, 4), 7);
  expect_all(kedge_slice(x, 24, 1), 1);
}

/* Buffers ---------------------------------------------------------------------------------------------------------- */

static kedge_view add_shaped(const char *name, bool scratch, kedge_size count, kedge_size rows) {
  return KEDGE_ADD_BUFFER(graph, .name = name, .scratch = scratch, .external = !scratch, .type = KEDGE_I32,
                          .count = COUNT, .rows = COUNT, .run_count = count, .run_rows = rows);
}

/* The kernel takes no pitch, so it finds the rows packed. Each binding ends where a page that cannot be used begins. */
Test(sizes, images_of_any_size_need_only_their_own_bytes) {
  enum { PAGE = 4096, ROOM = 10 * PAGE };
  static const two_sizes_t SHAPES[] = {{COUNT, COUNT}, {3, 2}, {7, 90}, {0, 5}, {COUNT, 1}, {33, 33}};
  kedge_size width = first_size(COUNT), height = second_size(COUNT);
  kedge_size pixels = kedge_combine_sizes(graph, width, KEDGE_SIZE_TIMES, height);
  kedge_view views[] = {add_shaped("in", false, width, height), add_shaped("between", true, width, height),
                        add_shaped("out", false, width, height)};
  FOR_RANGE (i, 2)
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(add_one), .block = {1}, .run_grid = {pixels},
                     .args = KEDGE_ARGS(kedge_read(views[i]), kedge_write(views[i + 1])));
  kedge_plan *plan = PLAN();
  char *ends[2];
  FOR_RANGE (i, 2) {
    ends[i] = (char *)map_pages(ROOM + PAGE) + ROOM;
    expect_eq(mprotect(ends[i], PAGE, PROT_NONE), 0);
  }
  FOR_EACH (shape, SHAPES) {
    size_t count = (size_t)shape->first * shape->second, bytes = count * sizeof(int);
    int *in = (int *)(ends[0] - bytes), *out = (int *)(ends[1] - bytes);
    FOR_RANGE (i, count) in[i] = i + shape->first;
    kedge_binding bindings[] = {{views[0], bytes ? in : NULL, bytes}, {views[2], out, bytes}};
    kedge_run_desc desc = {sizeof desc, shape, sizeof *shape, bindings, 2};
    finish(submit_with(plan, &desc));
    FOR_RANGE (i, count) expect_eq(out[i], in[i] + 2);
    if (!bytes) continue;
    bindings[1].bytes--;
    expect_status(kedge_plan_submit(plan, &desc, NULL, &last_error), KEDGE_ERROR_INVALID);
    expect_mention("but its binding has");
    bindings[1] = (kedge_binding){views[2], out + 1, bytes};
    expect_status(kedge_plan_submit(plan, &desc, NULL, &last_error), KEDGE_ERROR_INVALID);
    expect_mention("not mapped");
  }
}

Test(sizes, nothing_sends_home_a_tail_that_was_not_written) {
  FOR_RANGE (home, HOMES) {
    kedge_view memory = SPARE(.at = begin_home(home), .value = 1);
    kedge_size count = first_size(COUNT);
    kedge_view x =
        KEDGE_ADD_BUFFER(graph, .home = address_of(memory), .type = KEDGE_I32, .count = COUNT, .run_count = count);
    add_store(kedge_write(x), kedge_size_value(count), count);
    kedge_plan *plan = PLAN();
    for (int n = COUNT - 10; n >= 0; n -= 30) finish(submit_sizes(plan, n, 0));
    FOR_RANGE (third, 3) expect_all(kedge_slice(memory, (size_t)30 * third, 30), 30 * (third + 1));
    expect_all(kedge_slice(memory, COUNT - 10, 10), 1);
  }
}

/* Refusals --------------------------------------------------------------------------------------------------------- */

Test(sizes, submit_refuses_what_is_out_of_range_and_changes_nothing) {
  kedge_view x = INTS("x", .count = 10, .value = 1), y = INTS("y", .count = 10, .value = 2);
  kedge_size first = first_size(20), second = second_size(20);
  kedge_view window = KEDGE_ADD_WINDOW(graph, .bounds = x, .first = first, .count = second);
  KEDGE_ADD_COPY(graph, .name = "copy", .from = kedge_slice(y, 0, 3), .to = window);
  add_store(kedge_write(kedge_slice(y, 9, 1)), KEDGE_VALUE((int){2}),
            kedge_combine_sizes(graph, first, KEDGE_SIZE_MIN, constant(1)));
  KEDGE_ADD_BUFFER(graph, .name = "small", .scratch = true, .type = KEDGE_I32, .count = 5, .run_count = second);
  kedge_plan *plan = PLAN();
  expect_submit_refused(plan, 21, 3, "size \"first\" is 21 in this run, outside [0, 20]");
  expect_submit_refused(plan, -1, 3, "negative");
  expect_submit_refused(plan, 8, 3, "takes 3 elements from 8 on, but its bounds have 10");
  expect_named("copy");
  expect_submit_refused(plan, 1, 4, "the shapes differ");
  expect_submit_refused(plan, 1, 6, "past its capacity");
  expect_named("small");
  expect_submit_refused(plan, 0, 3, "launches no thread in this run");
  expect_status(kedge_plan_submit(plan, NULL, NULL, &last_error), KEDGE_ERROR_INVALID);
  expect_mention("size \"first\" reads bytes [0, 4)");
  expect_all(x, 1);
  finish(submit_sizes(plan, 7, 3));
  expect_all(kedge_slice(x, 7, 3), 2);
}

static void expect_refused(kedge_status status, const char *words) {
  expect_refusal(status, NULL, NULL);
  expect_mention(words);
}

Test(sizes, graph_refuses_sizes_that_are_unsound) {
  KEDGE_ADD_SIZE(graph, .from = KEDGE_VALUE((int){1}), .most = 1);
  expect_refused(KEDGE_ERROR_INVALID, "KEDGE_PARAM of an integer type");
  KEDGE_ADD_SIZE(graph, .from = kedge_typed(kedge_param(0, sizeof(float)), KEDGE_KIND_FLOAT), .most = 1);
  expect_refused(KEDGE_ERROR_INVALID, "KEDGE_PARAM of an integer type");
  kedge_combine_sizes(graph, first_size((size_t)1 << 32), KEDGE_SIZE_TIMES, constant((size_t)1 << 32));
  expect_refused(KEDGE_ERROR_INVALID, "may overflow");
  kedge_combine_sizes(graph, constant(SIZE_MAX), KEDGE_SIZE_PLUS, first_size(1));
  expect_refused(KEDGE_ERROR_INVALID, "may overflow");
  kedge_combine_sizes(graph, first_size(9), KEDGE_SIZE_MODULO, constant(0));
  expect_refused(KEDGE_ERROR_INVALID, "a constant above 0");
  kedge_combine_sizes(graph, first_size(9), KEDGE_SIZE_DIVIDE_UP, second_size(9));
  expect_refused(KEDGE_ERROR_INVALID, "a constant above 0");
  kedge_combine_sizes(graph, first_size(9), 0, constant(1));
  expect_refused(KEDGE_ERROR_INVALID, "no kedge_size_operator");
  kedge_size foreign = first_size(9);
  kedge_combine_sizes(graph, foreign, KEDGE_SIZE_PLUS, (kedge_size){0});
  expect_refused(KEDGE_ERROR_INVALID, "right operand is no size");
  add_store(kedge_write(INTS("x")), KEDGE_VALUE((int){1}), foreign);
  expect_refused(KEDGE_ERROR_INVALID, "`run_grid.x` is a size from another graph");
  add_store(kedge_write(INTS("x")), kedge_size_value(first_size((size_t)1 << 31)), (kedge_size){0});
  expect_refused(KEDGE_ERROR_INVALID, "may not fit an integer of 4 bytes");
  add_store(kedge_write(INTS("x")), KEDGE_VALUE((int){1}), first_size((size_t)1 << 40));
  expect_refused(KEDGE_ERROR_LIMIT, "its grid");
}

Test(sizes, graph_refuses_windows_and_shapes_that_are_unsound) {
  KEDGE_ADD_WINDOW(graph, .bounds = KEDGE_ADD_WINDOW(graph, .bounds = INTS("x")));
  expect_refused(KEDGE_ERROR_INVALID, "and no window");
  KEDGE_ADD_WINDOW(graph, .bounds = kedge_slice(INTS("x"), COUNT, 1));
  expect_refused(KEDGE_ERROR_INVALID, "outside the view");
  KEDGE_ADD_WINDOW(graph, .bounds = kedge_add_token(graph, "token"));
  expect_refused(KEDGE_ERROR_INVALID, "has no bytes");
  KEDGE_ADD_FILL(graph, .to = kedge_slice(KEDGE_ADD_WINDOW(graph, .bounds = INTS("x")), 0, 1));
  expect_refused(KEDGE_ERROR_INVALID, "a part of a window");
  add_store(kedge_write(KEDGE_ADD_WINDOW(graph, .bounds = INTS("x", .rows = 2), .count = first_size(9))),
            KEDGE_VALUE((int){1}), (kedge_size){0});
  expect_refused(KEDGE_ERROR_INVALID, "gaps between its rows");
  KEDGE_ADD_CALLBACK(graph, .args = KEDGE_ARGS(kedge_read(KEDGE_ADD_WINDOW(graph, .bounds = SCRATCH("unwritten")))));
  expect_refused(KEDGE_ERROR_INVALID, "no earlier node writes");
  KEDGE_ADD_BUFFER(graph, .scratch = true, .type = KEDGE_I32, .count = 1, .run_pitch = constant(8));
  expect_refused(KEDGE_ERROR_INVALID, "is for an external buffer");
  KEDGE_ADD_BUFFER(graph, .home = &runtime, .constant = true, .type = KEDGE_U8, .count = 1, .run_count = constant(1));
  expect_refused(KEDGE_ERROR_INVALID, "its shape cannot change");
}
