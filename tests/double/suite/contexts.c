#include "harness.h"

#include <uv.h>

SUITE(contexts);

LEGAL(contexts, peer_paths_are_one_way_or_missing) {
  static const int EXPECTED[DEVICES][DEVICES] = {{0, 1, 0, 0}, {1, 0, 1, 0}, {0}, {0}};
  for (int from = 0; from < DEVICES; from++)
    for (int to = 0; to < DEVICES; to++) {
      int reaches = -1;
      OK(cu.DeviceCanAccessPeer(&reaches, from, to));
      cr_assert_eq(reaches, EXPECTED[from][to]);
    }
  OK(cu.CtxEnablePeerAccess(devices[1].context, 0));
  cr_assert_eq(cu.CtxEnablePeerAccess(devices[1].context, 0), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  cr_assert_eq(cu.CtxEnablePeerAccess(devices[0].context, 0), CUDA_ERROR_INVALID_CONTEXT);
  cr_assert_eq(cu.CtxEnablePeerAccess(devices[3].context, 0), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
}

LEGAL(contexts, a_further_context_is_pushed_and_reaches_its_devices_memory) {
  CUcontext further;
  CUcontext current;
  OK(cu.CtxCreate(&further, 0, 0));
  OK(cu.CtxGetCurrent(&current));
  cr_assert_eq(current, further);
  OK(launch(NULL, CALL(store, devices[0].cells, 5)));
  OK(cu.CtxDestroy(further));
  cr_assert_eq(devices[0].cells[0], 5);
  OK(cu.CtxGetCurrent(&current));
  cr_assert_eq(current, devices[0].context);
}

LEGAL(contexts, retains_are_counted) {
  CUcontext again;
  OK(cu.DevicePrimaryCtxRetain(&again, 0));
  cr_assert_eq(again, devices[0].context);
  cr_assert_eq(double_live(DOUBLE_RETAIN), DEVICES + 1);
  OK(cu.DevicePrimaryCtxRelease(0));
  cr_assert_eq(double_live(DOUBLE_CONTEXT), DEVICES);
}

VIOLATION(contexts, none_is_current, "no context is current") {
  OK(cu.CtxSetCurrent(NULL));
  new_event();
}

VIOLATION(contexts, a_pop_with_no_push, "matches no push") { cu.CtxPopCurrent(NULL); }

static void push_and_leave(void *pushed) { OK(cu.CtxPushCurrent(pushed)); }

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
  cu.DevicePrimaryCtxRelease(0);
}

VIOLATION(contexts, destroying_a_primary, "never destroyed") { cu.CtxDestroy(devices[0].context); }

#define LEAK(name, rule, making)             \
  VIOLATION(contexts, name, "leak: " rule) { \
    making;                                  \
    close_driver();                          \
  }

LEAK(leaked_device_memory, "device allocation", cu.MemAlloc(&(CUdeviceptr){0}, 1))
LEAK(leaked_pinned_memory, "pinned allocation", cu.MemHostAlloc(&(void *){0}, 1, 0))
LEAK(leaked_stream, "stream", new_stream())
LEAK(leaked_event, "event", new_event())
LEAK(leaked_graph, "graph x 1", new_graph())
LEAK(leaked_library, "library", cu.LibraryLoadData(&(CUlibrary){0}, "", NULL, NULL, 0, NULL, NULL, 0))

VIOLATION(contexts, leaked_exec, "leak: graph exec") {
  CUgraph graph = new_graph();
  OK(cu.GraphInstantiateWithFlags(&(CUgraphExec){0}, graph, 0));
  OK(cu.GraphDestroy(graph));
  close_driver();
}
