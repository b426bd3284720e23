/* The CUDA backend's state, and the scope in which it calls the driver.
 *
 * A segment reaches the driver through cuda_launch (launch.c). That issues it on streams, or has replay.c launch it as
 * a CUDA Graph, which graph_builder.c builds. Either way, work.c describes each launch.
 *
 * Locks, in the order in which they may be taken:
 *   a slot's `library_lanes`, then a segment's `lock`, then `staging_lock`, then `lock`
 *   `compiling`, then `code_lock`, then `libraries_lock`
 *   `builtins_lock`, then `libraries_lock` */
#ifndef KEDGE_BACKEND_CUDA_CUDA_BACKEND_H
#define KEDGE_BACKEND_CUDA_CUDA_BACKEND_H

#include "backend/backend.h"
#include "backend/cuda/driver.h"
#include "base/element.h"
#include "base/mutex.h"
#include "base/tree.h"

/* The architecture that brought griddepcontrol, on which early starts rest. */
enum { FIRST_ARCH_TO_WAIT = 90 };

/* Polling an event takes a lock in the driver that launches need too. So where only the host waits for a kernel, a
 * replay follows the kernel with a tiny one that sets a flag in pinned memory, and the host polls the flag. The thread
 * that launches a segment resets its flags first, and the mark is polled only after that launch.
 *
 * Each poll of an event also takes a microsecond or more, which delays the end of a short run. So a run's fence gets a
 * flag too. The backend has only one for that, which is enough for a caller that waits for each run. A fence that finds
 * it taken goes without, so runs that are queued behind each other seldom pay for setting it. */
enum {
  FLAG_AWAITED,
  FLAG_SET,
  FLAG_UNUSED /* The segment went on streams, so the event tells. */
};

typedef struct cuda_event {
  backend_event_t base;
  CUevent handle;
  memory_id_t device;
  bool timed;
  atomic_bool recorded;        /* Only a run whose launch failed leaves a mark unrecorded. */
  _Atomic uint64_t not_before; /* for a timed event: a lower bound of when it was reached, on the host's clock */
  atomic_uint *done_flag;      /* NULL unless a flag may be set in its place */
  CUstream flag_stream;        /* The stream that sets the flag. Polls query it, so it must never be captured. */
  struct cuda_event *next;
} cuda_event_t;

typedef struct cuda_stream {
  CUstream handle;
  cuda_event_t *tail; /* recorded when another stream must follow this one */
  memory_id_t device;
  bool high_priority;
  struct shared_state *shared_states; /* a list, which belongs to whoever has the stream; see shared_states.c */
  struct cuda_stream *next;
} cuda_stream_t;

/* The built-in kernels: one that sets a flag, a copy, two fills, and then a fold for each reduction and type. */
enum {
  BUILTIN_SET_FLAG,
  BUILTIN_COPY,
  BUILTIN_FILL_BYTES,
  BUILTIN_FILL_WORDS,
  BUILTIN_FOLDS,
  BUILTIN_COUNT = BUILTIN_FOLDS + KEDGE_REDUCE_MAX * ELEMENT_TYPE_COUNT
};

typedef struct {
  CUdevice handle;
  CUcontext context;
  int ordinal;
  bool primary;  /* A GPU that is named again gets a further context, which is not its primary one. */
  unsigned arch; /* its compute capability, such as 90 */
  int highest_priority;
  size_t max_pitch;
  bool has_cooperative_launch;
  cuda_event_t *never_recorded; /* see cuda_flush_output */

  /* Under the backend's `lock`. */
  cuda_event_t *reference;            /* what timed events are measured from */
  cuda_event_t *spare_events[2];      /* untimed, and timed */
  cuda_stream_t *spare_streams[2];    /* of normal, and of high priority */
  cuda_stream_t *streams_with_states; /* the spare streams that have shared states */

  CUfunction builtins[BUILTIN_COUNT]; /* Each is set once, under `builtins_lock`, before a slot that uses it exists. */
} cuda_device_t;

typedef struct {
  backend_t base;
  cuda_driver_t driver;
  cuda_device_t devices[MAX_DEVICES];
  int workers;
  bool checks_accesses;
  atomic_int fault;                   /* the first fatal result; once it is set, every scope starts as failed */
  _Atomic uint64_t faults_checked_at; /* whoever advances it asks the driver; see cuda_poll */
  atomic_uint *fence_flag;            /* in pinned memory; a fence takes it by making it FLAG_AWAITED */

  mutex_t lock; /* No driver call is made under this one. */
  tree_t kernels;
  bool stopped; /* The runtime is closed, so shared states are no longer kept. */

  mutex_t libraries_lock;
  tree_t libraries;

  mutex_t code_lock; /* held while PTX is read */
  struct code_object *code_objects;
  struct cuda_library *open_images;

  mutex_t compiling;     /* held while a variant is compiled */
  mutex_t builtins_lock; /* held while a built-in kernel is loaded */
  mutex_t staging_lock;  /* held while `staging` is made, and while its shared ring is used */
  struct cuda_staging *staging;
} cuda_backend_t;

static inline cuda_backend_t *cuda_of(backend_t *base) { return (cuda_backend_t *)base; }

/* Within a scope the thread has one of kedge's contexts pushed, and may call the driver even while another thread
 * captures. The scope keeps its first failure and makes no later call, so code in it need not check each one. */
