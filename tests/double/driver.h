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
typedef enum { DRIVER_CALLS(AS_CALL_ID) CALL_COUNT } call_id_t;

typedef struct {
  CUresult refusal; /* an injected failure or the fault */
  const void *claim;
} call_t;

/* Opens a driver call, which stays open to the end of the function. No two open calls may claim one handle. */
#define ENTER_CALL(id, handle)                                                      \
  __attribute__((cleanup(call_leave))) const call_t call_ = call_enter(id, handle); \
  if (call_.refusal) return call_.refusal
#define ENTER(name) ENTER_CALL(CALL_##name, NULL)
#define ENTER_CLAIMING(name, handle) ENTER_CALL(CALL_##name, handle)

call_t call_enter(call_id_t, const void *claim);
void call_leave(const call_t *);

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
  bool capture_invalidated;     /* by a call that was refused */
} caller_t;

caller_t *caller_self(void);
void caller_require_balance(const caller_t *);

/* objects.c: lists and handles -------------------------------------------------------------------------------- */

typedef struct {
  void **items;
  size_t count, capacity;
} list_t;

void *zeroed(size_t bytes);
void *address_of(uint64_t);
void list_add(list_t *, void *);
size_t list_find(const list_t *, const void *); /* the count, if it is absent */
void *list_take(list_t *, size_t index);        /* the last item takes its place */
void list_clear(list_t *);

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
  CONDITION,
  KIND_COUNT
} object_kind_t;

/* The first member of whatever has a handle. A handle is a number that is never given twice, so objects refer to each
 * other by handle, and a stale one is always caught. */
typedef struct {
  void *handle;
  void *owner; /* the handle of what it cannot outlive, or NULL */
} object_t;

void *object_new(object_kind_t, size_t bytes, void *owner);
void object_delete(object_t *);
object_kind_t handle_kind(const void *handle);
void *object_of(object_kind_t, const void *handle); /* a violation unless it is alive and of this kind */
/* The next living object from `*cursor`, which starts at 0, among those of `owner`; NULL after the last. */
void *object_next(object_kind_t, const void *owner, size_t *cursor);
size_t object_count(object_kind_t);
void objects_require_none(const void *owner);

/* work.c: what a stream or a graph node does ------------------------------------------------------------------- */

typedef struct op op_t;

typedef enum {
  WORK_EMPTY,
  WORK_KERNEL,
  WORK_COPY,
  WORK_MEMSET,
  WORK_WORDS,
  WORK_RECORD,
  WORK_WAIT,
  WORK_CHILD,
  WORK_CONDITIONAL
} work_kind_t;

typedef struct {
  unsigned char *data;
  size_t pitch;
  CUmemorytype type;
  CUcontext context; /* of the allocation */
  bool is_barred;    /* to the context that copies */
} operand_t;

/* What a launch has beside its parameters. A patch leaves these as they were. */
typedef struct {
  kedge_dim cluster;
  bool cooperative;
} launch_attributes_t;

