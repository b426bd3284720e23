/* The CUDA backend's state, and the scope in which it calls the driver. */
#ifndef KEDGE_BACKEND_CUDA_CUDA_BACKEND_H
#define KEDGE_BACKEND_CUDA_CUDA_BACKEND_H

#include "backend/backend.h"
#include "backend/cuda/driver.h"
#include "base/element.h"

/* Polling an event takes a lock in the driver that launches need too. So where only the host waits for a kernel, a
 * replay follows it with a tiny kernel that sets a pinned word, and the host polls that. */
enum { FLAG_AWAITED, FLAG_SET, FLAG_UNUSED /* the segment went on streams: see the event */ };

typedef struct cuda_event {
  backend_event_t base;
  CUevent handle;
  memory_id_t device;
  bool timed;
  atomic_bool recorded;
  _Atomic uint64_t not_before; /* when a timed one was reached, on the host's clock */
  atomic_uint *done_flag;
  CUstream replay_stream; /* the stream that the replay runs on */
  struct cuda_event *next;
} cuda_event_t;

typedef struct cuda_stream {
  CUstream handle;
  cuda_event_t *tail; /* recorded when another stream must follow this one */
  memory_id_t device;
  bool high_priority;
  struct cuda_stream *next;
} cuda_stream_t;

/* The built-in kernels: the signal, two fills, then a fold for each reduction and type. */
enum {
  BUILTIN_SET_FLAG,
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
  int highest_priority;
  size_t max_pitch;
  unsigned multiprocessors;
  bool has_clusters, has_cooperative_launch;
  cuda_event_t *never_recorded; /* see cuda_flush_output */
  cuda_event_t *reference;      /* what timed events are measured from; under the backend's lock, as are the next two */
  cuda_event_t *spare_events[2];
  cuda_stream_t *spare_streams[2];
  CUfunction builtins[BUILTIN_COUNT]; /* set under `loading`, before a program that uses one is prepared */
} cuda_device_t;

typedef struct {
  backend_t base;
  cuda_driver_t driver;
  cuda_device_t devices[MAX_DEVICES];
  atomic_int fault; /* the first fatal result */
  _Atomic uint64_t faults_checked_at;
  uv_mutex_t lock;

  uv_mutex_t loading; /* guards what is set up on first use; unlike `lock`, it is held over driver calls */
  struct cuda_library *libraries;
  struct cuda_staging *staging;
  int workers;
} cuda_backend_t;

static inline cuda_backend_t *cuda_of(backend_t *base) { return (cuda_backend_t *)base; }

/* Within a scope the thread has one context pushed, and may call the driver while another thread captures. The first
 * failure is kept and later calls are not made, so code in a scope need not check each one. */
typedef struct {
  cuda_backend_t *cuda;
  int device; /* whose context is current */
  bool pushed, relaxed;
  CUstreamCaptureMode callers_mode;
  CUresult result;
  const char *failed;
} cuda_scope_t;

cuda_scope_t cuda_enter(cuda_backend_t *, int device);
void cuda_use(cuda_scope_t *, int device);
void cuda_resume(cuda_scope_t *); /* after the user's code, which may have made another context current */
kedge_status cuda_leave(cuda_scope_t *, kedge_error *);

bool cuda_note(cuda_scope_t *, CUresult, const char *function);
bool cuda_clear_error(cuda_scope_t *,
                      kedge_error *optional); /* takes back a failure that is not fatal; true if there was one */
void *cuda_calloc(cuda_scope_t *, size_t count, size_t size);

#define CUDA(scope, function, ...) \
  (!(scope)->result && cuda_note(scope, (scope)->cuda->driver.function(__VA_ARGS__), #function))
/* For giving things back, which must be tried whatever has failed. */
#define CUDA_ANYWAY(scope, function, ...) ((void)(scope)->cuda->driver.function(__VA_ARGS__))

/* streams.c: pools of streams and events. A take gives NULL if the scope fails. */
cuda_event_t *cuda_take_event(cuda_scope_t *, int device);
cuda_event_t *cuda_new_fence(cuda_scope_t *, const cuda_stream_t *, bool timed); /* recorded, with one reference */
cuda_stream_t *cuda_take_stream(cuda_scope_t *, int device, bool high_priority);
void cuda_give_event(cuda_backend_t *, cuda_event_t *);
void cuda_give_stream(cuda_backend_t *, cuda_stream_t *);
void cuda_destroy_spares(cuda_scope_t *, int device);
void cuda_record(cuda_scope_t *, cuda_event_t *, const cuda_stream_t *);
void cuda_wait(cuda_scope_t *, const cuda_stream_t *, cuda_event_t *);
void cuda_follow(cuda_scope_t *, const cuda_stream_t *, const cuda_stream_t *earlier);
kedge_status cuda_poll(backend_t *, backend_event_t *, kedge_error *);
void cuda_recycle(backend_t *, backend_event_t *);

/* host_streams.c */
kedge_status cuda_fence_stream(backend_t *, kedge_stream, backend_event_t **, kedge_error *);
kedge_status cuda_join_stream(backend_t *, kedge_stream, backend_event_t *, kedge_error *);

/* memory.c */
kedge_status cuda_alloc(backend_t *, memory_id_t, size_t bytes, void **, kedge_error *);
void cuda_free(backend_t *, memory_id_t, void *, size_t bytes);
kedge_status cuda_locate(backend_t *, const void *, location_t *, kedge_error *);
kedge_status cuda_clear(backend_t *, int device, void *, size_t bytes, kedge_error *);
void cuda_copy_async(cuda_scope_t *, const cuda_stream_t *, region_t to, region_t from);
CUDA_MEMCPY3D cuda_copy_node(region_t to, region_t from);

/* staging.c. A copy for ANY_THREAD uses a ring that all but the workers share. */
enum { ANY_THREAD = -1 };
void cuda_prepare_staging(cuda_scope_t *);
void cuda_destroy_staging(cuda_scope_t *);
kedge_status cuda_copy(backend_t *, int worker, region_t to, region_t from, kedge_error *);

/* A kernel's `loaded` has one of these for each device. */
typedef struct {
  CUfunction plain, batched;
  bool awaits;       /* they wait for their predecessor themselves, so a graph may start them early */
  kedge_dim cluster; /* what `plain` was compiled with, or zero */
} cuda_entries_t;

static inline const cuda_entries_t *cuda_entries_of(const program_t *program, const node_decl_t *node,
                                                    memory_id_t device) {
  return (const cuda_entries_t *)program->kernels[node->kernel].loaded + device;
}

/* kernels.c */
void cuda_load(backend_t *, const kedge_kernel *, void **library, size_t needed_shared_bytes, arena_t *,
               kernel_facts_t *);
CUkernel cuda_find_kernel(cuda_scope_t *, const void *image, size_t size, const char *name);
CUfunction cuda_load_function(cuda_scope_t *, CUkernel);
void cuda_unload_libraries(cuda_scope_t *);
kedge_dim cuda_compiled_cluster(cuda_scope_t *, CUfunction);

/* block_groups.c: cooperative grids and clusters. */
typedef struct {
  CUlaunchAttribute items[2];
  unsigned count;
} launch_attributes_t;

launch_attributes_t cuda_launch_attributes(const node_decl_t *kernel);
kedge_status cuda_check_launch(backend_t *, const kernel_facts_t *, const node_decl_t *, int device, kedge_error *);

#endif
