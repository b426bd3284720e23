/* The kernels for the CPU backend: those that a GPU can run too, and those that would hang there or are undefined. */
#include "kernels.cu" /* NOLINT(bugprone-suspicious-include) */

/* Messages give these lines. */
#line 100 "folder/mistakes.cu"
static __global__ void mistaken(int *values, int mistake) {
  extern __shared__ int shared_ints[];
  const int thread = thread_in_block();
  if (blockIdx.x != 2) mistake = NO_MISTAKE;
  if (mistake == TRAP_AT_ONCE) __trap();
  if (mistake == BARRIER_IN_CONDITION && thread < 40) __syncthreads();
  for (int i = thread; mistake == BARRIER_IN_UNEVEN_LOOP && i < 100; i += block_size()) __syncthreads();
  if (mistake == SHUFFLE_IN_CONDITION && thread >= 48) __shfl_sync(ALL, 1, 0);
  if (mistake == UNEQUAL_MASKS) __syncwarp(thread == 5 ? 0x60 : ALL);
  if (mistake == LANE_OUTSIDE_MASK) __ballot_sync(0xffff, 1);
  if (mistake == BAD_WIDTH) __shfl_down_sync(ALL, 1, 1, 12);
  __syncthreads();
  if (mistake == TRAP_ON_FIBER && thread == 63) __trap();
  shared_ints[thread + (mistake == PAST_SHARED_MEMORY)] = 1;
  atomicAdd(values, 1);
}
KEDGE_EXPORT_GLOBAL(make_mistake, mistaken);

/* For a block of 8 threads. */
static __global__ void undefined(int *values) {
  extern __shared__ int shared_ints[];
  const int from_absent_lane = __shfl_down_sync(ALL, 1, 8);
  values[2 * blockIdx.x] = from_absent_lane;
  if (threadIdx.x) return;
  values[2 * blockIdx.x + 1] = shared_ints[0];
  shared_ints[0] = 1;
}
KEDGE_EXPORT_GLOBAL(read_undefined, undefined);

/* For one block. Its threads shuffle if `meetings` is 1, and wait at a barrier too if it is 2. */
static __global__ void note_stacks(int *count, int meetings) {
  __shared__ void *frames[1024];
  void *frame = __builtin_frame_address(0);
  int seen = 0;
  while (seen < *count && frames[seen] != frame) seen++;
  frames[seen] = frame;
  *count = max(*count, seen + 1);
  if (meetings >= 1) __shfl_sync(ALL, 1, 0);
  if (meetings >= 2) __syncthreads();
}
KEDGE_EXPORT_GLOBAL(count_stacks, note_stacks);

static __global__ void read_twice(int *__restrict__ values) {
  const int before = values[0];
  __syncthreads();
  if (threadIdx.x == 0) values[0] = 7;
  __syncthreads();
  if (threadIdx.x == 1) values[1] = values[0] - before;
}
KEDGE_EXPORT_GLOBAL(read_restricted, read_twice);
