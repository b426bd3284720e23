/* kedge: declare kernels, copies and host callbacks as a graph, and never synchronize by hand.
 *
 * Declare a graph, compile it into a plan on a runtime, and submit runs of the plan. These rules hold throughout.
 *
 * Descriptors. A zero field means the default. A call copies its descriptor and what that points to, except homes and
 * `user` pointers. A struct that may grow starts with `struct_size`, which KEDGE_DESC fills in. A `struct_size` of 0
 * means the struct's size in the first release.
 *
 * Errors. A function whose last parameter is `error` returns KEDGE_OK or the status of its failure. It describes a
 * failure in `*error`, unless `error` is NULL.
 *
 * Callers. The comment on each function ends by saying who may call it:
 *   Anywhere        Any thread, also inside a callback, and several threads at once.
 *   Graph's thread  Any thread, also inside a callback, while no other thread uses that graph.
 *   Opening thread  The thread that called kedge_runtime_open.
 *   Blocking        Any thread, but inside a callback of the same runtime it returns KEDGE_ERROR_DEADLOCK. On the
 *                   opening thread it runs the `on_loop` callbacks that fall due while it waits.
 * Here a callback is any function of a node, or a run's `on_done`. A handle must not be used after it is destroyed,
 * closed or released. In a forked child, calls on the parent's handles are refused or do nothing.
 *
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

/* Handles may be destroyed in any order, because each keeps alive what it needs. */
typedef struct kedge_runtime kedge_runtime; /* devices and worker threads */
typedef struct kedge_store kedge_store;     /* data that stays on the devices between runs */
typedef struct kedge_graph kedge_graph;     /* the buffers and nodes that you declare */
typedef struct kedge_plan kedge_plan;       /* a compiled graph, which can run any number of times */
typedef struct kedge_run kedge_run;         /* one execution of a plan */

/* A node of a graph. All zero means no node. */
typedef struct kedge_node {
  uint32_t graph, index;
} kedge_node;

/* Where data lies or a node runs: KEDGE_HOST (pageable memory), KEDGE_PINNED (page-locked host memory),
 * KEDGE_DEVICE(index), or 0 to let kedge choose. A bare device number is refused. */
typedef int32_t kedge_place;
enum { KEDGE_HOST = -1, KEDGE_PINNED = -2 };
#define KEDGE_DEVICE(index) ((kedge_place)(0x100 + (index)))

/* Errors ----------------------------------------------------------------------------------------------------- */

typedef enum {
  KEDGE_OK,
  KEDGE_ERROR_INVALID,     /* a bad argument or graph */
  KEDGE_ERROR_CYCLE,       /* the edges form a cycle */
  KEDGE_ERROR_LIMIT,       /* past a documented limit, or a limit of the device */
  KEDGE_ERROR_NO_MEMORY,   /* an allocation failed, or the plan cannot fit */
  KEDGE_ERROR_UNSUPPORTED, /* this backend or device cannot do it */
  KEDGE_ERROR_DRIVER,      /* the driver refused a call */
  KEDGE_ERROR_DEVICE_LOST, /* a device fault has made CUDA unusable in this process, or else this CPU runtime */
  KEDGE_ERROR_CALLBACK,    /* a callback reported failure */
  KEDGE_ERROR_CHECK,       /* check mode found a fault, such as an access that was not declared */
  KEDGE_ERROR_CANCELLED,   /* the run was cancelled, or the runtime is closed */
  KEDGE_ERROR_TIMEOUT,     /* a wait ran out of time, and the run goes on */
  KEDGE_ERROR_DEADLOCK,    /* this call would wait for its own caller */
  KEDGE_ERROR_IO           /* a file could not be opened or written */
} kedge_status;

typedef struct kedge_error {
  kedge_status status;
  int code;          /* the code that the driver or the callback returned, if any */
  kedge_node node;   /* the node at fault, if any */
  char message[512]; /* names the node, the buffer and the rule that was broken */
} kedge_error;

/* Returns the enumerator's name as a static string, such as "KEDGE_ERROR_CYCLE", or "unknown status". Anywhere. */
const char *kedge_status_name(kedge_status status);

/* Returns the version of the loaded library as a static string, such as "0.1.0". Anywhere. */
const char *kedge_version(void);

/* Runtime ---------------------------------------------------------------------------------------------------- */

typedef enum { KEDGE_BACKEND_AUTO, KEDGE_BACKEND_CUDA, KEDGE_BACKEND_CPU } kedge_backend;

/* A zero field takes its value from the environment variable that is named beside it, and then from the default. */
typedef struct kedge_runtime_desc {
  uint32_t struct_size;
  kedge_backend backend; /* KEDGE_BACKEND=cuda|cpu; by default CUDA if there is a GPU, and otherwise the CPU */
  /* KEDGE_DEVICES=0,1: the GPUs to open; by default all that can be used, or one CPU device. An ordinal that is
   * repeated gives a further device on the same GPU. */
  const int *ordinals;
  int device_count;      /* the length of `ordinals`; if that is NULL, the first so many devices are opened */
  int workers;           /* KEDGE_WORKERS: the number of threads that run callbacks */
  int spin_us;           /* how long an idle thread polls before it sleeps; if negative, it sleeps at once */
  bool check;            /* KEDGE_CHECK=1: catch nodes that do what they have not declared */
  uint64_t shuffle_seed; /* KEDGE_SHUFFLE: perturb the schedule within what the graph allows */
  /* KEDGE_DEVICE(index) opens only one of the devices chosen above. The index is taken modulo their number. */
  kedge_place only_device;
  /* KEDGE_REWRITE=0: neither kedge_plan_prepare nor check mode makes variants, so every kernel is launched exactly as
   * it was compiled. The alignment keeps this field out of the padding that ended the struct in the first release. */
  __attribute__((aligned(8))) bool no_rewrite;
  bool no_peers; /* KEDGE_PEERS=0: enable no peer access, and copy between devices through the host */
} kedge_runtime_desc;

typedef struct kedge_device_info {
  uint32_t struct_size;
  kedge_backend backend;
  char name[256];
  char note[256]; /* on the CPU backend, why CUDA was not used; on CUDA, which GPUs were left out, and why */
  int ordinal, capability_major, capability_minor, multiprocessors, driver_version, toolkit_version;
  size_t memory, free_memory; /* in bytes; what the runtime has pooled for reuse counts as free */
  uint64_t peers; /* bit i is set if this device reaches device i directly, unless that was tried and failed */
  double speed;   /* as a fraction of the fastest device's, for which a node's `cost_us` is meant */
} kedge_device_info;

