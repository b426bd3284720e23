/* Completion when the driver fails: a run still ends only when nothing can touch its homes. */
#include "suite.h"

#include <limits.h>
#include <uv.h>

static int *fault_address; /* where the second device writes: NULL in the run that faults */

/* The fault comes on the second device, once the first has reached the gate. */
static int await_gate(kedge_task *task) {
  const gate_t *held = task->user;
  for (int waited = 0; held->closed && !held->arrivals && waited < PATIENCE_MS; waited++) uv_sleep(1);
  return 0;
}

static void add_fault_after(gate_t *held) {
  kedge_node arrived = KEDGE_ADD_CALLBACK(graph, .call = await_gate, .user = held);
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(fault), .grid = {1}, .block = {1}, .place = KEDGE_DEVICE(1),
                   .args = KEDGE_ARGS(kedge_param(0, sizeof fault_address)), .after = KEDGE_NODES(arrived));
}

static kedge_run *submit_faulting(kedge_plan *plan, gate_t *held, int earlier_runs) {
  fault_address = allocate(KEDGE_PINNED, sizeof(int));
  FOR_RANGE (run, earlier_runs) finish(SUBMIT(plan, .params = &fault_address, .params_size = sizeof fault_address));
  fault_address = NULL;
  gate_close(held);
  return SUBMIT(plan, .params = &fault_address, .params_size = sizeof fault_address);
}

/* No event can tell that a download was not made, so this gives it a hundred times the usual grace. */
static void expect_no_late_download(int earlier_runs) {
  use_devices(2);
  gate_t *held = new_gate();
  kedge_view x = INTS("x", KEDGE_PINNED);
  STEP("late", KEDGE_DEVICE(0), .writes = x, .digit = 1, .gate = held);
  add_fault_after(held);
  expect_end(submit_faulting(PLAN(), held, earlier_runs), KEDGE_ERROR_DEVICE_LOST);
  volatile int *home = address_of(x);
  *home = 42;
  gate_open(held);
  uv_sleep(100 * GRACE_MS);
  expect_eq(*home, 42);
}

Test(completion, fault_on_one_device_stops_a_download_from_another_on_streams) {
  NEED_DEVICE_FAULTS();
  expect_no_late_download(0);
}

Test(completion, fault_on_one_device_stops_a_download_from_another_in_a_replay) {
  NEED_DEVICE_FAULTS();
  expect_no_late_download(2);
}

/* The thread that finds the fault waits for the kernel. The test's own thread has to open the gate, so polling is
 * turned off to keep it from finding the fault. */
Test(completion, fault_on_one_device_waits_for_a_kernel_that_writes_a_pinned_home_on_another) {
  NEED_DEVICE_FAULTS();
  use_devices(2);
  const int ordinals[] = {describe_device(0).ordinal, describe_device(1).ordinal};
  use_runtime(
      KEDGE_DESC(kedge_runtime_desc, .ordinals = ordinals, .device_count = 2, .workers = WORKERS, .spin_us = -1));
  new_graph();
  gate_t *held = new_gate();
  kedge_view x = INTS("x", KEDGE_PINNED);
  STEP("in place", KEDGE_DEVICE(0), .also = KEDGE_ARGS(kedge_implicit(kedge_write(x))), .gate = held);
  add_fault_after(held);
  kedge_run *run = submit_faulting(PLAN(), held, 0);
  await_arrival(held);
  expect_status(kedge_run_wait(run, 500, &last_error), KEDGE_ERROR_TIMEOUT);
  gate_open(held);
  expect_end(run, KEDGE_ERROR_DEVICE_LOST);
}

#ifdef KEDGE_TEST_DOUBLE
enum { UNKNOWN_ERROR = 999 };

/* Submits a kernel that stops at its gate, and whose fence cannot be recorded, so the run must wait for it by other
 * means. A callback holds it back until the submit has returned, or the submit might be the one to wait. */
static kedge_run *submit_and_break(kedge_plan *plan, gate_t *start, unsigned failing_waits) {
  kedge_run *run = submit(plan);
  double_fail_named_call("cuEventRecord", 1, UNKNOWN_ERROR);
  double_then_fail_named_call("cuStreamSynchronize", failing_waits, UNKNOWN_ERROR);
  gate_open(start);
  return run;
}

static void await_calls(const char *name, uint64_t count) {
  for (int waited = 0; double_calls(name) < count && waited < PATIENCE_MS; waited++) uv_sleep(1);
  expect(double_calls(name) >= count);
}

static kedge_plan *plan_held_kernel(gate_t *start, gate_t *held) {
  kedge_node started = STEP("start", KEDGE_HOST, .gate = start);
  STEP("held", KEDGE_DEVICE(0), .updates = INTS("x", KEDGE_DEVICE(0)), .gate = held, .after = KEDGE_NODES(started));
  return PLAN();
}

Test(completion, broken_run_waits_for_its_own_work_and_not_for_the_hosts) {
  NOT_IN_CHECK_MODE(ADDS_OPERATIONS);
  driver_enter(0);
  gate_t *start = gate_closed(), *held = gate_closed(), *hosts = gate_closed();
  kedge_plan *plan = plan_held_kernel(start, held);
  kedge_stream stream = host_stream(NON_BLOCKING_STREAM);
  host_step(stream, SPARE(.at = KEDGE_PINNED), 1, hosts);

  kedge_run *run = submit_and_break(plan, start, 0);
  await_arrival(held);
  expect_unfinished(run);
  gate_open(held);
  expect_end(run, KEDGE_ERROR_DRIVER);
  expect(!hosts->gave_up);
  gate_open(hosts);
  host_synchronize(stream);
}

Test(completion, wait_that_fails_is_made_again) {
  NOT_IN_CHECK_MODE(ADDS_OPERATIONS);
  gate_t *start = gate_closed(), *held = gate_closed();
  kedge_plan *plan = plan_held_kernel(start, held);
  uint64_t waits = double_calls("cuStreamSynchronize");
  kedge_run *run = submit_and_break(plan, start, 1);
  await_arrival(held);
  await_calls("cuStreamSynchronize", waits + 1);
  expect_unfinished(run);
  gate_open(held);
  expect_end(run, KEDGE_ERROR_DRIVER);
  expect(!strcmp(double_failed_call(), "cuStreamSynchronize"));
}

Test(completion, device_is_given_up_if_every_wait_fails_but_only_after_polling_its_work) {
  NOT_IN_CHECK_MODE(ADDS_OPERATIONS);
  gate_t *start = gate_closed(), *held = gate_closed();
  kedge_plan *plan = plan_held_kernel(start, held);
  uint64_t polls = double_calls("cuStreamQuery");
  kedge_run *run = submit_and_break(plan, start, UINT_MAX);
  await_arrival(held);
  await_calls("cuStreamQuery", polls + 2);
  expect_unfinished(run);
  gate_open(held);
  expect_end(run, KEDGE_ERROR_DEVICE_LOST);
  expect(strstr(last_error.message, "the device is given up") != NULL);
  expect_eq(last_error.code, UNKNOWN_ERROR);
}
#endif
