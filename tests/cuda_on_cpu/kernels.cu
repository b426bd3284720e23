/* Kernels as users write them. nvcc and a C++ compiler both build this file. */
#include "kernels.h"

#include <kedge/cuda_on_cpu.h>

constexpr unsigned ALL = 0xffffffff;

KEDGE_EXTERN_SHARED(int, shared_ints);
KEDGE_EXTERN_SHARED(unsigned char, shared_bytes);

static __device__ __forceinline__ int thread_in_block() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

static __device__ __noinline__ int block_size() { return blockDim.x * blockDim.y * blockDim.z; }

/* Algorithms ------------------------------------------------------------------------------------------------------- */

template <class T> __device__ T sum_over_warp(T value) {
  for (int distance = warpSize / 2; distance; distance /= 2) value += __shfl_down_sync(ALL, value, distance);
  return value;
}

/* Only the first thread gets the sum. */
template <class T> __device__ T sum_over_block(T value) {
  static __shared__ T warp_sums[32];
  const int thread = thread_in_block();
  value = sum_over_warp(value);
  __syncthreads();
  if (thread % warpSize == 0) warp_sums[thread / warpSize] = value;
  __syncthreads();
  return thread < warpSize ? sum_over_warp(thread < block_size() / warpSize ? warp_sums[thread] : 0) : 0;
}

template <class T>
__global__ void __launch_bounds__(1024) sum_each_block(const int *__restrict__ terms, int *__restrict__ sums) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const T sum = sum_over_block<T>(__ldg(&terms[block * block_size() + thread_in_block()]));
  if (thread_in_block() == 0) sums[block] = (int)sum;
}
KEDGE_EXPORT_GLOBAL(sum_blocks, sum_each_block<double>);

