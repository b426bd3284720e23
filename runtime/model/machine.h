/* The facts that planning needs, as plain data. With made-up facts, a program for eight GPUs can be tested without any.
 */
#ifndef KEDGE_MODEL_MACHINE_H
#define KEDGE_MODEL_MACHINE_H

#include "base/rect.h"

#include <kedge/kernel.h>

enum { MAX_DEVICES = 64 };

/* Names a memory. A device's memory has the device's index, and the two kinds of host memory come after those. */
typedef uint8_t memory_id_t;
enum { MEMORY_PINNED = MAX_DEVICES, MEMORY_PAGEABLE, MEMORY_COUNT, MEMORY_NONE = MEMORY_COUNT };

static inline bool memory_is_device(memory_id_t memory) { return memory < MAX_DEVICES; }
/* Whether a home that lies in `found` will do where a plan expects `planned`. Pinned memory is host memory too. */
static inline bool memory_serves(memory_id_t found, memory_id_t planned) {
  return found == planned || (found == MEMORY_PINNED && planned == MEMORY_PAGEABLE);
}

static inline bool place_is_device(kedge_place place) {
  return place >= KEDGE_DEVICE(0) && place < KEDGE_DEVICE(MAX_DEVICES);
}

memory_id_t memory_of_place(kedge_place); /* MEMORY_NONE for 0, and for a value that is not a place */
kedge_place place_of_memory(memory_id_t); /* 0 for MEMORY_NONE */
label_t memory_label(memory_id_t);
/* Refuses a place that a machine with so many devices does not have, in a message that starts with `subject`. A place
 * of 0 is accepted. */
kedge_status place_check(kedge_place, int device_count, const char *subject, kedge_error *);

static inline uint64_t dim_volume(kedge_dim dim) { return (uint64_t)dim.x * dim.y * dim.z; }
static inline bool dim_divides(kedge_dim part, kedge_dim whole) {
  return whole.x % part.x == 0 && whole.y % part.y == 0 && whole.z % part.z == 0;
}

typedef struct {
  uint64_t peers; /* Bit i is set if it can access the memory of device i directly. */
  kedge_dim max_grid, max_block;
  size_t max_shared_bytes;
  unsigned multiprocessors, threads_per_multiprocessor;
  bool lacks_clusters;
  bool has_early_starts; /* A kernel can wait for the one before it by itself, and so be started early. */
  size_t memory_limit;   /* for all the runs in flight of the plan being made */
  size_t headroom;       /* the part of that limit which the plan leaves to the driver and to others, if it can */
} device_facts_t;

typedef struct {
  const kedge_parameter_ *parameters;
  uint32_t parameter_count;
  unsigned max_threads;         /* in a block, on the device that allows most */
  unsigned max_batched_threads; /* 0 if it has no batched entry */
  size_t static_shared_bytes;
  unsigned registers;     /* for each thread */
  bool synchronizes_grid; /* It is launched cooperatively, whether or not its node says so. */
  bool waits;             /* Its plain entries wait for the kernel before them, so a replay may start them early. */
  uint64_t devices;       /* a mask of the devices to which an unplaced node may go */
  const char *variable;   /* NULL, or a module variable that it uses, so that it prefers the first device; may be "" */
  bool uses_heap;         /* It calls malloc or free. */
  void *loaded;           /* the backend's kernel object */

  uint64_t lacks_code;            /* a mask of the devices for whose GPU it was not built */
  const unsigned *max_threads_on; /* NULL, or each device's own limit */

  const uint8_t *pointee_types;  /* as in kedge_generated_ */
  struct checked_facts *checked; /* NULL unless the runtime checks its kernels' accesses; see model/checked.h */
} kernel_facts_t;

/* A copy of a rectangle of a constant home, which a device keeps between runs. */
typedef struct {
  rect_t area;
  size_t pitch;
  memory_id_t device;
} copy_shape_t;
typedef ARRAY(copy_shape_t) copy_shapes_t;

/* Where a body's loan lies. */
typedef struct {
  char *base; /* NULL if it differs from run to run */
  size_t pitch;
  memory_id_t memory;
} loan_facts_t;

/* A copy between two memories takes latency_us + bytes / rate microseconds. */
typedef struct {
  float latency_us, rate;
} link_t;

