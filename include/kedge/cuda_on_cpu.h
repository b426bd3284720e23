/* Lets g++ or clang++ build a file of ordinary CUDA kernels, for the CPU backend. Under nvcc, and in C, this header
 * only includes kedge/kernel.h. So one file serves a machine with a GPU and one with no CUDA toolkit:
 *
 *   #include <kedge/cuda_on_cpu.h>
 *
 *   __global__ void reverse(float *values) {
 *     __shared__ float tile[256];
 *     tile[threadIdx.x] = values[threadIdx.x];
 *     __syncthreads();
 *     values[threadIdx.x] = tile[255 - threadIdx.x];
 *   }
 *
 * KEDGE_GLOBAL(reverse) and KEDGE_DEFINE_GPU_KERNEL then make CPU entries. docs/cpu.md lists what a kernel may use.
 *
 *   KEDGE_EXTERN_SHARED(type, name)  gives `extern __shared__ type name[]` its memory. Put it before the kernels that
 *                                    declare that name, in their namespace. Without it, the linker misses `name`. */
#ifndef KEDGE_CUDA_ON_CPU_H
#define KEDGE_CUDA_ON_CPU_H

#include <kedge/kernel.h>

#if defined(__CUDACC__)
#define KEDGE_EXTERN_SHARED(type, name) static_assert(true, "")
#elif defined(__cplusplus)

#if __cplusplus < 201703L
#error "kedge/cuda_on_cpu.h needs C++17: compile with -std=c++17 or later"
#endif
#ifdef __VECTOR_TYPES_H__
#error "kedge/cuda_on_cpu.h takes the place of CUDA's headers: include those only under #ifdef __CUDACC__"
#endif

#include <kedge/cuda_on_cpu/atomics.cuh>
#include <kedge/cuda_on_cpu/entries.cuh>
#include <kedge/cuda_on_cpu/intrinsics.cuh>
#include <kedge/cuda_on_cpu/meetings.cuh>
#include <kedge/cuda_on_cpu/vectors.cuh>

#define __global__
#define __host__
#define __device__
#define __constant__
#define __managed__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__ /* The standard library has this word inside attributes, where only nothing can replace it. */
#define __align__(bytes) __attribute__((aligned(bytes)))

/* A thread of the CPU backend runs one block at a time, and all of that block. */
#define __shared__ thread_local

/* A host compiler would conclude from these that a barrier cannot change what the pointer points to. */
#ifdef __clang__
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wkeyword-macro"
#endif
#undef __restrict
#define __restrict
#define __restrict__
#ifdef __clang__
#pragma clang diagnostic pop
#endif

/* These are how each compiler spells `constinit` in C++17 too. */
#ifdef __clang__
#define KEDGE_CONSTINIT_ __attribute__((require_constant_initialization))
#else
#define KEDGE_CONSTINIT_ __constinit
#endif

/* A kernel's own declaration of the name takes its symbol from the one here, so all such arrays begin at the same byte.
 * The function and the thread-local flag are for g++, which would otherwise call an initializer that does not exist:
 * if the name's first use is in a template, or if it is in an unnamed namespace.
 * NOLINTBEGIN(bugprone-macro-parentheses): this declares a name. */
#define KEDGE_EXTERN_SHARED(type, name)                                                                 \
  extern "C" KEDGE_CONSTINIT_ thread_local type name[] __asm__("kedge_shared_memory_");                 \
  KEDGE_UNUSED_ static const volatile void *name##_kedge_first_use() {                                  \
    extern thread_local type name[];                                                                    \
    return name;                                                                                        \
  }                                                                                                     \
  KEDGE_UNUSED_ static thread_local const bool name##_kedge_flag = kedge_on_cpu_::shared_memory_finder; \
  KEDGE_UNUSED_ static const bool name##_kedge_shared = kedge_on_cpu_::use_shared_memory()
/* NOLINTEND(bugprone-macro-parentheses) */

#define KEDGE_GLOBAL(...) KEDGE_STATIC_KERNEL_(#__VA_ARGS__, kedge_on_cpu_::generate<__VA_ARGS__>(__VA_ARGS__))

#endif
#endif
