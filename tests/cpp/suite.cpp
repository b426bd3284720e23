/* Tests of kedge.hpp. One program serves the CPU backend and the driver's test double, and nvcc builds it for a GPU. */
#include "harness.h"

#include <kedge/cuda_on_cpu.h>

#ifdef KEDGE_TEST_DOUBLE
#include <double.h>

/* kedge.hpp prefers this to the function that it wraps, whose tag is const. The double then runs the CPU entries. */
template <class... T> kedge_generated_ kedge_generate_on_cpu_(kedge_on_cpu_tag_ &&tag, void (*function)(T...)) {
  struct lasting {
    kedge_generated_ entries;
    kedge_kernel kernel;
  };
  const kedge_generated_ entries = kedge_generate_on_cpu_(std::as_const(tag), function);
  const char *backend = getenv("KEDGE_BACKEND");
  if (!backend || strcmp(backend, "cuda") != 0) return entries;
  auto *kept = new lasting{entries, {sizeof(kedge_kernel), "plain"}};
  kept->kernel.generated = &kept->entries;
  return *static_cast<const kedge_generated_ *>(double_global_kernel(&kept->kernel)->generated);
}
#define MACRO_KERNEL(name) double_compiled_kernel(KEDGE_KERNEL(name))
#else
#define MACRO_KERNEL(name) KEDGE_KERNEL(name)
#endif

using ints = std::vector<int>;
using kedge::span;

__global__ void add_scaled(const int *__restrict__ from, int *to, double factor, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) to[i] += from[i] * factor;
}
__global__ void assign(int *to, int value) { to[threadIdx.x] = value; }
__global__ void increase(int *to, int amount) { to[threadIdx.x] += amount; }
__global__ void add_to(int *from, int *to) { to[threadIdx.x] += from[threadIdx.x]; }
__global__ void count_threads(int *total) { atomicAdd(total, 1); }
__global__ void assign_pair(int2 *to, int value) { *to = make_int2(value, value); }
__global__ void assign_at(int *whole, int index) { whole[index] = index; }
KEDGE_DEFINE_KERNEL(negate, (int *, x), (int, offset)) { x[threadIdx.x] = offset - x[threadIdx.x]; }

struct picture {
  int *pixels;
  int stride, ink;
};
__global__ void paint(picture on) { on.pixels[threadIdx.y * on.stride + threadIdx.x] = on.ink; }

struct settings {
  char padding;
  int amount;
};

#include "functions.h"
#include "launches.h"
#include "lifetimes.h"
#include "steering.h"
#ifdef __CUDACC__
#include "thrust.h"
#endif

int main(int argc, char **argv) { return run_tests(argc, argv); }
