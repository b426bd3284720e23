/* The kernels that fill, fold and signal. */
#ifndef KEDGE_BACKEND_CUDA_BUILTINS_H
#define KEDGE_BACKEND_CUDA_BUILTINS_H

#include "backend/cuda/cuda_backend.h"
#include "backend/host.h"

/* What the launch of one points to. */
typedef struct {
  uint64_t numbers[6];
  void *pointers[6];
} builtin_arguments;

/* Loads what the operation may need into its device's context. */
void builtin_prepare(cuda_scope *, const program *, const operation *);
void builtin_prepare_signal(cuda_scope *, int device);
CUDA_KERNEL_NODE_PARAMS builtin_describe(const cuda_device *, data_work *, builtin_arguments *);

#endif
