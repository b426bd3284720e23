/* Orders runs before and after the work on the application's streams. */
#include "backend/cuda/cuda_backend.h"

/* An event that is recorded during a capture cannot be polled, and a wait would become part of the application's graph.
 * The default stream counts as capturing while any blocking stream does. */
bool cuda_is_capturing(cuda_scope_t *scope, kedge_stream stream) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  if (CUDA(scope, cuStreamIsCapturing, stream.handle, &capture)) return capture != CU_STREAM_CAPTURE_STATUS_NONE;
  return scope->result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT && cuda_clear_error(scope, NULL);
}

/* Leaves the scope, and puts a failure in the user's terms. */
static kedge_status leave_and_explain(cuda_scope_t *scope, kedge_stream stream, bool capturing, kedge_error *error) {
  kedge_status status = cuda_leave(scope, error);
  if (capturing)
    return error_set(error, KEDGE_ERROR_INVALID,
                     "stream %p on device %d is capturing, and a run cannot be captured: end the capture first",
                     stream.handle, scope->device);
  if (scope->result != CUDA_ERROR_INVALID_HANDLE) return status;
  return error_set(error, KEDGE_ERROR_INVALID, "stream %p is not one of device %d: set its `device`", stream.handle,
                   scope->device);
}

kedge_status cuda_fence_stream(backend_t *base, kedge_stream stream, backend_event_t **result, kedge_error *error) {
  cuda_scope_t scope = cuda_enter(cuda_of(base), memory_of_place(stream.device));
  bool capturing = cuda_is_capturing(&scope, stream);
  const cuda_stream_t wrapped = {.handle = stream.handle, .device = (memory_id_t)scope.device};
  *result = capturing ? NULL : (backend_event_t *)cuda_new_fence(&scope, &wrapped, false);
  return leave_and_explain(&scope, stream, capturing, error);
}

kedge_status cuda_join_stream(backend_t *base, kedge_stream stream, backend_event_t *fence, kedge_error *error) {
  cuda_scope_t scope = cuda_enter(cuda_of(base), memory_of_place(stream.device));
  bool capturing = cuda_is_capturing(&scope, stream);
  if (fence && !capturing)
    cuda_wait(&scope, &(cuda_stream_t){.handle = stream.handle, .device = (memory_id_t)scope.device},
              (cuda_event_t *)fence);
  return leave_and_explain(&scope, stream, capturing, error);
}