typedef struct {
  cuda_backend_t *cuda;
  int device; /* whose context is current */
  bool pushed, relaxed;
  bool wrong_context; /* Switching the context failed, so nothing can go on. */
  CUstreamCaptureMode callers_mode;
  CUresult result;
  const char *failed_call; /* NULL if it was no driver call that failed */
} cuda_scope_t;

/* scope.c */
cuda_scope_t cuda_enter(cuda_backend_t *, int device);
void cuda_use(cuda_scope_t *, int device);
void cuda_restore_context(cuda_scope_t *); /* after the user's code, which may have made another context current */
kedge_status cuda_leave(cuda_scope_t *, kedge_error *);
/* Keeps the result if it is the scope's first failure. Returns whether the call succeeded. */
bool cuda_check(cuda_scope_t *, CUresult, const char *function);
/* Takes back the scope's failure, unless it is fatal. Returns whether it took one back, and describes that. */
bool cuda_clear_error(cuda_scope_t *, kedge_error *optional);
void cuda_out_of_memory(cuda_scope_t *);
void *cuda_calloc(cuda_scope_t *, size_t count, size_t size); /* Returns NULL if the scope has failed, or fails now. */

/* Calls a function of the driver unless the scope has failed. Is true if the call was made and succeeded. */
#define CUDA(scope, function, ...) \
  (!(scope)->result && cuda_check(scope, (scope)->cuda->driver.function(__VA_ARGS__), #function))
/* For giving things back, which must be tried whatever has failed. */
#define CUDA_ANYWAY(scope, function, ...) ((void)(scope)->cuda->driver.function(__VA_ARGS__))

/* contexts.c */
/* Chooses the GPUs, and gives each device its context. After a failure, the devices that have one come first. */
kedge_status cuda_open_contexts(cuda_backend_t *, const backend_config_t *, kedge_error *);
void cuda_close_context(cuda_backend_t *, cuda_device_t *);
unsigned cuda_attribute(cuda_scope_t *, int device, CUdevice_attribute);

/* links.c */
void cuda_learn_links(cuda_scope_t *, bool no_peers); /* once the devices' own facts are known */
kedge_status cuda_enable_peers(backend_t *, int device, int peer, kedge_error *);

/* streams.c: pools of streams and events. Each function that returns one returns NULL if the scope fails. */
cuda_event_t *cuda_take_event(cuda_scope_t *, int device);
cuda_event_t *cuda_new_fence(cuda_scope_t *, const cuda_stream_t *, bool timed); /* recorded, with one reference */
/* The same for one that the host will poll. It is not timed, and has the backend's flag if that is unused. */
cuda_event_t *cuda_new_flagged_fence(cuda_scope_t *, const cuda_stream_t *);
cuda_stream_t *cuda_take_stream(cuda_scope_t *, int device, bool high_priority);
void cuda_give_event(cuda_backend_t *, cuda_event_t *);
void cuda_give_stream(cuda_backend_t *, cuda_stream_t *);
void cuda_destroy_spares(cuda_scope_t *, int device);
void cuda_record(cuda_scope_t *, cuda_event_t *, const cuda_stream_t *);
void cuda_wait(cuda_scope_t *, const cuda_stream_t *, cuda_event_t *);
void cuda_follow(cuda_scope_t *, const cuda_stream_t *, const cuda_stream_t *earlier);
kedge_status cuda_poll(backend_t *, backend_event_t *, kedge_error *);
void cuda_recycle(backend_t *, backend_event_t *);

/* rehearsal.c */
kedge_status cuda_rehearse(backend_t *, int device, void *stream, kedge_status (*enqueue)(void *context, kedge_error *),
                           void *context, kedge_error *);

/* host_streams.c */
bool cuda_is_capturing(cuda_scope_t *, kedge_stream);
kedge_status cuda_fence_stream(backend_t *, kedge_stream, backend_event_t **, kedge_error *);
kedge_status cuda_join_stream(backend_t *, kedge_stream, backend_event_t *, kedge_error *);

/* memory.c */
kedge_status cuda_alloc(backend_t *, memory_id_t, size_t bytes, void **, kedge_error *);
void cuda_free(backend_t *, memory_id_t, void *, size_t bytes);
kedge_status cuda_locate(backend_t *, const void *, location_t *, kedge_error *);
kedge_status cuda_clear(backend_t *, int device, void *, size_t bytes, kedge_error *);
void cuda_copy_async(cuda_scope_t *, const cuda_stream_t *, region_t to, region_t from);
/* Lets the current device copy to or from the region in a CUDA Graph, if that lies on another GPU. */
void cuda_grant_access(cuda_scope_t *, region_t);
CUDA_MEMCPY3D cuda_copy_node(region_t to, region_t from);
/* Whether either side of the copy was allocated or registered in a context other than the current device's. */
bool cuda_copy_leaves_context(cuda_scope_t *, const CUDA_MEMCPY3D *);

/* staging.c */
void cuda_prepare_staging(cuda_scope_t *);
void cuda_destroy_staging(cuda_scope_t *);
kedge_status cuda_copy(backend_t *, int worker, region_t to, region_t from, kedge_error *);
/* Copies pageable bytes to a device from any thread, and waits for that. */
void cuda_upload(cuda_scope_t *, int device, void *to, const void *from, size_t bytes);

#endif
