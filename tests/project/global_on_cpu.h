/* Included before a CUDA source that is compiled as C++, this gives its plain __global__ functions CPU entries. So the
 * kernels and the graph of a sample that needs a GPU are tested, unchanged, on the CPU backend. With
 * KEDGE_TEST_DOUBLE they are tested on the CUDA backend, since the driver's test double runs those entries.
 *
 * A block's threads run one after another, so there is no __syncthreads, shared memory or warp operation. */
#ifndef GLOBAL_ON_CPU_H
#define GLOBAL_ON_CPU_H

#include <kedge/kernel.h>
#include <tuple>

#define __global__ static
#define __host__
#define __device__

inline thread_local kedge_dim blockIdx, threadIdx, blockDim, gridDim;

template <class T> T atomicAdd(T *address, T value) { return kedge_atomic_add(address, value); }

template <class T> T atomicCAS(T *address, T expected, T value) {
  __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}

/* Reads the next member of a record, which is laid out as a struct. */
template <class T> T take_member(const void *record, size_t &offset) {
  offset = (offset + alignof(T) - 1) / alignof(T) * alignof(T);
  T value;
  memcpy(&value, static_cast<const char *>(record) + offset, sizeof value);
  offset += sizeof value;
  return value;
}

template <auto Function, class... T> void run_block(const void *record, kedge_dim block_index, kedge_dim block) {
  size_t offset = 0;
  gridDim = take_member<kedge_record_head_>(record, offset).grid;
  blockIdx = block_index;
  blockDim = block;
  const std::tuple<T...> arguments{take_member<T>(record, offset)...}; /* Braces evaluate from left to right. */
  for (threadIdx.z = 0; threadIdx.z < block.z; threadIdx.z++)
    for (threadIdx.y = 0; threadIdx.y < block.y; threadIdx.y++)
      for (threadIdx.x = 0; threadIdx.x < block.x; threadIdx.x++) std::apply(Function, arguments);
}

template <auto Function, class... T> const kedge_kernel *kernel_on_cpu(const char *name, void (*)(T...)) {
  static const kedge_parameter_ parameters[] = {{sizeof(T), alignof(T), KEDGE_KIND_OF_(T), 0}...};
  static const kedge_generated_ entries = {sizeof entries, sizeof...(T), parameters, run_block<Function, T...>};
  static const kedge_kernel kernel = {.struct_size = sizeof kernel, .name = name, .generated = &entries};
  return &kernel;
}

#ifdef KEDGE_TEST_DOUBLE
#include <double.h>
#define KEDGE_GLOBAL(function) double_global_kernel(kernel_on_cpu<function>(#function, function))
#else
#define KEDGE_GLOBAL(function) kernel_on_cpu<function>(#function, function)
#endif

#endif
