#include "backend/cuda/copy_batch.h"

#include "backend/tuning.h"

/* Write-combined memory may have another address on the device, and on some machines so may registered memory. */
static bool has_same_address_on_device(cuda_scope_t *scope, const char *pinned) {
  CUdeviceptr on_device = 0;
  (void)CUDA(scope, cuPointerGetAttributes, 1, &(CUpointer_attribute){CU_POINTER_ATTRIBUTE_DEVICE_POINTER},
             &(void *){&on_device}, (uintptr_t)pinned);
  return on_device == (uintptr_t)pinned;
}

static bool suits_kernel(const copy_batch_t *batch, region_t to, region_t from) {
  const int device = batch->stream->device;
  bool crosses_bus =
      (to.memory == MEMORY_PINNED && from.memory == device) || (from.memory == MEMORY_PINNED && to.memory == device);
  bool has_whole_words = ((uintptr_t)to.data | (uintptr_t)from.data | to.row_bytes) % sizeof(uint32_t) == 0;
  return crosses_bus && has_whole_words && to.rows == 1 && to.row_bytes <= batch->most_bytes;
}

static void launch_waiting_with(cuda_scope_t *scope, copy_batch_t *batch, word_copy_t next) {
  word_copy_t *first = &batch->waiting;
  void *parameters[] = {&first->to, &first->from, &first->bytes, &next.to, &next.from, &next.bytes};
  const size_t words = (first->bytes + next.bytes) / sizeof(uint32_t);
  const unsigned blocks = (unsigned)((words + BUILTIN_THREADS - 1) / BUILTIN_THREADS);
  cuda_use(scope, batch->stream->device);
  (void)CUDA(scope, cuLaunchKernel, scope->cuda->devices[batch->stream->device].builtins[BUILTIN_COPY], blocks, 1, 1,
             BUILTIN_THREADS, 1, 1, 0, batch->stream->handle, parameters, NULL);
  first->bytes = 0;
}

void copy_batch_begin(cuda_scope_t *scope, copy_batch_t *batch, region_t to, region_t from) {
  cuda_use(scope, batch->stream->device);
  if (suits_kernel(batch, to, from) &&
      has_same_address_on_device(scope, to.memory == MEMORY_PINNED ? to.data : from.data))
    batch->waiting = (word_copy_t){to.data, from.data, to.row_bytes};
  else cuda_copy_async(scope, batch->stream, to, from);
}

/* Where no kernel is to be launched anyway, the driver's own small copy is quicker. */
void copy_batch_add_table(cuda_scope_t *scope, copy_batch_t *batch, region_t to, region_t from) {
  if (batch->waiting.bytes && suits_kernel(batch, to, from))
    launch_waiting_with(scope, batch, (word_copy_t){to.data, from.data, to.row_bytes});
  else cuda_copy_async(scope, batch->stream, to, from);
}

void copy_batch_finish(cuda_scope_t *scope, copy_batch_t *batch) {
  if (batch->waiting.bytes) launch_waiting_with(scope, batch, (word_copy_t){0});
}
