/* kedge: declare kernels, copies and host callbacks as a graph, and never synchronize by hand.
 *
 * A zero field means "the default". A call copies what its descriptor points to, except homes and `user`.
 * A struct that may grow starts with `struct_size`, which KEDGE_DESC fills; 0 means its size in the first release.
 * Every function is an exported symbol, so a foreign-function interface needs none of the macros. */
#ifndef KEDGE_H
#define KEDGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* These may be destroyed in any order: each keeps alive what it needs. All but a graph are thread-safe. */
typedef struct kedge_runtime kedge_runtime; /* devices and worker threads */
typedef struct kedge_store kedge_store;     /* data that stays on the devices between runs */
typedef struct kedge_graph kedge_graph;     /* what you declare */
typedef struct kedge_plan kedge_plan;       /* a compiled graph, run any number of times */
typedef struct kedge_run kedge_run;         /* one execution */
typedef struct kedge_node {
  uint32_t graph, index;
} kedge_node; /* all zero: no node */

/* 0 lets kedge choose. A bare device number is refused. */
typedef int32_t kedge_place;
enum { KEDGE_HOST = -1, KEDGE_PINNED = -2 };
#define KEDGE_DEVICE(index) ((kedge_place)(0x100 + (index)))

/* Errors ----------------------------------------------------------------------------------------------------- */

typedef enum {
  KEDGE_OK,
  KEDGE_ERROR_INVALID, /* a bad argument or graph */
  KEDGE_ERROR_CYCLE,
  KEDGE_ERROR_LIMIT, /* past a documented limit */
  KEDGE_ERROR_NO_MEMORY,
  KEDGE_ERROR_UNSUPPORTED, /* this backend or device cannot do it */
  KEDGE_ERROR_DRIVER,      /* the driver refused a call */
  KEDGE_ERROR_DEVICE_LOST, /* a fault has ruined CUDA for this process */
  KEDGE_ERROR_CALLBACK,    /* a callback reported failure */
  KEDGE_ERROR_CHECK,       /* check mode: a node broke what it declared */
  KEDGE_ERROR_CANCELLED,
  KEDGE_ERROR_TIMEOUT,  /* of a wait; the run goes on */
  KEDGE_ERROR_DEADLOCK, /* this call would wait for its own caller */
  KEDGE_ERROR_IO
} kedge_status;

/* Optional everywhere: pass NULL for the status alone. */
typedef struct kedge_error {
  kedge_status status;
  int code; /* the driver's or the callback's own */
  kedge_node node;
  char message[512]; /* names the node, the buffer and the rule */
} kedge_error;

const char *kedge_status_name(kedge_status);
const char *kedge_version(void);

/* Runtime ---------------------------------------------------------------------------------------------------- */

typedef enum { KEDGE_BACKEND_AUTO, KEDGE_BACKEND_CUDA, KEDGE_BACKEND_CPU } kedge_backend;

/* A zero field takes its value from the environment variable beside it, then from the default. */
typedef struct kedge_runtime_desc {
  uint32_t struct_size;
  kedge_backend backend;   /* KEDGE_BACKEND=cuda|cpu; default: CUDA if there is a GPU, else CPU */
  const int *ordinals;     /* KEDGE_DEVICES=0,1; default: all GPUs, or one CPU device. A repeat is a further device */
  int device_count;        /* of `ordinals`; without them, the first so many */
  int workers;             /* KEDGE_WORKERS */
  int spin_us;             /* how long an idle thread polls before it sleeps; negative: never */
  bool check;              /* KEDGE_CHECK=1: catch nodes that break what they declared */
  uint64_t shuffle_seed;   /* KEDGE_SHUFFLE: perturb the schedule within what the graph allows */
  kedge_place only_device; /* of the devices chosen above, open just this one, counting round past the last */
} kedge_runtime_desc;

typedef struct kedge_device_info {
  uint32_t struct_size;
  kedge_backend backend;
  char name[256], note[256]; /* note: why CUDA was not used */
  int ordinal, capability_major, capability_minor, multiprocessors, driver_version, toolkit_version;
  size_t memory, free_memory;
  uint64_t peers; /* bit i: reaches device i directly */
} kedge_device_info;

