/* A prepared plan that serves requests, each with its own size and home. The driver's double has one GPU here, since
 * with several a download stays in the CUDA Graph. */
#include "suite.h"

static void open_one_gpu(void) {
  setenv("DOUBLE_DEVICES", "1", 1);
  fixture_open();
}

SUITE_OPENED_BY(requests, open_one_gpu);

enum { STEPS = 4 }; /* With fewer, the kernels would be patched, and have no table. */

/* Each run has another digit and another home, so it needs both its own table and its own copies. */
Test(requests, need_no_patch_and_come_back_by_a_kernel) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  kedge_view x = EXTERNAL("x", KEDGE_PINNED), homes[] = {SPARE(.at = KEDGE_PINNED), SPARE(.at = KEDGE_PINNED)};
  FOR_RANGE (i, STEPS) STEP("step", KEDGE_DEVICE(0), .updates = x, .digit_of_run = true, .unmodified = true);
  kedge_plan *plan = plan_prepared_if(true);
  FOR_RANGE (run, 4) {
    const kedge_view home = homes[run % 2];
    const kedge_binding bound = binding(x, home);
    set_all(home, 9);
    finish(SUBMIT(plan, .params = &(step_params_t){run + 1}, .params_size = sizeof(step_params_t), .bindings = &bound,
                  .binding_count = 1));
    expect_all(home, 90000 + 1111 * (run + 1));
  }
#ifdef KEDGE_TEST_DOUBLE
  expect_eq(double_calls("cuLaunchKernel"), 4);
  expect_eq(double_calls("cuGraphExecKernelNodeSetParams") + double_calls("cuGraphExecMemcpyNodeSetParams"), 0);
#endif
}

#ifdef KEDGE_TEST_DOUBLE
Test(requests, end_is_told_by_a_flag_or_else_by_an_event) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  enum { NOT_SUPPORTED = 801 };
  kedge_view x = INTS("x", KEDGE_PINNED);
  STEP("step", KEDGE_DEVICE(0), .updates = x, .digit = 1);
  kedge_plan *plan = plan_prepared_if(true);
  FOR_RANGE (run, 3) finish(submit(plan));
  expect_all(x, 111);
  expect_eq(double_calls("cuEventQuery"), 0);
  finish(SUBMIT(plan, .trace = true));
  const uint64_t queries = double_calls("cuEventQuery");
  expect(queries > 0);
  double_fail_named_call("cuStreamBatchMemOp", 1, NOT_SUPPORTED);
  FOR_RANGE (run, 2) finish(submit(plan));
  expect_all(x, 111111);
  expect(double_calls("cuEventQuery") > queries);
}
#endif

/* Every launch has the blocks of the widest run. From block 128 on, those with no work return without waiting. */
Test(requests, of_any_width_run_just_their_own_blocks) {
  enum { MOST = 250 };
  static const int WIDTHS[] = {MOST, 1, 129, 127, 128, MOST - 1, 2};
  kedge_size width = KEDGE_ADD_SIZE(graph, .from = KEDGE_PARAM(step_params_t, digit), .most = MOST);
  kedge_view x = EXTERNAL("x", KEDGE_PINNED, .count = MOST), home = SPARE(.at = KEDGE_PINNED, .count = MOST);
  FOR_RANGE (i, STEPS)
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(add_int), .block = {1}, .place = KEDGE_DEVICE(0),
                     .args = KEDGE_ARGS(kedge_update(x), kedge_size_value(width)), .run_grid = {.x = width});
  kedge_plan *plan = plan_prepared_if(true);
  FOR_EACH (blocks, WIDTHS) {
    begin_case("%d blocks", *blocks);
    const kedge_binding bound = binding(x, home);
    set_all(home, 0);
    finish(SUBMIT(plan, .params = &(step_params_t){*blocks}, .params_size = sizeof(step_params_t), .bindings = &bound,
                  .binding_count = 1));
    expect_all(kedge_slice(home, 0, *blocks), STEPS * *blocks);
    if (*blocks < MOST) expect_all(kedge_slice(home, *blocks, MOST - *blocks), 0);
  }
}