/* What the planner expects of a copy: that it takes latency_us + bytes / bytes_per_us microseconds. */
typedef struct kedge_link_info {
  uint32_t struct_size;
  bool through_host; /* it is between two devices that have no direct path */
  double latency_us, bytes_per_us;
} kedge_link_info;

/* Opens the devices, starts the workers, and sets `*runtime`, to NULL on failure. `desc` may be NULL for the defaults.
 * The caller becomes the runtime's opening thread. Anywhere. */
kedge_status kedge_runtime_open(const kedge_runtime_desc *desc, kedge_runtime **runtime, kedge_error *error);

/* Cancels the runtime's runs, waits for them to end, and ends its threads. The calling thread, whichever it is, runs
 * the remaining `on_loop` callbacks. Plans, runs and stores must still be destroyed, before or afterwards.
 * Returns KEDGE_OK, also for NULL. KEDGE_ERROR_IO means that the runtime is closed, but a file that the environment
 * named could not be written. KEDGE_ERROR_CHECK means that it is closed, but kedge_runtime_take_finding had something
 * to tell. After any other status the runtime is still open. Blocking. */
kedge_status kedge_runtime_close(kedge_runtime *runtime);

/* Check mode can find fault with a call of kedge_free or kedge_task_finish, which return no status. The finding becomes
 * the result of the run that it concerns, or else of the next run or kedge_graph_finish that would have succeeded. This
 * takes one that is waiting for such a result, and returns KEDGE_ERROR_CHECK, or KEDGE_OK if there is none. Anywhere.
 */
kedge_status kedge_runtime_take_finding(kedge_runtime *runtime, kedge_error *error);

/* Returns the number of the runtime's devices, or 0 for NULL. Anywhere. */
int kedge_device_count(const kedge_runtime *runtime);

/* Fills `*info` for KEDGE_DEVICE(index). Set its `struct_size` first. Anywhere. */
kedge_status kedge_device_describe(const kedge_runtime *runtime, kedge_place device, kedge_device_info *info,
                                   kedge_error *error);

/* Fills `*info` for copies from one place to another. Each is a device, KEDGE_PINNED or KEDGE_HOST. Set its
 * `struct_size` first. Anywhere. */
kedge_status kedge_link_describe(const kedge_runtime *runtime, kedge_place from, kedge_place to, kedge_link_info *info,
                                 kedge_error *error);

/* Allocates uninitialized memory at `place`, where 0 means KEDGE_PINNED. Sets `*memory`, to NULL on failure or for 0
 * bytes. The memory lasts until kedge_free, or until the runtime is closed and its plans and stores are gone. CUDA may
 * wait for the device in this call. Anywhere. */
kedge_status kedge_alloc(kedge_runtime *runtime, kedge_place place, size_t bytes, void **memory, kedge_error *error);

/* Frees what kedge_alloc gave, or does nothing for NULL. It does not wait for runs, so those that use the memory must
 * have ended. Anywhere. */
void kedge_free(kedge_runtime *runtime, void *memory);

/* Frees the memory that the runtime has pooled for reuse, on the devices and on the host. Returns the bytes freed, or 0
 * for NULL. What plans, stores and kedge_alloc hold stays. CUDA may wait for the device in this call. Anywhere. */
size_t kedge_runtime_trim(kedge_runtime *runtime);

/* The next three connect a runtime to an event loop. kedge/uv.h calls them for a libuv loop. */

/* Returns a file descriptor that is readable while kedge_runtime_dispatch has work to do, or -1 if `runtime` is NULL or
 * was opened before a fork. Watch the descriptor, but do not read or close it. Anywhere. */
int kedge_runtime_fd(kedge_runtime *runtime);

/* Runs the `on_loop` callbacks that are due now, and waits for no others. Opening thread; inside a callback it does
 * nothing. */
void kedge_runtime_dispatch(kedge_runtime *runtime);

/* Lets an event loop stay alive just while runs are live. `changed` is called on the opening thread: once with the
 * present state, and then inside a submit or a dispatch whenever the state has changed. A later call replaces the
 * function, and NULL removes it. Anywhere; from another thread than the opening one, the first report waits for a
 * dispatch. */
void kedge_runtime_on_busy(kedge_runtime *runtime, void (*changed)(bool busy, void *user), void *user);

/* Graphs and data -------------------------------------------------------------------------------------------- */

/* Building a graph needs no error checks. A graph keeps its first error and ignores later additions, and
 * kedge_plan_create returns that error. */

/* Returns a new, empty graph, or NULL if memory runs out. The other functions treat NULL as a graph that has failed.
 * Anywhere. */
kedge_graph *kedge_graph_create(void);

/* Returns the graph's first error, or KEDGE_OK. Some faults, such as a cycle, are found only by planning.
 * Graph's thread. */
kedge_status kedge_graph_status(const kedge_graph *graph, kedge_error *error);

/* Frees a graph, or does nothing for NULL. The plans made from it stay valid. Graph's thread. */
void kedge_graph_destroy(kedge_graph *graph);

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
  KEDGE_F64,
  KEDGE_F16, /* IEEE 754 binary16, as __half and _Float16 are */
  KEDGE_BF16 /* bfloat16, as __nv_bfloat16 is */
} kedge_type;

/* A number that differs from run to run, or within a run. A plan is made for each size's largest value. All zero means
 * no size. */
typedef struct kedge_size {
  uint32_t graph, index;
} kedge_size;

/* A buffer has `rows` rows of `count` elements. Its home is the memory that holds its contents before and after a run.
 * Give exactly one of `home`, `scratch` and `external`, and exactly one of `type` and `element_size`. */
typedef struct kedge_buffer_desc {
  uint32_t struct_size;
  const char *name;
  const void *home; /* host or device memory; kedge finds out which, and writes only the bytes that nodes write */
  bool scratch;     /* the buffer has no home, and its contents last for one run */
  bool external;    /* each submit binds a home to the buffer */
  kedge_type type;
  size_t element_size;
  size_t count, rows; /* `rows` defaults to 1 */
  size_t pitch;       /* bytes from one row to the next in the home; by default the rows have no gaps */
  kedge_place place;  /* where an external buffer's homes lie, or where a copy node puts a scratch buffer */
  /* A promise that nothing changes the home until the plans that name it are destroyed. Each device that reads it then
   * gets it once, for all those plans, when the first of them runs or is prepared. Runs that were submitted before the
   * plan was made may still write it; any other write through kedge is refused. A copy counts towards the
   * `memory_limit` of the plan that allocates it, and a constant that does not fit is uploaded in every run. The
   * alignment keeps this field out of the padding that ended the struct in the first release. */
  __attribute__((aligned(8))) bool constant;
  /* The buffer's shape in each run, from params only; `count` and `rows` are then its capacity. Views are clipped to
   * that shape, and a binding needs only its bytes. Unless a pitch is given, the rows are packed at `run_count`.
   * `run_pitch` is in bytes, and only for an external buffer. */
  kedge_size run_count, run_rows, run_pitch;
} kedge_buffer_desc;

