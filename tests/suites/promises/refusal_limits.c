/* Refusal past each documented limit, and acceptance at it. */
#include "suite.h"

enum { MOST_ARGS = 1 << 16, MOST_DEVICES = 64, MOST_WORKERS = 1024, MOST_IN_FLIGHT = 1024, LARGEST_FILL = 1024 };

static int sum_arguments(kedge_task *task) {
  FOR_RANGE (i, task->arg_count) *(long long *)task->user += *(const int *)task->args[i].data;
  return 0;
}

Test(refusal, too_many_arguments) {
  kedge_arg *args = allocate(KEDGE_HOST, (MOST_ARGS + 1) * sizeof *args);
  FOR_RANGE (i, MOST_ARGS + 1) args[i] = KEDGE_VALUE(i);
  long long sum = 0;
  KEDGE_ADD_CALLBACK(graph, .name = "glutton", .call = sum_arguments, .user = &sum, .args = {args, MOST_ARGS + 1});
  expect_refusal(KEDGE_ERROR_LIMIT, "glutton", NULL);

  KEDGE_ADD_CALLBACK(graph, .call = sum_arguments, .user = &sum, .args = {args, MOST_ARGS});
  run_once(PLAN());
  expect_eq(sum, (long long)MOST_ARGS * (MOST_ARGS - 1) / 2);
}

Test(refusal, too_large_a_fill_value) {
  static const char VALUE[LARGEST_FILL + 1] = {1};
  kedge_view x = KEDGE_ADD_BUFFER(graph, .name = "x", .scratch = true, .element_size = sizeof VALUE, .count = 2);
  KEDGE_ADD_FILL(graph, .name = "fill", .to = x, .value = kedge_value(VALUE, sizeof VALUE));
  expect_refusal(KEDGE_ERROR_LIMIT, "fill", NULL);
}

Test(refusal, too_many_devices_or_workers) {
  static const int ORDINALS[MOST_DEVICES + 1] = {0};
  kedge_runtime *opened = NULL;
  const kedge_runtime_desc TOO_MANY[] = {{.ordinals = ORDINALS, .device_count = MOST_DEVICES + 1},
                                         {.workers = MOST_WORKERS + 1}};
  FOR_EACH (desc, TOO_MANY) expect_status(kedge_runtime_open(desc, &opened, &last_error), KEDGE_ERROR_LIMIT);
  expect(!opened);

  USE_RUNTIME(.backend = KEDGE_BACKEND_CPU, .ordinals = ORDINALS, .device_count = MOST_DEVICES);
  kedge_view x = INTS("x");
  STEP("first", KEDGE_DEVICE(0), .updates = x, .digit = 1);
  STEP("last", KEDGE_DEVICE(MOST_DEVICES - 1), .updates = x, .digit = 2);
  run_once(PLAN());
  expect_all(x, 12);
}

Test(refusal, too_many_runs_in_flight) {
  gate_t *calls = new_gate();
  STEP("callback", KEDGE_HOST, .gate = calls);
  kedge_plan *plan = NULL;
  const kedge_plan_desc TOO_MANY = {.max_in_flight = MOST_IN_FLIGHT + 1}, NEGATIVE = {.max_in_flight = -1};
  expect_status(kedge_plan_create(runtime, graph, &TOO_MANY, &plan, &last_error), KEDGE_ERROR_LIMIT);
  expect_status(kedge_plan_create(runtime, graph, &NEGATIVE, &plan, &last_error), KEDGE_ERROR_INVALID);
  run_once(PLAN(.max_in_flight = MOST_IN_FLIGHT));
  expect_eq(calls->arrivals, 1);
}

Test(refusal, plan_that_cannot_fit_names_the_node_and_the_bytes) {
  /* 2^50 bytes also show that sizes are 64-bit. */
  STEP("giant", KEDGE_DEVICE(0), .writes = SCRATCH("vast", .count = 1UL << 48));
  expect_refusal(KEDGE_ERROR_NO_MEMORY, "giant", NULL);
  expect_mention("1125899906842624");

  void *memory = NULL;
  FOR_RANGE (i, HOMES)
    expect_status(kedge_alloc(runtime, home_place(i), SIZE_MAX - 8, &memory, &last_error), KEDGE_ERROR_NO_MEMORY);
  expect(!memory);
}
