#include "harness.h"

#include <stdlib.h>

SUITE(entry);

static CUresult look_up(const char *name, int version, void **function) {
  return cuGetProcAddress(name, function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL);
}

Test(entry, look_ups_answer_as_the_driver_does) {
  void *function = NULL;
  cr_assert_eq(look_up("cuMemAlloc", 12040, &function), CUDA_SUCCESS);
  cr_assert_not_null(function);
  cr_assert_eq(look_up("cuMemcpyBatchAsync", 12040, &function), CUDA_SUCCESS);
  cr_assert_null(function);
  cr_assert_eq(look_up("cuMemAlloc", 13000, &function), CUDA_ERROR_INVALID_VALUE);
}

VIOLATION(entry, a_later_abi, "is another ABI") { look_up("cuCtxCreate", 12040, &(void *){0}); }
VIOLATION(entry, an_earlier_abi, "is another ABI") { look_up("cuGraphAddKernelNode", 10000, &(void *){0}); }
VIOLATION(entry, the_default_stream, "legacy stream") { cuGetProcAddress("cuInit", &(void *){0}, 2000, 0, NULL); }
VIOLATION(entry, a_misspelt_name, "no call named") { double_calls("cuMalloc"); }

Test(entry, the_environment_sets_the_devices) {
  load_driver();
  setenv("DOUBLE_DEVICES", "0", 1);
  cr_assert_eq(driver.cuInit(0), CUDA_ERROR_NO_DEVICE);
  setenv("DOUBLE_DEVICES", "7", 1);
  OK(driver.cuInit(0));
  int count = 0;
  OK(driver.cuDeviceGetCount(&count));
  cr_assert_eq(count, 7);
}

VIOLATION(entry, a_destroyed_handle, "cuEventQuery: the event") {
  CUevent event = new_event();
  OK(driver.cuEventDestroy(event));
  new_event(); /* takes its slot */
  driver.cuEventQuery(event);
}

LEGAL(entry, the_nth_call_fails_once_and_does_nothing) {
  double_fail_call(2, CUDA_ERROR_OUT_OF_MEMORY);
  OK(driver.cuEventDestroy(new_event()));
  cr_assert_null(double_failed_call());
  cr_assert_eq(driver.cuGraphCreate(&(CUgraph){0}, 0), CUDA_ERROR_OUT_OF_MEMORY);
  cr_assert_str_eq(double_failed_call(), "cuGraphCreate");
  cr_assert_eq(double_live(DOUBLE_GRAPH), 0);
  OK(driver.cuGraphDestroy(new_graph()));
}

LEGAL(entry, a_named_failure_passes_over_other_calls) {
  double_fail_named_call("cuGraphCreate", 1, CUDA_ERROR_UNKNOWN);
  OK(driver.cuEventDestroy(new_event()));
  cr_assert_eq(driver.cuGraphCreate(&(CUgraph){0}, 0), CUDA_ERROR_UNKNOWN);
}

Test(entry, calls_and_objects_are_counted) {
  open_driver();
  cr_assert_eq(double_calls("cuMemAlloc"), DEVICES);
  cr_assert_eq(double_live(DOUBLE_STREAM), DEVICES);
  cr_assert_eq(double_live(DOUBLE_ANY), 4 * DEVICES + 1);
  uint64_t before = double_calls(NULL);
  use_device(1);
  cr_assert_eq(double_calls(NULL), before + 1);
  close_driver();
  cr_assert_eq(double_live(DOUBLE_ANY), 0);
}

KEDGE_DEFINE_KERNEL(crash, (int *, cell), (int, value)) {
  *cell = value;
  double_raise_fault();
}

Test(entry, a_fault_is_sticky_and_drops_queued_work) {
  open_driver();
  CUstream stream = devices[0].stream;
  OK(launch(stream, CALL(gate, &pinned[0], 0)));
  OK(launch(stream, CALL(crash, &pinned[1], 1)));
  OK(launch(stream, CALL(store, &pinned[1], 2)));
  open_gate(&pinned[0]);
  cr_assert_eq(driver.cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
  cr_assert_eq(driver.cuDeviceGetCount(&(int){0}), CUDA_ERROR_ILLEGAL_ADDRESS);
  cr_assert_eq(pinned[1], 1);
  const char *name;
  OK(driver.cuGetErrorName(CUDA_ERROR_ILLEGAL_ADDRESS, &name));
  cr_assert_str_eq(name, "CUDA_ERROR_ILLEGAL_ADDRESS");
}