/* A store is a home that kedge allocates on the devices, and that any number of plans can share. Each device holds a
 * shard: a share, by its speed, of the rows, or of the elements if there is one row. */
typedef struct kedge_store_desc {
  uint32_t struct_size;
  const char *name;
  kedge_type type;
  size_t element_size, count, rows;
  uint64_t devices; /* bit i is set if device i holds a shard; by default all do */
  size_t halo;      /* a view may reach this many rows past a shard, and still be used in place */
  bool replicated;  /* each device holds the whole store */
} kedge_store_desc;

/* Allocates a store, fills it with zeros, and sets `*store`, to NULL on failure. CUDA may wait for the device in this
 * call. Anywhere. */
kedge_status kedge_store_create(kedge_runtime *runtime, const kedge_store_desc *desc, kedge_store **store,
                                kedge_error *error);

/* Sets `*first` and `*count` to the rows of a device's shard without its halo, or to its elements if the store has one
 * row. A replicated store gives all of them. Both are 0 if the device has no shard. Either pointer may be NULL.
 * Anywhere. */
void kedge_store_shard(const kedge_store *store, kedge_place device, size_t *first, size_t *count);

/* These two copy all of a store from or to pageable, pinned or device memory, whose rows have no gaps. Each is a run of
 * one copy node: it follows the earlier runs that it conflicts with, and has ended when the call returns. Blocking. */
kedge_status kedge_store_write(kedge_store *store, const void *from, kedge_error *error);
kedge_status kedge_store_read(kedge_store *store, void *to, kedge_error *error);

/* Releases the handle, or does nothing for NULL. The memory is freed once no graph or plan uses the store. Anywhere. */
void kedge_store_destroy(kedge_store *store);

/* A view is a rectangle of one buffer: `count` elements from `first`, in each of `rows` rows from `first_row`. Views
 * may overlap freely. */
typedef struct kedge_view {
  uint32_t graph, buffer;
  size_t first, count, first_row, rows;
} kedge_view;

/* Declares a buffer. Returns the view of all of it, or an all-zero view if the graph has failed. Graph's thread. */
kedge_view kedge_add_buffer(kedge_graph *graph, const kedge_buffer_desc *desc);

/* Lets the graph use a store, and keeps the store alive. Returns the view of all of it, which is the same each time for
 * one store, or an all-zero view on failure. Graph's thread. */
kedge_view kedge_add_store(kedge_graph *graph, kedge_store *store);

/* Declares a token: a buffer with no data, which orders the nodes that read and write it. A token is not passed to a
 * kernel. Returns its view, or an all-zero view if the graph has failed. Graph's thread. */
kedge_view kedge_add_token(kedge_graph *graph, const char *name);

/* Returns the view of `count` elements of each row, from `first` on, counted from the start of `view`. A result that
 * reaches outside `view` is refused when a node uses it. Anywhere. */
kedge_view kedge_slice(kedge_view view, size_t first, size_t count);

/* Returns the view of `count` rows from `first` on, counted from the first row of `view`. A result that reaches outside
 * `view` is refused when a node uses it. Anywhere. */
kedge_view kedge_rows(kedge_view view, size_t first, size_t count);

/* Arguments -------------------------------------------------------------------------------------------------- */

/* Each function here returns one argument for a node, and may be called anywhere. Arguments are checked when the node
 * is added. Passing a view gives a kernel a pointer to the view's first element, and also declares the access, from
 * which kedge derives the order of nodes and the transfers. */

typedef enum { KEDGE_REDUCE_SUM = 1, KEDGE_REDUCE_MIN, KEDGE_REDUCE_MAX } kedge_reduction;

typedef struct kedge_arg {
  uint64_t opaque[8];
} kedge_arg;

/* A list of arguments. KEDGE_ARGS(...) makes one. */
typedef struct kedge_args {
  const kedge_arg *items;
  size_t count;
} kedge_args;

/* A list of nodes. KEDGE_NODES(...) makes one. */
typedef struct kedge_nodes {
  const kedge_node *items;
  size_t count;
} kedge_nodes;

/* Passes a view that the node only reads. */
kedge_arg kedge_read(kedge_view view);

/* Passes a view that the node overwrites completely. kedge does not bring the old contents to the node. */
kedge_arg kedge_write(kedge_view view);

/* Passes a view that the node reads and writes, or writes only in part. */
kedge_arg kedge_update(kedge_view view);

/* Passes a private copy of the view, filled with the reduction's identity. After the node, kedge folds the copy into
 * the view, in the order in which the nodes were added. The buffer needs a `type`. The threads of one kernel share the
 * copy, so they need atomics. A minimum or a maximum of floats ignores NaN, as fmin and fmax do, and its identity is an
 * infinity. */
kedge_arg kedge_reduce(kedge_view view, kedge_reduction reduction);

/* Passes a pointer to `bytes` of uninitialized memory that only this node uses, such as a library's temporary storage.
 * The memory lies where the node runs, is aligned to 256 bytes, and lasts while the node's work does. It counts towards
 * the plan's memory, and later nodes may reuse it. A workspace of 0 bytes is a NULL pointer. */
kedge_arg kedge_workspace(size_t bytes);

/* Passes the bytes from one row of the view to the next where the node runs, which may differ from the home's pitch.
 * The parameter may have any integer type. The node must take the view too. */
kedge_arg kedge_pitch(kedge_view view);

/* Passes the same distance as kedge_pitch, counted in elements. */
kedge_arg kedge_stride(kedge_view view);

/* Passes `size` bytes by value. They are copied when the node is added, and must last until then. */
kedge_arg kedge_value(const void *bytes, size_t size);

/* Passes a run parameter: the `size` bytes at `offset` in the `params` of each run. */
kedge_arg kedge_param(size_t offset, size_t size);

/* Makes `arg` a field of a struct instead of a parameter of its own. It replaces the `size` bytes at `offset` in the
 * parameter before it, which must be a value or a run parameter. */
kedge_arg kedge_field(kedge_arg arg, size_t offset, size_t size);

