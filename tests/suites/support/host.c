#include "host.h"

#include "../kernels/kernels.h"
#include "driver.h"
#include "homes.h"

#ifdef KEDGE_TEST_DOUBLE
const bool ON_DOUBLE = true;
#else
const bool ON_DOUBLE = false;
#endif

static void destroy_stream(void *handle) { driver.destroy_stream(handle); }

kedge_stream host_stream(int kind) {
  kedge_stream stream = {NULL, KEDGE_DEVICE(0)};
  if (kind == DEFAULT_STREAM) return stream;
  if (driver.create_stream(&stream.handle, kind == NON_BLOCKING_STREAM)) give_up("no stream");
  defer(destroy_stream, stream.handle);
  return stream;
}

kedge_stream begin_stream(int kind) {
  begin_case("%s stream", (const char *[STREAM_KINDS]){"default", "blocking", "non-blocking"}[kind]);
  return host_stream(kind);
}

void host_synchronize(kedge_stream stream) {
  expect_equal(driver.synchronize_stream(stream.handle), 0, "the result of synchronizing the host's stream");
}

void host_step(kedge_stream stream, kedge_view view, int digit, gate_t *gate) {
  const kedge_generated_ *code = KERNEL(take_step)->generated;
  int *from = NULL, *to = address_of(view);
  size_t stride = view.count;
  step_shape_t shape = {view.count, 1, false, true};
  void *kernel = NULL, *arguments[] = {&from, &stride, &to, &stride, &shape, &digit, &gate};
  if (code->find(code->gpu_entry, &kernel) ||
      driver.launch(kernel, 1, 1, 1, 1, 1, 1, 0, stream.handle, arguments, NULL))
    give_up("the host's kernel was not launched");
}

int host_begin_capture(kedge_stream stream) {
  enum { GLOBAL_MODE = 0 };
  return driver.begin_capture(stream.handle, GLOBAL_MODE);
}

int host_end_capture(kedge_stream stream) {
  void *captured = NULL;
  int result = driver.end_capture(stream.handle, &captured);
  return result ? result : driver.destroy_graph(captured);
}
