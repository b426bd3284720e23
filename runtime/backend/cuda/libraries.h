/* Images that the driver has loaded: the user's, the built-in kernels, and variants. Each is known by its whole
 * content, so it is loaded once. Unloading may wait for the device, so it stays until the runtime closes. */
#ifndef KEDGE_BACKEND_CUDA_LIBRARIES_H
#define KEDGE_BACKEND_CUDA_LIBRARIES_H

#include "backend/cuda/cuda_backend.h"

typedef struct cuda_library {
  tree_node_t entry; /* in the backend's `libraries`, by the image's hash and size */
  CUlibrary handle;
  /* Under the backend's `code_lock`: the image as it is analysed, and the next of the backend's `open_images`. */
  struct ptx_code *code;
  struct cuda_library *next_open;
  size_t size;
  _Alignas(max_align_t) char image[]; /* with a zero after it, which the driver wants after PTX */
} cuda_library_t;

/* Each of these returns NULL if the scope fails. */
cuda_library_t *cuda_load_library(cuda_scope_t *, const void *image, size_t size);
CUkernel cuda_library_kernel(cuda_scope_t *, const cuda_library_t *, const char *name);
/* Loads the kernel into the current context now. The driver would do it at the first launch, and wait for the device.
 */
CUfunction cuda_load_function(cuda_scope_t *, CUkernel);
/* All three, for a kernel in PTX text. */
CUfunction cuda_load_ptx(cuda_scope_t *, const char *text, const char *name);

void cuda_unload_libraries(cuda_scope_t *);

#endif