/* The figures of the cost model. Rates are in bytes a microsecond. */
typedef struct {
  double launch_us;
  double memory_rate, callback_rate; /* at which a kernel on the fastest device, and a callback, touch their views */
  float speeds[MAX_DEVICES];         /* as fractions of the fastest device's */
  link_t links[MEMORY_COUNT][MEMORY_COUNT]; /* from, and to; for two devices, that of a direct path */
} machine_costs_t;

/* Describes a machine whose devices are all alike. */
typedef struct {
  float launch_us, copy_us;
  float memory_rate, peer_rate, host_rate;
} machine_rates_t;

#define NVLINK_RATES \
  { .launch_us = 3, .copy_us = 8, .memory_rate = 3e6F, .peer_rate = 3e5F, .host_rate = 5e4F }

void costs_set_uniform(machine_costs_t *, int device_count, machine_rates_t);
/* Sets the links between the device and pinned memory, and from that those to pageable memory. */
void costs_set_host_link(machine_costs_t *, int device, link_t pinned);
/* The two copies that take bytes from one device to pinned memory, and on to another. */
link_t costs_through_host(const machine_costs_t *, memory_id_t from, memory_id_t to);
/* Ranks the sources of a copy over such links, lowest best. The rank does not depend on the size of the copy, so that
 * all pieces of a view agree on their source. */
double link_rank(link_t, memory_id_t from, memory_id_t to);

static inline double link_time(link_t link, size_t bytes) { return link.latency_us + (double)bytes / link.rate; }

typedef struct {
  int device_count;
  device_facts_t devices[MAX_DEVICES];
  const machine_costs_t *costs;
  bool enqueues_on_host;  /* The backend has no streams to hand out, so workers call enqueue nodes' cpu_call. */
  bool has_conditionals;  /* A device can run a loop or a branch by itself. */
  bool faults_leave_work; /* After a fault on one device, another may go on with work that no call can wait for. */

  /* The rest describe the plan that is being made. */
  const memory_id_t *homes;             /* for each buffer that has a fixed home, the memory in which that lies */
  const kernel_facts_t *kernels;        /* for each kernel */
  const copy_shapes_t *constant_copies; /* NULL, or for each buffer those that exist, by first element */
  const loan_facts_t *loans;            /* for each loan, if it is a body that is planned */
  bool no_tables;                       /* Its memory is lent too, so nothing on a device lasts from run to run. */
  bool no_new_copies;                   /* Constants that have no copy yet must move in every run, as other homes do. */
  int max_in_flight;
  int body_copies; /* If it is a body that is planned: one for each run in flight, each with these limits. Otherwise 0.
                    */
  int workers;
  size_t host_memory_limit; /* for all the runs in flight; 0 if there is none */
  bool guards;              /* Check mode is on. */
} machine_t;

static inline uint64_t machine_all_devices(const machine_t *machine) {
  return UINT64_MAX >> (MAX_DEVICES - machine->device_count);
}

/* The lowest device in a mask that is not empty. */
static inline memory_id_t first_device(uint64_t devices) { return (memory_id_t)__builtin_ctzll(devices); }

static inline bool has_several(uint64_t devices) { return devices & (devices - 1); }

/* Declares `device`, and gives it each device of a mask in turn. */
/* NOLINTBEGIN(bugprone-macro-parentheses): this declares its first argument. */
#define FOR_DEVICES(device, mask)                                                                                  \
  for (uint64_t device##_left = (mask), device = 0; device##_left && (device = first_device(device##_left), true); \
       device##_left &= device##_left - 1)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Whether a single copy can go between two memories. A device that can access a peer can copy in both directions. */
static inline bool machine_connects(const machine_t *machine, memory_id_t a, memory_id_t b) {
  if (a == b || !memory_is_device(a) || !memory_is_device(b)) return true;
  return (machine->devices[a].peers & bit(b)) || (machine->devices[b].peers & bit(a));
}

static inline link_t machine_link(const machine_t *machine, memory_id_t from, memory_id_t to) {
  return machine_connects(machine, from, to) ? machine->costs->links[from][to]
                                             : costs_through_host(machine->costs, from, to);
}

#endif