/* Declares the access of `arg`, a view, without passing it to the kernel. Use it for memory that the node reaches
 * through a pointer of its own. The node must then run where it can reach the view's home. */
kedge_arg kedge_implicit(kedge_arg arg);

/* The next two let a kernel that has no offset parameter work on one tile or slab.
 *
 * Declares `access`, a view, but passes the address that the first element of `origin` would have. `origin` is a view
 * of the same buffer, and rows lie at the home's pitch. The node may still touch only what it declares. */
kedge_arg kedge_based(kedge_arg access, kedge_view origin);

/* Lets the node write garbage to its own device's copy of a view, as a stencil does to the halo of its output. It is
 * not passed: the node reaches it from a view next to it. The buffer's contents do not change, except where the node
 * also writes, and no node on another device waits for it. */
kedge_arg kedge_clobber(kedge_view view);

typedef enum { KEDGE_KIND_UNKNOWN, KEDGE_KIND_INTEGER, KEDGE_KIND_FLOAT, KEDGE_KIND_POINTER } kedge_kind;

/* Says what kind of data a value or a run parameter holds, so that it is refused for a parameter of another kind. A
 * value of up to 32 bytes is copied into the argument at once. KEDGE_VALUE and KEDGE_PARAM call this function. */
kedge_arg kedge_typed(kedge_arg arg, kedge_kind kind);

/* Sizes ------------------------------------------------------------------------------------------------------ */

typedef struct kedge_size_desc {
  uint32_t struct_size;
  const char *name;
  /* A KEDGE_PARAM of an integer type, or a kedge_read of one integer element. Each node that uses the size reads that
   * element in its own turn, so one kernel can compute the grid of the next. */
  kedge_arg from;
  size_t most; /* A param outside [0, most] is refused at the submit. Such an element fails the node that uses it. */
} kedge_size_desc;

typedef enum {
  KEDGE_SIZE_PLUS = 1,
  KEDGE_SIZE_MINUS, /* never below 0 */
  KEDGE_SIZE_TIMES,
  KEDGE_SIZE_DIVIDE_UP, /* by a constant, as is the next */
  KEDGE_SIZE_MODULO,
  KEDGE_SIZE_MIN
} kedge_size_operator;

/* These three return a new size, or an all-zero one if the graph has failed. Arithmetic that could overflow is refused.
 * Graph's thread. */
kedge_size kedge_add_size(kedge_graph *graph, const kedge_size_desc *desc);
kedge_size kedge_constant_size(kedge_graph *graph, size_t value);
kedge_size kedge_combine_sizes(kedge_graph *graph, kedge_size left, kedge_size_operator op, kedge_size right);

/* Passes a size's value in each run. It fits any integer parameter or field that holds its largest value without the
 * sign bit. A callback gets a size_t. Anywhere. */
kedge_arg kedge_size_value(kedge_size size);

/* A window is a view that moves or grows within `bounds`. Its sizes count from the start of `bounds`. A start that is
 * not given is 0, and an extent that is not given is the rest of `bounds`. */
typedef struct kedge_window_desc {
  uint32_t struct_size;
  kedge_view bounds;
  kedge_size first, count, first_row, rows;
} kedge_window_desc;

/* Returns a view that a node can take like any other, but that cannot be narrowed, or an all-zero view if the graph has
 * failed. A node is given just the window. One that leaves its bounds is refused at the submit if the node's sizes
 * follow only params, and otherwise fails the node. For ordering and for kedge's own transfers it counts as all of
 * `bounds`, so those had best lie on the device. Writing a window keeps the rest of `bounds`, which in scratch may be
 * unwritten. Graph's thread. */
kedge_view kedge_add_window(kedge_graph *graph, const kedge_window_desc *desc);

/* Nodes ------------------------------------------------------------------------------------------------------ */

/* The size of a grid, a block or a cluster. `y` and `z` default to 1. */
typedef struct kedge_dim {
  unsigned x, y, z;
} kedge_dim;

/* A kernel's code. The macros in kedge/kernel.h make one. To make one by hand, give `name` and `image`, or `handle`. */
typedef struct kedge_kernel {
  uint32_t struct_size;
  const char *name;
  const void *image; /* PTX, cubin or fatbin that defines `name` */
  size_t image_size;
  void *handle;          /* a CUkernel or CUfunction */
  const void *generated; /* set by the macros: the kernel's entry points and the types of its parameters */
  /* A promise that the bytes at `image` stay as they are while nodes are added to the graph. Without it, each node that
   * names an image in writable memory costs a comparison with the graph's copy. */
  bool image_is_constant;
} kedge_kernel;

/* In each node's descriptor, `name` is what messages call the node. `after` lists nodes that it must follow, besides
 * those that its views imply. `cost_us` is an estimate of its duration, which guides placement and priority. */

/* The dimensions of a grid that differ from run to run. */
typedef struct kedge_run_dim {
  kedge_size x, y, z;
} kedge_run_dim;

typedef struct kedge_kernel_desc {
  uint32_t struct_size;
  const char *name;
  const kedge_kernel *kernel;
  kedge_dim grid, block;
  size_t shared_bytes; /* dynamic shared memory for each block */
  kedge_args args;
  kedge_nodes after;
  kedge_place place; /* KEDGE_DEVICE(index), or 0 to let kedge choose */
  double cost_us;
  bool cooperative;  /* needed for grid.sync(); a grid that cannot be resident all at once is refused */
  kedge_dim cluster; /* the blocks in a thread block cluster, at most 16; it must divide the grid */
  /* Each size that is given replaces that dimension of `grid`. In a run where one is 0 nothing is launched, and the
   * views that the node takes by kedge_write must be empty too. */
  kedge_run_dim run_grid;
  kedge_size run_shared_bytes; /* replaces `shared_bytes` */
  bool allow_races;            /* Its blocks race on purpose, so check mode does not look for races among them. */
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
  /* One element, as a value or a run parameter; by default zero. For KEDGE_F16 and KEDGE_BF16 it may be a uint16_t that
   * holds the element's bits. */
  kedge_arg value;
  kedge_nodes after;
} kedge_fill_desc;

/* An argument as a callback sees it. A view has `rows` rows of `count` elements, which start `pitch` bytes apart. A
 * value is always in host memory, and its `count` is its size in bytes. */
typedef struct kedge_span {
  void *data;
  size_t count, rows, pitch;
} kedge_span;