kedge_status kedge_runtime_open(const kedge_runtime_desc *, kedge_runtime **, kedge_error *);
kedge_status kedge_runtime_close(kedge_runtime *); /* cancels its runs, waits for them, and ends its threads */
int kedge_device_count(const kedge_runtime *);
kedge_status kedge_device_describe(const kedge_runtime *, kedge_place, kedge_device_info *, kedge_error *);
kedge_status kedge_alloc(kedge_runtime *, kedge_place, size_t bytes, void **, kedge_error *);
void kedge_free(kedge_runtime *, void *);

/* When the descriptor is readable, dispatch runs the due `on_loop` callbacks. Call it on the thread that opened the
 * runtime; blocking calls on that thread do so too. kedge/uv.h does all this on a libuv loop. */
int kedge_runtime_fd(kedge_runtime *);
void kedge_runtime_dispatch(kedge_runtime *);
/* For a loop that should stay alive just while runs are live. `changed` is called on the thread that opened the
 * runtime: now, and then inside a submit or a dispatch whenever the answer differs. NULL ends that. */
void kedge_runtime_on_busy(kedge_runtime *, void (*changed)(bool busy, void *user), void *user);

/* Graphs and data -------------------------------------------------------------------------------------------- */

/* Building needs no checks: a graph keeps its first error, ignores later calls, and planning returns that error. */
kedge_graph *kedge_graph_create(void);
kedge_status kedge_graph_status(const kedge_graph *, kedge_error *);
void kedge_graph_destroy(kedge_graph *);

typedef enum {
  KEDGE_U8 = 1,
  KEDGE_I8,
  KEDGE_U16,
  KEDGE_I16,
  KEDGE_U32,
  KEDGE_I32,
  KEDGE_U64,
  KEDGE_I64,
  KEDGE_F32,
  KEDGE_F64
} kedge_type;

/* Rows of `count` elements. Give exactly one of `home`, `scratch` and `external`, and of `type` and `element_size`. */
typedef struct kedge_buffer_desc {
  uint32_t struct_size;
  const char *name;
  const void *home; /* host or device memory, kedge finds out which; written only where a node writes */
  bool scratch;     /* no home: its contents last for one run */
  bool external;    /* each submit binds a home, which lies at `place` */
  kedge_type type;
  size_t element_size;
  size_t count, rows; /* rows: default 1 */
  size_t pitch;       /* bytes from row to row in the home; default: no gap */
  kedge_place place;  /* for scratch: where copies into it land */
} kedge_buffer_desc;

/* A home that kedge allocates, zeroed, and that any number of plans share. Copy nodes load and save it. */
typedef struct kedge_store_desc {
  uint32_t struct_size;
  const char *name;
  kedge_type type;
  size_t element_size, count, rows;
  uint64_t
      devices; /* bit i: device i holds a shard, an even share of the rows (of one row: of its elements); default all */
  size_t halo; /* a view reaching this far past a shard is still used in place */
  bool replicated; /* each device holds all of it */
} kedge_store_desc;

kedge_status kedge_store_create(kedge_runtime *, const kedge_store_desc *, kedge_store **, kedge_error *);
void kedge_store_shard(const kedge_store *, kedge_place, size_t *first, size_t *count);
void kedge_store_destroy(kedge_store *);

/* A rectangle of one buffer. Views may overlap freely. */
typedef struct kedge_view {
  uint32_t graph, buffer;
  size_t first, count, first_row, rows;
} kedge_view;

kedge_view kedge_add_buffer(kedge_graph *, const kedge_buffer_desc *);
kedge_view kedge_add_store(kedge_graph *, kedge_store *);
kedge_view kedge_add_token(kedge_graph *, const char *name);    /* orders nodes as a buffer would; is no parameter */
kedge_view kedge_slice(kedge_view, size_t first, size_t count); /* these elements of each row */
kedge_view kedge_rows(kedge_view, size_t first, size_t count);

/* Arguments: passing a view is what declares the access ------------------------------------------------------- */

typedef enum { KEDGE_REDUCE_SUM = 1, KEDGE_REDUCE_MIN, KEDGE_REDUCE_MAX } kedge_reduction;
typedef struct kedge_arg {
  uint64_t opaque[8];
} kedge_arg;
typedef struct kedge_args {
  const kedge_arg *items;
  size_t count;
} kedge_args; /* KEDGE_ARGS(...) */
typedef struct kedge_nodes {
  const kedge_node *items;
  size_t count;
} kedge_nodes; /* KEDGE_NODES(...) */

