/* Batches of stream memory operations, which write and wait for 32-bit words. */
#include "driver.h"

#include <stdatomic.h>

/* The backend only waits for a value that the word has already, or will never have again. */
static void words_execute(const work_t *batch) {
  for (unsigned i = 0; i < batch->words.count; i++) {
    const CUstreamBatchMemOpParams *step = &batch->words.items[i];
    if (step->operation == CU_STREAM_MEM_OP_WRITE_VALUE_32) {
      atomic_store((atomic_uint *)address_of(step->writeValue.address), step->writeValue.value);
    } else if (atomic_load((atomic_uint *)address_of(step->waitValue.address)) != step->waitValue.value) {
      REQUIRE(driver_fault(), "a stream waits for a value, which the scheduler cannot see and may deadlock");
      engine_stall();
      return;
    }
  }
}

work_t *work_of_words(const CUstreamBatchMemOpParams *steps, unsigned count, CUcontext owner) {
  work_t *batch = work_new(WORK_WORDS, owner);
  REQUIRE(count <= COUNT_OF(batch->words.items), "the double takes no batch of %u operations", count);
  batch->execute = words_execute;
  batch->words.count = count;
  for (unsigned i = 0; i < count; i++) {
    bool writes = steps[i].operation == CU_STREAM_MEM_OP_WRITE_VALUE_32;
    bool waits =
        steps[i].operation == CU_STREAM_MEM_OP_WAIT_VALUE_32 && steps[i].waitValue.flags == CU_STREAM_WAIT_VALUE_EQ;
    REQUIRE(writes || waits, "the double only writes 32-bit words, and waits for them to be equal to a value");
    memory_use(batch, address_of(writes ? steps[i].writeValue.address : steps[i].waitValue.address), 4, "the word");
    batch->words.items[i] = steps[i];
  }
  return batch;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): cuda.h calls it `stream`, which is a type here
 */
CUresult cuStreamBatchMemOp(CUstream hStream, unsigned count, CUstreamBatchMemOpParams *paramArray, unsigned flags) {
  ENTER(cuStreamBatchMemOp);
  if (flags) return CUDA_ERROR_INVALID_VALUE;
  stream_t *queue = stream_in_use(hStream);
  stream_submit(queue, work_of_words(paramArray, count, queue->object.owner));
  return CUDA_SUCCESS;
}
