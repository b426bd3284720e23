#include "backend/cuda/libraries.h"

#include "base/hash_table.h"

#include <stdlib.h>

/* Needs `libraries_lock`. Images with one hash and size differ in `serial`. Leaves a free one in the key. */
static cuda_library_t *find_library(cuda_backend_t *cuda, const void *image, tree_key_t *key) {
  for (;; key->serial++) {
    tree_node_t *entry = tree_first_from(&cuda->libraries, *key);
    if (!entry || memcmp(&entry->key, key, sizeof *key) != 0) return NULL;
    cuda_library_t *library = CONTAINER_OF(entry, cuda_library_t, entry);
    if (memcmp(library->image, image, library->size) == 0) return library;
  }
}

cuda_library_t *cuda_load_library(cuda_scope_t *scope, const void *image, size_t size) {
  cuda_backend_t *cuda = scope->cuda;
  if (scope->result) return NULL;
  tree_key_t key = {.begin = hash_bytes(0, image, size), .end = size};
  mutex_lock(&cuda->libraries_lock);
  cuda_library_t *library = find_library(cuda, image, &key);
  mutex_unlock(&cuda->libraries_lock);
  if (library) return library;

  /* Loading can take long, so it is done unlocked. If two threads load one image, both copies stay. */
  library = cuda_calloc(scope, 1, sizeof *library + size + 1);
  if (!library) return NULL;
  memcpy(library->image, image, size);
  if (!CUDA(scope, cuLibraryLoadData, &library->handle, library->image, NULL, NULL, 0, NULL, NULL, 0)) {
    free(library);
    return NULL;
  }
  library->size = size;
  library->entry.key = key;
  mutex_lock(&cuda->libraries_lock);
  tree_insert(&cuda->libraries, &library->entry);
  mutex_unlock(&cuda->libraries_lock);
  return library;
}

CUkernel cuda_library_kernel(cuda_scope_t *scope, const cuda_library_t *library, const char *name) {
  CUkernel kernel = NULL;
  if (library) (void)CUDA(scope, cuLibraryGetKernel, &kernel, library->handle, name);
  return kernel;
}

CUfunction cuda_load_function(cuda_scope_t *scope, CUkernel kernel) {
  CUfunction function = NULL;
  return CUDA(scope, cuKernelGetFunction, &function, kernel) && CUDA(scope, cuFuncLoad, function) ? function : NULL;
}

CUfunction cuda_load_ptx(cuda_scope_t *scope, const char *text, const char *name) {
  return cuda_load_function(scope, cuda_library_kernel(scope, cuda_load_library(scope, text, strlen(text)), name));
}

void cuda_unload_libraries(cuda_scope_t *scope) {
  tree_t *libraries = &scope->cuda->libraries;
  while (libraries->root) {
    cuda_library_t *library = CONTAINER_OF(libraries->root, cuda_library_t, entry);
    tree_remove(libraries, &library->entry);
    CUDA_ANYWAY(scope, cuLibraryUnload, library->handle);
    free(library);
  }
}