kedge_arg kedge_read(kedge_view);
kedge_arg kedge_write(kedge_view);  /* overwrites all of it: the old contents are not brought */
kedge_arg kedge_update(kedge_view); /* reads and writes */
/* The node gets a copy of its own, holding the identity, which is then folded into the view's old contents.
 * The threads of one kernel still share that copy: they need atomics. A minimum or a maximum of floats passes over NaN,
 * as fmin and fmax do, and its identity is an infinity. */
kedge_arg kedge_reduce(kedge_view, kedge_reduction);
kedge_arg kedge_pitch(kedge_view);                 /* bytes from row to row where the node runs; fits any integer */
kedge_arg kedge_stride(kedge_view);                /* the same in elements */
kedge_arg kedge_value(const void *, size_t);       /* copied when the node is added */
kedge_arg kedge_param(size_t offset, size_t size); /* these bytes of each run's `params` */
kedge_arg kedge_field(kedge_arg, size_t offset, size_t size); /* stored into the struct value before it */
kedge_arg kedge_implicit(kedge_arg); /* declared but not passed; the node must run at the view's home */

/* Says what a value or a run parameter holds, so that a kernel that takes something else refuses it. KEDGE_VALUE and
 * KEDGE_PARAM call this. A value of up to 32 bytes is copied here, so the argument can outlive it. */
typedef enum { KEDGE_KIND_UNKNOWN, KEDGE_KIND_INTEGER, KEDGE_KIND_FLOAT, KEDGE_KIND_POINTER } kedge_kind;
kedge_arg kedge_typed(kedge_arg, kedge_kind);

/* Nodes ------------------------------------------------------------------------------------------------------ */

typedef struct kedge_dim {
  unsigned x, y, z;
} kedge_dim; /* y and z default to 1 */

/* The macros in kedge/kernel.h make one. By hand, give `image` or `handle`. */
typedef struct kedge_kernel {
  uint32_t struct_size;
  const char *name;
  const void *image; /* PTX, cubin or fatbin that defines `name` */
  size_t image_size;
  void *handle;          /* a CUkernel or CUfunction */
  const void *generated; /* the macros' entries and parameter types; versioned, since it is built into user code */
  /* A promise that the bytes at `image` stay as they are while nodes are added to the graph. Without it, each node that
   * names an image in writable memory costs a comparison with the graph's copy. */
  bool image_is_constant;
} kedge_kernel;

typedef struct kedge_kernel_desc {
  uint32_t struct_size;
  const char *name;
  const kedge_kernel *kernel;
  kedge_dim grid, block;
  size_t shared_bytes;
  kedge_args args;
  kedge_nodes after;
  kedge_place place;
  double cost_us;    /* a hint for the planner */
  bool cooperative;  /* for grid.sync(); a grid that cannot be resident all at once is refused */
  kedge_dim cluster; /* blocks in a thread block cluster, at most 16; it must divide the grid */
} kedge_kernel_desc;

typedef struct kedge_copy_desc {
  uint32_t struct_size;
  const char *name;
  kedge_view from, to;
  kedge_nodes after;
} kedge_copy_desc;
typedef struct kedge_fill_desc {
  uint32_t struct_size;
  const char *name;
  kedge_view to;
  kedge_arg value;
  kedge_nodes after;
} kedge_fill_desc;

/* A view or a value as a callback sees it. Values are always in host memory. */
typedef struct kedge_span {
  void *data;
  size_t count, rows, pitch;
} kedge_span;

typedef struct kedge_task {
  const kedge_span *args; /* one for each of the node's arguments */
  size_t arg_count;
  void *user, *run_user; /* the node's and the run's */
  uint64_t run_index;    /* how many runs of this plan were submitted before */
  void *stream, *state;  /* enqueue nodes: the CUstream, and its kedge_stream_state */
  kedge_place place;
  uint64_t ticket; /* what its run's submit drew from the node's `tickets` */
} kedge_task;

/* Returns 0, one of these, or any other code to fail with it. Like every function that kedge calls, it must return: it
 * must not throw or longjmp into kedge. */
