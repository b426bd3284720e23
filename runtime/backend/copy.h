/* A blocking copy between any two memories. */
#ifndef KEDGE_BACKEND_COPY_H
#define KEDGE_BACKEND_COPY_H

#include "backend/backend.h"
#include "backend/host.h"

/* Returns once the bytes have arrived. `worker` is the index of the calling worker, or NO_WORKER. */
static inline kedge_status backend_copy(backend_t *backend, int worker, region_t to, region_t from,
                                        kedge_error *error) {
  if (memory_is_device(to.memory) || memory_is_device(from.memory))
    return backend->ops->copy(backend, worker, to, from, error);
  host_copy(to, from);
  return KEDGE_OK;
}

#endif
