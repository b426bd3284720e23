/* A small source file, which is built with many different options. Two builds of it, with different values of UNIT, are
 * also linked together. They have a template in common, and static kernels that share only their name. */
#include <cstdio>

#ifndef UNIT
#define UNIT 0
#endif

#if UNIT == 0
__constant__ float factor;
extern "C" __global__ void scales(float *out) { *out *= factor; }
extern "C" __global__ void k(float *out) { asm("mul.f32 %0, %0, %0;" : "+f"(*out)); }
const void *stub_of_k = (const void *)k;
#else
extern "C" __global__ void renumbers() { printf("This shifts the numbers of the strings and labels after it.\n"); }
#endif

template <int N> __global__ void common(const int *count) {
  for (int i = 0; i < *count; i++) printf("%d\n", N);
}
template __global__ void common<1>(const int *);

static __global__ void namesake(int *out) { *out = UNIT; }
[[gnu::used]] static void launch() { namesake<<<1, 1>>>(nullptr); }

#ifdef __CUDACC_RDC__
extern "C" __global__ void launches() { k<<<1, 1>>>(nullptr); }
#endif