typedef int (*kedge_function)(kedge_task *);
enum {
  KEDGE_PENDING = INT32_MIN, /* callback nodes: the task stays valid, and holds no thread, until kedge_task_finish */
  KEDGE_SKIP                 /* callback nodes: skip what depends on this node; no error */
};
int kedge_task_fail(kedge_task *, const char *message); /* returns a failure code */
void kedge_task_finish(kedge_task *, int result);       /* from any thread, even before the callback returns */
bool kedge_task_cancelled(const kedge_task *);
kedge_status kedge_task_cause(const kedge_task *, kedge_error *); /* in on_skip: why; KEDGE_OK after a KEDGE_SKIP */

typedef struct kedge_callback_desc {
  uint32_t struct_size;
  const char *name;
  kedge_function call;             /* none: a join, which costs no trip to the host */
  kedge_function on_skip;          /* called in its place and turn, with no views, if it is skipped or cancelled */
  void (*on_cancel)(kedge_task *); /* tells a pending task, which must still finish */
  void *user;
  kedge_args args;
  kedge_nodes after;
  bool on_loop;    /* on the thread that opened the runtime, not on a worker */
  bool rendezvous; /* it waits for another process, so no memory limit may order it with another such node */
  double cost_us;
  uint64_t
      *tickets; /* a counter that nodes may share: each submit draws its next number for each, as they were added */
} kedge_callback_desc;

/* What a library needs for itself on a stream, such as a cuBLAS handle. No two nodes use one at once. */
typedef struct kedge_stream_state {
  int (*open)(void *stream, void *user, void **state);
  void (*close)(void *state);
  void *user;
} kedge_stream_state;

/* A function that enqueues device work, such as a library call, on task->stream. Its views are in device memory. */
typedef struct kedge_enqueue_desc {
  uint32_t struct_size;
  const char *name;
  const kedge_stream_state *state;
  kedge_function call, cpu_call; /* cpu_call: does the same at once, on the CPU backend */
  void *user;
  kedge_args args;
  kedge_nodes after;
  kedge_place place;
  bool replayable; /* what it enqueues depends on its arguments alone: it is called again only when they change */
  double cost_us;
} kedge_enqueue_desc;

kedge_node kedge_add_kernel(kedge_graph *, const kedge_kernel_desc *);
kedge_node kedge_add_copy(kedge_graph *, const kedge_copy_desc *);
kedge_node kedge_add_fill(kedge_graph *, const kedge_fill_desc *); /* value: one element; default zero */
kedge_node kedge_add_callback(kedge_graph *, const kedge_callback_desc *);
kedge_node kedge_add_enqueue(kedge_graph *, const kedge_enqueue_desc *);
void kedge_add_edge(kedge_graph *, kedge_node before, kedge_node after);

/* For libraries that add nodes of their own, as kedge/mpi.h does ------------------------------------------------ */

typedef struct kedge_buffer_info {
  uint32_t struct_size;
  kedge_type type;     /* 0 if it has none */
  size_t element_size; /* 0 for a token */
  char label[112];     /* as messages name it */
} kedge_buffer_info;

kedge_status kedge_buffer_describe(const kedge_graph *, kedge_view, kedge_buffer_info *, kedge_error *);
void kedge_graph_fail(kedge_graph *, kedge_status, const char *message); /* its first error, unless it has one */
/* Calls `release` once, on any thread: when the graph and the plans made from it are gone, or now if it has failed. */
void kedge_graph_keep(kedge_graph *, void (*release)(void *user), void *user);

/* Plans and runs --------------------------------------------------------------------------------------------- */

typedef struct kedge_plan_desc {
  uint32_t struct_size;
  int max_in_flight;   /* runs at once, each with its own scratch; default 1; further runs queue */
  size_t memory_limit; /* for each device; default: what is free */
  bool no_replay;      /* always issue on streams */
} kedge_plan_desc;

typedef struct kedge_binding {
  kedge_view buffer;
  const void *home;
  size_t bytes;
} kedge_binding; /* too few bytes are refused */

typedef struct kedge_stream {
  void *handle; /* a CUstream; 0 is that device's default stream */
  kedge_place device;
} kedge_stream;

