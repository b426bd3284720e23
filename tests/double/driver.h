/* What the double's files share. One lock guards all of it: every driver call holds it from ENTER to its return, but
 * for the time it waits, and the engine drops it only to execute work. */
#ifndef DOUBLE_DRIVER_H
#define DOUBLE_DRIVER_H

#include "calls.h"
#include "double.h"

#include <kedge/kernel.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

/* cuda.h's own is a later ABI. */
#undef cuCtxCreate
CUresult cuCtxCreate(CUcontext *made, unsigned flags, CUdevice device);

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum {
  MAX_DEVICES = 16,
  MAX_PITCH = INT32_MAX,
  MAX_THREADS = 1024,
  MAX_BLOCK_Z = 64,
  MAX_GRID_X = INT32_MAX,
  MAX_GRID_YZ = 65535,
  MAX_SHARED = 48 * 1024,
  MAX_SHARED_OPT_IN = 227 * 1024,
  MULTIPROCESSORS = 8
};

/* entry.c: the way in ----------------------------------------------------------------------------------------- */

#define AS_CALL_ID(name, ...) CALL_##name,
typedef enum { DRIVER_CALLS(AS_CALL_ID) CALL_COUNT } call_id;

typedef struct {
  CUresult refusal; /* an injected failure or the fault */
  const void *claim;
} call;

