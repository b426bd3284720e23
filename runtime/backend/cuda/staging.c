/* Copies between a device and pageable memory. The driver's own are slow and block whoever asks, so each worker has a
 * ring of two pinned buffers, and fills one while the device empties the other. */
#include "backend/cuda/cuda_backend.h"
#include "backend/host.h"

#include <stdlib.h>

/* A smaller buffer costs more driver calls. A larger one overlaps less of a copy, and slows a runtime's first: pinning
 * takes about 0.4 ms for each MiB. With very many workers the buffers shrink, to stay within ALL_BUFFERS. */
enum { LARGEST_BUFFER = 512 << 10, SMALLEST_BUFFER = 64 << 10, ALL_BUFFERS = 18 << 20 };

/* What one worker uses to reach one device. */
typedef struct {
  cuda_stream_t *stream;
  cuda_event_t *copied[2]; /* for each buffer */
} route_t;

typedef struct cuda_staging {
  void *pinned;
  size_t buffer_size;
  route_t routes[]; /* each worker's, to each device */
} cuda_staging_t;

static size_t ring_count(const cuda_backend_t *cuda) { return (size_t)cuda->workers + 1; }
static size_t route_count(const cuda_backend_t *cuda) {
  return ring_count(cuda) * (size_t)cuda->base.machine.device_count;
}

/* Allocating pinned memory may wait for the device, so it is done with the plan and not in a run. */
void cuda_prepare_staging(cuda_scope_t *scope) {
  cuda_backend_t *cuda = scope->cuda;
  size_t buffers = 2 * ring_count(cuda),
         size = MIN(MAX(ALL_BUFFERS / buffers, SMALLEST_BUFFER), LARGEST_BUFFER) & ~(size_t)(SMALLEST_BUFFER - 1);
  mutex_lock(&cuda->staging_lock);
  cuda_staging_t *made =
      cuda->staging ? NULL : cuda_calloc(scope, 1, sizeof *made + route_count(cuda) * sizeof(route_t));
  if (made && CUDA(scope, cuMemHostAlloc, &made->pinned, buffers * size, CU_MEMHOSTALLOC_PORTABLE)) {
    made->buffer_size = size;
    cuda->staging = made;
  } else {
    free(made);
  }
  mutex_unlock(&cuda->staging_lock);
}

void cuda_destroy_staging(cuda_scope_t *scope) {
  cuda_backend_t *cuda = scope->cuda;
  if (!cuda->staging) return;
  for (route_t *route = cuda->staging->routes; route < cuda->staging->routes + route_count(cuda); route++) {
    cuda_give_stream(cuda, route->stream);
    cuda_give_event(cuda, route->copied[0]);
    cuda_give_event(cuda, route->copied[1]);
  }
  CUDA_ANYWAY(scope, cuMemFreeHost, cuda->staging->pinned);
  free(cuda->staging);
}

/* One copy, cut into parts that each fit a buffer. Part i uses buffer i % 2. */
typedef struct {
  cuda_scope_t *scope;
  route_t *route;
  char *buffers;
  size_t buffer_size;
  region_t device, host; /* For `pull`, `host` is the source, which may be another device. */
  size_t count;
} staged_copy_t;

static region_t part_of(const staged_copy_t *copy, region_t whole, size_t i) {
  return region_part(whole, copy->buffer_size, i);
}

static region_t buffer_for(const staged_copy_t *copy, size_t i) {
  region_t part = part_of(copy, copy->host, i);
  return (region_t){copy->buffers + i % 2 * copy->buffer_size, part.row_bytes, part.rows, part.row_bytes,
                    MEMORY_PINNED};
}

static void dispatch(const staged_copy_t *copy, size_t i, region_t to, region_t from) {
  regions_flatten(&to, &from);
  cuda_copy_async(copy->scope, copy->route->stream, to, from);
  cuda_record(copy->scope, copy->route->copied[i % 2], copy->route->stream);
}

static bool arrived(const staged_copy_t *copy, size_t i) {
  return CUDA(copy->scope, cuEventSynchronize, copy->route->copied[i % 2]->handle);
}

static void upload(const staged_copy_t *copy) {
  for (size_t i = 0; i < copy->count && (i < 2 || arrived(copy, i)); i++) {
    host_copy(buffer_for(copy, i), part_of(copy, copy->host, i));
    dispatch(copy, i, part_of(copy, copy->device, i), buffer_for(copy, i));
  }
  arrived(copy, copy->count - 1);
}

/* The device can read the source by itself, so this needs no buffer. */
static void pull(const staged_copy_t *copy) {
  dispatch(copy, 0, copy->device, copy->host);
  arrived(copy, 0);
}

static void download(const staged_copy_t *copy) {
  for (size_t i = 0; i <= copy->count; i++) {
    if (i < copy->count) dispatch(copy, i, buffer_for(copy, i), part_of(copy, copy->device, i));
    if (i && arrived(copy, i - 1)) host_copy(part_of(copy, copy->host, i - 1), buffer_for(copy, i - 1));
  }
}

static void copy_by_ring(cuda_scope_t *scope, int ring, region_t to, region_t from) {
  if (scope->result) return;
  cuda_staging_t *staging = scope->cuda->staging;
  bool is_upload = memory_is_device(to.memory);
  int device = is_upload ? to.memory : from.memory;
  route_t *route = &staging->routes[ring * scope->cuda->base.machine.device_count + device];
  if (!route->stream) route->stream = cuda_take_stream(scope, device, true);
  for (int i = 0; i < 2; i++)
    if (!route->copied[i]) route->copied[i] = cuda_take_event(scope, device);
  if (scope->result) return;

  staged_copy_t copy = {.scope = scope,
                        .route = route,
                        .buffers = (char *)staging->pinned + 2 * (size_t)ring * staging->buffer_size,
                        .buffer_size = staging->buffer_size,
                        .device = is_upload ? to : from,
                        .host = is_upload ? from : to,
                        .count = region_part_count(to, staging->buffer_size)};
  if (!is_upload) download(&copy);
  else if (from.memory == MEMORY_PAGEABLE) upload(&copy);
  else pull(&copy);
  /* After a failure, no part may still be on its way. No part writes a home, so a failed wait endangers none. */
  if (scope->result) CUDA_ANYWAY(scope, cuStreamSynchronize, route->stream->handle);
}

/* The ring after the workers' own is shared by every other thread. */
static void copy_by_shared_ring(cuda_scope_t *scope, region_t to, region_t from) {
  cuda_prepare_staging(scope);
  mutex_lock(&scope->cuda->staging_lock);
  copy_by_ring(scope, scope->cuda->workers, to, from);
  mutex_unlock(&scope->cuda->staging_lock);
}

kedge_status cuda_copy(backend_t *base, int worker, region_t to, region_t from, kedge_error *error) {
  cuda_scope_t scope = cuda_enter(cuda_of(base), memory_is_device(to.memory) ? to.memory : from.memory);
  if (worker == NO_WORKER) copy_by_shared_ring(&scope, to, from);
  else copy_by_ring(&scope, worker, to, from);
  return cuda_leave(&scope, error);
}

void cuda_upload(cuda_scope_t *scope, int device, void *to, const void *from, size_t bytes) {
  copy_by_shared_ring(scope, region_of_bytes(to, bytes, (memory_id_t)device),
                      region_of_bytes(from, bytes, MEMORY_PAGEABLE));
}
