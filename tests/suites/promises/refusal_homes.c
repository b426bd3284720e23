/* Refusal of homes, at planning and at each submit. */
#include "suite.h"

#include <sys/mman.h>
#include <unistd.h>

Test(refusal, homes_that_overlap_where_one_is_written) {
  FOR_RANGE (i, HOMES) {
    kedge_view all = SPARE(.at = begin_home(i), .count = 2 * COUNT);
    const int *start = address_of(all);
    STEP("step", .reads = INTS("left", .home = start), .writes = INTS("right", .home = start + COUNT - 1));
    expect_refusal(KEDGE_ERROR_INVALID, NULL, "left");
    expect_named("right");

    STEP("read", .reads = INTS("left", .home = start));
    STEP("read", KEDGE_HOST, .reads = INTS("same", .home = start));
    STEP("write beside", .writes = INTS("right", .home = start + COUNT), .digit = 5);
    run_once(PLAN());
    expect_all(kedge_slice(all, COUNT, COUNT), 5);
  }
}

static void expect_submit_refused(kedge_plan *plan, const kedge_binding *bindings, size_t count, const char *buffer) {
  last_error = (kedge_error){0};
  const kedge_run_desc *desc = KEDGE_DESC(kedge_run_desc, .bindings = bindings, .binding_count = count);
  expect_status(kedge_plan_submit(plan, desc, NULL, &last_error), KEDGE_ERROR_INVALID);
  if (buffer) expect_named(buffer);
}

#define expect_bindings_refused(plan, buffer, ...)                  \
  expect_submit_refused(plan, (const kedge_binding[]){__VA_ARGS__}, \
                        sizeof((const kedge_binding[]){__VA_ARGS__}) / sizeof(kedge_binding), buffer)

Test(refusal, home_that_is_not_mapped) {
  size_t page = sysconf(_SC_PAGESIZE), count = 3 * page / sizeof(int);
  FOR_RANGE (hole, 3) {
    begin_case("page %d of 3 is missing", hole);
    char *pages = map_pages(3 * page);
    kedge_view x = EXTERNAL("bound", .count = count);
    STEP("reader", .reads = x);
    kedge_plan *external = PLAN();
    new_graph();
    STEP("reader", .reads = INTS("fixed", .count = count, .home = pages));
    kedge_plan *fixed = PLAN();
    run_once(fixed);

    expect(!munmap(pages + hole * page, page));
    expect_refusal(KEDGE_ERROR_INVALID, NULL, "fixed");
    expect_submit_refused(fixed, NULL, 0, "fixed");
    expect_bindings_refused(external, "bound", {x, pages, 3 * page});
  }
}

Test(refusal, home_past_its_allocation_or_written_but_read_only) {
  for (int i = 1; i < HOMES; i++) {
    const int *home = address_of(SPARE(.at = begin_home(i)));
    STEP("reader", .reads = INTS("long", .count = 1 << 24, .home = home));
    expect_refusal(KEDGE_ERROR_INVALID, NULL, "long");
  }

  begin_case("read-only");
  void *pages = map_pages(COUNT * sizeof(int));
  expect(!mprotect(pages, COUNT * sizeof(int), PROT_READ));
  STEP("writer", .writes = INTS("constant", .home = pages));
  expect_refusal(KEDGE_ERROR_INVALID, NULL, "constant");
}

Test(refusal, homes_whose_rows_interleave_are_allowed_until_they_share_a_byte) {
  FOR_RANGE (overlap, 2) {
    begin_case("%d columns in common", overlap);
    kedge_view all = SPARE(.count = 8, .rows = 3, .value = 4), right = kedge_slice(all, 4 - overlap, 4);
    STEP("step", .reads = INTS("left", 0, 4, 3, 8, .home = address_of(all)),
         .writes = INTS("right", 0, 4, 3, 8, .home = address_of(right)), .digit = 2);
    if (overlap) expect_refusal(KEDGE_ERROR_INVALID, NULL, "right");
    else run_once(PLAN());
    expect_all(kedge_slice(all, 0, 4), 4);
    expect_all(right, overlap ? 4 : 42);
  }
}

