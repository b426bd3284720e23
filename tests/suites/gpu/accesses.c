/* Check mode on a GPU finds each planted fault in what a kernel touches, and nothing in the kernel without it. A new
 * context is slow, so each test has many cases. */
#include "kernels/accesses.h"
#include "suite.h"

static void open_checking(void) {
  unsetenv("KEDGE_REWRITE");
  USE_RUNTIME(.workers = WORKERS, .check = true);
  new_graph();
}

SUITE_OPENED_BY(gpu_accesses, open_checking);

#define NEED_GPU() \
  if (!on_cuda()) cr_skip("only a GPU checks each access")

enum { BLOCKS = 8, BLOCK = 32, ELEMENTS = BLOCKS * BLOCK };

/* The kernel gets all of "y", which starts as zeros, and a view of "x", which starts as ones. */
typedef struct {
  const kedge_kernel *(*kernel)(void);
  kedge_arg (*x_as)(kedge_view);
  int n;
  const char *finding, *culprit, *cure; /* parts of the message; NULL if the kernel is right */
  int result;                           /* y[0], if the kernel is right */
  size_t x_count;                       /* default: all */
  kedge_kernel_desc launch;             /* default: BLOCKS of BLOCK */
} case_t;

#define OF(name) name##_kedge_kernel

static void add_kernel(kedge_kernel_desc launch, const kedge_kernel *kernel, kedge_args args) {
  launch.struct_size = sizeof launch;
  launch.name = "culprit";
  launch.kernel = kernel;
  launch.args = args;
  launch.place = KEDGE_DEVICE(0);
  if (!launch.grid.x) launch.grid.x = BLOCKS;
  if (!launch.block.x) launch.block.x = BLOCK;
  kedge_add_kernel(graph, &launch);
}

#define ADD(name, ...) add_kernel((kedge_kernel_desc){0}, KEDGE_KERNEL(name), KEDGE_ARGS(__VA_ARGS__))

static const char *report_of(const kedge_run *run) {
  char *text = NULL;
  size_t size = 0;
  FILE *file = open_memstream(&text, &size);
  must(kedge_run_write_report(run, file, &last_error));
  fclose(file);
  defer(free, text);
  return text;
}

static void expect_finding(const char *finding) {
  expect_end(submit(PLAN()), KEDGE_ERROR_CHECK);
  expect_named("culprit");
  expect_mention(finding);
}

/* A kernel that was declined would pass too. */
static void expect_no_finding(void) {
  kedge_run *run = submit(PLAN());
  finish(run);
  const char *report = report_of(run);
  expect_that(!strstr(report, "No check"), "the report is:\n%s", report);
}

static void try_cases(const case_t *cases, size_t count) {
  for (const case_t *test = cases; test < cases + count; test++) {
    begin_case("%s, case %td", test->kernel()->name, test - cases);
    kedge_view x = INTS("x", .count = ELEMENTS, .value = 1), y = INTS("y", .count = ELEMENTS);
    kedge_view view = kedge_slice(x, 0, test->x_count ? test->x_count : ELEMENTS);
    add_kernel(test->launch, test->kernel(), KEDGE_ARGS(test->x_as(view), kedge_update(y), KEDGE_VALUE(test->n)));
    if (!test->finding) {
      expect_no_finding();
      expect_eq(get_ints(y)[0], test->result);
      continue;
    }
    expect_finding(test->finding);
    if (test->culprit) expect_mention(test->culprit);
    if (test->cure) expect_mention(test->cure);
    expect_all(x, 1);
    expect_all(y, 0);
  }
}