/* The block that ends last adds up the sums of all. It has as many threads as there are blocks, or more. */
static __device__ unsigned blocks_done;
static __global__ void sum_whole_grid(const int *terms, volatile int *sums, int *total, int count) {
  __shared__ bool is_last;
  int sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) sum += terms[i];
  sum = sum_over_block(sum);
  if (threadIdx.x == 0) {
    sums[blockIdx.x] = sum;
    __threadfence();
    is_last = atomicInc(&blocks_done, gridDim.x - 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (!is_last) return;
  sum = sum_over_block(threadIdx.x < gridDim.x ? sums[threadIdx.x] : 0);
  if (threadIdx.x == 0) *total = sum;
}
KEDGE_EXPORT_GLOBAL(sum_grid, sum_whole_grid);

template <class T, int SIDE> __global__ void multiply_by_tiles(const T *left, const T *right, T *product, int size) {
  __shared__ T left_tile[SIDE][SIDE], right_tile[SIDE][SIDE + 1];
  const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * SIDE + y, column = blockIdx.x * SIDE + x;
  T sum = 0;
  for (int first = 0; first < size; first += SIDE) {
    left_tile[y][x] = row < size && first + x < size ? left[row * size + first + x] : 0;
    right_tile[y][x] = column < size && first + y < size ? right[(first + y) * size + column] : 0;
    __syncthreads();
    for (int i = 0; i < SIDE; i++) sum += left_tile[y][i] * right_tile[i][x];
    __syncthreads();
  }
  if (row < size && column < size) product[row * size + column] = sum;
}
KEDGE_EXPORT_GLOBAL(multiply_tiles, multiply_by_tiles<int, TILE>);

template <class T> __device__ T *shared_as() {
  extern __shared__ __align__(16) unsigned char shared_bytes[];
  return reinterpret_cast<T *>(shared_bytes);
}

/* It reaches the dynamic shared memory by two names. */
KEDGE_EXTERN_SHARED(int, inputs);
extern "C" __global__ void scan_in_shared(int *values) {
  extern __shared__ int inputs[];
  int *sums = shared_as<int>();
  const unsigned thread = threadIdx.x;
  inputs[thread] = values[thread];
  for (unsigned distance = 1; distance < blockDim.x; distance *= 2) {
    __syncthreads();
    const int earlier = thread >= distance ? sums[thread - distance] : 0;
    __syncthreads();
    sums[thread] += earlier;
  }
  values[thread] = sums[thread];
}
KEDGE_EXPORT_GLOBAL(scan_block, scan_in_shared);

namespace {
KEDGE_EXTERN_SHARED(unsigned, block_bins);

__global__ void histogram(const int4 *values, int *bins, int quads) {
  extern __shared__ unsigned block_bins[];
  if (threadIdx.x < BINS) block_bins[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < quads; i += gridDim.x * blockDim.x) {
    const int4 quad = values[i];
    const int parts[] = {quad.x, quad.y, quad.z, quad.w};
    for (const int part : parts) atomicAdd(&block_bins[part % BINS], 1);
  }
  __syncthreads();
  if (threadIdx.x < BINS) atomicAdd(&bins[threadIdx.x], block_bins[threadIdx.x]);
}
} // namespace
KEDGE_EXPORT_GLOBAL(count_in_bins, histogram);

/* The threads outside `first` to `end` return at once. The others pass their values round, through global memory. */
static __global__ void rotate_between(int *__restrict__ values, int first, int end) {
  const int thread = thread_in_block();
  if (thread < first || thread >= end) return;
  const int next = values[thread + 1 < end ? thread + 1 : first];
  if (__syncthreads_count(1) != end - first) return;
  values[thread_in_block()] = next;
}
KEDGE_EXPORT_GLOBAL(rotate_survivors, rotate_between);

KEDGE_DEFINE_GPU_KERNEL(reverse_by_macro, (int *, values)) {
  extern __shared__ int shared_ints[];
  values += blockIdx.x * blockDim.x;
  shared_ints[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = shared_ints[blockDim.x - 1 - thread_in_block()];
}

static __constant__ int WEIGHTS[] = {1, 10, 100};
static __device__ int bias;

static __global__ void store_bias() { bias = 5000; }
KEDGE_EXPORT_GLOBAL(set_bias, store_bias);

/* Each thread has a copy of its own of the parameters. */
static __global__ void evaluate(char shift, formula_t formula, short extra, int *values) {
  formula.addends[0] += threadIdx.x;
  int sum = bias + shift + extra;
  for (int i = 0; i < 3; i++) sum += WEIGHTS[i] * formula.addends[i];
  values[threadIdx.x] = formula.sign * (int)(formula.factor * sum);
}
KEDGE_EXPORT_GLOBAL(apply_formula, evaluate);

/* Kernels that check themselves, and leave the line of a check that failed ----------------------------------------- */

#define CHECK(...) ((__VA_ARGS__) ? 0 : atomicExch(failed_line, __LINE__))

/* For blocks of 70 threads. */
static __global__ void try_barriers(int *failed_line) {
  const int thread = thread_in_block();
  CHECK(__syncthreads_count(thread % 3 == 0) == 24);
  CHECK(__syncthreads_or(thread == 69));
  CHECK(!__syncthreads_or(0));
  CHECK(__syncthreads_and(7));
  CHECK(!__syncthreads_and(thread != 33));
  CHECK(__ballot_sync(thread < 64 ? ALL : 0x3f, 1) == (thread < 64 ? ALL : 0x3f));
  CHECK(thread_in_block() == thread);
}
KEDGE_EXPORT_GLOBAL(check_barriers, try_barriers);

static __device__ void try_shuffles(int *failed_line, int lane) {
  CHECK(__shfl_sync(ALL, lane, 37) == 5);
  CHECK(__shfl_sync(ALL, lane, lane - 1, 8) == (lane & 24) + (lane + 7) % 8);
  CHECK(__shfl_up_sync(ALL, lane, 3) == (lane < 3 ? lane : lane - 3));
  CHECK(__shfl_up_sync(ALL, lane + 0.5F, 1, 4) == (lane % 4 ? lane - 1 : lane) + 0.5F);
  CHECK(__shfl_down_sync(ALL, lane + 0.25, 5, 16) == (lane % 16 < 11 ? lane + 5 : lane) + 0.25);
  CHECK(__shfl_xor_sync(ALL, -(1LL << 40) - lane, 17) == -(1LL << 40) - (lane ^ 17));
  CHECK(__shfl_xor_sync(ALL, (short)lane, 8, 8) == (lane & ~8));
}

static __device__ void try_votes(int *failed_line, int lane) {
  CHECK(__ballot_sync(ALL, lane % 4) == 0xeeeeeeee);
  CHECK(__any_sync(ALL, lane == 31));
  CHECK(!__any_sync(ALL, 0));
  CHECK(__all_sync(ALL, lane + 1));
  CHECK(!__all_sync(ALL, lane));
  CHECK(__uni_sync(ALL, 0));
  CHECK(!__uni_sync(ALL, lane));
  CHECK(__match_any_sync(ALL, lane / 8) == 0xffU << (lane & 24));
  int are_alike = -1;
  CHECK(__match_all_sync(ALL, 1.5, &are_alike) == ALL && are_alike);
  CHECK(__match_all_sync(ALL, lane / 31, &are_alike) == 0 && !are_alike);
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
  CHECK(__reduce_add_sync(ALL, lane - 20) == 496 - 640);
  CHECK(__reduce_min_sync(ALL, lane - 20) == -20);
  CHECK(__reduce_max_sync(ALL, (unsigned)lane - 20) == ALL);
  CHECK(__reduce_or_sync(ALL, lane) == 31);
  CHECK(__reduce_and_sync(ALL, lane | 64) == 64);
  CHECK(__reduce_xor_sync(ALL, lane + 1) == 32);
#endif
}

static __device__ void try_divergence(int *failed_line, int lane) {
  __shared__ int cells[1024];
  const unsigned half = lane % 2 ? 0xaaaaaaaa : 0x55555555;
  CHECK(__shfl_xor_sync(half, lane, 2) == (lane ^ 2));
  if (lane % 2) CHECK(__ballot_sync(half, lane < 16) == 0xaaaa);
  if (lane < 7) CHECK(__shfl_sync(ALL, lane, 20) == 20);
  else CHECK(__shfl_sync(ALL, lane, 3) == 3);
  cells[thread_in_block()] = lane;
  __syncwarp();
  CHECK(cells[thread_in_block() ^ 31] == 31 - lane);
  if (lane % 4 == 1) {
    const unsigned active = __activemask();
    CHECK(active >> lane & 1 && !(active & ~0x22222222) && __ballot_sync(active, 1) == active);
  }
  if (lane < 4) return;
  CHECK(__ballot_sync(ALL, 1) == 0xfffffff0);
}

static __global__ void try_warps(int *failed_line) {
  try_shuffles(failed_line, thread_in_block() % warpSize);
  try_votes(failed_line, thread_in_block() % warpSize);
  try_divergence(failed_line, thread_in_block() % warpSize);
}
KEDGE_EXPORT_GLOBAL(check_warps, try_warps);

/* A program's own atomic for another type. */
static __device__ float atomicMax(float *address, float value) {
  return __int_as_float(atomicMax(reinterpret_cast<int *>(address), __float_as_int(value)));
}

/* These two are for one thread. NOLINTBEGIN(misc-redundant-expression): each atomic changes what the next finds. */
static __global__ void try_atomics(int *failed_line) {
  __shared__ int whole;
  __shared__ unsigned counter;
  __shared__ unsigned long long wide;
  __shared__ float single;
  __shared__ double real;
  whole = INT32_MAX, counter = 1, wide = 1ULL << 40, single = 1, real = 0.5;
  CHECK(atomicAdd(&whole, 1) == INT32_MAX && atomicSub(&whole, 2) == INT32_MIN && whole == INT32_MAX - 1);
  CHECK(atomicMin(&whole, -3) > 0 && atomicMin(&whole, 9) == -3 && atomicMax_block(&whole, 6) == -3 && whole == 6);
  CHECK(atomicAnd(&whole, 3) == 6 && atomicOr(&whole, 10) == 2 && atomicXor(&whole, 3) == 10 && whole == 9);
  CHECK(atomicCAS(&whole, 8, 1) == 9 && atomicCAS(&whole, 9, 2) == 9 && whole == 2);
  CHECK(atomicInc(&counter, 2) == 1 && atomicInc(&counter, 2) == 2 && counter == 0);
  CHECK(atomicDec(&counter, 7) == 0 && atomicDec(&counter, 7) == 7 && atomicDec(&counter, 3) == 6 && counter == 3);
  CHECK(atomicAdd(&wide, 1) == 1ULL << 40 && atomicExch(&wide, 4) == (1ULL << 40) + 1 && wide == 4);
  CHECK(atomicAdd(&single, 2) == 1 && atomicMax(&single, 4) == 3 && atomicAdd(&real, 0.25F) == 0.5 && real == 0.75);
}
KEDGE_EXPORT_GLOBAL(check_atomics, try_atomics);

static_assert(sizeof(uchar4) == 4 && alignof(uchar4) == 4 && alignof(char2) == 2 && alignof(short4) == 8);
static_assert(sizeof(float3) == 12 && alignof(float3) == 4 && alignof(float2) == 8 && alignof(float4) == 16);
static_assert(alignof(double2) == 16 && sizeof(double3) == 24 && alignof(longlong2) == 16 && sizeof(dim3) == 12);

static __device__ bool is_near(double value, double expected) { return fabs(value - expected) < 1e-5; }

static __global__ void try_intrinsics(int *failed_line) {
  const int one = 1 + threadIdx.x;
  CHECK(make_float4(1, 2, 3, 4).w == 4 && make_char2(-1, 2).x == -1 && dim3(2, 3).z == 1);
  CHECK(min(-one, 2) == -1 && min(-one, 2U) == 2 && max(1.5F, NAN) == 1.5F && max(one * 1L, 3L) == 3 &&
        umax(one, 4) == 4);
  CHECK(is_near(rsqrtf(4 * one), 0.5) && is_near(rsqrt(16.0), 0.25) && sizeof rsqrt(1.0F) == 4 &&
        is_near(rcbrtf(8), 0.5));
  CHECK(sinpif(one) == 0 && cospif(0.5F) == 0 && cospi(3.0) == -1 && is_near(sinpi(-0.75), -M_SQRT1_2));
  CHECK(is_near(__expf(__logf(3)), 3) && is_near(__powf(2, 3), 8) && is_near(normcdff(one), 0.841345));
  CHECK(__saturatef(2) == 1 && __saturatef(NAN) == 0 && is_near(__fdividef(one, 4), 0.25) && __frcp_rn(8) == 0.125F);
  CHECK(__fsub_rn(__fmul_rn(4097, 4097), 16785408) == 0 && __fmaf_rn(4097, 4097, -16785408) == 1);
  CHECK(__float_as_uint(1) == 0x3f800000 && __longlong_as_double(0x4000000000000000) == 2);
  CHECK(__hiloint2double(__double2hiint(-0.1), __double2loint(-0.1)) == -0.1);
  CHECK(__float2int_rn(2.5F) == 2 && __float2int_ru(2.1F) == 3 && __float2int_rd(-2.1F) == -3);
  CHECK(__double2int_rz(-2.9) == -2 && __float2int_rz(1e20F) == INT32_MAX && __float2uint_rn(-5) == 0);
  CHECK(__popc(0xf1) == 5 && __popcll(~0ULL) == 64 && __ffs(8 * one) == 4 && __ffs(0) == 0 && __ffsll(1LL << 40) == 41);
  CHECK(__clz(one) == 31 && __clz(0) == 32 && __clzll(0) == 64 && __brev(6) == 0x60000000 && __brevll(1) == 1ULL << 63);
  CHECK(__mulhi(-2, 3) == -1 && __umulhi(ALL, 4) == 3 && __umul64hi(1ULL << 63, 6) == 3 && __mul64hi(-1, 1) == -1);
  CHECK(__mul24(0x1ffffff, 5) == -5 && __umul24(0x1000002, 5) == 10 && __sad(-2, 3, 1) == 6 && __usad(7, 3, 1) == 5);
  CHECK(__funnelshift_l(0xab000000, 0xcd, 40) == 0xcdab && __funnelshift_r(0xab00, 0xcd, 8) == 0xcd0000ab);
  CHECK(__byte_perm(0x33221100, 0x77665544, 0x7250) == 0x77225500);
  const long long before = clock64();
  CHECK(clock64() >= before);
}
/* NOLINTEND(misc-redundant-expression) */
KEDGE_EXPORT_GLOBAL(check_intrinsics, try_intrinsics);
