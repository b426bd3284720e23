/* What the executor asks of a backend. Streams, events and CUDA Graphs never cross this interface, and any thread may
 * call any operation unless its comment says otherwise. */
#ifndef KEDGE_BACKEND_BACKEND_H
#define KEDGE_BACKEND_BACKEND_H

#include "model/device_loop.h"
#include "model/timeline.h"
#include "package/released.h"

typedef struct backend backend_t;
typedef struct backend_slot backend_slot_t;   /* the streams, events and CUDA Graphs of one slot */
typedef struct backend_loop backend_loop_t;   /* the decisions, the stream and the CUDA Graph of a device loop */
typedef struct backend_timer backend_timer_t; /* the times of one run's launches */

/* A point in device work that can be polled and waited for. It is either a mark, which belongs to its slot, or a fence,
 * which lives until its last reference is released. */
typedef struct {
  atomic_int references;
} backend_event_t;

typedef struct {
  const int *ordinals; /* If this is NULL, the first `device_count` devices are opened, or all if that is 0. */
  int device_count, workers;
  kedge_place only_device;
  uint64_t shuffle_seed;
  bool no_peers;
  bool checks_accesses;          /* Kernels get checked variants, if the backend can make them. */
  void (*notify)(void *context); /* A backend that knows when an event is reached calls this, to save a poll's delay. */
  void *context;
} backend_config_t;

/* Lists the ordinals to open on a machine with `present` devices, and returns how many. */
static inline int backend_choose_devices(const backend_config_t *config, int present, int ordinals[MAX_DEVICES]) {
  int count = config->device_count ? config->device_count : MIN(present, MAX_DEVICES);
  for (int i = 0; i < count; i++) ordinals[i] = config->ordinals ? config->ordinals[i] : i;
  if (!config->only_device) return count;
  ordinals[0] = ordinals[(config->only_device - KEDGE_DEVICE(0)) % count];
  return 1;
}

/* What the executor has allocated for a slot. */
typedef struct {
  char **bases; /* of each replica */
  void *tables[MEMORY_COUNT];
} slot_memory_t;

/* How a prepared plan's segments are replayed in one slot. It never changes, and lasts as long as the plan. */
typedef struct {
  const replay_t *replay;
  void *tables[MEMORY_COUNT]; /* of the sizes that `replay` asks for */
} slot_replay_t;

typedef struct {
  region_t to, from;
} region_copy_t;

/* What a skipped transfer copies all the same. The array lasts until the run's last step has ended. */
typedef struct {
  const region_copy_t *copies;
  uint32_t count;
} rescue_t;

/* One segment of one run. */
typedef struct {
  uint32_t segment;
  bool replay;                   /* It may be replayed, since none of its operations is skipped. */
  const slot_replay_t *prepared; /* NULL until the plan has been prepared */
  run_inputs_t inputs;
  uint64_t fixed_allocations;    /* changes when a fixed home is allocated anew, which outdates a CUDA Graph */
  backend_slot_t *previous;      /* the slot whose marks the segment's cross-run waits refer to, or NULL */
  backend_event_t *const *after; /* fences that all of the segment follows */
  uint32_t after_count;
  backend_timer_t *timer; /* NULL unless the run is traced; a traced run is never replayed */

  /* Calls back into the executor, each of which takes `run`. */
  void *run;
  bool (*admit)(void *run, uint32_t op);      /* Returns false if the operation is skipped. It keeps its turn. */
  rescue_t (*rescue)(void *run, uint32_t op); /* Gives the copies that a skipped operation must make in its turn. */
  void (*fail)(void *run, uint32_t op, const kedge_error *);
  /* Calls an enqueue node's function, or its on_skip if `admit` has returned false. KEDGE_ERROR_UNSUPPORTED means that
   * the function has abandoned its capture. */
  kedge_status (*enqueue)(void *run, uint32_t op, void *stream, void *state, bool is_captured, kedge_error *);
  void (*replay_failed)(void *run, uint32_t segment, const char *reason); /* The segment then goes on streams. */
} launch_request_t;

/* One body of a device loop. The request serves for each of its segments, and nothing in it is skipped. */
typedef struct {
  backend_slot_t *slot;
  launch_request_t request;
} body_request_t;

enum { NO_WORKER = -1 };

