/* Copies between a device and pageable memory. The driver's own are slow and block whoever asks, so each worker has a
 * ring of two pinned buffers, and fills one while the device drains the other. */
#include "backend/cuda/cuda_backend.h"
#include "backend/host.h"

#include <stdlib.h>

enum { LARGEST_BUFFER = 1 << 20, SMALLEST_BUFFER = 64 << 10, ALL_BUFFERS = 18 << 20 };

/* A worker's way to one device. */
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
  uv_mutex_lock(&cuda->loading);
  cuda_staging_t *made =
      cuda->staging ? NULL : cuda_calloc(scope, 1, sizeof *made + route_count(cuda) * sizeof(route_t));
  if (made && CUDA(scope, cuMemHostAlloc, &made->pinned, buffers * size, CU_MEMHOSTALLOC_PORTABLE)) {
    made->buffer_size = size;
    cuda->staging = made;
  } else {
    free(made);
  }
  uv_mutex_unlock(&cuda->loading);
}

void cuda_destroy_staging(cuda_scope_t *scope) {
  cuda_backend_t *cuda = scope->cuda;
  if (!cuda->staging) return;
  for (route_t *way = cuda->staging->routes; way < cuda->staging->routes + route_count(cuda); way++) {
    cuda_give_stream(cuda, way->stream);
    cuda_give_event(cuda, way->copied[0]);
    cuda_give_event(cuda, way->copied[1]);
  }
  CUDA_ANYWAY(scope, cuMemFreeHost, cuda->staging->pinned);
  free(cuda->staging);
}

/* One copy, cut into parts that each fit a buffer. Part i uses buffer i % 2. */
typedef struct {
  cuda_scope_t *scope;
  route_t *way;
  char *buffers;
  size_t buffer_size;
  region_t device, host;
  size_t width, height, across, count;
} staged_copy_t;

static region_t part_of(const staged_copy_t *trip, region_t whole, size_t i) {
  size_t x = i % trip->across * trip->width, y = i / trip->across * trip->height;
  return (region_t){whole.data + y * whole.pitch + x, MIN(trip->width, whole.row_bytes - x),
                    MIN(trip->height, whole.rows - y), whole.pitch, whole.memory};
}

static region_t buffer_for(const staged_copy_t *trip, size_t i) {
  region_t part = part_of(trip, trip->host, i);
  return (region_t){trip->buffers + i % 2 * trip->buffer_size, part.row_bytes, part.rows, part.row_bytes,
                    MEMORY_PINNED};
}

static void dispatch(const staged_copy_t *trip, size_t i, region_t to, region_t from) {
  regions_flatten(&to, &from);
  cuda_copy_async(trip->scope, trip->way->stream, to, from);
  cuda_record(trip->scope, trip->way->copied[i % 2], trip->way->stream);
}

static bool arrived(const staged_copy_t *trip, size_t i) {
  return CUDA(trip->scope, cuEventSynchronize, trip->way->copied[i % 2]->handle);
}

static void upload(const staged_copy_t *trip) {
  for (size_t i = 0; i < trip->count && (i < 2 || arrived(trip, i)); i++) {
    host_copy(buffer_for(trip, i), part_of(trip, trip->host, i));
    dispatch(trip, i, part_of(trip, trip->device, i), buffer_for(trip, i));
  }
  arrived(trip, trip->count - 1);
}

static void download(const staged_copy_t *trip) {
  for (size_t i = 0; i <= trip->count; i++) {
    if (i < trip->count) dispatch(trip, i, buffer_for(trip, i), part_of(trip, trip->device, i));
    if (i && arrived(trip, i - 1)) host_copy(part_of(trip, trip->host, i - 1), buffer_for(trip, i - 1));
  }
}

static kedge_status copy_by_ring(backend_t *base, int ring, region_t to, region_t from, kedge_error *error) {
  cuda_staging_t *staging = cuda_of(base)->staging;
  bool up = memory_is_device(to.memory);
  int device = up ? to.memory : from.memory;
  cuda_scope_t scope = cuda_enter(cuda_of(base), device);
  route_t *way = &staging->routes[ring * base->machine.device_count + device];
  if (!way->stream) way->stream = cuda_take_stream(&scope, device, true);
  for (int i = 0; i < 2; i++)
    if (!way->copied[i]) way->copied[i] = cuda_take_event(&scope, device);
  if (scope.result) return cuda_leave(&scope, error);

  staged_copy_t trip = {&scope,
                        way,
                        (char *)staging->pinned + 2 * (size_t)ring * staging->buffer_size,
                        staging->buffer_size,
                        up ? to : from,
                        up ? from : to,
                        .width = MIN(to.row_bytes, staging->buffer_size)};
  trip.height = MIN(to.rows, trip.buffer_size / trip.width);
  trip.across = (to.row_bytes + trip.width - 1) / trip.width;
  trip.count = trip.across * ((to.rows + trip.height - 1) / trip.height);
  if (up) upload(&trip);
  else download(&trip);
  if (scope.result) CUDA_ANYWAY(&scope, cuStreamSynchronize, way->stream->handle); /* no part may still be on its way */
  return cuda_leave(&scope, error);
}

kedge_status cuda_copy(backend_t *base, int worker, region_t to, region_t from, kedge_error *error) {
  if (worker != ANY_THREAD) return copy_by_ring(base, worker, to, from, error);
  uv_mutex_lock(&cuda_of(base)->loading);
  kedge_status status = copy_by_ring(base, cuda_of(base)->workers, to, from, error);
  uv_mutex_unlock(&cuda_of(base)->loading);
  return status;
}
