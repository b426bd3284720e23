#include "observe/nvtx.h"

#include <string.h>

void nvtx_init(nvtx_t *nvtx) { mutex_init(&nvtx->lock); }
void nvtx_destroy(nvtx_t *nvtx) { mutex_destroy(&nvtx->lock); }

/* A library that has both functions is never unloaded, since a profiler may have attached to it. */
static bool load_from(nvtx_t *nvtx, const char *name) {
  uv_lib_t library;
  void *push, *pop;
  if (uv_dlopen(name, &library) || uv_dlsym(&library, "nvtxRangePushA", &push) ||
      uv_dlsym(&library, "nvtxRangePop", &pop)) {
    uv_dlclose(&library);
    return false;
  }
  memcpy(&nvtx->push, &push, sizeof push);
  memcpy(&nvtx->pop, &pop, sizeof pop);
  return true;
}

void nvtx_load(nvtx_t *nvtx) {
  mutex_lock(&nvtx->lock);
  if (!nvtx->sought && !load_from(nvtx, "libnvtx3interop.so.1")) load_from(nvtx, "libnvToolsExt.so.1");
  nvtx->sought = true;
  mutex_unlock(&nvtx->lock);
}
