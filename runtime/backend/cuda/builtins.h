/* The kernels that fill, fold, copy, and set a done flag. */
#ifndef KEDGE_BACKEND_CUDA_BUILTINS_H
#define KEDGE_BACKEND_CUDA_BUILTINS_H

#include "backend/cuda/cuda_backend.h"
#include "backend/host.h"

/* The arguments of a fill, a fold or a copy. */
typedef struct {
  uint64_t numbers[6];
  void *pointers[6];
} builtin_arguments_t;

/* These load the kernels that a fill, a fold, a done flag or a copy may need into its device's context. */
void builtin_prepare(cuda_scope_t *, const program_t *, const operation_t *);
void builtin_prepare_flag(cuda_scope_t *, int device);
void builtin_prepare_copy(cuda_scope_t *, int device);
/* Puts a copy on the stream. A kernel does it if it is to or from pinned memory, and has at most so many bytes. */
void builtin_copy(cuda_scope_t *, const cuda_stream_t *, region_t to, region_t from, size_t most_bytes);
/* The result points into the work and the arguments, so both must last until it has been launched. */
CUDA_KERNEL_NODE_PARAMS builtin_describe(const cuda_device_t *, data_work_t *, builtin_arguments_t *);
/* The one parameter is the flag's address. */
CUDA_KERNEL_NODE_PARAMS builtin_describe_flag(const cuda_device_t *, void **parameters);
/* A launch that does nothing: a copy of no bytes, after builtin_prepare_copy. The result points into the arguments. */
CUDA_KERNEL_NODE_PARAMS builtin_describe_idle(const cuda_device_t *, builtin_arguments_t *);

#endif
