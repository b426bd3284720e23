/* The communicator's GPU, and the memory that kedge::nccl keeps there. Only one node of a communicator is in flight at
 * a time, so all its nodes share that memory. Captured CUDA Graphs point into it, so none is freed before the end. */
#ifndef KEDGE_NCCL_DEVICE_H
#define KEDGE_NCCL_DEVICE_H

#include "base/error.h"
#include "nccl/tuning.h"

#include <cuda.h>
#include <cudaTypedefs.h>

/* X(name, version of its ABI) */
#define DRIVER_FUNCTIONS(X)           \
  X(cuGetErrorName, 6000)             \
  X(cuDeviceGet, 2000)                \
  X(cuDevicePrimaryCtxRetain, 7000)   \
  X(cuDevicePrimaryCtxRelease, 11000) \
  X(cuCtxPushCurrent, 4000)           \
  X(cuCtxPopCurrent, 4000)            \
  X(cuCtxGetCurrent, 4000)            \
  X(cuMemAlloc, 3020)                 \
  X(cuMemFree, 3020)                  \
  X(cuMemHostAlloc, 2020)             \
  X(cuMemFreeHost, 2000)              \
  X(cuMemcpyAsync, 4000)              \
  X(cuMemcpy2DAsync, 3020)

typedef struct {
#define FIELD(name, abi) PFN_##name##_v##abi name;
  DRIVER_FUNCTIONS(FIELD)
#undef FIELD
} driver_t;

/* A vote travels with each message and each collective. Where a collective needs the bytes of every rank, NCCL adds up
 * their votes. */
typedef struct {
  /* A number that is the same on all ranks and differs for each collective, or 0 for a message. A rank that aborts may
   * pass on stale bytes for those that it never got, and the stamps then do not add up. */
  uint32_t stamp;
  uint32_t absences; /* 1 from a rank that has sent no real bytes */
  uint32_t absent_rank;
} vote_t;

enum { VOTE_WORDS = sizeof(vote_t) / sizeof(uint32_t) };
/* The `absences` of the first vote heard, until a node has taken part. */
#define UNHEARD UINT32_MAX

typedef struct {
  vote_t present, absent; /* the two that this rank can cast; on the device, the first is the one that it has cast */
  vote_t heard[MOST_MESSAGES];
} votes_t;

typedef struct {
  driver_t driver;
  int ordinal;
  CUdevice handle;
  CUcontext context; /* the primary one, which NCCL uses */
  votes_t *votes, *pinned_votes;
  /* Each staging block is at least twice as large as the one before, and only the last is handed out. */
  void *staging[64];
  size_t staging_count, staging_bytes;
} device_t;

/* Call device_close after a failure too. */
kedge_status device_open(device_t *, int ordinal, kedge_error *);
void device_close(device_t *);

/* The rest are for enqueue functions, in which a context is current. */

kedge_status device_check_current(const device_t *, kedge_error *);
kedge_status device_get_staging(device_t *, size_t bytes, char **memory, kedge_error *);

typedef struct {
  void *data;
  size_t pitch;
} rows_t;

kedge_status device_copy(const device_t *, rows_t to, rows_t from, size_t row_bytes, size_t rows, void *stream,
                         kedge_error *);

#endif