typedef struct kedge_run_desc {
  uint32_t struct_size;
  const void *params; /* copied */
  size_t params_size;
  const kedge_binding *bindings; /* one for each external buffer */
  size_t binding_count;
  const kedge_stream *after; /* the run starts after what is queued on these now */
  size_t after_count;
  void (*on_done)(const kedge_error *result, void *user); /* exactly once, unless the submit is refused */
  void *user;
  bool on_loop; /* where on_done runs */
  bool trace;   /* record its timeline, as KEDGE_TRACE and KEDGE_REPORT do for every run; it is then not replayed */
} kedge_run_desc;

typedef enum { KEDGE_NODE_UNKNOWN, KEDGE_NODE_DONE, KEDGE_NODE_FAILED, KEDGE_NODE_SKIPPED } kedge_outcome;

kedge_status kedge_plan_create(kedge_runtime *, const kedge_graph *, const kedge_plan_desc *, kedge_plan **,
                               kedge_error *);
void kedge_plan_destroy(kedge_plan *); /* waits for nothing: submitted runs still finish */
kedge_status kedge_plan_submit(kedge_plan *, const kedge_run_desc *, kedge_run **optional,
                               kedge_error *);                               /* likewise */
kedge_status kedge_run_wait(kedge_run *, int64_t timeout_ms, kedge_error *); /* negative: no limit; 0: poll */
/* Makes the stream wait for the run. It first waits itself until only launched device work remains, which for a plan
 * with no host work is at once. Gives the run's error, if it has one by then. */
kedge_status kedge_run_join(kedge_run *, kedge_stream, kedge_error *);
void kedge_run_cancel(kedge_run *); /* skips every node that has not started */
kedge_outcome kedge_run_outcome(const kedge_run *, kedge_node);
void kedge_run_release(kedge_run *); /* at any time, in on_done too */

kedge_status kedge_plan_run(kedge_plan *, kedge_error *);                          /* submit and wait */
kedge_status kedge_graph_run(const kedge_graph *, kedge_runtime *, kedge_error *); /* plan, submit and wait */

/* Looking inside --------------------------------------------------------------------------------------------- */

typedef struct kedge_plan_info {
  uint32_t struct_size;
  size_t nodes, transfers, launches, segments, memory_edges;
  size_t bytes_to_device, bytes_to_host, bytes_between_devices; /* in each run */
  size_t device_memory;                                         /* on the fullest device */
  size_t segments_streamed, segments_replayed; /* so far, over all runs: issued on streams, and as CUDA Graphs */
} kedge_plan_info;

void kedge_plan_describe(const kedge_plan *, kedge_plan_info *);

/* KEDGE_DOT, KEDGE_TRACE and KEDGE_REPORT each name a file that gets the same for every plan or run. If one cannot be
 * opened, kedge_runtime_open gives KEDGE_ERROR_IO; if a write fails later, kedge_runtime_close does. */
kedge_status kedge_plan_write_dot(const kedge_plan *, FILE *, kedge_error *);
kedge_status kedge_run_write_trace(const kedge_run *, FILE *, kedge_error *); /* Chrome trace JSON, once it has ended */
kedge_status kedge_run_write_report(const kedge_run *, FILE *, kedge_error *); /* while it runs: what waits on what */

#pragma GCC visibility pop

/* One spelling serves C11 and C++. C++ wants fields in their order, and its lists last to the end of the statement.
 * Names that end in an underscore belong to the macros. */
