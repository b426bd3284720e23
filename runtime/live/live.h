/* The state of a live graph. docs/architecture.md explains how its parts work together, and these words:
 *
 *   item     a node that has been added and is in no chunk yet, or a drop, or memory that is to be freed
 *   outline  a node without its variables: its values, its grid, its addresses and its `user`
 *   admit    to bring a node its data and put it into a chunk, which fixes its place in the order
 *   chunk    the nodes of one run; a *member* is one of them
 *   solo     a node that has a chunk of its own, since it runs on the host or its outcome cannot be foreseen
 *   replica  all of a buffer in one memory; it is the home, or else a *mirror*
 *   backing  the replica that is never evicted: the home, or for scratch its mirror on the host
 *
 * One lock guards everything here, unless a comment says otherwise. The functions in this folder run under that lock
 * and under the graph's own trap, which live_call sets up. If that springs, the graph is *broken* for good: its state
 * may be half changed, so it only waits for its runs and frees its memory. */
#ifndef KEDGE_LIVE_LIVE_H
#define KEDGE_LIVE_LIVE_H

#include "exec/chunk.h"
#include "exec/live_homes.h"
#include "exec/wait.h"
#include "graph/graph.h"
#include "live/pieces.h"
#include "live/tuning.h"

typedef struct live_graph live_t;

/* Buffers ---------------------------------------------------------------------------------------------------------- */

typedef struct live_replica {
  struct live_buffer *buffer;
  char *base;  /* of the buffer's first element, at the buffer's pitch; NULL if there is no replica */
  void *block; /* NULL for the home */
  uint64_t allocation;
  memory_id_t memory;
  uint32_t pins;                  /* the running solos that use it */
  piece_set_t arrivals;           /* the transfers into it that have not ended */
  TAILQ_ENTRY(live_replica) link; /* among its device's mirrors */
} live_replica_t;

typedef struct live_buffer {
  buffer_decl_t declared; /* Its name is not valid; a store with one shard counts as a home on that device. */
  kedge_store *store;     /* or NULL */
  uint32_t number;
  memory_id_t home;                   /* MEMORY_NONE if it has none, or several as a store may */
  bool is_readable, is_writable;      /* All of the home is known to be. Otherwise each access is judged. */
  bool has_write_verdict, is_claimed; /* `is_writable` has been found out, and the runtime knows `claim` */
  live_home_t claim;
  char *shadow; /* in check mode; see shadow.c */

  users_t waiting;      /* the items' accesses */
  users_t admitted;     /* those of the chunks that have not ended, except solos */
  piece_set_t contents; /* covers the buffer */
  piece_set_t lent;     /* to the host's streams */

  uint64_t drafted_in; /* the last draft to give it a binding that its views share, and that binding */
  uint32_t binding;
  LIST_ENTRY(live_buffer) link;
  live_replica_t replicas[]; /* the host's, and then each device's */
} live_buffer_t;

/* Tokens have no bytes, and the planner looks after a store with several shards. */
static inline bool buffer_has_replicas(const live_buffer_t *buffer) {
  return buffer->declared.kind == BUFFER_HOME || buffer->declared.kind == BUFFER_SCRATCH;
}

static inline live_replica_t *replica_in(live_buffer_t *buffer, memory_id_t memory) {
  return &buffer->replicas[memory_is_device(memory) ? memory + 1 : 0];
}

static inline memory_id_t buffer_backing(const live_buffer_t *buffer) {
  return buffer->home == MEMORY_NONE ? MEMORY_PAGEABLE : buffer->home;
}

static inline size_t buffer_offset(const live_buffer_t *buffer, rect_t area) {
  return area.y0 * buffer->declared.pitch + area.x0 * buffer->declared.element_size;
}

/* Nodes ------------------------------------------------------------------------------------------------------------ */

typedef struct outline {
  tree_node_t node;        /* by its hash; the key's serial tells it from every other outline that there has been */
  declaration_t *declared; /* NULL once it is a spare */
  size_t users;            /* items and members */
  TAILQ_ENTRY(outline) among_idle;
} outline_t;

/* The signature of a kernel that has been added, and the outline that it got. */
typedef struct {
  ARRAY(uint64_t) signature;
  outline_t *outline; /* It counts only while it has this serial, since the kernel is not one of its users. */
  uint64_t serial;
} known_kernel_t;

