/* The kernels of the sample heat, as the driver's double runs them, and the two calls that the sample makes of the CUDA
 * runtime, which could not start on that double. */
#include <cuda_runtime_api.h>
#include <double.h>
#include <kedge/kernel.h>

#undef KEDGE_KERNEL
#define KEDGE_KERNEL(name) double_kernel(name##_kedge_kernel())

#include "heat/solver.cu"

cudaError_t cudaSetDevice(int device) { return device ? cudaErrorInvalidDevice : cudaSuccess; }

cudaError_t cudaGetDeviceCount(int *count) {
  *count = 1;
  return cudaSuccess;
}
