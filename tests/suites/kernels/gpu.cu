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

static __global__ void reverse_grid(int *values) {
  int mirrored = values[THREADS - 1 - THREAD];
  cooperative_groups::this_grid().sync();
  values[THREAD] = mirrored;
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
static __global__ void in_pairs(int *blocks) { *blocks = 0; }
#else
static __global__ void __cluster_dims__(2, 1, 1) in_pairs(int *blocks) {
#ifdef __CUDA_ARCH__
  *blocks = (int)cooperative_groups::this_cluster().num_blocks();
#else
  (void)blocks;
#endif
}
#endif

/* It takes about 100 microseconds, which is many times what a successor needs to start. */
static __global__ void slow_increment(int *values) {
  for (long long since = clock64(); clock64() - since < 200000;) continue;
  values[THREAD] += 1;
}

/* The compiler may do this load as early as it likes, since it is told that nothing writes `from`. */
static __global__ void read_only_copy(const int *__restrict__ from, int *__restrict__ to) {
  to[THREAD] = __ldg(&from[THREAD]);
}

/* Only its parameters matter. */
static __global__ void take_pointers(const __half *, __nv_bfloat16 *, const float4 *__restrict__, unsigned short *,
                                     const double *__restrict__) {}

static __constant__ int constant_addend;
static __device__ int global_addend;

static __global__ void add_constant(int *values) { values[THREAD] += constant_addend; }
static __global__ void add_global(int *values) { values[THREAD] += global_addend; }

int set_gpu_variables(int ordinal, int constant, int global) {
  cudaError_t error = cudaSetDevice(ordinal);
  if (!error) error = cudaMemcpyToSymbol(constant_addend, &constant, sizeof constant);
  if (!error) error = cudaMemcpyToSymbol(global_addend, &global, sizeof global);
  return error ? error : cudaDeviceSynchronize();
}

KEDGE_EXPORT_GLOBAL(increment_late, slow_increment);
KEDGE_EXPORT_GLOBAL(copy_read_only, read_only_copy);
KEDGE_EXPORT_GLOBAL(add_constant_variable, add_constant);
KEDGE_EXPORT_GLOBAL(add_device_variable, add_global);
KEDGE_EXPORT_GLOBAL(reverse_across_grid, reverse_grid);
KEDGE_EXPORT_GLOBAL(compiled_for_pairs, in_pairs);
KEDGE_EXPORT_GLOBAL(plain_double_plus, double_plus);
KEDGE_EXPORT_GLOBAL(multiply_ints_by_3, multiply<int, 3>);
KEDGE_EXPORT_GLOBAL(take_five_pointers, take_pointers);
KEDGE_EXPORT_GLOBAL(small_blocks_only, small_blocks);

KEDGE_DECLARE_KERNEL(multiply_ints_by_5) { return KEDGE_GLOBAL(multiply<int, 5>); }