/* Where one buffer of an outline lies. */
typedef struct {
  live_buffer_t *buffer; /* NULL unless the outline's buffer is external, and the node has an access to it */
  size_t offset;         /* from the replica's base; it wraps round if that is negative */
  memory_id_t memory;    /* MEMORY_NONE stands for the node's device, and MEMORY_PAGEABLE for any host memory */
  bool has_access;
} binding_t;

typedef struct {
  live_buffer_t *buffer;
  rect_t area;
  uint32_t binding;
  uint8_t mode;
  bool may_be_unwritten;
} access_t;

static inline bool access_stores(const access_t *access) { return access->mode & MODES_THAT_STORE; }

/* What a run needs of one node. */
typedef struct {
  outline_t *outline;
  ARRAY(char) params;
  ARRAY(binding_t) bindings; /* for each buffer of the outline */
  ARRAY(void *) users;       /* for each node of the outline */
  ARRAY(access_t) accesses;
  memory_id_t device; /* MEMORY_NONE if it needs none */
  bool streams;       /* It is bound to the backings, whatever its bindings say, so its plan moves just its views. */
} instance_t;

static inline memory_id_t binding_memory(const instance_t *instance, uint32_t binding) {
  const binding_t *bound = &instance->bindings.items[binding];
  if (instance->streams && bound->buffer) return buffer_backing(bound->buffer);
  return bound->memory == MEMORY_NONE ? instance->device : bound->memory;
}

typedef enum { ITEM_NODE, ITEM_DROP, ITEM_FREE } item_kind_t;

typedef struct item {
  owner_t owner;
  item_kind_t kind; /* A new item is cleared from here up to `instance`. */
  size_t blockers;  /* the items and chunks that it waits for */
  STAILQ_ENTRY(item) queued;
  finalizer_t *finalizers;
  union {
    struct { /* a node */
      tree_node_t by_number;
      uint64_t number, ticket;
      bool is_listed; /* It is in the tree by number, and others can find its accesses. */
      bool is_solo, needs_device;
      bool must_stream; /* Its mirrors would not fit. */
      uint64_t devices_too_small;
      result_t result; /* set before it is admitted, if it is not to run */
    };
    struct { /* a drop */
      live_buffer_t *dropped;
      bool discards, is_draining;
      bool *has_ended; /* NULL, or the flag of a caller that waits */
    };
    struct { /* memory to free */
      void *block;
      size_t bytes;
      memory_id_t memory;
    };
  };
  instance_t instance;
  ARRAY(uint64_t) after;
} item_t;

typedef STAILQ_HEAD(item_queue, item) item_queue_t;

/* Chunks and their plans ------------------------------------------------------------------------------------------- */

typedef enum { PLAN_OF_MEMBERS, PLAN_OF_SOLO, PLAN_WITH_STATES, PLAN_KINDS } plan_kind_t;

typedef struct cached_plan {
  tree_node_t node; /* by its key's hash, unless a solo has it */
  kedge_plan *plan;
  plan_kind_t kind;
  indices_t key;
  bool is_listed;
  bool is_prepared, is_preparing; /* It has been handed to the preparer, and that still has it. */
  size_t chunks;                  /* that have not ended */
  uint64_t last_chunk;            /* the bit of its latest chunk */
  uint64_t devices;               /* on each of which `bytes` are counted */
  size_t bytes, replays;
  TAILQ_ENTRY(cached_plan) link; /* among the idle of its kind, those to prepare, or the spares */
} cached_plan_t;

typedef TAILQ_HEAD(plan_list, cached_plan) plan_list_t;

typedef struct {
  outline_t *outline;
  uint64_t number; /* NO_NUMBER for what kedge has added */
  uint32_t key;    /* where its words begin in the chunk's key */
} member_t;

#define NO_NUMBER UINT64_MAX

typedef struct {
  access_t access;
  uint32_t member;
} member_write_t;

