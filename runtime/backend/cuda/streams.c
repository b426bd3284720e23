/* Pools each device's streams and events, orders streams by events, and polls events. The backend's `lock` guards the
 * pools. */
#include "backend/cuda/cuda_backend.h"
#include "backend/tuning.h"

#include <stdlib.h>

static cuda_event_t *take_event(cuda_scope_t *scope, int device, bool timed) {
  cuda_backend_t *cuda = scope->cuda;
  if (scope->result) return NULL;
  mutex_lock(&cuda->lock);
  cuda_event_t *event = cuda->devices[device].spare_events[timed];
  if (event) cuda->devices[device].spare_events[timed] = event->next;
  mutex_unlock(&cuda->lock);
  if (event) return event;

  cuda_use(scope, device);
  event = cuda_calloc(scope, 1, sizeof *event);
  if (event && CUDA(scope, cuEventCreate, &event->handle, timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING)) {
    event->timed = timed;
    event->device = (memory_id_t)device;
    return event;
  }
  free(event);
  return NULL;
}

cuda_event_t *cuda_take_event(cuda_scope_t *scope, int device) { return take_event(scope, device, false); }

void cuda_give_event(cuda_backend_t *cuda, cuda_event_t *event) {
  if (!event) return;
  atomic_store(&event->recorded, false);
  event->done_flag = NULL;
  mutex_lock(&cuda->lock);
  event->next = cuda->devices[event->device].spare_events[event->timed];
  cuda->devices[event->device].spare_events[event->timed] = event;
  mutex_unlock(&cuda->lock);
}

cuda_stream_t *cuda_take_stream(cuda_scope_t *scope, int device, bool high_priority) {
  cuda_backend_t *cuda = scope->cuda;
  if (scope->result) return NULL;
  mutex_lock(&cuda->lock);
  cuda_stream_t *stream = cuda->devices[device].spare_streams[high_priority];
  if (stream) cuda->devices[device].spare_streams[high_priority] = stream->next;
  mutex_unlock(&cuda->lock);
  if (stream) return stream;

  cuda_use(scope, device);
  cuda_event_t *tail = cuda_take_event(scope, device);
  stream = cuda_calloc(scope, 1, sizeof *stream);
  if (stream && CUDA(scope, cuStreamCreateWithPriority, &stream->handle, CU_STREAM_NON_BLOCKING,
                     high_priority ? cuda->devices[device].highest_priority : 0)) {
    *stream = (cuda_stream_t){
        .handle = stream->handle, .tail = tail, .device = (memory_id_t)device, .high_priority = high_priority};
    return stream;
  }
  cuda_give_event(cuda, tail);
  free(stream);
  return NULL;
}

void cuda_give_stream(cuda_backend_t *cuda, cuda_stream_t *stream) {
  if (!stream) return;
  mutex_lock(&cuda->lock);
  stream->next = cuda->devices[stream->device].spare_streams[stream->high_priority];
  cuda->devices[stream->device].spare_streams[stream->high_priority] = stream;
  mutex_unlock(&cuda->lock);
}

void cuda_destroy_spares(cuda_scope_t *scope, int device) {
  cuda_device_t *owner = &scope->cuda->devices[device];
  cuda_use(scope, device);
  for (int high_priority = 0; high_priority < 2; high_priority++)
    while (owner->spare_streams[high_priority]) {
      cuda_stream_t *stream = owner->spare_streams[high_priority];
      owner->spare_streams[high_priority] = stream->next;
      cuda_give_event(scope->cuda, stream->tail);
      CUDA_ANYWAY(scope, cuStreamDestroy, stream->handle);
      free(stream);
    }
  cuda_give_event(scope->cuda, owner->reference);
  cuda_give_event(scope->cuda, owner->never_recorded);
  for (int timed = 0; timed < 2; timed++)
    while (owner->spare_events[timed]) {
      cuda_event_t *event = owner->spare_events[timed];
      owner->spare_events[timed] = event->next;
      CUDA_ANYWAY(scope, cuEventDestroy, event->handle);
      free(event);
    }
}

/* `recorded` is stored after the driver call, so a thread that loads it as true waits for this record or a later one.
 */
void cuda_record(cuda_scope_t *scope, cuda_event_t *event, const cuda_stream_t *stream) {
  cuda_use(scope, stream->device);
  if (event->done_flag) atomic_store(event->done_flag, FLAG_UNUSED);
  if (CUDA(scope, cuEventRecord, event->handle, stream->handle))
    atomic_store_explicit(&event->recorded, true, memory_order_release);
}

