/* Streams and events, which are pooled by context, and the order between them. */
#include "backend/cuda/cuda_backend.h"

#include <stdlib.h>

static cuda_event *take_event(cuda_scope *scope, int device, bool timed) {
  cuda_backend *cuda = scope->cuda;
  if (scope->result) return NULL;
  uv_mutex_lock(&cuda->lock);
  cuda_event *event = cuda->devices[device].spare_events[timed];
  if (event) cuda->devices[device].spare_events[timed] = event->next;
  uv_mutex_unlock(&cuda->lock);
  if (event) return event;

  cuda_use(scope, device);
  event = cuda_calloc(scope, 1, sizeof *event);
  if (event && CUDA(scope, EventCreate, &event->handle, timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING)) {
    event->timed = timed;
    event->device = (memory_id)device;
    return event;
  }
  free(event);
  return NULL;
}

cuda_event *cuda_take_event(cuda_scope *scope, int device) { return take_event(scope, device, false); }

void cuda_give_event(cuda_backend *cuda, cuda_event *event) {
  if (!event) return;
  atomic_store(&event->recorded, false);
  event->signal = NULL;
  uv_mutex_lock(&cuda->lock);
  event->next = cuda->devices[event->device].spare_events[event->timed];
  cuda->devices[event->device].spare_events[event->timed] = event;
  uv_mutex_unlock(&cuda->lock);
}

cuda_stream *cuda_take_stream(cuda_scope *scope, int device, bool urgent) {
  cuda_backend *cuda = scope->cuda;
  if (scope->result) return NULL;
  uv_mutex_lock(&cuda->lock);
  cuda_stream *stream = cuda->devices[device].spare_streams[urgent];
  if (stream) cuda->devices[device].spare_streams[urgent] = stream->next;
  uv_mutex_unlock(&cuda->lock);
  if (stream) return stream;

  cuda_use(scope, device);
  cuda_event *tail = cuda_take_event(scope, device);
  stream = cuda_calloc(scope, 1, sizeof *stream);
  if (stream && CUDA(scope, StreamCreateWithPriority, &stream->handle, CU_STREAM_NON_BLOCKING,
                     urgent ? cuda->devices[device].urgent_priority : 0)) {
    *stream = (cuda_stream){.handle = stream->handle, .tail = tail, .device = (memory_id)device, .urgent = urgent};
    return stream;
  }
  cuda_give_event(cuda, tail);
  free(stream);
  return NULL;
}

void cuda_give_stream(cuda_backend *cuda, cuda_stream *stream) {
  if (!stream) return;
  uv_mutex_lock(&cuda->lock);
  stream->next = cuda->devices[stream->device].spare_streams[stream->urgent];
  cuda->devices[stream->device].spare_streams[stream->urgent] = stream;
  uv_mutex_unlock(&cuda->lock);
}

void cuda_destroy_spares(cuda_scope *scope, int device) {
  cuda_device *owner = &scope->cuda->devices[device];
  cuda_use(scope, device);
  for (int urgent = 0; urgent < 2; urgent++)
    for (cuda_stream *stream; (stream = owner->spare_streams[urgent]); free(stream)) {
      owner->spare_streams[urgent] = stream->next;
      cuda_give_event(scope->cuda, stream->tail);
      CUDA_ANYWAY(scope, StreamDestroy, stream->handle);
    }
  cuda_give_event(scope->cuda, owner->reference);
  cuda_give_event(scope->cuda, owner->never_recorded);
  for (int timed = 0; timed < 2; timed++)
    for (cuda_event *event; (event = owner->spare_events[timed]); free(event)) {
      owner->spare_events[timed] = event->next;
      CUDA_ANYWAY(scope, EventDestroy, event->handle);
    }
}

void cuda_record(cuda_scope *scope, cuda_event *event, const cuda_stream *stream) {
  cuda_use(scope, stream->device);
  if (event->signal) atomic_store(event->signal, SIGNAL_UNUSED);
  if (CUDA(scope, EventRecord, event->handle, stream->handle))
    atomic_store_explicit(&event->recorded, true, memory_order_release);
}

cuda_event *cuda_new_fence(cuda_scope *scope, const cuda_stream *stream, bool timed) {
  cuda_event *fence = take_event(scope, stream->device, timed);
  if (!fence) return NULL;
  atomic_store(&fence->base.references, 1);
  if (timed) atomic_store(&fence->not_before, uv_hrtime());
  cuda_record(scope, fence, stream);
  if (!scope->result) return fence;
  cuda_give_event(scope->cuda, fence);
  return NULL;
}

/* Only a broken run leaves a mark unrecorded, and that run has waited for its work by other means. */
void cuda_wait(cuda_scope *scope, const cuda_stream *stream, cuda_event *event) {
  cuda_use(scope, stream->device);
  if (atomic_load_explicit(&event->recorded, memory_order_acquire))
    (void)CUDA(scope, StreamWaitEvent, stream->handle, event->handle, 0);
}

void cuda_follow(cuda_scope *scope, const cuda_stream *stream, const cuda_stream *earlier) {
  cuda_record(scope, earlier->tail, earlier);
  cuda_wait(scope, stream, earlier->tail);
}

/* After a fault no word is ever set, so now and then one poll asks the driver. */
static bool fault_check_is_due(cuda_backend *cuda) {
  enum { INTERVAL_NS = 2000000 };
  uint64_t now = uv_hrtime(), last = atomic_load_explicit(&cuda->faults_checked_at, memory_order_relaxed);
  return atomic_load_explicit(&cuda->fault, memory_order_relaxed) ||
         (now > last + INTERVAL_NS && atomic_compare_exchange_strong(&cuda->faults_checked_at, &last, now));
}

kedge_status cuda_poll(backend *base, backend_event *polled, kedge_error *error) {
  const cuda_event *event = (cuda_event *)polled;
  unsigned signal = event->signal ? atomic_load_explicit(event->signal, memory_order_acquire) : SIGNAL_UNUSED;
  if (signal == SIGNAL_SET) return KEDGE_OK;
  if (signal == SIGNAL_AWAITED && !fault_check_is_due(cuda_of(base))) return KEDGE_ERROR_TIMEOUT;

  cuda_scope scope = cuda_enter(cuda_of(base), event->device);
  bool reached = false;
  if (signal == SIGNAL_AWAITED) (void)CUDA(&scope, StreamQuery, event->signalling);
  else reached = CUDA(&scope, EventQuery, event->handle);
  if (scope.result == CUDA_ERROR_NOT_READY) scope.result = CUDA_SUCCESS;
  kedge_status status = cuda_leave(&scope, error);
  return status || reached ? status : KEDGE_ERROR_TIMEOUT;
}

void cuda_recycle(backend *base, backend_event *fence) { cuda_give_event(cuda_of(base), (cuda_event *)fence); }
