/* Captures a replayable enqueue node only to see whether it can be captured. exec/rehearsal.h says why. */
#include "backend/cuda/cuda_backend.h"

/* A replay captures in the relaxed mode, in which the driver allows an allocation. In this mode it refuses one, and
 * other threads are still free to do as they like. */
static const CUstreamCaptureMode STRICT = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;

/* Returns what the function did, or NULL if the result is no verdict on it. */
static const char *describe_refusal(CUresult result) {
  if (result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
    return "forks its work to another stream, and does not join that: make task->stream wait for an event on it";
  if (result < CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED || result > CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD) return NULL;
  return "allocates, frees, synchronizes, or does something else that a capture forbids: take memory from "
         "kedge_workspace or a stream state, and leave the waiting to kedge";
}

/* An event on the default stream follows the work of every stream that is not CU_STREAM_NON_BLOCKING. Recording one
 * would spoil a capture of the application's on such a stream. */
static void await_blocking_streams(cuda_scope_t *scope) {
  if (cuda_is_capturing(scope, (kedge_stream){0})) return;
  cuda_event_t *fence = cuda_new_fence(scope, &(cuda_stream_t){.device = (memory_id_t)scope->device}, false);
  if (!fence) return;
  (void)CUDA(scope, cuEventSynchronize, fence->handle);
  cuda_recycle(&scope->cuda->base, (backend_event_t *)fence);
}

/* The driver waits for every stream before it frees memory. Unlike cuCtxSynchronize, that spoils no other capture. */
static void await_all_streams(cuda_scope_t *scope) {
  CUdeviceptr byte;
  if (CUDA(scope, cuMemAlloc, &byte, 1)) CUDA_ANYWAY(scope, cuMemFree, byte);
}

kedge_status cuda_rehearse(backend_t *base, int device, void *stream, kedge_status (*enqueue)(void *, kedge_error *),
                           void *context, kedge_error *error) {
  cuda_scope_t scope = cuda_enter(cuda_of(base), device);
  if (!CUDA(&scope, cuStreamBeginCapture, stream, STRICT)) return cuda_leave(&scope, error);
  CUstreamCaptureMode mode = STRICT;
  kedge_status status = KEDGE_OK;
  if (CUDA(&scope, cuThreadExchangeStreamCaptureMode, &mode)) {
    status = enqueue(context, error);
    CUDA_ANYWAY(&scope, cuThreadExchangeStreamCaptureMode, &mode);
    cuda_restore_context(&scope);
  }

  CUgraph graph = NULL;
  CUresult ended = scope.cuda->driver.cuStreamEndCapture(stream, &graph);
  const char *refusal = describe_refusal(ended);
  if (refusal) status = error_set(error, KEDGE_ERROR_CHECK, "is `replayable`, but %s, or clear `replayable`", refusal);
  else cuda_check(&scope, ended, "cuStreamEndCapture");
  size_t node_count = 0;
  if (graph) {
    (void)CUDA(&scope, cuGraphGetNodes, graph, NULL, &node_count);
    CUDA_ANYWAY(&scope, cuGraphDestroy, graph);
  }

  /* Waiting for every stream also waits for other nodes and plans, so it is kept for a capture that is suspect. */
  await_blocking_streams(&scope);
  if (!node_count) await_all_streams(&scope);
  kedge_status failure = cuda_leave(&scope, error);
  return failure ? failure : status;
}
