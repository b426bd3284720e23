/* This file compiles as C, and through kernel.cu as CUDA C++. */
#include "work.h"

KEDGE_DEFINE_KERNEL(work, (operands_t, given), (uint32_t, salt)) {
  do_work(&given, salt, (int)(blockIdx.x * blockDim.x + threadIdx.x), (int)(gridDim.x * blockDim.x));
}