/* One call of a callback or enqueue node. It is valid until the call returns, or if pending, until it is finished. */
typedef struct kedge_task {
  const kedge_span *args; /* one for each of the node's arguments */
  size_t arg_count;
  void *user, *run_user; /* the `user` of the node's descriptor, and that of the run's */
  uint64_t run_index;    /* how many runs of this plan were submitted before this one */
  void *stream, *state;  /* for an enqueue node: the CUstream, and what its kedge_stream_state opened for it */
  kedge_place place;     /* an enqueue node's device, or KEDGE_HOST */
  uint64_t ticket;       /* the number that this run drew from the node's `tickets` */
} kedge_task;

/* A node's function. It returns 0 for success, KEDGE_PENDING, KEDGE_SKIP, or any other code to fail the node. Like
 * every function that kedge calls, it must return, and must not throw or longjmp through kedge. */
typedef int (*kedge_function)(kedge_task *);

/* Only a callback node may return these. */
enum {
  KEDGE_PENDING = INT32_MIN, /* the task goes on without a thread, until kedge_task_finish */
  KEDGE_SKIP                 /* skip the nodes that need this node's results, without an error */
};

/* Copies `message` for the run's error. Returns a failure code: the node fails when that is returned from its function
 * or given to kedge_task_finish. Any thread may call it while the task is valid, but only one at a time. */
int kedge_task_fail(kedge_task *task, const char *message);

/* Ends a pending task with `result`, which is 0, KEDGE_SKIP or a failure code. Call it exactly once, and do not use the
 * task or its views afterwards. It does not wait. Anywhere, even before the callback has returned KEDGE_PENDING. */
void kedge_task_finish(kedge_task *task, int result);

/* For a `replayable` enqueue node's function that cannot do its work under a capture. If this call of it is being
 * captured, that capture is thrown away and the result is true: whatever the function then returns, it is called again
 * on a stream. Otherwise this does nothing, and returns false. Only that function may call it. */
bool kedge_task_abandon_capture(kedge_task *task);

/* Returns whether the task's run has been cancelled, so that long work can stop early. Anywhere, while the task is
 * valid. */
bool kedge_task_cancelled(const kedge_task *task);

/* Tells an `on_skip` why its node was skipped. Returns the run's error so far if the cause was a failure or a cancel.
 * Returns KEDGE_OK if it was a KEDGE_SKIP, or if the task was not skipped. Anywhere, while the task is valid. */
kedge_status kedge_task_cause(const kedge_task *task, kedge_error *error);

typedef struct kedge_callback_desc {
  uint32_t struct_size;
  const char *name;
  kedge_function call; /* if NULL, the node is a join: it only orders other nodes, and costs no trip to the host */
  /* Called instead of `call` if the node is skipped or cancelled. It keeps the node's place in the order, and the spans
   * of its views are empty. */
  kedge_function on_skip;
  void (*on_cancel)(kedge_task *); /* tells a pending task that its run is cancelled; the task must still finish */
  void *user;
  kedge_args args;
  kedge_nodes after;
  bool on_loop; /* run the three functions on the opening thread, and not on a worker */
  /* The node waits for another process. To avoid a deadlock, a memory limit never orders two such nodes. */
  bool rendezvous;
  double cost_us;
  /* A counter that nodes and plans may share. Each submit draws the next number for each node that names the counter,
   * in the order in which the nodes were added. The counter must outlast the plans. */
  uint64_t *tickets;
} kedge_callback_desc;

/* Opens what a library needs on each stream, such as a cuBLAS handle. No two nodes use one state at once. `open`
 * returns 0 on success, and `close` is called when the plan is freed, unless the node has `shares_state`. */
typedef struct kedge_stream_state {
  int (*open)(void *stream, void *user, void **state);
  void (*close)(void *state);
  void *user;
} kedge_stream_state;

typedef struct kedge_enqueue_desc {
  uint32_t struct_size;
  const char *name;
  const kedge_stream_state *state;
  kedge_function call;     /* on CUDA: enqueues the work on task->stream */
  kedge_function cpu_call; /* on the CPU backend: does the same work before it returns */
  void *user;
  kedge_args args;
  kedge_nodes after;
  kedge_place place; /* KEDGE_DEVICE(index), or 0 to let kedge choose */
  /* A promise that what `call` enqueues depends only on its arguments. kedge then captures the work for replays, and
   * captures it again only when the arguments change. So `call` must not synchronize or use another stream, and only
   * its first call on a thread may allocate. Check mode calls it a second time in each run, to test that. */
  bool replayable;
  double cost_us;
  /* When the plan is freed, its states stay open for later plans whose `state` has the same `open` and `user`. They are
   * closed by kedge_runtime_close, or if a plan still has them then, when that plan is freed. */
  bool shares_state;
  bool rendezvous; /* Its work waits for another process. It shares a stream with no node that does not. */
  /* Called instead of `call` or `cpu_call` if the node is skipped or cancelled, and never captured. It gets the node's
   * stream and its turn there, and the spans of its views are empty. It is not called once the backend has failed. */
  kedge_function on_skip;
  uint64_t *tickets; /* as for a callback; not with `replayable`, since a replay makes no call */
} kedge_enqueue_desc;

/* Each of the next five functions returns its new node, or no node if the graph has failed. Graph's thread. */

/* Adds a kernel launch. Its arguments are the kernel's parameters in order, besides fields, tokens and implicit views.
 */
kedge_node kedge_add_kernel(kedge_graph *graph, const kedge_kernel_desc *desc);

/* Adds a copy between two views, which must have the same shape and element size, and must not overlap. Moving a buffer
 * to the node that uses it needs no copy node. */
kedge_node kedge_add_copy(kedge_graph *graph, const kedge_copy_desc *desc);

/* Adds a node that sets every element of a view to one value. */
kedge_node kedge_add_fill(kedge_graph *graph, const kedge_fill_desc *desc);

/* Adds a call of a host function, which finds its views in host memory. */
kedge_node kedge_add_callback(kedge_graph *graph, const kedge_callback_desc *desc);

/* Adds a call of a function that enqueues device work, such as a library call. Its views are in device memory. */
kedge_node kedge_add_enqueue(kedge_graph *graph, const kedge_enqueue_desc *desc);

/* Makes `after` follow `before`, whichever was added first. If `before` fails or is skipped, `after` is skipped. It
 * adds nothing if either is no node. Planning refuses a cycle. Graph's thread. */
void kedge_add_edge(kedge_graph *graph, kedge_node before, kedge_node after);

/* Loops and branches ----------------------------------------------------------------------------------------- */

/* A body is the nodes that are added between a kedge_begin_ call and the matching kedge_end or kedge_begin_else. Bodies
 * nest up to 32 deep. From outside, a loop or a branch is one node with all the accesses of its bodies, and each write
 * counts as an update. No edge may cross into or out of a body, and no node in a body may draw `tickets`. */

