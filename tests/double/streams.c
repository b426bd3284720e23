/* Streams, and capture of one stream at a time into a chain of nodes. */
#include "driver.h"

static size_t global_captures;
static bool refuses_unsafe_calls;

static stream_t *stream_of(CUstream handle) {
  return !handle || handle == CU_STREAM_LEGACY ? &context_current()->legacy : object_of(STREAM, handle);
}

stream_t *stream_in_use(CUstream handle) {
  stream_t *found = stream_of(handle);
  REQUIRE(found->object.owner == context_current()->object.handle, "the stream's context is not current");
  return found;
}

static void require_no_capture(const stream_t *queue) {
  REQUIRE(!queue->capture.graph, "the stream is being captured");
}

/* A context's legacy stream and its other blocking streams wait for each other. */
static void add_implicit_order(const stream_t *queue, list_t *after) {
  const context_t *owner = object_of(CONTEXT, queue->object.owner);
  if (queue != &owner->legacy) {
    if (queue->blocking) list_add(after, owner->legacy.tail);
    return;
  }
  const stream_t *other;
  for (size_t cursor = 0; (other = object_next(STREAM, queue->object.owner, &cursor));)
    if (other->blocking) list_add(after, other->tail);
}

op_t *stream_issue(stream_t *queue, work_t *issued, op_t *also_after) {
  require_no_capture(queue);
  list_t after = {0};
  list_add(&after, queue->tail);
  list_add(&after, also_after);
  add_implicit_order(queue, &after);
  op_hold(&queue->tail, work_issue(issued, queue->object.owner, &after));
  return queue->tail;
}

void stream_submit(stream_t *queue, work_t *submitted) {
  if (queue->capture.graph && submitted->execute) {
    graph_append(queue->capture.graph, submitted);
    return;
  }
  stream_issue(queue, submitted, NULL);
  work_release(submitted);
}

static CUresult stream_create(CUstream *handle, unsigned flags) {
  CUcontext owner = context_current()->object.handle;
  if (flags & ~(unsigned)CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
  stream_t *made = object_new(STREAM, sizeof *made, owner);
  made->blocking = !flags;
  *handle = made->object.handle;
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
  ENTER(cuStreamCreate);
  return stream_create(phStream, Flags);
}

CUresult cuStreamCreateWithPriority(CUstream *phStream, unsigned flags, int priority) {
  ENTER(cuStreamCreateWithPriority);
  (void)priority; /* only a hint */
  return stream_create(phStream, flags);
}

CUresult cuStreamDestroy(CUstream hStream) {
  ENTER(cuStreamDestroy);
  stream_t *ended = object_of(STREAM, hStream);
  require_no_capture(ended);
  op_hold(&ended->tail, NULL);
  object_delete(&ended->object);
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream hStream) {
  ENTER(cuStreamQuery);
  const stream_t *queue = stream_of(hStream);
  REQUIRE(!queue->capture.graph, "the stream is being captured");
  return !queue->tail || op_finished_at(queue->tail) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream hStream) {
  ENTER(cuStreamSynchronize);
  work_t nothing = {.kind = WORK_EMPTY};
  return output_flush(op_wait(stream_issue(stream_of(hStream), &nothing, NULL)));
}

/* Capture ----------------------------------------------------------------------------------------------------- */

void double_refuse_unsafe_calls(void) {
  driver_lock();
  refuses_unsafe_calls = true;
  driver_unlock();
}

CUresult capture_admit_unsafe_call(void) {
  caller_t *caller = caller_self();
  if (caller->capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_SUCCESS;
  if (caller->strict_captures && refuses_unsafe_calls) {
    caller->capture_invalidated = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  REQUIRE(!caller->strict_captures, "this call is unsafe while its thread is capturing");
  REQUIRE(!global_captures || caller->capture_mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
          "this call is unsafe while another thread is capturing in global mode");
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  ENTER(cuThreadExchangeStreamCaptureMode);
  caller_t *caller = caller_self();
  CUstreamCaptureMode previous = caller->capture_mode;
  caller->capture_mode = *mode;
  *mode = previous;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
  ENTER(cuStreamBeginCapture);
  stream_t *queue = stream_in_use(hStream);
  REQUIRE(queue->object.handle, "the legacy stream cannot be captured");
  require_no_capture(queue);
  caller_t *caller = caller_self();
  queue->capture.graph = graph_new();
  queue->capture.mode = mode;
  queue->capture.thread = caller;
  if (mode != CU_STREAM_CAPTURE_MODE_RELAXED) caller->strict_captures++;
  if (mode == CU_STREAM_CAPTURE_MODE_GLOBAL) global_captures++;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) {
  ENTER(cuStreamEndCapture);
  stream_t *queue = stream_of(hStream);
  REQUIRE(queue->capture.graph, "the stream is not being captured");
  caller_t *caller = caller_self();
  if (queue->capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED) {
    REQUIRE(queue->capture.thread == caller, "another thread began this capture");
    caller->strict_captures--;
  }
  if (queue->capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL) global_captures--;
  *phGraph = queue->capture.graph;
  queue->capture.graph = NULL;
  if (!caller->capture_invalidated) return CUDA_SUCCESS;
  caller->capture_invalidated = false;
  graph_discard(*phGraph);
  *phGraph = NULL;
  return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus) {
  ENTER(cuStreamIsCapturing);
  *captureStatus = stream_of(hStream)->capture.graph ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}