/* Opens a driver call, which stays open to the end of the function. No two open calls may claim one handle. */
#define ENTER_CLAIMING(name, handle)                                                       \
  __attribute__((cleanup(call_leave))) const call call_ = call_enter(CALL_##name, handle); \
  if (call_.refusal) return call_.refusal
#define ENTER(name) ENTER_CLAIMING(name, NULL)

call call_enter(call_id, const void *claim);
void call_leave(const call *);

extern uv_mutex_t driver_mutex;
void driver_lock(void);
void driver_unlock(void);
CUresult driver_fault(void);

_Noreturn void violation(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define REQUIRE(condition, ...) ((condition) ? (void)0 : violation(__VA_ARGS__))

/* The calling thread. */
typedef struct {
  const char *call;
  struct {
    CUcontext context;
    bool pushed; /* rather than set */
  } stack[32];
  size_t depth;
  CUstreamCaptureMode capture_mode;
  const struct work *executing; /* on the engine's threads */
  size_t strict_captures;       /* open ones that it began in a mode other than RELAXED */
} caller;

caller *caller_self(void);
void caller_require_balance(const caller *);

/* objects.c: lists and handles -------------------------------------------------------------------------------- */

typedef struct {
  void **items;
  size_t count, capacity;
} list;

void *zeroed(size_t bytes);
void *address_of(uint64_t);
void list_add(list *, void *);
size_t list_find(const list *, const void *); /* the count, if it is absent */
void *list_take(list *, size_t index);        /* the last item takes its place */
void list_clear(list *);

typedef enum {
  DEVICE_MEMORY = DOUBLE_DEVICE_MEMORY,
  PINNED_MEMORY = DOUBLE_PINNED_MEMORY,
  STREAM = DOUBLE_STREAM,
  EVENT = DOUBLE_EVENT,
  GRAPH = DOUBLE_GRAPH,
  EXEC = DOUBLE_EXEC,
  LIBRARY = DOUBLE_LIBRARY,
  CONTEXT = DOUBLE_CONTEXT,
  RETAIN = DOUBLE_RETAIN,
  NODE,
  KERNEL,
  FUNCTION,
  KIND_COUNT
} object_kind;

/* The first member of whatever has a handle. A handle is a number that is never given twice, so objects refer to each
 * other by handle, and a stale one is always caught. */
typedef struct {
  void *handle;
  void *owner; /* the handle of what it cannot outlive, or NULL */
} object;

void *object_new(object_kind, size_t bytes, void *owner);
void object_delete(object *);
object_kind handle_kind(const void *handle);
void *object_of(object_kind, const void *handle); /* a violation unless it is alive and of this kind */
/* The next living object from `*cursor`, which starts at 0, among those of `owner`; NULL after the last. */
void *object_next(object_kind, const void *owner, size_t *cursor);
size_t object_count(object_kind);
void objects_require_none(const void *owner);

/* work.c: what a stream or a graph node does ------------------------------------------------------------------- */

typedef struct op op;

typedef enum {
  WORK_EMPTY,
  WORK_KERNEL,
  WORK_COPY,
  WORK_MEMSET,
  WORK_WORDS,
  WORK_RECORD,
  WORK_WAIT,
  WORK_CHILD
} work_kind;

typedef struct {
  unsigned char *data;
  size_t pitch;
  CUmemorytype type;
  CUcontext context; /* of the allocation */
} operand;

/* What a launch has beside its parameters. A patch leaves these as they were. */
typedef struct {
  kedge_dim cluster;
  bool cooperative;
} launch_attributes;

/* Never changed once made, so graphs, execs and queued ops share it and a patch replaces it. */
typedef struct work {
  size_t references;
  work_kind kind;
  CUcontext context;
  list uses;                            /* handles that must stay alive while it may run */
  void (*execute)(const struct work *); /* NULL: it only orders */
  union {
    struct {
      const kedge_generated_ *code;
      const kedge_generated_ *member_code; /* of a batched launch, whose one parameter is a kedge_batch_ */
      void *record;
      kedge_dim block;
      CUfunction function;
      unsigned shared_bytes;
      launch_attributes attributes;
    } kernel;
    struct {
      operand from, to;
      size_t width, rows;
    } copy;
    struct {
      void *to;
      uint32_t value;
      size_t size, count;
    } set;
    struct {
      CUstreamBatchMemOpParams items[4];
      unsigned count;
    } words;
    CUevent event;
    list child; /* of steps */
  };
} work;

/* A node of a graph, which follows the earlier steps at these indices. */
typedef struct {
  work *work;
  size_t after_count, after[];
} step;

/* Whoever is handed work takes over its reference. */
work *work_new(work_kind, CUcontext);
void work_release(work *);
bool work_may_replace(const work *old, const work *fresh);
void work_keep_attributes(const work *old, work *fresh); /* of work that may replace the old */
op *work_issue(work *, CUcontext, list *after); /* borrows the work and clears the list; the op is that of its end */
step *step_new(work *, size_t after_count);
work *work_of_steps(const list *steps); /* a copy, as child work */
void steps_clear(list *steps);

/* engine.c: execution ----------------------------------------------------------------------------------------- */

void engine_seed(uint64_t);
void engine_start(void);
void engine_stop(void);
void engine_kill(CUcontext optional); /* drops the queued work of one context, or of all, and wakes every waiter */
/* The op lasts until the lock is next dropped, or for as long as op_hold keeps it. `after` may hold NULLs. */
op *engine_add(work *optional, CUcontext, const list *after);
bool engine_uses(const void *handle);
CUresult engine_drain(CUcontext optional); /* waits for what is queued now */
void op_hold(op **holder, op *optional);
void engine_stall(void);             /* for executing work: it never finishes, as if it waited for ever */
uint64_t op_finished_at(const op *); /* 0: not yet */
CUresult op_wait(op *);

/* devices.c and contexts.c ------------------------------------------------------------------------------------ */

typedef struct {
  object object; /* owned by its context */
  op *tail;
  bool blocking;
  struct {
    CUgraph graph; /* NULL: not capturing */
    CUstreamCaptureMode mode;
    const caller *thread;
  } capture;
} stream;

typedef struct {
  object object;
  CUdevice device;
  list peers; /* handles of the contexts whose memory it may touch */
  stream legacy;
} context;

int device_count(void); /* 0 before cuInit */
bool device_exists(CUdevice);
bool device_reaches(CUdevice from, CUdevice to);
context *context_current(void);
bool context_reaches(CUcontext from, CUcontext to);

/* memory.c and copies.c --------------------------------------------------------------------------------------- */

typedef struct {
  object object; /* owned by its context */
  unsigned char *base;
  size_t size;
  CUmemorytype type;
  bool portable;
  enum { ALLOCATED, REGISTERED, MAPPED } origin;
  unsigned access; /* CUmemAccess_flags */
} allocation;

/* The allocation that holds these bytes, noted as used by the work. Anything else is a violation. */
const allocation *memory_use(work *, const void *first, size_t bytes, const char *what);
void memory_require_reach(const work *, const allocation *, const char *what);
work *work_of_words(const CUstreamBatchMemOpParams *, unsigned count, CUcontext);
CUresult copy_of_node(const CUDA_MEMCPY3D *, CUcontext, work **);

/* streams.c, events.c, kernels.c, builtins.c and graphs.c ----------------------------------------------------- */

stream *stream_in_use(CUstream); /* its context must be current */
void stream_submit(stream *, work *);
op *stream_issue(stream *, work *, op *also_after); /* borrows the work */
void capture_require_none(void);

op **event_record_of(CUevent);
op *event_latest(CUevent);
work *work_of_event(work_kind, CUevent);

CUresult kernel_of_launch(const CUDA_KERNEL_NODE_PARAMS *, work **);
CUresult kernel_set_attribute(work *, CUlaunchAttributeID, const CUlaunchAttributeValue *);
const kedge_kernel *builtin_named(const char *name);

CUresult output_flush(CUresult); /* writes what kernels have printed, and returns its argument */

CUgraph graph_new(void);
void graph_append(CUgraph, work *); /* after its last node */

#endif