typedef enum { KEDGE_UNEQUAL, KEDGE_EQUAL, KEDGE_LESS, KEDGE_GREATER } kedge_comparison;

/* Compares one element, or a size, with a number. By default it holds if that element or size is not 0. A NaN on either
 * side makes every comparison false, even KEDGE_UNEQUAL. */
typedef struct kedge_condition {
  kedge_view view; /* one element of a buffer that has a `type`; give this or `size` */
  kedge_size size;
  kedge_comparison is;
  /* A value or a run parameter; by default 0. For a `view` it has the element's type, but may be a float for KEDGE_F16
   * and KEDGE_BF16. For a `size` it is an integer of any width, and is taken as unsigned. */
  kedge_arg than;
} kedge_condition;

/* The body runs as in `for (i = 0; i < count && condition; i++)`. If a node in it fails or is skipped, the loop ends
 * with that iteration, and the nodes that read the loop's results are skipped. A cancel also lets the iteration end. */
typedef struct kedge_loop_desc {
  uint32_t struct_size;
  const char *name;
  size_t count;              /* Give this or `run_count`, since a loop always has a bound. */
  kedge_size run_count;      /* read once, before the first iteration */
  kedge_condition condition; /* optional; tested before each iteration */
  bool at_least_once;        /* As in do-while, the first iteration runs whatever the condition or the count. */
  bool must_converge;        /* If the condition still holds at the bound, the loop fails with KEDGE_ERROR_LIMIT. */
  kedge_nodes after;
} kedge_loop_desc;

typedef struct kedge_if_desc {
  uint32_t struct_size;
  const char *name;
  kedge_condition condition;
  kedge_nodes after;
} kedge_if_desc;

/* Opens a loop. Returns the number of the iteration, from 0, as a size that only its body may use, or an all-zero size
 * if the graph has failed. Graph's thread. */
kedge_size kedge_begin_loop(kedge_graph *graph, const kedge_loop_desc *desc);

/* Opens a branch, whose body runs if the condition holds. A body that does not run changes nothing, and skips nothing.
 * Graph's thread. */
void kedge_begin_if(kedge_graph *graph, const kedge_if_desc *desc);

/* Closes the first body of the innermost open branch, and opens the one that runs if its condition does not hold.
 * Graph's thread. */
void kedge_begin_else(kedge_graph *graph);

/* Closes the innermost open loop or branch. Returns it as one node, for edges, kedge_run_outcome and
 * kedge_run_iterations, or no node if the graph has failed. Graph's thread. */
kedge_node kedge_end(kedge_graph *graph);

/* For libraries that add nodes of their own, as kedge/mpi.h does ------------------------------------------------ */

typedef struct kedge_buffer_info {
  uint32_t struct_size;
  kedge_type type;     /* 0 if the buffer was declared by `element_size` */
  size_t element_size; /* 0 for a token */
  char label[112];     /* what error messages call the buffer */
  bool varies;         /* The view follows a size, so its `count` and `rows` are only its largest extents. */
} kedge_buffer_info;

/* Fills `*info` for the buffer of a view. Set its `struct_size` first. Returns the graph's error if it has one, or
 * KEDGE_ERROR_INVALID for a view of another graph. Graph's thread. */
kedge_status kedge_buffer_describe(const kedge_graph *graph, kedge_view view, kedge_buffer_info *info,
                                   kedge_error *error);

/* Makes the graph fail with this status and a copy of the message, unless it has failed already. KEDGE_OK is taken as
 * KEDGE_ERROR_INVALID. Graph's thread. */
void kedge_graph_fail(kedge_graph *graph, kedge_status status, const char *message);

/* Adds a finalizer. `release(user)` is called once, on any thread, when the graph, the plans made from it after this
 * call, and their runs are all gone. If the graph has failed, `release` is called at once. Graph's thread. */
void kedge_graph_keep(kedge_graph *graph, void (*release)(void *user), void *user);

/* Plans and runs --------------------------------------------------------------------------------------------- */

typedef struct kedge_plan_desc {
  uint32_t struct_size;
  int max_in_flight; /* how many runs may overlap, each with its own scratch; by default 1; further runs queue */
  /* The most bytes that the plan may allocate on each device; by default what is free. Data that does not fit is
   * streamed through them. */
  size_t memory_limit;
  bool no_replay; /* always launch on streams, and never as CUDA Graphs */
  /* The most bytes of host and pinned memory for scratch and for copies of buffers; by default there is no limit. Like
   * `memory_limit`, it is for all the runs in flight, and a plan takes only what keeps the devices and workers busy. */
  size_t host_memory_limit;
} kedge_plan_desc;

/* The home of an external buffer for one run. */
typedef struct kedge_binding {
  kedge_view buffer;
  const void *home;
  size_t bytes; /* the size of the home; a home that is too small is refused */
} kedge_binding;

/* A stream of the application's own. */
typedef struct kedge_stream {
  void *handle;       /* a CUstream, or NULL for the device's legacy default stream */
  kedge_place device; /* by default the first */
} kedge_stream;

typedef struct kedge_run_desc {
  uint32_t struct_size;
  const void *params; /* the bytes that kedge_param refers to; they are copied */
  size_t params_size;
  const kedge_binding *bindings; /* one for each external buffer */
  size_t binding_count;
  const kedge_stream *after; /* the run starts after the work that is queued on these streams at the submit */
  size_t after_count;
  void (*on_done)(const kedge_error *result, void *user); /* called once at the end, unless the submit is refused */
  void *user;
  bool on_loop; /* call `on_done` on the opening thread, and not on a worker */
  bool trace;   /* record the run's timeline; a traced run is launched on streams, and not replayed */
} kedge_run_desc;

typedef enum {
  KEDGE_NODE_UNKNOWN,
  KEDGE_NODE_DONE,
  KEDGE_NODE_FAILED,
  KEDGE_NODE_SKIPPED,
  KEDGE_NODE_NOT_TAKEN /* It is in a body that never ran, because of a condition or a count of 0. */
} kedge_outcome;

/* Checks and compiles a graph, loads its kernels, and allocates its memory. Sets `*plan`, to NULL on failure. `desc`
 * may be NULL for the defaults. The graph may be extended or destroyed afterwards, which does not change the plan. CUDA
 * may wait for the device in this call. Graph's thread. */
kedge_status kedge_plan_create(kedge_runtime *runtime, const kedge_graph *graph, const kedge_plan_desc *desc,
                               kedge_plan **plan, kedge_error *error);