/* Where a pointer lies. */
typedef struct {
  /* MEMORY_PAGEABLE for memory that the backend does not know, and MEMORY_NONE for a GPU that it does not use. */
  memory_id_t memory;
  uintptr_t end;       /* of its allocation, or of its mapping of virtual memory; 0 if the backend does not know it */
  uint64_t allocation; /* a number that no other allocation has had, even at the same address */
  bool read_only;
  bool excludes_host; /* It is managed memory, which the host must not touch while any kernel runs. */
  bool may_continue;  /* A valid home can go on past `end`, as after registered memory or a mapping. */
} location_t;

typedef struct {
  void (*stop)(backend_t *);  /* Ends its threads, and closes shared states. No work is left, and none will come. */
  void (*close)(backend_t *); /* Comes after `stop`, once everything has been given back. */
  kedge_status (*describe)(backend_t *, int device, kedge_device_info *, kedge_error *);

  /* Memory ------------------------------------------------------------------------------------------------------- */

  kedge_status (*alloc)(backend_t *, memory_id_t, size_t bytes, void **, kedge_error *);
  void (*free)(backend_t *, memory_id_t, void *, size_t bytes);
  kedge_status (*locate)(backend_t *, const void *, location_t *, kedge_error *);
  /* These two block until they are done. `copy` is between a device and host memory, or between devices that have peer
   * access. Only the worker that it names may call it, or any thread with NO_WORKER. */
  kedge_status (*copy)(backend_t *, int worker, region_t to, region_t from, kedge_error *);
  /* Gives each of the two devices access to the other's memory, as far as the machine's `peers` promise it. It is NULL
   * if devices need no such access. */
  kedge_status (*enable_peers)(backend_t *, int device, int peer, kedge_error *);
  kedge_status (*clear)(backend_t *, int device, void *, size_t bytes, kedge_error *);

  /* Kernels, which plans share ----------------------------------------------------------------------------------- */

  /* Loads the kernel on every device that it has code for, unless it is loaded already, and takes a reference to
   * `facts->loaded`. The kernels of one image share `library`, which starts as NULL, so that the image is looked up
   * once. */
  kedge_status (*acquire_kernel)(backend_t *, const kedge_kernel *, void **library, kernel_facts_t *, kedge_error *);
  void (*release_kernel)(backend_t *, const kernel_facts_t *);
  /* Allows the node its shared memory and its cluster on the device, or refuses what the device cannot hold at once. */
  kedge_status (*allow_launch)(backend_t *, const kernel_facts_t *, const node_decl_t *, int device, kedge_error *);

  /* Variants. A backend that has none leaves these four NULL. ------------------------------------------------------ */

  /* Says which variants the kernel can have, as far as is known before they are compiled. */
  void (*describe_variants)(backend_t *, const kernel_facts_t *, variant_facts_t *);
  /* Compiles one unless that has been done. If it turns out to be worse than the plain kernel, the facts decline it. */
  kedge_status (*compile_variant)(backend_t *, const kernel_facts_t *, variant_t, variant_facts_t *, kedge_error *);
  /* Frees what was unpacked to analyse kernels. It follows a series of the calls above, which tend to share code. */
  void (*trim_code)(backend_t *);
  /* Builds the segment's CUDA Graph ahead of any run, if that needs neither a binding nor a call of the user's. */
  kedge_status (*build_replay)(backend_slot_t *, const launch_request_t *, kedge_error *);

  /* Slots and launches ------------------------------------------------------------------------------------------- */

  kedge_status (*create_slot)(backend_t *, const program_t *, const slot_memory_t *, backend_slot_t **, kedge_error *);
  void (*destroy_slot)(backend_slot_t *);
  /* Issues a segment. The failure of one operation goes to the request's `fail`. After a failure of `launch` or `fence`
   * itself, the slot's events cannot be trusted, and only `synchronize` restores the order. */
  kedge_status (*launch)(backend_slot_t *, const launch_request_t *, bool *replayed, kedge_error *);
  /* Gives a fence after all that was launched on the slot and that no mark covers, or NULL if there is no such work.
   * `is_timed` says that the run's timer will be read once the fence is reached. */
  kedge_status (*fence)(backend_slot_t *, bool is_timed, backend_event_t **, kedge_error *);
  backend_event_t *(*mark)(backend_slot_t *, uint32_t event);
  kedge_status (*poll)(backend_t *, backend_event_t *, kedge_error *); /* KEDGE_ERROR_TIMEOUT means "not yet". */
  void (*recycle)(backend_t *, backend_event_t *fence);
  /* Returns once no work that was launched on the slot can touch a home, and all that the request would have followed
   * has ended. The slot is NULL if it could not be created. A failure means that the device is lost. */
  kedge_status (*synchronize)(backend_t *, backend_slot_t *, const launch_request_t *, kedge_error *);
  void (*flush_output)(backend_slot_t *); /* Writes out what the slot's ended kernels have printed. */

  /* Closes a shared stream state on the streams that no slot has. It is NULL if the backend has no streams. */
  void (*close_shared_state)(backend_t *, const kedge_stream_state *);

  /* Calls `enqueue` while it captures the stream, as strictly as the driver can, and throws the capture away. Returns
   * once what the call has put on other streams has ended, as far as that can be waited for. KEDGE_ERROR_CHECK means
   * that the call could not be captured. It is NULL if the backend has no streams. */
  kedge_status (*rehearse)(backend_t *, int device, void *stream, kedge_status (*enqueue)(void *context, kedge_error *),
                           void *context, kedge_error *);

  /* Device loops. Only a backend whose machine `has_conditionals` has these three. -------------------------------- */

  /* Compiles the decisions. The cells lie in pinned memory, and have as much room on the loop's device. */
  kedge_status (*create_loop)(backend_t *, const device_loop_t *, uint64_t *cells, void *device_cells,
                              backend_loop_t **, kedge_error *);
  void (*destroy_loop)(backend_loop_t *);
  /* Launches the loop, whose bodies must have no work in flight. It may call enqueue nodes. The cells are back once the
   * fence is reached, or at once if that is NULL. After KEDGE_ERROR_UNSUPPORTED nothing has run, and the message says
   * why. Any other failure means that the device is lost. */
  kedge_status (*launch_loop)(backend_loop_t *, const body_request_t *, backend_event_t **fence, kedge_error *);

  /* Tracing ------------------------------------------------------------------------------------------------------ */

  /* Returns NULL if memory runs out, and device work then goes untimed. */
  backend_timer_t *(*start_timer)(backend_t *, const program_t *, op_time_t *ops);
  /* Once the run's device work has ended, gives each launch's times to its first member, and frees the timer. */
  void (*read_timer)(backend_timer_t *);

  /* The host application's streams ------------------------------------------------------------------------------- */

  /* Gives a fence after what is queued on the stream now, or NULL if nothing can be queued there. */
  kedge_status (*fence_stream)(backend_t *, kedge_stream, backend_event_t **, kedge_error *);
  /* Makes the stream wait for the fence. With no fence, it only checks that the stream is one that can wait. */
  kedge_status (*join_stream)(backend_t *, kedge_stream, backend_event_t *, kedge_error *);
} backend_ops_t;

