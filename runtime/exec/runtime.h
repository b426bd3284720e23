/* A runtime: a backend, its memory and its threads. */
#ifndef KEDGE_EXEC_RUNTIME_H
#define KEDGE_EXEC_RUNTIME_H

#include "base/cancellation.h"
#include "exec/journals.h"
#include "exec/mailbox.h"
#include "exec/nvtx.h"
#include "exec/pool.h"
#include "exec/workers.h"

struct kedge_runtime {
  workers_t workers;
  watches_t watches;
  memory_pool_t pool;
  mailbox_t mailbox;
  uv_pid_t process;
  backend_t *backend;
  bool check, verify;
  uint64_t caller_spin_ns;
  atomic_int traced_runs; /* that have started and not finished */
  char note[256];         /* why CUDA was not used */
  atomic_int references;  /* the user's, each plan's and store's, and those of calls that may outlast these */

  /* Guards what follows, and the life cycle of every plan and run. No backend call or user's code runs under it. */
  uv_mutex_t lock;
  uv_cond_t mail_or_idle;   /* wakes the threads that deliver mail: the one that opened it, and one that closes it */
  kedge_plan *active;       /* the plans with live runs, latest first */
  size_t active_on_devices; /* how many of them launch device work */
  tree_t read_claims, write_claims; /* on homes; see run_order.c */
  uint64_t submitted;
  kedge_error refusal; /* why no more runs are accepted: it is closed, or the device is lost */

  /* These have locks of their own. */
  journals_t journals;
  nvtx_t nvtx;
};

static inline void runtime_retain(kedge_runtime *runtime) { atomic_fetch_add(&runtime->references, 1); }
void runtime_release(kedge_runtime *);

/* Every call starts with this. A forked child has none of the threads, and may have their locks held for ever. */
kedge_status runtime_check(const kedge_runtime *, kedge_error *);
kedge_status runtime_check_stream(const kedge_runtime *, kedge_stream *, kedge_error *); /* and settles its device */

/* Ends every run, and refuses later ones. */
void runtime_lose_device(void *runtime, const kedge_error *, actor_t *);
kedge_status runtime_refusal(kedge_runtime *, kedge_error *);

/* Gives spare memory past the pool's cap back to the system. A free may wait for the device, so this does nothing while
 * a run with device work is live. It follows each return of memory to the pool, and the end of each run. */
void runtime_tidy(kedge_runtime *);

#endif