Test(gpu_accesses, finds_each_access_that_the_views_do_not_allow) {
  NEED_GPU();
  static const case_t CASES[] = {
      {OF(read_at), kedge_read, 255, .result = 1},
      {OF(read_at), kedge_read, 256, "reads buffer \"x\" at offset 256, outside its view [0, 256)",
       "(thread 5 of block 1, at accesses.cu:100)", "mend its bounds"},
      {OF(read_at), kedge_read, -1, "reads buffer \"x\" at offset -1, outside"},
      {OF(read_at), kedge_read, 1 << 30, "which is outside its views", "thread 5 of block 1"},
      {OF(read_at), kedge_write, 9, "reads buffer \"x\" at offset 9 before it has written there",
       .cure = "kedge_update"},
      {OF(write_at), kedge_update, 100, "writes buffer \"x\" at offset 100, outside its view [0, 100)", .x_count = 100},
      {OF(write_at), kedge_update, -(1 << 30), "writes the address"},
      {OF(write_at), kedge_read, 3, "writes buffer \"x\" at offset 3, but declared it as read", .cure = "kedge_update"},
      {OF(add_at), kedge_update, 256, "updates buffer \"x\" at offset 256, outside", "accesses.cu:200"},
      {OF(add_at), kedge_read, 2, "declared it as read"},
      {OF(add_at), kedge_write, 2, "updates buffer \"x\" at offset 2 before it has written there"},
      {OF(read_vector_at), kedge_read, 252, .result = 2, .x_count = 254},
      {OF(read_vector_at), kedge_read, 252, "at offset 252, outside", .x_count = 252},
      {OF(read_vector_at), kedge_read, 2, "at offset 2, which is not aligned to 16 bytes"},
      {OF(write_vector_at), kedge_update, 252},
      {OF(write_vector_at), kedge_update, 252, "writes buffer \"x\" at offset 254, outside", .x_count = 254},
      {OF(read_in_callee), kedge_read, 255, .result = 3},
      {OF(read_in_callee), kedge_read, 256, "at offset 256, outside", "accesses.cu:300"},
      {OF(copy_async_at), kedge_read, 252, .result = 1},
      {OF(copy_async_at), kedge_read, 256, "reads buffer \"x\" at offset 256, outside"},
      {OF(write_then_read), kedge_write, 4, .result = 4, .launch = {.grid = {4}, .block = {64}}},
      {OF(use_the_system), kedge_read, 0, .result = 'b' + 1},
      {OF(use_the_system), kedge_read, 256, "at offset 256, outside"},
      {OF(use_every_space), kedge_read, 5, .result = 6, .launch = {.block = {1024}, .shared_bytes = 80 << 10}},
      {OF(wait_for_element), kedge_read, 256, "at offset 256, outside"},
  };
  try_cases(CASES, LENGTH(CASES));
}

Test(gpu_accesses, finds_races_between_blocks_and_nothing_that_is_ordered) {
  NEED_GPU();
  static const case_t CASES[] = {
      {OF(add_plainly), kedge_read, 1, "in a race with", "accesses.cu:", "use atomics"},
      {OF(add_plainly), kedge_read, 1, .result = 1, .launch = {.grid = {1}}},
      {OF(add_plainly), kedge_read, 0, .launch = {.allow_races = true}},
      {OF(add_atomically), kedge_read, 1, .result = 2200000, .launch = {.grid = {2200000}}},
      {OF(add_by_swapping), kedge_read, 1, .result = BLOCKS},
      {OF(add_both_ways), kedge_read, 1, "buffer \"y\" at offset 3 in a race with block "},
      {OF(add_under_lock), kedge_update, 1, .result = 100, .launch = {.grid = {100}}},
      {OF(store_block_number), kedge_read, 7, "writes buffer \"y\" at offset 7 in a race with block (0, ",
       "of block (0, ", .launch = {.grid = {1, 2}, .block = {1}}},
      {OF(store_flag), kedge_write, 9, .result = 9},
      {OF(store_own_byte), kedge_read, 0, .result = 0x60402000},
      {OF(read_next_block), kedge_update, 0, "buffer \"x\" at offset 69 in a race with block "},
      {OF(sum_in_last_block), kedge_write, 3, .result = 3 * ELEMENTS, .launch = {.grid = {ELEMENTS}}},
      {OF(sum_without_fence), kedge_update, 3, "reads buffer \"x\" at offset ", "in a race with block "},
      {OF(pass_across_grid), kedge_update, 1, .result = 6},
      {OF(pass_across_grid), kedge_update, 0, "buffer \"x\" at offset 0 in a race"},
  };
  try_cases(CASES, LENGTH(CASES));
  if (describe_device(0).capability_major >= 9)
    try_cases(&(case_t){OF(pass_within_cluster), kedge_write, 4, .result = 4, .launch = {.cluster = {2}}}, 1);
}

static kedge_view add_pointer(const void *pointer) {
  kedge_view holder = INTS("holder", .count = 2);
  memcpy(address_of(holder), &pointer, sizeof pointer);
  return holder;
}

static void try_stored_pointers(void) {
  enum { UNDECLARED, READ, IMPLICIT, PASSED, WAYS };
  FOR_RANGE (way, WAYS) {
    begin_case("stored pointer, way %d", way);
    kedge_view z = INTS("z", KEDGE_DEVICE(0), .value = 1), y = way == PASSED ? z : INTS("y");
    kedge_arg args[] = {kedge_read(add_pointer(address_of(z))), kedge_update(y), KEDGE_VALUE(4),
                        kedge_implicit(way == READ ? kedge_read(z) : kedge_update(z))};
    add_kernel((kedge_kernel_desc){0}, KEDGE_KERNEL(follow_pointer),
               (kedge_args){args, way == READ || way == IMPLICIT ? 4 : 3});
    if (way == UNDECLARED) expect_finding("reads buffer \"z\" at offset 4, of which it declares no view");
    else if (way == READ) expect_finding("writes buffer \"z\" at offset 4, but declared it as read");
    else expect_no_finding();
    expect_eq(get_ints(z)[4], way >= IMPLICIT ? 2 : 1);
  }
}

