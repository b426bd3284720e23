#include "harness.h"

SUITE(memory);

static CUresult copy(void *to, const void *from, size_t cells) {
  return driver.cuMemcpyAsync(ADDRESS(to), ADDRESS(from), cells * sizeof(int), devices[0].stream);
}

/* Two rows of two cells, from the second cell on. */
static CUDA_MEMCPY2D download_rectangle(size_t pitch) {
  return (CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                         .srcDevice = ADDRESS(devices[0].cells),
                         .srcXInBytes = sizeof(int),
                         .srcPitch = pitch,
                         .dstMemoryType = CU_MEMORYTYPE_HOST,
                         .dstHost = pinned,
                         .dstPitch = 3 * sizeof(int),
                         .WidthInBytes = 2 * sizeof(int),
                         .Height = 2};
}

LEGAL(memory, fresh_memory_is_poisoned_and_finite) {
  const unsigned char *bytes = (const unsigned char *)devices[0].cells;
  for (size_t i = 0; i < CELLS * sizeof(int); i++) cr_assert_eq(bytes[i], DOUBLE_POISON);
  size_t available;
  size_t total;
  OK(driver.cuMemGetInfo(&available, &total));
  cr_assert_eq(total - available, CELLS * sizeof(int));
  cr_assert_eq(driver.cuMemAlloc(&(CUdeviceptr){0}, available + 1), CUDA_ERROR_OUT_OF_MEMORY);
}

LEGAL(memory, pointers_are_located) {
  unsigned type;
  int ordinal;
  CUdeviceptr start;
  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                 CU_POINTER_ATTRIBUTE_RANGE_START_ADDR};
  void *answers[] = {&type, &ordinal, &start};
  OK(driver.cuPointerGetAttributes(3, asked, answers, ADDRESS(devices[2].cells + 9)));
  cr_assert(type == CU_MEMORYTYPE_DEVICE && ordinal == 2 && start == ADDRESS(devices[2].cells));
  OK(driver.cuPointerGetAttributes(3, asked, answers, ADDRESS(pinned)));
  cr_assert_eq(type, CU_MEMORYTYPE_HOST);
  OK(driver.cuPointerGetAttributes(3, asked, answers, ADDRESS(devices[2].cells + CELLS)));
  cr_assert(type == 0 && start == 0);
}

LEGAL(memory, a_pitched_copy_leaves_the_gaps) {
  CUstream stream = devices[0].stream;
  OK(driver.cuMemsetD32Async(ADDRESS(devices[0].cells), 7, 4, stream));
  OK(driver.cuMemsetD8Async(ADDRESS(devices[0].cells + 4), 0xFF, 4 * sizeof(int), stream));
  CUDA_MEMCPY2D rectangle = download_rectangle(4 * sizeof(int));
  OK(driver.cuMemcpy2DAsync(&rectangle, stream));
  OK(driver.cuStreamSynchronize(stream));
  cr_assert_arr_eq(pinned, ((int[]){7, 7, 0, -1, -1, 0}), 6 * sizeof(int));
}

LEGAL(memory, a_one_way_path_carries_copies_both_ways) {
  use_device(1);
  OK(driver.cuCtxEnablePeerAccess(devices[2].context, 0));
  CUstream stream = devices[1].stream;
  int *near = devices[1].cells;
  int *far = devices[2].cells;
  OK(launch(stream, CALL(store, near, 5)));
  OK(driver.cuMemcpyPeerAsync(ADDRESS(far), devices[2].context, ADDRESS(near), devices[1].context, sizeof(int),
                              stream));
  OK(driver.cuMemcpyAsync(ADDRESS(near + 1), ADDRESS(far), sizeof(int), stream));
  OK(driver.cuStreamSynchronize(stream));
  cr_assert_eq(near[1], 5);
}

VIOLATION(memory, a_path_that_is_not_enabled, "no peer access") { copy(devices[1].cells, devices[0].cells, 1); }
VIOLATION(memory, a_pageable_source, "is pageable") { copy(devices[0].cells, &(int){0}, 1); }
VIOLATION(memory, a_copy_past_the_end, "overruns") { copy(devices[0].cells + 1, pinned, CELLS); }
VIOLATION(memory, a_memset_past_the_end, "overruns") { driver.cuMemsetD32Async(ADDRESS(pinned), 0, CELLS + 1, NULL); }
VIOLATION(memory, a_misaligned_memset, "not aligned") { driver.cuMemsetD32Async(ADDRESS(pinned) + 1, 0, 1, NULL); }
VIOLATION(memory, a_free_of_the_wrong_kind, "not a living allocation") { driver.cuMemFree(ADDRESS(pinned)); }

VIOLATION(memory, a_pitch_below_the_row, "less than its row") {
  CUDA_MEMCPY2D rectangle = download_rectangle(2 * sizeof(int));
  driver.cuMemcpy2DAsync(&rectangle, NULL);
}

VIOLATION(memory, a_pitch_above_the_limit, "above the device's limit") {
  CUDA_MEMCPY2D rectangle = download_rectangle((size_t)1 << 31);
  driver.cuMemcpy2DAsync(&rectangle, NULL);
}

VIOLATION(memory, the_wrong_memory_type, "not of the memory type") {
  CUDA_MEMCPY2D rectangle = download_rectangle(4 * sizeof(int));
  rectangle.dstHost = devices[0].cells;
  driver.cuMemcpy2DAsync(&rectangle, NULL);
}

VIOLATION(memory, the_wrong_peer_context, "not in the context given") {
  driver.cuMemcpyPeerAsync(ADDRESS(devices[0].cells), devices[1].context, ADDRESS(devices[1].cells), devices[0].context,
                           1, NULL);
}

VIOLATION(memory, pinned_for_another_context, "not portable") {
  void *local;
  use_device(1);
  OK(driver.cuMemHostAlloc(&local, sizeof(int), 0));
  use_device(0);
  copy(devices[0].cells, local, 1);
}

VIOLATION(memory, a_free_under_queued_work, "still uses") {
  OK(launch(devices[0].stream, CALL(gate, pinned, 0)));
  OK(copy(devices[0].cells, pinned, 1));
  driver.cuMemFree(ADDRESS(devices[0].cells));
}
