/* What the executor asks of a backend. Streams, events and CUDA Graphs never cross this interface. Every operation is
 * thread-safe. */
#ifndef KEDGE_BACKEND_BACKEND_H
#define KEDGE_BACKEND_BACKEND_H

#include "model/timeline.h"
#include "package/released.h"

typedef struct backend backend_t;
typedef struct backend_slot backend_slot_t;   /* a program's lanes, events and replays, for one run at a time */
typedef struct backend_timer backend_timer_t; /* the times of one run's launches */

/* A point in device work that can be polled and waited for: a mark, which its slot owns, or a counted fence. */
typedef struct {
  atomic_int references;
} backend_event_t;

typedef struct {
  const int *ordinals; /* NULL: the first `device_count`, and all if that is 0 */
  int device_count, workers;
  kedge_place only_device;
  uint64_t shuffle_seed;
  void (*notify)(void *context); /* a backend that knows when an event is reached says so, to save a poll's delay */
  void *context;
} backend_config_t;

/* Lists the ordinals to open where `present` devices are, and returns how many. */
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

/* One segment of one run. */
typedef struct {
  uint32_t segment;
  bool replay; /* nothing in it is skipped, and the plan has run before */
  run_inputs_t inputs;
  uint64_t fixed_allocations;    /* changes when a fixed home is allocated anew, which outdates a replay */
  backend_slot_t *previous;      /* whose marks its carried launches are, or NULL */
  backend_event_t *const *after; /* fences that all of it follows */
  uint32_t after_count;
  backend_timer_t *timer; /* NULL unless the run is traced, and then it is no replay */

  void *run;
  bool (*admit)(void *run, uint32_t op); /* false: the operation is skipped, and only keeps its turn */
  void (*fail)(void *run, uint32_t op, const kedge_error *);
  kedge_status (*enqueue)(void *run, uint32_t op, void *stream, void *state, kedge_error *);
  void (*replay_failed)(void *run, uint32_t segment, const char *reason); /* and so the segment goes on streams */
} launch_request_t;

/* Where a pointer lies. */
typedef struct {
  memory_id_t
      memory;    /* MEMORY_PAGEABLE for what the backend does not know; MEMORY_NONE for a GPU that it does not use */
  uintptr_t end; /* of its allocation, or of its mapping of virtual memory; 0 if the backend does not know it */
  uint64_t allocation; /* a number that no other allocation has had, even at the same address */
  bool read_only;
  bool may_continue; /* a valid home can go on past `end`, as after registered memory or a mapping */
} location_t;

typedef struct {
  void (*stop)(backend_t *);  /* ends its threads; no work is left, and none will come */
  void (*close)(backend_t *); /* once it is stopped, and nothing of it is held */
  kedge_status (*describe)(backend_t *, int device, kedge_device_info *, kedge_error *);
  kedge_status (*alloc)(backend_t *, memory_id_t, size_t bytes, void **, kedge_error *);
  void (*free)(backend_t *, memory_id_t, void *, size_t bytes);
  kedge_status (*locate)(backend_t *, const void *, location_t *, kedge_error *);

  /* The facts live in the arena, whose trap takes a failure. `needed_shared_bytes` is the most that a node asks for.
   * The kernels of one image share `library`, which starts as NULL, so that the image is looked up once. */
  void (*load)(backend_t *, const kedge_kernel *, void **library, size_t needed_shared_bytes, arena_t *,
               kernel_facts_t *);
  /* Refuses a kernel node whose clusters, or cooperative grid, the device cannot hold at once. */
  kedge_status (*check_launch)(backend_t *, const kernel_facts_t *, const node_decl_t *, int device, kedge_error *);
  kedge_status (*prepare)(backend_t *, const program_t *, const slot_memory_t *, backend_slot_t **, kedge_error *);
  void (*release)(backend_slot_t *);

  /* Blocking. `copy` is between a device and pageable memory, and only for the worker that it names. */
  kedge_status (*copy)(backend_t *, int worker, region_t to, region_t from, kedge_error *);
  kedge_status (*clear)(backend_t *, int device, void *, size_t bytes, kedge_error *);

  /* One operation's failure goes to the request. After a failure of `launch` or `fence` itself the order is broken,
   * and only `drain` restores it. */
  kedge_status (*launch)(backend_slot_t *, const launch_request_t *, bool *replayed, kedge_error *);
  /* Gives a fence after all that was launched on the slot and that no mark covers, or NULL if there is none. */
  kedge_status (*fence)(backend_slot_t *, backend_event_t **, kedge_error *);
  backend_event_t *(*mark)(backend_slot_t *, uint32_t event);
  kedge_status (*poll)(backend_t *, backend_event_t *, kedge_error *); /* KEDGE_ERROR_TIMEOUT: not yet */
  void (*recycle)(backend_t *, backend_event_t *fence);
  /* Returns once no work that was launched on the slot can touch a home, and all that the request would have followed
   * has ended. The slot is NULL if it could not be prepared. A failure means that the device is lost. */
  kedge_status (*synchronize)(backend_t *, backend_slot_t *, const launch_request_t *, kedge_error *);
  void (*flush_output)(backend_slot_t *); /* writes what the slot's ended kernels have printed */

  /* A timer gives each launch's times to its first member, by the time that it is read. Reading frees it, and needs
   * the run's device work to have ended. Without memory there is none, and device work goes unseen. */
  backend_timer_t *(*start_timer)(backend_t *, const program_t *, op_time_t *ops);
  void (*read_timer)(backend_timer_t *);

  /* The host's streams. `signal` gives a fence after what is queued on one, or NULL. `await` with no fence only checks.
   */
  kedge_status (*fence_stream)(backend_t *, kedge_stream, backend_event_t **, kedge_error *);
  kedge_status (*join_stream)(backend_t *, kedge_stream, backend_event_t *, kedge_error *);
} backend_ops_t;

struct backend {
  const backend_ops_t *ops;
  kedge_backend kind;
  bool has_streams;
  machine_t machine; /* the facts that no graph changes */
  int spin_us;       /* the default */
};

static inline void fence_retain(backend_event_t *fence) { atomic_fetch_add(&fence->references, 1); }

static inline void fence_release(backend_t *backend, backend_event_t *fence) {
  if (fence && atomic_fetch_sub(&fence->references, 1) == 1) backend->ops->recycle(backend, fence);
}

kedge_status cpu_open(const backend_config_t *, backend_t **, kedge_error *);
kedge_status cuda_open(const backend_config_t *, backend_t **,
                       kedge_error *); /* KEDGE_ERROR_UNSUPPORTED: there is no GPU */

/* What the macros of kedge/kernel.h built into a kernel, whichever release they came from. All zero if nothing. */
static inline kedge_generated_ kernel_generated(const kedge_kernel *kernel) {
  kedge_generated_ known = {0};
  if (!kernel->generated) return known;
  size_t claimed = desc_claimed_size(kernel->generated, DESC_TYPE(kedge_generated_));
  memcpy(&known, kernel->generated, MIN(sizeof known, claimed));
  return known;
}

#endif