#define KEDGE_NO_ARRAY_ "an array is no value: wrap it in a struct, or make it a buffer"
#ifdef __cplusplus
}
#include <initializer_list>
#include <type_traits>
template <class T> const T *kedge_address_(const T &temporary) { return &temporary; }
template <class List, class T> List kedge_list_(std::initializer_list<T> items) {
  return {items.begin(), items.size()};
}
template <class T> constexpr kedge_kind kedge_kind_() {
  static_assert(!std::is_array<T>::value, KEDGE_NO_ARRAY_);
  return std::is_floating_point<T>::value                       ? KEDGE_KIND_FLOAT
         : std::is_integral<T>::value || std::is_enum<T>::value ? KEDGE_KIND_INTEGER
         : std::is_pointer<T>::value                            ? KEDGE_KIND_POINTER
                                                                : KEDGE_KIND_UNKNOWN;
}
template <class T> kedge_arg kedge_value_(const T &value) {
  return kedge_typed(kedge_value(&value, sizeof(T)), kedge_kind_<T>());
}
#define KEDGE_KIND_(x) kedge_kind_<decltype(x)>()
#define KEDGE_DESC(type, ...) kedge_address_(type{.struct_size = sizeof(type), __VA_ARGS__})
#define KEDGE_LIST_(list, item, ...) kedge_list_<list, item>({__VA_ARGS__})
#define KEDGE_VALUE(...) kedge_value_(__VA_ARGS__)
#else
#define KEDGE_IS_(x, example) (__builtin_classify_type(x) == __builtin_classify_type(example))
#define KEDGE_POINTER_OR_(x, other) __builtin_choose_expr(KEDGE_IS_(x, (void *)0), x, other)
#define KEDGE_IS_ARRAY_(x) \
  (KEDGE_IS_(x, (void *)0) && !__builtin_types_compatible_p(__typeof__(x), __typeof__(1 ? (x) : (x))))
#define KEDGE_REFUSE_ARRAY_(x)                             \
  (0 * sizeof(struct {                                     \
     _Static_assert(!KEDGE_IS_ARRAY_(x), KEDGE_NO_ARRAY_); \
     char unused;                                          \
   }))
#define KEDGE_KIND_(x)                                                          \
  ((kedge_kind)(KEDGE_REFUSE_ARRAY_(x) + KEDGE_IS_(x, 0.0) * KEDGE_KIND_FLOAT + \
                KEDGE_IS_(x, (void *)0) * KEDGE_KIND_POINTER +                  \
                (__builtin_classify_type(x) < __builtin_classify_type((void *)0)) * KEDGE_KIND_INTEGER))
#define KEDGE_DESC(type, ...) (&(const type){.struct_size = sizeof(type), __VA_ARGS__})
#define KEDGE_LIST_(list, item, ...) ((list){(const item[]){__VA_ARGS__}, sizeof((item[]){__VA_ARGS__}) / sizeof(item)})
#define KEDGE_VALUE(...)                                                                                              \
  kedge_typed(kedge_value((__typeof__(__VA_ARGS__)[]){__VA_ARGS__}, sizeof(__typeof__(__VA_ARGS__))), __extension__({ \
                typedef __typeof__(__VA_ARGS__) kedge_type_;                                                          \
                KEDGE_KIND_(*(kedge_type_ *)0);                                                                       \
              }))
#endif
#define KEDGE_ARGS(...) KEDGE_LIST_(kedge_args, kedge_arg, __VA_ARGS__)
#define KEDGE_NODES(...) KEDGE_LIST_(kedge_nodes, kedge_node, __VA_ARGS__)
#define KEDGE_MEMBER_SIZE_(type, member) sizeof(__typeof__(((type *)0)->member))
#define KEDGE_PARAM(type, member) \
  kedge_typed(kedge_param(offsetof(type, member), KEDGE_MEMBER_SIZE_(type, member)), KEDGE_KIND_(((type *)0)->member))
#define KEDGE_FIELD(arg, type, member) kedge_field(arg, offsetof(type, member), KEDGE_MEMBER_SIZE_(type, member))
#define KEDGE_ADD_BUFFER(graph, ...) kedge_add_buffer(graph, KEDGE_DESC(kedge_buffer_desc, __VA_ARGS__))
#define KEDGE_ADD_KERNEL(graph, ...) kedge_add_kernel(graph, KEDGE_DESC(kedge_kernel_desc, __VA_ARGS__))
#define KEDGE_ADD_COPY(graph, ...) kedge_add_copy(graph, KEDGE_DESC(kedge_copy_desc, __VA_ARGS__))
#define KEDGE_ADD_FILL(graph, ...) kedge_add_fill(graph, KEDGE_DESC(kedge_fill_desc, __VA_ARGS__))
#define KEDGE_ADD_CALLBACK(graph, ...) kedge_add_callback(graph, KEDGE_DESC(kedge_callback_desc, __VA_ARGS__))
#define KEDGE_ADD_ENQUEUE(graph, ...) kedge_add_enqueue(graph, KEDGE_DESC(kedge_enqueue_desc, __VA_ARGS__))

#endif
