/* Order between runs and the host application's own streams. */
#include "backend/cuda/cuda_backend.h"

/* An event of a capture cannot be polled, and a wait in one would become part of the host's graph. The default stream
 * counts as capturing while any blocking stream does. */
static bool is_capturing(cuda_scope *scope, kedge_stream stream) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  if (CUDA(scope, StreamIsCapturing, stream.handle, &capture)) return capture != CU_STREAM_CAPTURE_STATUS_NONE;
  return scope->result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT && cuda_forgive(scope, NULL);
}

static kedge_status leave(cuda_scope *scope, kedge_stream stream, bool capturing, kedge_error *error) {
  kedge_status status = cuda_leave(scope, error);
  if (capturing)
    return error_set(error, KEDGE_ERROR_INVALID,
                     "stream %p on device %d is capturing, and a run cannot be captured: end the capture first",
                     stream.handle, scope->device);
  if (scope->result != CUDA_ERROR_INVALID_HANDLE) return status;
  return error_set(error, KEDGE_ERROR_INVALID, "stream %p is not one of device %d: set its `device`", stream.handle,
                   scope->device);
}

kedge_status cuda_signal(backend *base, kedge_stream stream, backend_event **result, kedge_error *error) {
  cuda_scope scope = cuda_enter(cuda_of(base), memory_of_place(stream.device));
  bool capturing = is_capturing(&scope, stream);
  const cuda_stream hosts = {.handle = stream.handle, .device = (memory_id)scope.device};
  *result = capturing ? NULL : (backend_event *)cuda_new_fence(&scope, &hosts, false);
  return leave(&scope, stream, capturing, error);
}

kedge_status cuda_await(backend *base, kedge_stream stream, backend_event *fence, kedge_error *error) {
  cuda_scope scope = cuda_enter(cuda_of(base), memory_of_place(stream.device));
  bool capturing = is_capturing(&scope, stream);
  if (fence && !capturing)
    cuda_wait(&scope, &(cuda_stream){.handle = stream.handle, .device = (memory_id)scope.device}, (cuda_event *)fence);
  return leave(&scope, stream, capturing, error);
}
