/* The threads that run callbacks. Each has a queue of its own, and takes from the others when that is empty. */
#ifndef KEDGE_EXEC_WORKERS_H
#define KEDGE_EXEC_WORKERS_H

#include "exec/watches.h"

typedef struct {
  watches *watches;
  uint64_t spin_ns, shuffle_seed;
  bool crowded; /* more threads than cores, so one that spins must yield */

  struct worker *all;
  int count, started;
  uv_key_t in_callback; /* set on a thread while it is in the user's code */
  bool has_key;

  atomic_bool stopping;
  _Alignas(CACHE_LINE) atomic_int rendezvous; /* pending ones */
  _Atomic uint64_t outrun_until;              /* busy threads take the cores, so spinning for those does not pay */
  _Alignas(CACHE_LINE) atomic_int sleeping;
  _Alignas(CACHE_LINE) atomic_uint turn;
  uv_mutex_t lock;
  uv_cond_t wake;
} workers;

void workers_init(workers *);
kedge_status workers_start(workers *, int count, kedge_error *); /* once `watches` and the options are set */
void workers_stop(workers *);
void workers_destroy(workers *);

/* An actor for a thread that is not between a worker's jobs. */
actor workers_guest(workers *, actor_kind);

void workers_post(workers *, job *, void (*run)(job *, actor *), const actor *);
/* The same, but a worker keeps one job to run next itself. */
void workers_hand(workers *, job *, void (*run)(job *, actor *), actor *);
/* Posts the kept job, ahead of something slow. */
void workers_let_go(workers *, actor *);
/* Takes back the queued jobs that `wanted` accepts. */
job_queue workers_reclaim(workers *, bool (*wanted)(const job *));
bool workers_has_queued(workers *, const job *);

/* How long an idle thread spins: `spin_ns` while a mark or a rendezvous is awaited, and only a moment otherwise. */
uint64_t workers_patience(workers *, uint64_t spin_ns);
void workers_relax(workers *); /* one turn of a spinning loop */

static inline bool workers_idle(workers *pool) { return atomic_load(&pool->watches->idle_workers) > 0; } /* and awake */

static inline bool workers_in_callback(workers *pool) { return uv_key_get(&pool->in_callback); }

/* Around the user's code on a thread that may not be a worker. */
static inline void *workers_enter_callback(workers *pool) {
  void *before = uv_key_get(&pool->in_callback);
  uv_key_set(&pool->in_callback, pool);
  return before;
}

static inline void workers_leave_callback(workers *pool, void *before) { uv_key_set(&pool->in_callback, before); }

#endif
