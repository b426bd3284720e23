#include "harness.h"

#include <uv.h>

SUITE(contexts);

LEGAL(contexts, peer_paths_are_one_way_or_missing) {
  static const int EXPECTED[DEVICES][DEVICES] = {{0, 1, 0, 0}, {1, 0, 1, 0}, {0}, {0}};
  for (int from = 0; from < DEVICES; from++)
    for (int to = 0; to < DEVICES; to++) {
      int reaches = -1;
      OK(driver.cuDeviceCanAccessPeer(&reaches, from, to));
      cr_assert_eq(reaches, EXPECTED[from][to]);
    }
  OK(driver.cuCtxEnablePeerAccess(devices[1].context, 0));
  cr_assert_eq(driver.cuCtxEnablePeerAccess(devices[1].context, 0), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  cr_assert_eq(driver.cuCtxEnablePeerAccess(devices[0].context, 0), CUDA_ERROR_INVALID_CONTEXT);
  cr_assert_eq(driver.cuCtxEnablePeerAccess(devices[3].context, 0), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
}

LEGAL(contexts, a_further_context_is_pushed_and_reaches_its_devices_memory) {
  CUcontext further;
  CUcontext current;
  OK(driver.cuCtxCreate(&further, 0, 0));
  OK(driver.cuCtxGetCurrent(&current));
  cr_assert_eq(current, further);
  OK(launch(NULL, CALL(store, devices[0].cells, 5)));
  OK(driver.cuCtxDestroy(further));
  cr_assert_eq(devices[0].cells[0], 5);
  OK(driver.cuCtxGetCurrent(&current));
  cr_assert_eq(current, devices[0].context);
}

LEGAL(contexts, retains_are_counted) {
  CUcontext again;
  OK(driver.cuDevicePrimaryCtxRetain(&again, 0));
  cr_assert_eq(again, devices[0].context);
  cr_assert_eq(double_live(DOUBLE_RETAIN), DEVICES + 1);
  OK(driver.cuDevicePrimaryCtxRelease(0));
  cr_assert_eq(double_live(DOUBLE_CONTEXT), DEVICES);
}

VIOLATION(contexts, none_is_current, "no context is current") {
  OK(driver.cuCtxSetCurrent(NULL));
  new_event();
}

VIOLATION(contexts, a_pop_with_no_push, "matches no push") { driver.cuCtxPopCurrent(NULL); }

static void push_and_leave(void *pushed) { OK(driver.cuCtxPushCurrent(pushed)); }

VIOLATION(contexts, a_thread_ends_with_a_push, "pushed and not popped") {
  uv_thread_t thread;
  if (uv_thread_create(&thread, push_and_leave, devices[0].context) == 0) uv_thread_join(&thread);
}

VIOLATION(contexts, a_push_outlives_the_last_context, "pushed and not popped") {
  push_and_leave(devices[0].context);
  close_driver();
}

VIOLATION(contexts, a_release_too_many, "matches no retain") {
  close_driver();
  driver.cuDevicePrimaryCtxRelease(0);
}

VIOLATION(contexts, destroying_a_primary, "never destroyed") { driver.cuCtxDestroy(devices[0].context); }

#define LEAK(name, rule, making)             \
  VIOLATION(contexts, name, "leak: " rule) { \
    making;                                  \
    close_driver();                          \
  }

LEAK(leaked_device_memory, "device allocation", driver.cuMemAlloc(&(CUdeviceptr){0}, 1))
LEAK(leaked_pinned_memory, "pinned allocation", driver.cuMemHostAlloc(&(void *){0}, 1, 0))
LEAK(leaked_stream, "stream", new_stream())
LEAK(leaked_event, "event", new_event())
LEAK(leaked_graph, "graph x 1", new_graph())
LEAK(leaked_library, "library", driver.cuLibraryLoadData(&(CUlibrary){0}, "", NULL, NULL, 0, NULL, NULL, 0))

VIOLATION(contexts, leaked_exec, "leak: graph exec") {
  CUgraph graph = new_graph();
  OK(driver.cuGraphInstantiateWithFlags(&(CUgraphExec){0}, graph, 0));
  OK(driver.cuGraphDestroy(graph));
  close_driver();
}