cuda_event_t *cuda_new_fence(cuda_scope_t *scope, const cuda_stream_t *stream, bool timed) {
  cuda_event_t *fence = take_event(scope, stream->device, timed);
  if (!fence) return NULL;
  atomic_store(&fence->base.references, 1);
  if (timed) atomic_store(&fence->not_before, uv_hrtime());
  cuda_record(scope, fence, stream);
  if (!scope->result) return fence;
  cuda_give_event(scope->cuda, fence);
  return NULL;
}

cuda_event_t *cuda_new_flagged_fence(cuda_scope_t *scope, const cuda_stream_t *stream) {
  atomic_uint *flag = scope->cuda->fence_flag;
  cuda_event_t *fence = cuda_new_fence(scope, stream, false);
  if (!fence || !atomic_compare_exchange_strong(flag, &(unsigned){FLAG_UNUSED}, FLAG_AWAITED)) return fence;
  CUstreamBatchMemOpParams set = {.writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, (uintptr_t)flag, .value = FLAG_SET}};
  if (CUDA(scope, cuStreamBatchMemOp, stream->handle, 1, &set, 0)) {
    fence->done_flag = flag;
    fence->flag_stream = stream->handle;
  }
  cuda_clear_error(scope, NULL); /* The event alone will do. */
  if (!scope->result) return fence;
  cuda_give_event(scope->cuda, fence);
  return NULL;
}

/* A mark is unrecorded only if its run's launch failed, and that run has waited for its work in cuda_synchronize. */
void cuda_wait(cuda_scope_t *scope, const cuda_stream_t *stream, cuda_event_t *event) {
  cuda_use(scope, stream->device);
  if (atomic_load_explicit(&event->recorded, memory_order_acquire))
    (void)CUDA(scope, cuStreamWaitEvent, stream->handle, event->handle, 0);
}

void cuda_follow(cuda_scope_t *scope, const cuda_stream_t *stream, const cuda_stream_t *earlier) {
  cuda_record(scope, earlier->tail, earlier);
  cuda_wait(scope, stream, earlier->tail);
}

/* After a fault no done flag is ever set, so now and then a poll must ask the driver. Of the threads that find a check
 * due, the one that advances `faults_checked_at` does it. */
static bool fault_check_is_due(cuda_backend_t *cuda) {
  if (atomic_load_explicit(&cuda->fault, memory_order_relaxed)) return true;
  uint64_t now = uv_hrtime(), last = atomic_load_explicit(&cuda->faults_checked_at, memory_order_relaxed);
  return now > last + FAULT_CHECK_INTERVAL_NS && atomic_compare_exchange_strong(&cuda->faults_checked_at, &last, now);
}

kedge_status cuda_poll(backend_t *base, backend_event_t *polled, kedge_error *error) {
  const cuda_event_t *event = (cuda_event_t *)polled;
  unsigned done_flag = event->done_flag ? atomic_load_explicit(event->done_flag, memory_order_acquire) : FLAG_UNUSED;
  if (done_flag == FLAG_SET) return KEDGE_OK;
  if (done_flag == FLAG_AWAITED && !fault_check_is_due(cuda_of(base))) return KEDGE_ERROR_TIMEOUT;

  cuda_scope_t scope = cuda_enter(cuda_of(base), event->device);
  bool reached = false;
  if (done_flag == FLAG_AWAITED) (void)CUDA(&scope, cuStreamQuery, event->flag_stream);
  else reached = CUDA(&scope, cuEventQuery, event->handle);
  if (scope.result == CUDA_ERROR_NOT_READY) scope.result = CUDA_SUCCESS;
  kedge_status status = cuda_leave(&scope, error);
  if (status) return status;
  return reached ? KEDGE_OK : KEDGE_ERROR_TIMEOUT;
}

/* After a failure, the stream may not have set the flag yet. The flag then stays taken for good, since that late write
 * would end another run too soon. */
void cuda_recycle(backend_t *base, backend_event_t *recycled) {
  cuda_event_t *fence = (cuda_event_t *)recycled;
  if (fence->done_flag) atomic_compare_exchange_strong(fence->done_flag, &(unsigned){FLAG_SET}, FLAG_UNUSED);
  cuda_give_event(cuda_of(base), fence);
}
