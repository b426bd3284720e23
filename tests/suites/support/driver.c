#include "driver.h"

#include "fixture.h"

#include <uv.h>

enum { DRIVER_VERSION = 12040, LEGACY_STREAM = 1 };

cuda_driver_t driver;

void driver_find(const char *name, void *function_pointer) {
  static uv_lib_t library;
  static int (*look_up)(const char *name, void *function_pointer, int version, uint64_t flags, void *status);
  if (!look_up && (uv_dlopen("libcuda.so.1", &library) || uv_dlsym(&library, "cuGetProcAddress_v2", (void **)&look_up)))
    give_up(uv_dlerror(&library));
  if (look_up(name, function_pointer, DRIVER_VERSION, LEGACY_STREAM, NULL) || !*(void **)function_pointer) {
    expect_that(false, "no %s", name);
    give_up("the driver lacks a function");
  }
}

void driver_load(void) {
  driver_find("cuCtxGetCurrent", &driver.get_context);
  driver_find("cuCtxSetCurrent", &driver.set_context);
  driver_find("cuDevicePrimaryCtxRetain", &driver.retain_context);
  driver_find("cuDevicePrimaryCtxRelease", &driver.release_context);
  driver_find("cuCtxSynchronize", &driver.synchronize);
  driver_find("cuMemsetD32Async", &driver.set_ints);
  driver_find("cuMemcpyAsync", &driver.copy);
  driver_find("cuMemAlloc", &driver.allocate);
  driver_find("cuMemFree", &driver.free);
  driver_find("cuStreamCreate", &driver.create_stream);
  driver_find("cuStreamDestroy", &driver.destroy_stream);
  driver_find("cuStreamSynchronize", &driver.synchronize_stream);
  driver_find("cuStreamBeginCapture", &driver.begin_capture);
  driver_find("cuStreamEndCapture", &driver.end_capture);
  driver_find("cuGraphDestroy", &driver.destroy_graph);
  driver_find("cuLaunchKernel", &driver.launch);
}

static void leave(void *ordinal) {
  driver.set_context(NULL);
  driver.release_context((int)(intptr_t)ordinal);
}

void *driver_enter(int device_index) {
  void *context = NULL;
  int ordinal = describe_device(device_index).ordinal;
  driver_load();
  if (driver.retain_context(&context, ordinal) || driver.set_context(context)) give_up("no primary context");
  defer(leave, (void *)(intptr_t)ordinal);
  return context;
}
