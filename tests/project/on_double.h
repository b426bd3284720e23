/* Included before a sample that is compiled as C++, this lets its plain __global__ functions run on the CUDA backend,
 * since the driver's test double runs their CPU entries. */
#ifndef ON_DOUBLE_H
#define ON_DOUBLE_H

#include <double.h>
#include <kedge/cuda_on_cpu.h>

#undef KEDGE_GLOBAL
#define KEDGE_GLOBAL(function) \
  double_global_kernel(KEDGE_STATIC_KERNEL_(#function, kedge_on_cpu_::generate<function>(function)))

#endif