typedef struct chunk {
  owner_t owner;
  live_t *live;
  TAILQ_ENTRY(chunk) link; /* among those that run, the unswept or the spares */
  uint64_t name;
  /* Each chunk has one of 64 bits, in turn. `ancestors` has those of the chunks that it follows, directly or not. */
  uint64_t bit, ancestors;
  uint64_t last_follower; /* the name of the last chunk to follow it, which saves repeats */

  ARRAY(member_t) members;
  indices_t key; /* all that its plan depends on; see assemble.h */
  ARRAY(char) params;
  ARRAY(chunk_binding_t) bindings;
  ARRAY(void *) users;
  ARRAY(uint64_t) follows;
  bool follows_open;
  size_t shortest;                                    /* It may be cut for its length once it has this many nodes. */
  bool gathers;                                       /* It is or was the open chunk. */
  uint64_t least_rank, least_number, greatest_number; /* among its members */
  size_t nodes;                                       /* how many of its members count as pending */
  finalizer_t *finalizers;

  /* An enqueue node can fail, and so from the first one on, the members are *unsettled* until the chunk is issued. */
  uint32_t first_unsettled;     /* NONE if there is no such node */
  ARRAY(member_write_t) writes; /* of the unsettled members, and in check mode of a transfer */

  item_t *solo; /* NULL unless it is a solo's */
  cached_plan_t *plan;
  kedge_run *run;
} chunk_t;

/* The graph -------------------------------------------------------------------------------------------------------- */

typedef struct {
  size_t limit, used;
  size_t being_freed;                            /* the part of `used` that only waits for chunks to end */
  TAILQ_HEAD(mirror_list, live_replica) mirrors; /* The first is the one that was used longest ago. */
} live_device_t;

typedef enum { MISS_NEW, MISS_IN_USE, MISS_LENGTH, MISS_OUTLINE, MISS_NODE, MISS_ORDER, MISS_REASONS } miss_reason_t;

/* A node that did not succeed, for the sake of edges from it. */
typedef struct remembered {
  tree_node_t node; /* by its number */
  failure_t *cause;
  struct remembered *next_spare;
} remembered_t;

/* A thread that waits in live_wait. */
typedef struct live_waiter {
  bool (*is_over)(live_t *, void *context);
  void *context;
  bool has_ended;
  latch_t latch;
  LIST_ENTRY(live_waiter) link;
} live_waiter_t;

struct live_graph {
  /* These do not change. */
  kedge_graph *graph; /* Only the graph's thread may look into it. */
  kedge_runtime *runtime;
  const declaration_t *staging; /* the graph's declaration, which holds the node being added; the same goes for it */
  uint32_t id;
  size_t max_pending, least_limit;
  bool has_limit;

  mutex_t live_lock;
  _Atomic uintptr_t caller; /* the thread that is under the trap; others only compare it with themselves */
  trap_t trap;              /* Its error says why the graph is broken. */
  arena_t arena;            /* has all that follows, which is used again and never given back */
  piece_pool_t pool;
  declaration_t *unfinished; /* a declaration that is being made */
  LIST_HEAD(, live_waiter) waiters;
  finalizer_t *due; /* to release once the lock is given up */
  size_t releasing; /* the threads that are doing that */

  /* What plans borrow. Each plan has a reference to `plans_gone`, and so has the graph until it is destroyed. */
  plan_kernels_t kernels;
  ARRAY(kedge_kernel) kernel_codes;
  ARRAY(kedge_stream_state) states;
  ARRAY(bool) state_is_shared; /* by the user's wish */
  finalizer_t *plans_gone;
  latch_t plans_latch;

  LIST_HEAD(, live_buffer) buffers, spare_buffers;
  live_device_t devices[MAX_DEVICES];
  int next_device;
  float turns_earned[MAX_DEVICES]; /* see take_turn in place.c */

  /* draft.c and outlines.c */
  declaration_t *draft;
  uint64_t drafts;
  indices_t needed_sizes, size_marks;
  ARRAY(rect_t) binding_areas;
  tree_t outlines;
  TAILQ_HEAD(, outline) idle_outlines, spare_outlines;
  size_t idle_outline_count;
  uint64_t outlines_made;
  instance_t own_instance; /* for a node that kedge adds */

  /* repeat.c */
  known_kernel_t *known_kernels; /* NULL, or KNOWN_KERNELS of them, by the hash of the signature and the name */
  instance_t repeated;

  /* items.c and admit.c */
  ARRAY(item_t *) all_items;
  item_queue_t spare_items, ready;
  item_queue_t starved; /* These wait for device memory. */
  bool may_have_room;   /* The first of them should try again. */
  tree_t items_by_number;
  size_t items, drops; /* in use, and how many of those are drops */
  uint64_t next_number;
  tree_t remembered;
  remembered_t *spare_remembered;
  uint64_t next_to_forget; /* the number at which the search for those that can go carries on */
  bool remembers_any;      /* Some node has not succeeded since the graph was last finished. */
  failure_t *first_failure;
  uint64_t first_failure_number;
  failure_t *closing; /* NULL until the runtime closes; it is then why nodes are skipped */

