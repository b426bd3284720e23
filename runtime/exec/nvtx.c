#include "exec/nvtx.h"

#include <string.h>

void nvtx_init(nvtx *own) { uv_mutex_init(&own->lock); }
void nvtx_destroy(nvtx *own) { uv_mutex_destroy(&own->lock); }

/* A library that serves is never unloaded, since a profiler may have attached to it. */
static bool load_from(nvtx *own, const char *name) {
  uv_lib_t library;
  void *push, *pop;
  if (uv_dlopen(name, &library) || uv_dlsym(&library, "nvtxRangePushA", &push) ||
      uv_dlsym(&library, "nvtxRangePop", &pop)) {
    uv_dlclose(&library);
    return false;
  }
  memcpy(&own->push, &push, sizeof push);
  memcpy(&own->pop, &pop, sizeof pop);
  return true;
}

void nvtx_load(nvtx *own) {
  uv_mutex_lock(&own->lock);
  if (!own->sought && !load_from(own, "libnvtx3interop.so.1")) load_from(own, "libnvToolsExt.so.1");
  own->sought = true;
  uv_mutex_unlock(&own->lock);
}
