/* The CUDA backend's state, and the scope in which it calls the driver. */
#ifndef KEDGE_BACKEND_CUDA_CUDA_BACKEND_H
#define KEDGE_BACKEND_CUDA_CUDA_BACKEND_H

#include "backend/backend.h"
#include "backend/cuda/driver.h"
#include "base/element.h"

/* Polling an event takes a lock in the driver that launches need too. So where only the host waits for a kernel, a
 * replay follows it with a tiny kernel that sets a pinned word, and the host polls that. */
enum { SIGNAL_AWAITED, SIGNAL_SET, SIGNAL_UNUSED /* the segment went on streams: see the event */ };

typedef struct cuda_event {
  backend_event base;
  CUevent handle;
  memory_id device;
  bool timed;
  atomic_bool recorded;
  _Atomic uint64_t not_before; /* when a timed one was reached, on the host's clock */
  atomic_uint *signal;
  CUstream signalling; /* the stream that the replay runs on */
  struct cuda_event *next;
} cuda_event;

typedef struct cuda_stream {
  CUstream handle;
  cuda_event *tail; /* recorded when another stream must follow this one */
  memory_id device;
  bool urgent;
  struct cuda_stream *next;
} cuda_stream;

/* The built-in kernels: the signal, two fills, then a fold for each reduction and type. */
enum {
  BUILTIN_SIGNAL,
  BUILTIN_FILL_BYTES,
  BUILTIN_FILL_WORDS,
  BUILTIN_FOLDS,
  BUILTIN_COUNT = BUILTIN_FOLDS + KEDGE_REDUCE_MAX * ELEMENT_TYPE_COUNT
};

typedef struct {
  CUdevice handle;
  CUcontext context;
  int ordinal;
  bool primary; /* a GPU named again gets a context of its own */
  int urgent_priority;
  size_t max_pitch;
  unsigned multiprocessors;
  bool has_clusters, has_cooperative_launch;
  cuda_event *never_recorded; /* see cuda_flush_output */
  cuda_event *reference;      /* what timed events are measured from; under the backend's lock, as are the next two */
  cuda_event *spare_events[2];
  cuda_stream *spare_streams[2];
  CUfunction builtins[BUILTIN_COUNT]; /* set under `loading`, before a program that uses one is prepared */
} cuda_device;

typedef struct {
  backend base;
  cuda_driver driver;
  cuda_device devices[MAX_DEVICES];
  atomic_int fault; /* the first fatal result */
  _Atomic uint64_t faults_checked_at;
  uv_mutex_t lock;

  uv_mutex_t loading; /* guards what is set up on first use; unlike `lock`, it is held over driver calls */
  struct cuda_library *libraries;
  struct cuda_staging *staging;
  int workers;
} cuda_backend;

static inline cuda_backend *cuda_of(backend *base) { return (cuda_backend *)base; }

/* Within a scope the thread has one context pushed, and may call the driver while another thread captures. The first
 * failure is kept and later calls are not made, so code in a scope need not check each one. */
typedef struct {
  cuda_backend *cuda;
  int device; /* whose context is current */
  bool pushed, relaxed;
  CUstreamCaptureMode callers_mode;
  CUresult result;
  const char *failed;
} cuda_scope;

cuda_scope cuda_enter(cuda_backend *, int device);
void cuda_use(cuda_scope *, int device);
void cuda_resume(cuda_scope *); /* after the user's code, which may have made another context current */
kedge_status cuda_leave(cuda_scope *, kedge_error *);

bool cuda_note(cuda_scope *, CUresult, const char *function);
bool cuda_forgive(cuda_scope *,
                  kedge_error *optional); /* takes back a failure that is not fatal; true if there was one */
void *cuda_calloc(cuda_scope *, size_t count, size_t size);

#define CUDA(scope, function, ...) \
  (!(scope)->result && cuda_note(scope, (scope)->cuda->driver.function(__VA_ARGS__), #function))
/* For giving things back, which must be tried whatever has failed. */
#define CUDA_ANYWAY(scope, function, ...) ((void)(scope)->cuda->driver.function(__VA_ARGS__))

/* streams.c: pools of streams and events. A take gives NULL if the scope fails. */
cuda_event *cuda_take_event(cuda_scope *, int device);
cuda_event *cuda_new_fence(cuda_scope *, const cuda_stream *, bool timed); /* recorded, with one reference */
cuda_stream *cuda_take_stream(cuda_scope *, int device, bool urgent);
void cuda_give_event(cuda_backend *, cuda_event *);
void cuda_give_stream(cuda_backend *, cuda_stream *);
void cuda_destroy_spares(cuda_scope *, int device);
void cuda_record(cuda_scope *, cuda_event *, const cuda_stream *);
void cuda_wait(cuda_scope *, const cuda_stream *, cuda_event *);
void cuda_follow(cuda_scope *, const cuda_stream *, const cuda_stream *earlier);
kedge_status cuda_poll(backend *, backend_event *, kedge_error *);
void cuda_recycle(backend *, backend_event *);

/* host_streams.c */
kedge_status cuda_signal(backend *, kedge_stream, backend_event **, kedge_error *);
kedge_status cuda_await(backend *, kedge_stream, backend_event *, kedge_error *);

/* memory.c */
kedge_status cuda_alloc(backend *, memory_id, size_t bytes, void **, kedge_error *);
void cuda_free(backend *, memory_id, void *, size_t bytes);
kedge_status cuda_locate(backend *, const void *, location *, kedge_error *);
kedge_status cuda_clear(backend *, int device, void *, size_t bytes, kedge_error *);
void cuda_copy_async(cuda_scope *, const cuda_stream *, region to, region from);
CUDA_MEMCPY3D cuda_copy_node(region to, region from);

/* staging.c. A copy for ANY_THREAD uses a ring that all but the workers share. */
enum { ANY_THREAD = -1 };
void cuda_prepare_staging(cuda_scope *);
void cuda_destroy_staging(cuda_scope *);
kedge_status cuda_copy(backend *, int worker, region to, region from, kedge_error *);

/* A kernel's `loaded` has one of these for each device. */
typedef struct {
  CUfunction plain, batched;
  bool awaits;       /* they wait for their predecessor themselves, so a graph may start them early */
  kedge_dim cluster; /* what `plain` was compiled with, or zero */
} cuda_entries;

static inline const cuda_entries *cuda_entries_of(const program *program, const node_decl *node, memory_id device) {
  return (const cuda_entries *)program->kernels[node->kernel].loaded + device;
}

/* kernels.c */
void cuda_load(backend *, const kedge_kernel *, void **library, size_t needed_shared_bytes, arena *, kernel_facts *);
CUkernel cuda_find_kernel(cuda_scope *, const void *image, size_t size, const char *name);
CUfunction cuda_load_function(cuda_scope *, CUkernel);
void cuda_unload_libraries(cuda_scope *);
kedge_dim cuda_compiled_cluster(cuda_scope *, CUfunction);

/* block_groups.c: cooperative grids and clusters. */
typedef struct {
  CUlaunchAttribute items[2];
  unsigned count;
} launch_attributes;

launch_attributes cuda_launch_attributes(const node_decl *kernel);
kedge_status cuda_check_launch(backend *, const kernel_facts *, const node_decl *, int device, kedge_error *);

#endif