struct backend {
  const backend_ops_t *ops;
  kedge_backend kind;
  bool has_streams;
  machine_t machine;                   /* the facts that no graph changes */
  machine_costs_t costs;               /* which `machine` refers to */
  char note[256];                      /* which GPUs were left out, and why */
  int spin_us;                         /* the default for the runtime's option */
  uint64_t shares_memory[MAX_DEVICES]; /* for each device: the other devices that allocate from the same GPU */
  /* The backend sets this when any of its calls finds no memory, and the pool clears it when it frees its spares. */
  atomic_bool ran_out_of_memory;
};

static inline void fence_retain(backend_event_t *fence) { atomic_fetch_add(&fence->references, 1); }

static inline void fence_release(backend_t *backend, backend_event_t *fence) {
  if (fence && atomic_fetch_sub(&fence->references, 1) == 1) backend->ops->recycle(backend, fence);
}

kedge_status cpu_open(const backend_config_t *, backend_t **, kedge_error *);
/* Returns KEDGE_ERROR_UNSUPPORTED if there is no usable GPU. */
kedge_status cuda_open(const backend_config_t *, backend_t **, kedge_error *);

/* What the macros of kedge/kernel.h built into a kernel, whichever release they came from. It is all zero for a kernel
 * that was described by hand. */
static inline kedge_generated_ kernel_generated(const kedge_kernel *kernel) {
  kedge_generated_ known = {0};
  if (!kernel->generated) return known;
  size_t claimed = desc_claimed_size(kernel->generated, DESC_TYPE(kedge_generated_));
  memcpy(&known, kernel->generated, MIN(sizeof known, claimed));
  return known;
}

#endif
