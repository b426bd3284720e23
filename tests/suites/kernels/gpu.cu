/* All that nvcc compiles: the portable kernels, with GPU entries, and those that only a GPU can run. */
#include "portable.c" /* NOLINT(bugprone-suspicious-include) */

KEDGE_DEFINE_GPU_KERNEL(reverse_in_block, (int *, values)) {
  __shared__ int tile[256];
  tile[threadIdx.x] = values[THREAD];
  __syncthreads();
  values[THREAD] = tile[blockDim.x - 1 - threadIdx.x];
}

KEDGE_DEFINE_GPU_KERNEL(reverse_in_shared, (int *, values), (int, count)) {
  extern __shared__ int tile[];
  for (int i = threadIdx.x; i < count; i += blockDim.x) tile[i] = values[i];
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = tile[count - 1 - i];
}

/* These know nothing of kedge. */
static __device__ int twice(int value) { return 2 * value; }

static __global__ void double_plus(int *values, int extra) { values[THREAD] = twice(values[THREAD]) + extra; }

template <class T, int factor> static __global__ void multiply(T *values) { values[THREAD] *= factor; }

static __global__ void __launch_bounds__(64) small_blocks(int *values) { values[THREAD] = 1; }

KEDGE_EXPORT_GLOBAL(plain_double_plus, double_plus);
KEDGE_EXPORT_GLOBAL(multiply_ints_by_3, multiply<int, 3>);
KEDGE_EXPORT_GLOBAL(small_blocks_only, small_blocks);

KEDGE_DECLARE_KERNEL(multiply_ints_by_5) { return KEDGE_GLOBAL(multiply<int, 5>); }