  /* add.c and acquire.c */
  size_t free_adds;                /* how many more adds may pass `max_pending` */
  bool was_full;                   /* after the last add; only the graph's thread uses this */
  bool is_held_back;               /* That thread waits for room. */
  ARRAY(kedge_run *) runs_to_join; /* It reads these without the lock, once its wait is over. */

  /* chunks.c and cache.c */
  chunk_t *open;      /* NULL, or the one that takes members */
  chunk_t *unsettled; /* NULL, or one that has been cut but not settled, which holds up every admission */
  TAILQ_HEAD(chunk_list, chunk) running, solos; /* The first has the other chunks that run. */
  /* By `gathers`. Such a chunk's arrays grow long, which would be wasted on the many chunks of one node. */
  struct chunk_list spare_chunks[2];
  struct chunk_list unswept;  /* These have ended, and may still have pieces. */
  unsigned short_chunks_left; /* of those that follow an acquire or a finish */
  ARRAY(chunk_t *) all_chunks;
  uint64_t chunks_made, chunks_ended;
  indices_t edges; /* to the member being added */
  tree_t plans;
  ARRAY(cached_plan_t *) all_plans;
  plan_list_t idle_plans[PLAN_KINDS], spare_plans, to_prepare;
  size_t idle_plan_counts[PLAN_KINDS];

  /* threads.c */
  uv_thread_t timer, preparer;
  uv_cond_t wake_timer, wake_preparer;
  _Atomic uint64_t members_added; /* It changes only under the lock, but the timer reads it without. */
  bool has_timer, has_preparer, timer_sleeps, is_stopping;

  /* open.c */
  runtime_guest_t guest;
  latch_t closed_latch;
  bool is_orphan; /* It was destroyed inside a callback, so closing the runtime frees it. */

  /* report.c */
  kedge_live_info info;
  size_t misses[MISS_REASONS];
  label_t missed_at[MISS_REASONS]; /* the latest example of each */
};

/* live.c ----------------------------------------------------------------------------------------------------------- */

/* Takes the lock, and calls `body` under the trap unless the graph is broken. It then admits what has become ready,
 * wakes the waiters whose wait is over, unlocks, and releases finalizers. Returns why the graph is broken, or KEDGE_OK.
 */
kedge_status live_call(live_t *, void (*body)(live_t *, void *), void *context, kedge_error *);
/* Its two halves, for a caller that has more to do under the lock. */
kedge_status live_lock(live_t *, kedge_error *);
kedge_status live_call_and_unlock(live_t *, void (*body)(live_t *, void *), void *context, kedge_error *);
void live_unlock(live_t *);
bool live_is_reentered(const live_t *);

/* Waits until `is_over`, which is asked under the lock and the trap whenever something has
 * changed, on any thread. Returns KEDGE_ERROR_TIMEOUT with no message, or why the graph is broken once its runs have
 * ended. The caller must not hold the lock, and must be allowed to block. */
kedge_status live_wait(live_t *, bool (*is_over)(live_t *, void *), void *context, uint64_t deadline, kedge_error *);

/* Refuses a graph that is not live, and a call from one of its enqueue nodes, which may be under its lock. */
kedge_status live_check_call(const kedge_graph *, const char *call, kedge_error *);

/* Breaks the graph if the status is not KEDGE_OK. The trap's error must then be set. */
static inline void live_must(live_t *live, kedge_status status) {
  if (status) trap_spring(&live->trap);
}

/* Moves a list of finalizers, which nothing else refers to, to the front of another. */
void finalizers_move(finalizer_t **to, finalizer_t **from);

static inline int live_device_count(const live_t *live) { return live->runtime->backend->machine.device_count; }

static inline size_t live_room(const live_t *live, memory_id_t device) {
  return live->devices[device].limit - MIN(live->devices[device].used, live->devices[device].limit);
}

/* Notes that something on a device has changed its size. */
static inline void live_count_memory(live_t *live, memory_id_t device, size_t old_bytes, size_t new_bytes) {
  live->devices[device].used += new_bytes - old_bytes;
  live->info.device_memory = MAX(live->info.device_memory, live->devices[device].used);
}

#endif