/* Never changed once made, so graphs, execs and queued ops share it and a patch replaces it. */
typedef struct work {
  size_t references;
  work_kind_t kind;
  CUcontext context;
  list_t uses;                          /* handles that must stay alive while it may run */
  void (*execute)(const struct work *); /* NULL: it only orders */
  bool uses_table;                      /* It launches an indirect variant, or uploads the records of one. */
  union {
    struct {
      const kedge_generated_ *code;
      const kedge_generated_ *member_code; /* what each record runs, if the launch has a table of them */
      bool waits;                          /* for the kernels before it, by itself */
      void *record;
      kedge_dim block;
      CUfunction function;
      const char *text; /* of a decision or an interpreted kernel */
      unsigned shared_bytes;
      launch_attributes_t attributes;
    } kernel;
    struct {
      operand_t from, to;
      size_t width, rows;
      void *queued_bytes; /* for the upload of a table: what its source held when it was queued */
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
    list_t child; /* of steps */
    struct {
      void *handle;
      bool repeats;
      CUgraph graph;     /* its body, while it is in a graph */
      struct work *body; /* child work in place of that, in an exec or a launch */
    } conditional;
  };
} work_t;

/* A node of a graph, which follows the earlier steps at these indices. */
typedef struct {
  work_t *work;
  size_t after_count, after[];
} step_t;

/* Whoever is handed work takes over its reference. */
work_t *work_new(work_kind_t, CUcontext);
void work_release(work_t *);
bool work_may_replace(const work_t *old, const work_t *fresh);
void work_keep_attributes(const work_t *old, work_t *fresh); /* of work that may replace the old */
op_t *work_issue(work_t *, CUcontext,
                 list_t *after); /* borrows the work and clears the list; the op is that of its end */
step_t *step_new(work_t *, size_t after_count);
work_t *work_of_steps(const list_t *steps); /* a copy, as child work; the bodies of conditional nodes are copied too */
work_t *work_of_graph(CUgraph);
void steps_clear(list_t *steps);

/* engine.c: execution ----------------------------------------------------------------------------------------- */

void engine_seed(uint64_t);
void engine_start(void);
void engine_stop(void);
void engine_kill(CUcontext optional); /* drops the queued work of one context, or of all, and wakes every waiter */
/* The op lasts until the lock is next dropped, or for as long as op_hold keeps it. `after` may hold NULLs. */
op_t *engine_add(work_t *optional, CUcontext, const list_t *after);
bool engine_uses(const void *handle);
CUresult engine_drain(CUcontext optional); /* waits for what is queued now */
void op_hold(op_t **holder, op_t *optional);
void engine_stall(void);               /* for executing work: it never finishes, as if it waited for ever */
uint64_t op_finished_at(const op_t *); /* 0: not yet */
CUresult op_wait(op_t *);

/* devices.c and contexts.c ------------------------------------------------------------------------------------ */

typedef struct {
  object_t object; /* owned by its context */
  op_t *tail;
  bool blocking;
  struct {
    CUgraph graph; /* NULL: not capturing */
    CUstreamCaptureMode mode;
    const caller_t *thread;
  } capture;
} stream_t;

typedef struct {
  object_t object;
  CUdevice device;
  list_t peers; /* handles of the contexts whose memory it may touch */
  stream_t legacy;
} context_t;

int device_count(void); /* 0 before cuInit */
bool device_exists(CUdevice);
bool device_reaches(CUdevice from, CUdevice to);
const double_gpu_t *device_traits(CUdevice);
int device_max_threads(CUdevice);
int device_multiprocessors(CUdevice);
double_path_t device_path(CUdevice, CUdevice);
CUdevice context_device(CUcontext);
context_t *context_current(void);
bool context_reaches(CUcontext from, CUcontext to);

/* memory.c and copies.c --------------------------------------------------------------------------------------- */

typedef struct {
  object_t object; /* owned by its context */
  unsigned char *base;
  size_t size;
  CUmemorytype type;
  bool portable;
  enum { ALLOCATED, REGISTERED, MAPPED, POOLED, MANAGED } origin;
  unsigned access;                        /* CUmemAccess_flags */
  unsigned char peer_access[MAX_DEVICES]; /* the same for each other device, if it is a mapping */
} allocation_t;

/* The allocation that holds these bytes, noted as used by the work. Anything else is a violation. */
const allocation_t *memory_use(work_t *, const void *first, size_t bytes, const char *what);
bool memory_is_barred(const allocation_t *,
                      CUcontext); /* whether that context needs access that peer access does not give */
bool memory_has_room_for_context(CUdevice);
void memory_require_reach(const work_t *, const allocation_t *, const char *what);
work_t *work_of_words(const CUstreamBatchMemOpParams *, unsigned count, CUcontext);
bool copy_leaves_context(const work_t *);
CUresult copy_of_node(const CUDA_MEMCPY3D *, CUcontext, work_t **);

/* streams.c, events.c, kernels.c, builtins.c and graphs.c ----------------------------------------------------- */

stream_t *stream_in_use(CUstream); /* its context must be current */
void stream_submit(stream_t *, work_t *);
op_t *stream_issue(stream_t *, work_t *, op_t *also_after); /* borrows the work */
CUresult capture_admit_unsafe_call(void);

op_t **event_record_of(CUevent);
op_t *event_latest(CUevent);
work_t *work_of_event(work_kind_t, CUevent);

CUresult kernel_of_launch(const CUDA_KERNEL_NODE_PARAMS *, work_t **);
CUresult kernel_set_attribute(work_t *, CUlaunchAttributeID, const CUlaunchAttributeValue *);
const kedge_kernel *builtin_named(const char *name);

/* indirect.c. The last two take only work that has `uses_table`. */
void table_note_copy(work_t *); /* for a copy that is being queued on a stream */
void table_require_order(const work_t *unfinished, const work_t *starting); /* The first was queued earlier. */
void table_forget(work_t *);

CUresult output_flush(CUresult); /* writes what kernels have printed, and returns its argument */

/* conditionals.c */
void condition_set(uint64_t handle, unsigned value, CUcontext);
void conditions_delete(CUgraph);
bool conditionals_allow(const list_t *steps, CUgraph); /* whether the graph, with these steps, can be instantiated */
/* Is asked when a conditional node has its turn, and again after each run of its body. */
bool conditional_runs_body(const work_t *, bool has_run);

CUresult graph_add_node(CUgraphNode *, CUgraph, const CUgraphNode *dependencies, size_t count, work_t *);
CUgraph graph_new_body(CUgraph around); /* for the node that is added to it next */
CUgraph graph_root(CUgraph);
CUgraph graph_new(void);
void graph_discard(CUgraph);
void graph_append(CUgraph, work_t *); /* after its last node */

#endif
