/* This file is built with -lineinfo. The lines that tests expect in a finding are numbered by #line. */
#include "accesses.h"

#include <cooperative_groups.h>
#include <cstdio>

#define THREAD ((int)(blockIdx.x * blockDim.x + threadIdx.x))
#define THREADS ((int)(gridDim.x * blockDim.x))

namespace plain {

/* Views ------------------------------------------------------------------------------------------------------------ */

__global__ void read_at(int *x, int *y, int n) {
#line 100
  if (THREAD == CULPRIT) y[0] = x[n];
}

__global__ void write_at(int *x, int *, int n) {
  if (THREAD == CULPRIT) x[n] = 1;
}

__global__ void add_at(int *x, int *, int n) {
#line 200
  if (THREAD == CULPRIT) atomicAdd(&x[n], 1);
}

__global__ void read_vector_at(int *x, int *y, int n) {
  if (THREAD != CULPRIT) return;
  int4 four = *(int4 *)&x[n];
  y[0] = four.x + four.y;
  y[1] = four.z & four.w & y[2];
}

__global__ void write_vector_at(int *x, int *, int n) {
  if (THREAD == CULPRIT) *(int4 *)&x[n] = make_int4(n, 1, n, 1);
}

__device__ __attribute__((noinline)) int element_of(const int *any, int index) {
#line 300
  return any[index];
}

/* The callee gets addresses in shared and in local memory too. */
__global__ void read_in_callee(int *x, int *y, int n) {
  __shared__ int shared[1];
  int local[] = {n, 1};
  if (THREAD != CULPRIT) return;
  shared[0] = 1;
  y[0] = element_of(shared, 0) + element_of(local, 1) + element_of(x, n);
}

/* The second copy reads no byte, so its address does not matter. */
__global__ void copy_async_at(int *x, int *y, int n) {
  __shared__ int4 tile[2];
  if (THREAD != CULPRIT) return;
#if __CUDA_ARCH__ >= 800
  unsigned to = (unsigned)__cvta_generic_to_shared(tile);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(x + n) : "memory");
  asm volatile("cp.async.ca.shared.global [%0+16], [%1+-4096], 16, %2;" ::"r"(to), "l"(x), "r"(n < 0 ? 16 : 0)
               : "memory");
  asm volatile("cp.async.wait_all;" ::: "memory");
#else
  tile[0] = *(int4 *)&x[n];
  tile[1].x = 0;
#endif
  y[0] = tile[0].w + tile[1].x;
}

__global__ void follow_pointer(int *x, int *y, int n) {
  if (THREAD == CULPRIT) y[0] = ++(*(int **)x)[n];
}

__global__ void follow_field(holder_t x, int *y, int n) {
  if (THREAD == CULPRIT) y[0] = x.pointer[n];
}

__global__ void wait_for_element(int *x, int *y, int n) {
  while (((volatile int *)x)[n] != 1) continue;
  __syncthreads();
  y[THREAD] = 1;
}

__global__ void write_then_read(int *x, int *y, int n) {
  x[THREAD] = n;
  __syncthreads();
  y[THREAD] = x[THREAD ^ 33];
}

/* Races ------------------------------------------------------------------------------------------------------------ */

__global__ void add_plainly(int *, int *y, int n) { y[threadIdx.x] += n; }
__global__ void add_atomically(int *, int *y, int n) { atomicAdd(&y[threadIdx.x], n); }

__global__ void add_by_swapping(int *, int *y, int n) {
  int seen = y[threadIdx.x];
  for (int found; (found = atomicCAS(&y[threadIdx.x], seen, seen + n)) != seen;) seen = found;
}

__global__ void add_both_ways(int *, int *y, int n) {
  if (THREAD == CULPRIT) y[3] = n;
  else if (THREAD == 0) atomicAdd(&y[3], n);
}

__global__ void add_under_lock(int *x, int *y, int n) {
  if (threadIdx.x == 0) {
    while (atomicCAS(x, 1, 0) != 1) continue;
    __threadfence();
  }
  __syncthreads();
  y[threadIdx.x] += n;
  __syncthreads();
  if (threadIdx.x != 0) return;
  __threadfence();
  atomicExch(x, 1);
}

__global__ void store_block_number(int *, int *y, int n) { y[n] = (int)(blockIdx.y * gridDim.x + blockIdx.x); }

/* Stores of two widths agree on each byte, and each block then reads what it stored. */
__global__ void store_flag(int *x, int *y, int n) {
  if (blockIdx.x % 2) *(int2 *)y = make_int2(n, n);
  else y[threadIdx.x % 2] = n;
  __syncthreads();
  x[THREAD] = y[n % 2];
}

__global__ void store_own_byte(int *, int *y, int) { ((char *)y)[threadIdx.x * gridDim.x + blockIdx.x] = (char)THREAD; }

__global__ void read_next_block(int *x, int *y, int) {
  x[THREAD] = 2;
  if (THREAD == CULPRIT) y[0] = x[THREAD + blockDim.x];
}

/* Each block leaves a part in x, and whichever counts itself last in y[1] adds the parts up. */
template <bool fences> __device__ void sum_parts(int *x, int *y, int n) {
  if (threadIdx.x != 0) return;
  x[blockIdx.x] = n;
  if (fences) __threadfence();
  if (atomicAdd(&y[1], 1) != (int)gridDim.x - 1) return;
  int sum = 0;
  for (unsigned block = 0; block < gridDim.x; block++) sum += x[block];
  y[0] = sum;
}

__global__ void sum_in_last_block(int *x, int *y, int n) { sum_parts<true>(x, y, n); }
__global__ void sum_without_fence(int *x, int *y, int n) { sum_parts<false>(x, y, n); }

/* With an `n` of 0, blocks race before the first barrier. */
__global__ void pass_across_grid(int *x, int *y, int n) {
  x[n ? THREAD : 0] += n + 1;
  for (int round = 0; round < 3; round++) {
    cooperative_groups::this_grid().sync();
    int passed = x[(THREAD + blockDim.x) % THREADS];
    cooperative_groups::this_grid().sync();
    x[THREAD] = passed + 1;
  }
  y[THREAD] = x[THREAD];
}

__global__ void pass_within_cluster(int *x, int *y, int n) {
  x[THREAD] = n;
#if __CUDA_ARCH__ >= 900
  cooperative_groups::this_cluster().sync();
#endif
  y[THREAD] = x[THREAD ^ blockDim.x];
}

/* What needs no view ----------------------------------------------------------------------------------------------- */

/* The sine of a large number reads a table, and so does indexing a string. */
__global__ void use_the_system(int *x, int *y, int n) {
  if (THREAD != CULPRIT) return;
  volatile int *heap = (int *)malloc(sizeof(int));
  *heap = "abcdef"[x[0]] + (int)(2 * fabsf(sinf(1e9F * (float)x[1])) > 3);
  y[0] = *heap + x[n];
  free((void *)heap);
  if (n < 0) printf("%s\n", "n is negative");
}

__global__ void use_every_space(int *x, int *y, const __grid_constant__ int n) {
  extern __shared__ int tile[];
  tile[15000 + threadIdx.x] = x[threadIdx.x % 256];
  __syncthreads();
  if (THREAD == CULPRIT) y[0] = element_of(tile, 16000) + element_of(&n, 0);
}

__device__ int addend = 7;

__global__ void write_with_variable(int *x, int *, int n) {
  if (THREAD == CULPRIT) x[n] = addend++;
}

} /* namespace plain */

#define EXPORT(name) KEDGE_EXPORT_GLOBAL(name, plain::name);
ACCESS_KERNELS(EXPORT)