/* Makes the plan as fast as it can be, and runs no node. It compiles variants of the kernels that can start early,
 * share a launch or take their arguments from a table, and builds the CUDA Graphs, so that even the first run is a
 * replay. It also loads the constants, unless a run that is older than the plan is still live. A variant may round
 * floating-point results differently. A kernel that cannot have one is no error: the report says why. This can take a
 * fraction of a second for each kernel, and may wait for the device. KEDGE_REWRITE=1 does it for every plan. Returns
 * KEDGE_OK, or an error after which the plan still works. Anywhere, also while the plan runs, and again. */
kedge_status kedge_plan_prepare(kedge_plan *plan, kedge_error *error);

/* Releases the handle, or does nothing for NULL. It waits for no run: those that were submitted still finish, and the
 * plan is freed after the last is released. Anywhere. */
void kedge_plan_destroy(kedge_plan *plan);

/* Queues a run and returns without waiting for it. `desc` may be NULL for the defaults. If `run` is not NULL, it gets a
 * handle to release with kedge_run_release, or NULL on failure. The status says only whether the run was accepted; its
 * result goes to kedge_run_wait and `on_done`. Anywhere. */
kedge_status kedge_plan_submit(kedge_plan *plan, const kedge_run_desc *desc, kedge_run **run, kedge_error *error);

/* Waits until the run has ended and its `on_done` has returned, and returns the run's result. After `timeout_ms` it
 * returns KEDGE_ERROR_TIMEOUT, and the run goes on. A negative timeout means no limit. A run can be waited for any
 * number of times. Blocking, except that a timeout of 0 only polls, and may be used anywhere. */
kedge_status kedge_run_wait(kedge_run *run, int64_t timeout_ms, kedge_error *error);

/* Makes later work on the stream wait for the run. The call itself waits until the run has only launched device work
 * left, which is usually at once for a plan with no host work. On the CPU backend it waits for all the work. Returns
 * the run's error if it has one by then. Blocking, if it has to wait. */
kedge_status kedge_run_join(kedge_run *run, kedge_stream stream, kedge_error *error);

/* Skips every node of the run that has not started, and returns without waiting. A loop that has started finishes its
 * iteration. The run then ends with KEDGE_ERROR_CANCELLED, unless something failed. It does nothing for NULL or a run
 * that has ended. Anywhere. */
void kedge_run_cancel(kedge_run *run);

/* Returns what became of a node in this run. Until the run ends, only callbacks that have finished are known. A node in
 * a body has the outcome of its last turn, once the run has ended. A node of another graph gives KEDGE_NODE_UNKNOWN.
 * Anywhere. */
kedge_outcome kedge_run_outcome(const kedge_run *run, kedge_node node);

/* Returns how many iterations of a loop began in this run, or how often a branch's condition held. For one in another
 * loop, that is the sum over all its turns. Returns 0 until the run's work is done, and for any other node. Anywhere,
 * in the run's `on_done` too. */
size_t kedge_run_iterations(const kedge_run *run, kedge_node node);

/* Releases the handle, or does nothing for NULL. A run that has not ended goes on. Anywhere, in its `on_done` too. */
void kedge_run_release(kedge_run *run);

/* Submits a run with no descriptor and waits for it. Returns the submit's error or the run's result. Blocking. */
kedge_status kedge_plan_run(kedge_plan *plan, kedge_error *error);

/* Plans the graph with the defaults, runs it once, and destroys the plan. Returns the first error of these steps.
 * Blocking, and no other thread may use the graph meanwhile. */
kedge_status kedge_graph_run(const kedge_graph *graph, kedge_runtime *runtime, kedge_error *error);

/* Live graphs ------------------------------------------------------------------------------------------------ */

/* A live graph runs its nodes as they are added, and a buffer's contents stay wherever nodes last used them. So the
 * host touches a home only after acquiring it, and no plan may use that home until the buffer is dropped. */

typedef struct kedge_live_desc {
  uint32_t struct_size;
  size_t memory_limit; /* the most bytes to take on each device; default: 15/16 of what is free */
  size_t max_pending;  /* An add waits while so many nodes have not ended; default: 16,384. */
} kedge_live_desc;

/* Opens a live graph, and sets `*graph`, to NULL on failure. `desc` may be NULL for the defaults. The graph takes the
 * calls of any other, except for run parameters, external buffers, run shapes, and edges to nodes that have been added
 * already. It is never planned by its user. Scratch lasts until it is dropped. What kedge_graph_keep is given is
 * released once the next node that is added has ended. kedge_graph_destroy finishes the graph first.
 * kedge_runtime_close cancels the nodes that wait for the host, and then does the same. Anywhere. */
kedge_status kedge_graph_open(kedge_runtime *runtime, const kedge_live_desc *desc, kedge_graph **graph,
                              kedge_error *error);

/* Takes a kedge_read, kedge_write or kedge_update of a view that has a home, and waits as a callback with that argument
 * would. The caller may then use those bytes in that way, until it next adds a node that conflicts with that use. Stale
 * bytes never give KEDGE_OK: the result is then the graph's first error, the error of the node that was to produce
 * them, or KEDGE_ERROR_CANCELLED if that node was skipped. Overwriting the bytes clears their failure. `timeout_ms` is
 * as for kedge_run_wait. Graph's thread; blocking. */
kedge_status kedge_acquire(kedge_graph *graph, kedge_arg access, int64_t timeout_ms, kedge_error *error);

/* The same for work on one of the host's streams, and a home on that stream's device. The stream waits for the device
 * work that comes first, and the caller only for host work. The next conflicting node follows what is on the stream
 * when that node is added, so the stream must last until then, or until the graph is finished. Graph's thread;
 * blocking, if it has to wait. */
kedge_status kedge_acquire_on(kedge_graph *graph, kedge_arg access, kedge_stream stream, kedge_error *error);

typedef struct kedge_drop_desc {
  uint32_t struct_size;
  kedge_view buffer;
  bool discard;                /* Its contents need not go home. */
  void (*release)(void *user); /* is called, on any thread, once kedge has finished with the home */
  void *user;
} kedge_drop_desc;

/* Takes a buffer, a token or a store out of a live graph, which refuses its views from then on. Without a `release`,
 * this waits until kedge has finished with the home, if there is one. Graph's thread; blocking in that case. */
void kedge_drop_buffer(kedge_graph *graph, const kedge_drop_desc *desc);

/* Starts the nodes that have been added now, and not in a moment. Graph's thread. */
void kedge_graph_flush(kedge_graph *graph);