static void try_memory_of_no_buffer(void) {
  FOR_RANGE (way, 4) {
    begin_case("memory of no buffer, way %d", way);
    const bool has_token = way % 2, is_null = way / 2;
    const holder_t holder = {.pointer = is_null ? NULL : address_of(SPARE(.at = KEDGE_DEVICE(0), .value = 8))};
    kedge_view y = INTS("y");
    kedge_arg args[] = {KEDGE_VALUE(holder), kedge_update(y), KEDGE_VALUE(4),
                        kedge_update(kedge_add_token(graph, "t"))};
    add_kernel((kedge_kernel_desc){0}, KEDGE_KERNEL(follow_field), (kedge_args){args, 3 + has_token});
    if (has_token && !is_null) expect_no_finding();
    else expect_finding(is_null ? "reads the address 0x10, which is outside its views (" : "kedge_implicit");
    expect_eq(get_ints(y)[0], has_token && !is_null ? 8 : 0);
  }
}

static void try_raw_pointer(void) {
  begin_case("a raw pointer");
  const int *pointer = address_of(SPARE(.at = KEDGE_PINNED, .value = 8));
  kedge_view y = INTS("y");
  ADD(read_at, kedge_value(&pointer, sizeof pointer), kedge_update(y), KEDGE_VALUE(4));
  expect_no_finding();
  expect_eq(get_ints(y)[0], 8);
}

static void try_other_kinds_of_view(void) {
  for (int n = 2; n <= 3; n++) {
    begin_case("a rectangle, at %d", n);
    kedge_view x = INTS("x", KEDGE_DEVICE(0), 8, 6, 11), part = area(x, 2, 3, 1, 2);
    const holder_t holder = {.pointer = address_of(part) + 11};
    ADD(follow_field, KEDGE_VALUE(holder), kedge_update(INTS("y")), KEDGE_VALUE(n), kedge_implicit(kedge_read(part)));
    if (n == 2) expect_no_finding();
    else expect_finding("at offset 5 of row 2, outside its view [2, 5) of rows [1, 3)");
  }

  begin_case("a workspace");
  ADD(read_at, kedge_workspace(64), kedge_update(INTS("y")), KEDGE_VALUE(3));
  expect_finding("at offset 12 before it has written there");

  begin_case("a reduction");
  kedge_view sums = INTS("sums");
  ADD(add_plainly, kedge_read(INTS("x")), kedge_reduce(sums, KEDGE_REDUCE_SUM), KEDGE_VALUE(1));
  expect_finding("in a race with");
  expect_named("sums");

  begin_case("a window in a loop");
  kedge_view x = INTS("x");
  kedge_size iteration = KEDGE_BEGIN_LOOP(graph, .name = "solve", .count = 9);
  ADD(read_at, kedge_read(elements_at(x, iteration, 2)), kedge_update(INTS("y")), kedge_size_value(iteration));
  kedge_end(graph);
  expect_finding("reads buffer \"x\" at offset 4, outside its view [2, 4)");
  expect_mention("(in iteration 2 of loop \"solve\")");

  begin_case("a live graph");
  OPEN_LIVE();
  kedge_view y = INTS("y");
  add_kernel((kedge_kernel_desc){.allow_races = true}, KEDGE_KERNEL(add_plainly),
             KEDGE_ARGS(kedge_read(y), kedge_update(y), KEDGE_VALUE(0)));
  expect_acquired(y, 0);
  ADD(add_plainly, kedge_read(y), kedge_update(y), KEDGE_VALUE(0));
  end_live(KEDGE_ERROR_CHECK);
  expect_mention("in a race with");
}

static void try_declined_kernel(void) {
  begin_case("a declined kernel");
  ADD(write_with_variable, kedge_update(INTS("x")), kedge_update(INTS("y")), KEDGE_VALUE((int)COUNT));
  kedge_run *run = submit(PLAN());
  expect_end(run, KEDGE_ERROR_CHECK);
  expect_mention("at offset 100, outside its view [0, 100): mend");
  expect(strstr(report_of(run),
                "No checked variant for kernel \"plain::write_with_variable\" (_ZN5plain6addendE): It uses"));
}

Test(gpu_accesses, follows_any_pointer_and_any_kind_of_view) {
  NEED_GPU();
  try_stored_pointers();
  try_memory_of_no_buffer();
  try_raw_pointer();
  try_other_kinds_of_view();
  try_declined_kernel();
}
