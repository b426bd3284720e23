#include <kedge/kernel.h>
#include <math.h>

KEDGE_DEFINE_KERNEL(take_roots, (double *, values), (size_t, count)) {
  size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] = sqrt(values[i]);
}
