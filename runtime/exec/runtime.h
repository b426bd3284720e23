/* A runtime: a backend, its memory and its threads. open.c opens and closes one. */
#ifndef KEDGE_EXEC_RUNTIME_H
#define KEDGE_EXEC_RUNTIME_H

#include "backend/pool.h"
#include "base/cancellation.h"
#include "observe/env_files.h"
#include "observe/tracing.h"
#include "threads/mailbox.h"

/* A live graph, as the runtime knows it. */
typedef struct runtime_guest {
  LIST_ENTRY(runtime_guest) link;
  bool is_listed;
  void (*close)(struct runtime_guest *); /* finishes the graph before the runtime is closed */
} runtime_guest_t;

/* A finding of check mode that has not been reported yet; see misuse.h. */
typedef struct misuse {
  struct misuse *next;
  uint64_t sequence;
  kedge_error finding;
} misuse_t;

/* In check mode, the handles of tasks that have ended, oldest first; see checked_handles.h. */
typedef struct {
  struct ended_handle {
    struct ended_handle *next;
  } * oldest, *newest;
  size_t count;
} ended_handles_t;

struct kedge_runtime {
  /* Each of these five does its own locking. The mailbox borrows `lock` for that. */
  workers_t workers;
  poller_t poller;
  memory_pool_t pool;
  mailbox_t mailbox;
  tracer_t tracer;

  /* These do not change once the runtime is open. */
  uv_pid_t process;
  backend_t *backend;
  bool check, verify;
  bool no_rewrite, prepares_plans; /* as KEDGE_REWRITE=0 and KEDGE_REWRITE=1 ask */
  uint64_t caller_spin_ns;         /* how long a caller that waits for a run spins before it sleeps */
  char note[256];                  /* why CUDA, or some of its GPUs, was not used */

  /* One for the user, one for each plan and store, and one for each call that may outlast all of those. Only a thread
   * that has a reference adds another, and the thread that takes the count to zero frees the runtime. */
  atomic_int references;

  /* "The runtime's lock". It guards the fields below, and the life cycle of every plan and run. No thread calls the
   * backend or the user's code while it holds this. */
  mutex_t lock;
  kedge_plan *active;               /* the plans with live runs, latest first */
  size_t active_on_devices;         /* how many of those plans launch device work */
  tree_t read_claims, write_claims; /* the homes in use; see run_order.c */
  tree_t constants;                 /* the homes that plans name as constant; see constants.h */
  uint64_t constants_added;         /* how many have ever been added to that tree */
  tree_t live_homes;                /* see live_homes.h */
  LIST_HEAD(, runtime_guest) guests;
  bool is_closing;    /* It takes no more of those. */
  uint64_t submitted; /* how many runs it has accepted */
  misuse_t *misuses;  /* oldest first */
  ended_handles_t ended_handles;
  kedge_error refusal; /* why it accepts no more runs: it is closed, or the device is lost */

  /* For each device, masks of the peers to which a direct path was tried. Bits are only ever set; see peer_paths.h. */
  _Atomic uint64_t working_paths[MAX_DEVICES], failed_paths[MAX_DEVICES];

  _Atomic uint64_t chunks_named; /* only counts */
  env_files_t env_files;         /* has a lock of its own */
};

static inline void runtime_retain(kedge_runtime *runtime) { atomic_fetch_add(&runtime->references, 1); }
void runtime_release(kedge_runtime *);

/* Refuses NULL, and a runtime that was opened before a fork. Every public call starts with this, since a forked child
 * has none of the threads, and their locks may be held for ever there. */
kedge_status runtime_check(const kedge_runtime *, kedge_error *);
/* The same, but also refuses a runtime that is closed or has lost its device. This takes the runtime's lock. */
kedge_status runtime_refusal(kedge_runtime *, kedge_error *);
/* Refuses a stream on a device that the runtime does not have. Sets the stream's device if the user left it out. */
kedge_status runtime_check_stream(const kedge_runtime *, kedge_stream *, kedge_error *);

/* Gives the pool's excess of spare memory back to the system. A free may wait for the device, so this does nothing
 * while a run with device work is live. Call it after each return of memory to the pool, and after the end of each run.
 */
void runtime_trim_pool(kedge_runtime *);

#endif