Test(refusal, binding_that_is_missing_too_small_or_of_no_external_buffer) {
  kedge_view in = EXTERNAL("in", .rows = 2, .stride = COUNT + 4), out = EXTERNAL("out", .rows = 2),
             fixed = INTS("fixed");
  kedge_view result = SPARE(.rows = 2);
  STEP("step", .reads = in, .writes = out, .digit = 1);
  STEP("other", .updates = fixed);
  kedge_plan *plan = PLAN();
  kedge_binding good_in = binding(in, SPARE(.rows = 2, .stride = COUNT + 4, .value = 4)),
                good_out = binding(out, result);

  expect_submit_refused(plan, NULL, 0, "in");
  expect_submit_refused(plan, NULL, 2, NULL);
  expect_bindings_refused(plan, "out", good_in);
  expect_bindings_refused(plan, "in", good_in, good_out, good_in);
  expect_bindings_refused(plan, "in", {in, NULL, good_in.bytes}, good_out);
  expect_bindings_refused(plan, "in", {in, good_in.home, good_in.bytes - 1}, good_out);
  expect_bindings_refused(plan, "in", {in, (const char *)good_in.home + 1, good_in.bytes}, good_out);
  expect_bindings_refused(plan, "in", {kedge_rows(in, 1, 1), good_in.home, good_in.bytes}, good_out);
  expect_bindings_refused(plan, "fixed", good_in, good_out, binding(fixed, SPARE()));
  expect_bindings_refused(plan, NULL, good_in, binding(result, result));
  expect_all(result, 0);

  finish(submit_bound(plan, 0, good_out, good_in));
  expect_all(result, 41);
}

Test(refusal, binding_in_the_wrong_place) {
  FOR_RANGE (i, HOME_PAIRS) {
    place_pair_t at = begin_homes(i);
    kedge_view x = EXTERNAL("x", at.first), home = SPARE(.at = at.second);
    STEP("step", .updates = x, .digit = 1);
    kedge_plan *plan = PLAN();
    kedge_binding bound = binding(x, home);
    bool fits = at.first == at.second || (at.first == KEDGE_HOST && at.second == KEDGE_PINNED);
    if (fits) finish(SUBMIT(plan, .bindings = &bound, .binding_count = 1));
    else expect_submit_refused(plan, &bound, 1, "x");
    expect_all(home, fits);
  }
}

Test(refusal, binding_on_the_wrong_device) {
  use_devices(2);
  FOR_RANGE (i, 2) {
    begin_case("declared on device %d", i);
    kedge_view x = EXTERNAL("x", KEDGE_DEVICE(i));
    STEP("step", .updates = x);
    expect_bindings_refused(PLAN(), "x", binding(x, SPARE(.at = KEDGE_DEVICE(1 - i))));
  }
}

Test(refusal, bindings_that_overlap_where_one_is_written) {
  kedge_view in = EXTERNAL("in"), out = EXTERNAL("out"), fixed = INTS("fixed"), spare = SPARE();
  STEP("step", .reads = in, .writes = out, .digit = 1);
  STEP("reader", .reads = fixed);
  kedge_plan *plan = PLAN();
  expect_bindings_refused(plan, "in", binding(in, spare), binding(out, spare));
  expect_named("out");
  expect_bindings_refused(plan, "fixed", binding(in, spare), binding(out, fixed));
  expect_named("out");

  finish(submit_bound(plan, 0, binding(in, fixed), binding(out, spare)));
  expect_all(spare, 1);
}

Test(refusal, params_that_are_missing_or_too_short) {
  STEP("step", .updates = INTS("x"), .digit_of_run = true);
  kedge_plan *plan = PLAN();
  const kedge_run_desc WRONG[] = {{.params = NULL},
                                  {.params_size = sizeof(step_params_t)},
                                  {.params = "abc", .params_size = sizeof(step_params_t) - 1}};
  FOR_EACH (desc, WRONG) {
    expect_status(kedge_plan_submit(plan, desc, NULL, &last_error), KEDGE_ERROR_INVALID);
    expect_mention("params");
  }

  new_graph();
  STEP("overflow", KEDGE_HOST, .also = KEDGE_ARGS(kedge_param(SIZE_MAX - 1, 4)));
  expect_refusal(KEDGE_ERROR_LIMIT, "overflow", NULL);
}
