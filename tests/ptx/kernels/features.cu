/* One kernel for each thing that the analysis looks for, as nvcc compiles it. */
#include <cooperative_groups.h>

#include <cassert>
#include <cstdio>

namespace cg = cooperative_groups;

__device__ int on_device;
__constant__ int in_constant[4];
__managed__ int managed;

struct shape {
  virtual __device__ int sides() const { return 4; }
};

struct weights {
  int count, values[15];
};

__device__ __noinline__ int last_of(const weights &all) { return all.values[all.count]; }
__device__ __noinline__ unsigned count_blocks() { return gridDim.x; }

extern "C" {
__global__ void reads_device(int *out) { *out = on_device; }
__global__ void reads_constant(int *out) { *out = in_constant[*out]; }
__global__ void reads_managed(int *out) { *out = managed; }
__global__ void has_static(int *out) {
  static int calls;
  *out = calls++;
}

__global__ void prints(int *out) {
  assert(*out);
  printf("%d\n", *out);
}
__global__ void takes_sines(float *single, double *precise) {
  *single = sinf(*single);
  *precise = sin(*precise);
}
__global__ void has_table(int *out) {
  const int primes[] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67, 71};
  *out = primes[*out];
}
__global__ void allocates(void **out) { *out = malloc(4); }
__global__ void takes_address(const __grid_constant__ weights all, int *out) { *out = last_of(all) + all.values[*out]; }
__global__ void ranks(int *out) { atomicAdd(out + cg::this_grid().thread_rank(), __syncthreads_count(*out)); }

__global__ void syncs(int *out) {
  cg::this_grid().sync();
  *out = 1;
}
__global__ void __cluster_dims__(2) clusters(int *out) { *out = 1; }
__global__ void calls_virtual(const shape *any, int *out) { *out = any->sides(); }
__global__ void releases() { cudaTriggerProgrammaticLaunchCompletion(); }
__global__ void samples(cudaTextureObject_t texture, float *out) { *out = tex1Dfetch<float>(texture, 0); }
__global__ void counts_in_callee(unsigned *out) { *out = count_blocks(); }
}
