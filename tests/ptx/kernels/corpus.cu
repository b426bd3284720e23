/* This is compiled twice, with nvcc's default flags and with -arch=sm_90, and for other element types each time. */
#include "corpus.h"

#include <cub/block/block_scan.cuh>
#include <cub/device/device_adjacent_difference.cuh>
#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <thrust/copy.h>
#include <thrust/execution_policy.h>
#include <thrust/fill.h>
#include <thrust/for_each.h>
#include <thrust/replace.h>
#include <thrust/reverse.h>
#include <thrust/sequence.h>
#include <thrust/swap.h>
#include <thrust/tabulate.h>
#include <thrust/transform.h>

#include <cassert>
#include <cstdio>
#include <numeric>

constexpr int THREADS = 128, BLOCKS = ELEMENTS / THREADS, TILE = 16, SIDE = 304;

constexpr long long DELAY_CYCLES = 500'000;

/* The values are small integers, so that a floating-point sum is exact in any order. They are written late, so that a
 * kernel that starts early and does not wait gives a wrong result. */
template <class T> __global__ void make_input(T *input, int count) {
  for (long long start = clock64(); clock64() - start < DELAY_CYCLES;) {
  }
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    input[i] = T(unsigned(i) * 2654435761U >> 27);
}

template <class T> __global__ void transpose(const T *__restrict__ from, T *__restrict__ to, int side) {
  __shared__ T tile[TILE][TILE + 1];
  tile[threadIdx.y][threadIdx.x] = from[(blockIdx.y * TILE + threadIdx.y) * side + blockIdx.x * TILE + threadIdx.x];
  __syncthreads();
  to[(blockIdx.x * TILE + threadIdx.y) * side + blockIdx.y * TILE + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

template <class T> __global__ void __launch_bounds__(THREADS, 2) scan_blocks(const T *from, T *to) {
  using scan = cub::BlockScan<T, THREADS>;
  extern __shared__ __align__(16) char storage[];
  int i = blockIdx.x * THREADS + threadIdx.x;
  scan(*reinterpret_cast<typename scan::TempStorage *>(storage)).InclusiveSum(from[i], to[i]);
}

template <class T> struct filter {
  const T *from;
  char taps;
  T weights[7];
  T *to;
};

template <class T> __device__ __noinline__ T apply(const filter<T> &filter, int i) {
  T sum = 0;
  for (int tap = 0; tap < filter.taps; tap++) sum += filter.weights[tap] * filter.from[i + tap];
  return sum;
}

template <class T> __global__ void convolve(const __grid_constant__ filter<T> filter, bool negates, short shift) {
  int i = ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
  T value = apply(filter, i) + T(gridDim.z);
  filter.to[i] = negates ? T(shift - value) : value;
}

template <class T> __global__ void wave(filter<T> filter, float scale) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  assert(filter.taps <= 7);
  if (scale < 0) printf("the scale is %f in block %d\n", scale, blockIdx.x);
  filter.to[i] = T(100 * fabsf(sinf(scale * filter.from[i]))) + filter.weights[i % filter.taps];
}

/* Its parameters are indexed, so the indirect variant keeps its record in shared memory. */
template <class T> struct table { T entries[41]; };

template <class T> __global__ void look_up(const T *from, table<T> table, T *to) {
  int i = ((blockIdx.x * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  to[i] = table.entries[int(from[i]) + i % 10] + table.entries[40];
}

struct is_small {
  template <class T> __host__ __device__ bool operator()(T value) const { return value < T(9); }
};

struct comes_first {
  template <class T> __host__ __device__ bool operator()(T a, T b) const { return a > b; }
};

struct combine {
  template <class T> __host__ __device__ T operator()(T a, T b) const { return T(a + 3 * b); }
};

template <class T> struct remainder_of {
  int divisor;
  __host__ __device__ T operator()(ptrdiff_t i) const { return T(i % divisor); }
};

struct increment {
  template <class T> __host__ __device__ void operator()(T &value) const { value += 1; }
};

/* What each case of one element type needs. Making one issues the kernel that writes the input. */
template <class T> struct arrays {
  T *input, *output;
  void *scratch;
  size_t scratch_bytes = SCRATCH_BYTES;
  cudaStream_t stream;

  arrays(const workspace &space)
      : input((T *)space.input), output((T *)space.output), scratch(space.scratch), stream(space.stream) {
    make_input<<<64, THREADS, 0, stream>>>(input, 2 * ELEMENTS);
  }
  auto policy() const { return thrust::cuda::par_nosync.on(stream); }
  T *input_end() const { return input + ELEMENTS; }
  T *output_end() const { return output + ELEMENTS; }
  filter<T> taps() const { return {input, 5, {1, 2, 3, 2, 1}, output}; }
  table<T> ramp() const {
    table<T> ramp;
    std::iota(std::begin(ramp.entries), std::end(ramp.entries), T(1));
    return ramp;
  }
};

#define CASE(name, ...)                                                 \
  cases.push_back({name + (" of " + type), [](const workspace &space) { \
                     arrays<T> a(space);                                \
                     __VA_ARGS__;                                       \
                   }})
#define CUB_CASE(function, ...) CASE(#function, cub::function(a.scratch, a.scratch_bytes, __VA_ARGS__, a.stream))
#define THRUST_CASE(function, ...) CASE(#function, thrust::function(a.policy(), __VA_ARGS__))

template <class T> static void add_cases(std::vector<corpus_case> &cases, const std::string &type) {
  CASE("transpose",
       transpose<<<dim3(SIDE / TILE, SIDE / TILE), dim3(TILE, TILE), 0, a.stream>>>(a.input, a.output, SIDE));
  CASE("scan_blocks", scan_blocks<<<BLOCKS, THREADS, 8192, a.stream>>>(a.input, a.output));
  CASE("convolve", convolve<<<dim3(7, 5, 3), THREADS, 0, a.stream>>>(a.taps(), true, -3));
  CASE("wave", wave<<<BLOCKS, THREADS, 0, a.stream>>>(a.taps(), 65536.0F));
  CASE("wave that prints", wave<<<1, 1, 0, a.stream>>>(a.taps(), -2.5F));
  CASE("look_up", look_up<<<BLOCKS, THREADS, 0, a.stream>>>(a.input, a.ramp(), a.output));
  CASE("look_up in small blocks", look_up<<<BLOCKS, dim3(2, 2, 3), 0, a.stream>>>(a.input, a.ramp(), a.output));

  CUB_CASE(DeviceReduce::Sum, a.input, a.output, ELEMENTS);
  CUB_CASE(DeviceReduce::Sum, a.input, a.output, 100); /* one tile has a kernel of its own */
  CUB_CASE(DeviceAdjacentDifference::SubtractLeftCopy, a.input, a.output, ELEMENTS, combine{});

  THRUST_CASE(fill, a.output, a.output_end(), T(7));
  THRUST_CASE(sequence, a.output, a.output_end(), T(1), T(0));
  THRUST_CASE(tabulate, a.output, a.output_end(), remainder_of<T>{13});
  THRUST_CASE(for_each, a.output, a.output_end(), increment{});
  THRUST_CASE(swap_ranges, a.input, a.input_end(), a.output);
  THRUST_CASE(reverse_copy, a.input, a.input_end(), a.output);
  THRUST_CASE(replace_copy_if, a.input, a.input_end(), a.output, is_small{}, T(99));
  THRUST_CASE(transform, a.input, a.input_end(), a.input_end(), a.output, combine{});
}

/* These take the longest to compile, so they have one type. */
template <class T> static void add_large_cases(std::vector<corpus_case> &cases, const std::string &type) {
  CUB_CASE(DeviceScan::ExclusiveSum, a.input, a.output, ELEMENTS);
  CUB_CASE(DeviceSelect::If, a.input, a.output, (int *)a.output_end(), ELEMENTS, is_small{});
#ifdef CORPUS_FOR_SM_90
  CUB_CASE(DeviceMergeSort::SortKeysCopy, a.input, a.output, ELEMENTS, comes_first{});
#else
  CUB_CASE(DeviceRadixSort::SortKeys, a.input, a.output, ELEMENTS, 0, 8);
#endif
}

#define ADD_CASES(T) add_cases<T>(cases, #T)

std::vector<corpus_case> corpus_cases() {
  std::vector<corpus_case> cases;
#ifdef CORPUS_FOR_SM_90
  ADD_CASES(unsigned);
  ADD_CASES(double);
  ADD_CASES(short);
  ADD_CASES(long long);
  ADD_CASES(unsigned long);
  ADD_CASES(signed char);
  add_large_cases<unsigned>(cases, "unsigned");
#else
  ADD_CASES(int);
  ADD_CASES(float);
  ADD_CASES(unsigned short);
  ADD_CASES(long);
  ADD_CASES(unsigned long long);
  ADD_CASES(unsigned char);
  add_large_cases<int>(cases, "int");
#endif
  return cases;
}
