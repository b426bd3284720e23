#include "kernel.c" /* NOLINT(bugprone-suspicious-include) */

static __global__ void plain_work(operands_t given, uint32_t salt) {
  do_work(&given, salt, (int)(blockIdx.x * blockDim.x + threadIdx.x), (int)(gridDim.x * blockDim.x));
}

KEDGE_EXPORT_GLOBAL(unmodified_work, plain_work);
