/* Waits for a slot's work when its events can no longer be trusted: after a failed driver call, or a device fault.
 *
 * A fault stops only the context in which it happened. Other contexts go on with their queued work, yet every driver
 * call in the process returns the fault at once, so no call can wait for that work. Device memory is out of the host's
 * reach by then, but a pinned home is not. So each launch that writes one reports its progress in a pinned word:
 *
 *   the device:  progress = ARRIVED;  wait until halt == 0;  progress = WRITING;  the launch;  progress = IDLE
 *   the host:    halt = 1;  wait until every progress word is IDLE
 *
 * Each side writes its word before it reads the other's. So a launch that the host sees as IDLE has ended, or will stop
 * at the halt word for ever. A word that stays ARRIVED has stopped there. One that stays WRITING belongs to the context
 * that faulted. The driver does not say which context that was, so those two waits have time limits. */
#include "backend/cuda/slot.h"

enum { PROGRESS_IDLE, PROGRESS_ARRIVED, PROGRESS_WRITING };

/* These are not for tuning: a limit that is too short lets a device write to a home after its run has ended. */
enum {
  ARRIVED_LIMIT_MS = 100,  /* Passing the halt word takes microseconds, or a time slice on a shared GPU. */
  WRITING_LIMIT_MS = 5000, /* This covers a copy of tens of gigabytes. */
  WAIT_ATTEMPTS = 3
};

static CUstreamBatchMemOpParams write_word(const cuda_slot_t *slot, uint32_t word, unsigned value) {
  return (CUstreamBatchMemOpParams){
      .writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, (uintptr_t)slot_word(slot, word), .value = value}};
}

memory_operations_t progress_before(const cuda_slot_t *slot, const launch_t *writer) {
  const CUstreamBatchMemOpParams pass_halt = {.waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32,
                                                            (uintptr_t)slot_word(slot, slot->program->halt), .value = 0,
                                                            .flags = CU_STREAM_WAIT_VALUE_EQ}};
  return (memory_operations_t){{write_word(slot, writer->progress, PROGRESS_ARRIVED), pass_halt,
                                write_word(slot, writer->progress, PROGRESS_WRITING)},
                               3};
}

memory_operations_t progress_after(const cuda_slot_t *slot, const launch_t *writer) {
  return (memory_operations_t){{write_word(slot, writer->progress, PROGRESS_IDLE)}, 1};
}

/* After a fault ---------------------------------------------------------------------------------------------------- */

static uint64_t milliseconds_since(uint64_t start) { return (uv_hrtime() - start) / 1000000; }

/* A driver that keeps a fault to its own context still answers for the others. Their streams may be waiting for work
 * that died, so this polls, where synchronizing could hang. */
static void poll_lanes(const cuda_slot_t *slot) {
  uint64_t start = uv_hrtime();
  for (uint32_t i = 0; i < slot->program->lanes.count; i++) {
    cuda_scope_t scope = cuda_enter(slot->cuda, slot->lanes[i].stream->device);
    while (slot->cuda->driver.cuStreamQuery(slot->lanes[i].stream->handle) == CUDA_ERROR_NOT_READY &&
           milliseconds_since(start) < WRITING_LIMIT_MS)
      uv_sleep(1);
    cuda_leave(&scope, NULL);
  }
}

static bool may_be_writing(atomic_uint *word, uint64_t waited_ms) {
  unsigned progress = atomic_load(word);
  if (progress == PROGRESS_IDLE) return false;
  return waited_ms < (progress == PROGRESS_ARRIVED ? ARRIVED_LIMIT_MS : WRITING_LIMIT_MS);
}

static void halt_writers(const cuda_slot_t *slot) {
  if (slot->program->halt == NONE) return;
  atomic_store(slot_word(slot, slot->program->halt), 1);
  uint64_t start = uv_hrtime();
  FOR_EACH (writer, slot->program->launches)
    while (writer->progress != NONE && may_be_writing(slot_word(slot, writer->progress), milliseconds_since(start)))
      uv_sleep(1);
}

/* Every step and run of the slot comes here. The first to take `stopping` does the waiting, and the others block on
 * that mutex until it is done. */
static void stop_after_fault(cuda_slot_t *slot) {
  mutex_lock(&slot->stopping);
  if (!slot->stopped) {
    poll_lanes(slot);
    halt_writers(slot);
  }
  slot->stopped = true;
  mutex_unlock(&slot->stopping);
}

/* After any other failure ------------------------------------------------------------------------------------------ */

static void wait_for_event(cuda_scope_t *scope, cuda_event_t *event) {
  cuda_use(scope, event->device);
  if (atomic_load(&event->recorded)) (void)CUDA(scope, cuEventSynchronize, event->handle);
}

/* Synchronizing the context would also wait for the application's streams, and end its captures. */
static void wait_for_lanes(cuda_scope_t *scope, cuda_slot_t *slot) {
  if (scope->result) return;
  mutex_lock(&slot->library_lanes); /* A stream that is being captured cannot be synchronized. */
  for (uint32_t i = 0; i < slot->program->lanes.count; i++) {
    cuda_use(scope, slot->lanes[i].stream->device);
    (void)CUDA(scope, cuStreamSynchronize, slot->lanes[i].stream->handle);
  }
  mutex_unlock(&slot->library_lanes);
}

static kedge_status try_waiting(cuda_backend_t *cuda, cuda_slot_t *slot, const launch_request_t *request,
                                kedge_error *error) {
  cuda_scope_t scope = cuda_enter(cuda, 0);
  const cuda_slot_t *previous = (const cuda_slot_t *)request->previous;
  for (uint32_t i = 0; i < request->after_count; i++) wait_for_event(&scope, (cuda_event_t *)request->after[i]);
  if (previous)
    FOR_RANGE (i, previous->program->segments.items[request->segment].cross_run)
      wait_for_event(&scope, previous->events[linked_launch(previous->program, i)->event]);
  if (slot) wait_for_lanes(&scope, slot);
  return cuda_leave(&scope, error);
}

kedge_status cuda_synchronize(backend_t *base, backend_slot_t *given, const launch_request_t *request,
                              kedge_error *error) {
  cuda_slot_t *slot = (cuda_slot_t *)given;
  kedge_error cause;
  for (int attempt = 0; attempt < WAIT_ATTEMPTS; attempt++) {
    kedge_status status = try_waiting(cuda_of(base), slot, request, &cause);
    if (!status) return KEDGE_OK;
    if (status != KEDGE_ERROR_DEVICE_LOST) continue;
    if (slot) stop_after_fault(slot);
    return error_copy(error, &cause);
  }
  if (slot) {
    mutex_lock(&slot->library_lanes); /* A stream that is being captured cannot be queried. */
    poll_lanes(slot);
    mutex_unlock(&slot->library_lanes);
  }
  error_set(error, KEDGE_ERROR_DEVICE_LOST, "the device is given up, since its work cannot be waited for: %s",
            cause.message);
  if (error) error->code = cause.code;
  return KEDGE_ERROR_DEVICE_LOST;
}
