#include "harness.h"

#include <uv.h>

SUITE(streams);

LEGAL(streams, a_wait_holds_its_stream_until_the_record) {
  CUevent event = new_event();
  OK(launch(devices[0].stream, CALL(gate, pinned, 0)));
  OK(launch(devices[0].stream, CALL(append, pinned + 1, 1)));
  OK(driver.cuEventRecord(event, devices[0].stream));
  use_device(3);
  OK(driver.cuStreamWaitEvent(devices[3].stream, event, 0));
  OK(launch(devices[3].stream, CALL(append, pinned + 1, 2)));
  cr_assert_eq(driver.cuEventQuery(event), CUDA_ERROR_NOT_READY);

  /* The wait stays bound to the first record. */
  use_device(0);
  OK(driver.cuEventRecord(event, NULL));
  OK(driver.cuEventSynchronize(event));
  OK(driver.cuEventDestroy(event));
  open_gate(pinned);
  OK(driver.cuStreamSynchronize(devices[3].stream));
  cr_assert_arr_eq(pinned + 1, ((int[]){2, 1, 2}), 3 * sizeof(int));
}

LEGAL(streams, the_legacy_stream_waits_for_blocking_streams_alone) {
  CUstream blocking;
  CUevent event = new_event();
  OK(driver.cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
  OK(launch(devices[0].stream, CALL(gate, pinned, 0)));
  OK(driver.cuStreamSynchronize(NULL));
  OK(launch(blocking, CALL(gate, pinned, 0)));
  OK(driver.cuEventRecord(event, NULL));
  OK(driver.cuStreamDestroy(blocking));
  OK(driver.cuStreamSynchronize(devices[1].stream));
  cr_assert_eq(driver.cuEventQuery(event), CUDA_ERROR_NOT_READY);
  open_gate(pinned);
  OK(driver.cuCtxSynchronize());
  OK(driver.cuEventQuery(event));
  OK(driver.cuEventDestroy(event));
}

LEGAL(streams, elapsed_time_needs_finished_events) {
  CUevent ends[2];
  for (int i = 0; i < 2; i++) {
    OK(driver.cuEventCreate(&ends[i], 0));
    OK(launch(NULL, CALL(gate, pinned, 0)));
    OK(driver.cuEventRecord(ends[i], NULL));
  }
  float milliseconds = -1;
  cr_assert_eq(driver.cuEventElapsedTime(&milliseconds, ends[0], ends[1]), CUDA_ERROR_NOT_READY);
  open_gate(pinned);
  OK(driver.cuEventSynchronize(ends[1]));
  OK(driver.cuEventElapsedTime(&milliseconds, ends[0], ends[1]));
  cr_assert_geq(milliseconds, 0);
  for (int i = 0; i < 2; i++) OK(driver.cuEventDestroy(ends[i]));
}

VIOLATION(streams, another_context_is_current, "context is not current") {
  driver.cuEventRecord(new_event(), devices[1].stream);
}
VIOLATION(streams, a_wait_before_any_record, "never recorded") { driver.cuStreamWaitEvent(NULL, new_event(), 0); }
VIOLATION(streams, a_query_before_any_record, "never recorded") { driver.cuEventQuery(new_event()); }
VIOLATION(streams, timing_that_is_disabled, "without timing") {
  driver.cuEventElapsedTime(&(float){0}, new_event(), new_event());
}

VIOLATION(streams, a_record_in_another_context, "different contexts") {
  CUevent event = new_event();
  use_device(1);
  driver.cuEventRecord(event, devices[1].stream);
}

/* Capture ----------------------------------------------------------------------------------------------------- */

static CUstream capturing(CUstreamCaptureMode mode) {
  OK(driver.cuStreamBeginCapture(devices[0].stream, mode));
  return devices[0].stream;
}

static void on_another_thread(void (*body)(void *), void *argument) {
  uv_thread_t thread;
  if (uv_thread_create(&thread, body, argument) == 0) uv_thread_join(&thread);
}

static void synchronize(void *stream) { OK(driver.cuStreamSynchronize(stream)); }

static void end_capture(void *stream) { driver.cuStreamEndCapture(stream, &(CUgraph){0}); }

LEGAL(streams, captured_work_runs_only_when_launched) {
  CUstream stream = capturing(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  CUstreamCaptureStatus status;
  OK(driver.cuStreamIsCapturing(stream, &status));
  cr_assert_eq(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
  OK(launch(stream, CALL(store, devices[0].cells, 5)));
  OK(driver.cuMemcpyAsync(ADDRESS(pinned), ADDRESS(devices[0].cells), sizeof(int), stream));
  on_another_thread(synchronize, devices[1].stream);
  CUgraph graph;
  CUgraphExec exec;
  OK(driver.cuStreamEndCapture(stream, &graph));
  OK(driver.cuCtxSynchronize());
  cr_assert_eq(pinned[0], 0);
  OK(driver.cuGraphInstantiateWithFlags(&exec, graph, 0));
  OK(driver.cuGraphDestroy(graph));
  OK(driver.cuGraphLaunch(exec, stream));
  OK(driver.cuGraphExecDestroy(exec));
  OK(driver.cuStreamSynchronize(stream));
  cr_assert_eq(pinned[0], 5);
}

VIOLATION(streams, capturing_the_legacy_stream, "cannot be captured") {
  driver.cuStreamBeginCapture(NULL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
}

VIOLATION(streams, allocating_in_a_capture, "its thread is capturing") {
  capturing(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  driver.cuMemAlloc(&(CUdeviceptr){0}, 1);
}

LEGAL(streams, refused_call_invalidates_only_its_own_capture) {
  double_refuse_unsafe_calls();
  CUgraph graph;
  CUstream stream = capturing(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  cr_assert_eq(driver.cuMemAlloc(&(CUdeviceptr){0}, 1), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  cr_assert_eq(driver.cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  cr_assert_null(graph);
  OK(driver.cuStreamEndCapture(capturing(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), &graph));
  OK(driver.cuGraphDestroy(graph));
}

VIOLATION(streams, waiting_beside_a_global_capture, "global mode") {
  capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
  on_another_thread(synchronize, devices[1].stream);
}

VIOLATION(streams, ending_another_threads_capture, "another thread began") {
  on_another_thread(end_capture, capturing(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
}

VIOLATION(streams, ending_no_capture, "not being captured") { end_capture(devices[0].stream); }

VIOLATION(streams, an_event_in_a_capture, "is being captured") {
  driver.cuEventRecord(new_event(), capturing(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
}
