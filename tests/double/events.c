/* Events. Each holds the op of its latest record, and whatever waits for it binds to that op. */
#include "driver.h"

typedef struct {
  object_t object; /* owned by its context */
  op_t *latest;
  bool timed;
} event_t;

static event_t *event_of(CUevent handle) { return object_of(EVENT, handle); }

op_t **event_record_of(CUevent handle) { return &event_of(handle)->latest; }

/* The driver takes such an event as complete, which turns a wait issued too early into a silent race. */
op_t *event_latest(CUevent handle) {
  op_t *latest = event_of(handle)->latest;
  REQUIRE(latest, "the event was never recorded");
  return latest;
}

work_t *work_of_event(work_kind_t kind, CUevent handle) {
  event_of(handle);
  work_t *made = work_new(kind, NULL);
  made->event = handle;
  return made;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
  ENTER(cuEventCreate);
  event_t *made = object_new(EVENT, sizeof *made, context_current()->object.handle);
  made->timed = !(Flags & CU_EVENT_DISABLE_TIMING);
  *phEvent = made->object.handle;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent) {
  ENTER(cuEventDestroy);
  event_t *ended = event_of(hEvent);
  op_hold(&ended->latest, NULL);
  object_delete(&ended->object);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
  ENTER(cuEventRecord);
  stream_t *queue = stream_in_use(hStream);
  REQUIRE(event_of(hEvent)->object.owner == queue->object.owner, "the event and the stream are of different contexts");
  stream_submit(queue, work_of_event(WORK_RECORD, hEvent));
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags) {
  ENTER(cuStreamWaitEvent);
  if (Flags) return CUDA_ERROR_INVALID_VALUE;
  stream_submit(stream_in_use(hStream), work_of_event(WORK_WAIT, hEvent));
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent hEvent) {
  ENTER(cuEventQuery);
  return op_finished_at(event_latest(hEvent)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent hEvent) {
  ENTER(cuEventSynchronize);
  op_t *latest = event_of(hEvent)->latest;
  return output_flush(latest ? op_wait(latest) : CUDA_SUCCESS);
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd) {
  ENTER(cuEventElapsedTime);
  REQUIRE(event_of(hStart)->timed && event_of(hEnd)->timed, "an event was made without timing");
  REQUIRE(event_of(hStart)->object.owner == event_of(hEnd)->object.owner, "the events are of different contexts");
  uint64_t start = op_finished_at(event_latest(hStart));
  uint64_t end = op_finished_at(event_latest(hEnd));
  if (!start || !end) return CUDA_ERROR_NOT_READY;
  *pMilliseconds = (float)((double)(int64_t)(end - start) / 1e6);
  return CUDA_SUCCESS;
}
