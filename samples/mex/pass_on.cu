#include <kedge/kernel.h>

KEDGE_DEFINE_KERNEL(pass_on, (const double *, from), (double *, to), (int, device), (size_t, count)) {
  size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) to[i] = 2 * from[i] + device;
}