/* Waits until every node has ended and every home is final, as if each were acquired for an update. Returns the graph's
 * first error, or else that of the earliest node to fail since the last call. It clears all failures, and the graph can
 * then go on. Graph's thread; blocking. */
kedge_status kedge_graph_finish(kedge_graph *graph, int64_t timeout_ms, kedge_error *error);

/* What a live graph has done so far. Its nodes run in chunks, each as a run of a plan. */
typedef struct kedge_live_info {
  uint32_t struct_size;
  size_t nodes, pending; /* that were added, with a loop or a branch as one, and that have not ended */
  size_t hits, misses;   /* chunks that reused a plan, and that were planned */
  size_t replays;        /* of CUDA Graphs */
  size_t bytes_to_device, bytes_to_host,
      bytes_between_devices; /* that were moved to where nodes or the host need them */
  size_t evictions;
  size_t device_memory; /* the most bytes that it has had on one device */
} kedge_live_info;

/* Fills `*info`, with zeros unless the graph is live. Set its `struct_size` first. Anywhere but in an enqueue node. */
void kedge_graph_describe(const kedge_graph *graph, kedge_live_info *info);

/* Writes those figures, why chunks missed, and what the pending nodes wait for. KEDGE_REPORT writes the same when the
 * graph is destroyed. Anywhere but in an enqueue node. */
kedge_status kedge_graph_write_report(const kedge_graph *graph, FILE *file, kedge_error *error);

/* Looking inside --------------------------------------------------------------------------------------------- */

typedef struct kedge_plan_info {
  uint32_t struct_size;
  size_t nodes;        /* as declared */
  size_t transfers;    /* the copies that kedge inserted */
  size_t launches;     /* of device work other than copies; a batch of kernels counts as one */
  size_t segments;     /* the groups in which device work is launched */
  size_t memory_edges; /* the edges that were added so that memory can be reused */
  size_t bytes_to_device, bytes_to_host, bytes_between_devices; /* moved in each run */
  size_t device_memory;                                         /* bytes allocated on the fullest device */
  size_t segments_streamed, segments_replayed; /* launched so far in all runs: on streams, and as CUDA Graphs */
  size_t host_memory;                          /* bytes that count towards `host_memory_limit` */
} kedge_plan_info;

/* Fills `*info`, with zeros for a NULL plan. It counts the work of each body once, however often that runs. Set its
 * `struct_size` first. Anywhere. */
void kedge_plan_describe(const kedge_plan *plan, kedge_plan_info *info);

/* Sets `*microseconds` to how long one run takes in the planner's cost model, without running anything. Returns
 * KEDGE_ERROR_UNSUPPORTED for a plan with a loop or a branch. Anywhere. */
kedge_status kedge_plan_predict(const kedge_plan *plan, double *microseconds, kedge_error *error);

/* The next three functions leave the file open, and return KEDGE_ERROR_IO if a write fails. The environment variables
 * KEDGE_DOT, KEDGE_TRACE and KEDGE_REPORT each name a file that gets the same output for every plan or run. */

/* Writes the plan as a Graphviz graph: its nodes, its transfers, and the reason for each edge. Anywhere. */
kedge_status kedge_plan_write_dot(const kedge_plan *plan, FILE *file, kedge_error *error);

/* Writes a run's timeline as Chrome trace JSON. Returns KEDGE_ERROR_INVALID unless the run was traced and its work is
 * done. Anywhere, in the run's `on_done` too. */
kedge_status kedge_run_write_trace(const kedge_run *run, FILE *file, kedge_error *error);

/* Writes a report in plain text. For a live run it tells what waits for what. For a run that has ended it gives the
 * result, and if the run was traced, what limited its speed. Anywhere. */
kedge_status kedge_run_write_report(const kedge_run *run, FILE *file, kedge_error *error);

#pragma GCC visibility pop

/* Macros ----------------------------------------------------------------------------------------------------- */

/* These are written the same way in C11 and C++. In C++, fields must come in their declared order, and a descriptor or
 * a list lasts only to the end of its statement. Names that end in an underscore are private.
 *
 *   KEDGE_DESC(type, fields...)         a pointer to a temporary descriptor, with its `struct_size` filled in
 *   KEDGE_ARGS(...), KEDGE_NODES(...)   a list of arguments, or of nodes
 *   KEDGE_VALUE(expression)             a kedge_value of the expression, with its kind
 *   KEDGE_PARAM(type, member)           a kedge_param for that member, where each run's `params` is a `type`
 *   KEDGE_FIELD(arg, type, member)      a kedge_field for that member of the struct before it
 *   KEDGE_ADD_BUFFER(graph, fields...)  kedge_add_buffer with such a descriptor; so have sizes, windows and nodes
 *   KEDGE_BEGIN_LOOP(graph, fields...)  kedge_begin_loop with such a descriptor; KEDGE_BEGIN_IF and KEDGE_DROP_BUFFER
 *                                       are alike */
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
#define KEDGE_ADD_SIZE(graph, ...) kedge_add_size(graph, KEDGE_DESC(kedge_size_desc, __VA_ARGS__))
#define KEDGE_ADD_WINDOW(graph, ...) kedge_add_window(graph, KEDGE_DESC(kedge_window_desc, __VA_ARGS__))
#define KEDGE_ADD_KERNEL(graph, ...) kedge_add_kernel(graph, KEDGE_DESC(kedge_kernel_desc, __VA_ARGS__))
#define KEDGE_ADD_COPY(graph, ...) kedge_add_copy(graph, KEDGE_DESC(kedge_copy_desc, __VA_ARGS__))
#define KEDGE_ADD_FILL(graph, ...) kedge_add_fill(graph, KEDGE_DESC(kedge_fill_desc, __VA_ARGS__))
#define KEDGE_ADD_CALLBACK(graph, ...) kedge_add_callback(graph, KEDGE_DESC(kedge_callback_desc, __VA_ARGS__))
#define KEDGE_ADD_ENQUEUE(graph, ...) kedge_add_enqueue(graph, KEDGE_DESC(kedge_enqueue_desc, __VA_ARGS__))
#define KEDGE_DROP_BUFFER(graph, ...) kedge_drop_buffer(graph, KEDGE_DESC(kedge_drop_desc, __VA_ARGS__))
#define KEDGE_BEGIN_LOOP(graph, ...) kedge_begin_loop(graph, KEDGE_DESC(kedge_loop_desc, __VA_ARGS__))
#define KEDGE_BEGIN_IF(graph, ...) kedge_begin_if(graph, KEDGE_DESC(kedge_if_desc, __VA_ARGS__))

#endif
