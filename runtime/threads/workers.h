/* The threads that run callbacks. Each has a queue of its own, and takes from the others when that is empty. */
#ifndef KEDGE_THREADS_WORKERS_H
#define KEDGE_THREADS_WORKERS_H

#include "threads/fair_queue.h"
#include "threads/poller.h"

/* Until when a thread must not spin, because other busy threads want its core. All zero lets it spin. */
typedef struct {
  _Atomic uint64_t until;
} spin_ban_t;

/* A thread while it spins. */
typedef struct {
  spin_ban_t *ban;
  uint64_t spin_ns;              /* the most that it spins without finding anything */
  uint64_t found_at, yielded_at; /* both start as the time at which it begins */
} spin_loop_t;

typedef struct {
  poller_t *poller;
  uint64_t spin_ns, shuffle_seed;
  bool crowded; /* more threads than cores, so one that spins yields at every turn */

  struct worker *all;
  int count, started;
  uv_key_t in_callback; /* set on a thread while it is in the user's code */
  bool has_key;

  atomic_bool stopping;
  _Alignas(CACHE_LINE) atomic_int rendezvous; /* pending ones */
  spin_ban_t callers_ban;                     /* shared by the threads that wait for runs; each worker has its own */
  _Alignas(CACHE_LINE) atomic_int sleeping;
  _Alignas(CACHE_LINE) atomic_uint turn;
  mutex_t lock;
  uv_cond_t wake;
} workers_t;

void workers_init(workers_t *);
kedge_status workers_start(workers_t *, int count, kedge_error *); /* once `watches` and the options are set */
void workers_stop(workers_t *);
void workers_destroy(workers_t *);

/* An actor for a thread that is not between a worker's jobs. */
thread_context_t workers_new_context(workers_t *, thread_role_t);

/* Queues a job. `queues` are those of the job's plan, one for each worker. */
void workers_post(workers_t *, group_queue_t *queues, job_t *, job_function_t *run, const thread_context_t *);
/* The same, but a worker keeps one job to run next itself. */
void workers_keep_or_post(workers_t *, group_queue_t *queues, job_t *, job_function_t *run, thread_context_t *);
/* Posts the kept job, ahead of something slow. */
void workers_post_next_job(workers_t *, thread_context_t *);
/* Removes the job if it is in one of `queues` and `wanted` accepts it. Returns whether it did. */
bool workers_take_back(workers_t *, group_queue_t *queues, job_t *, bool (*wanted)(const job_t *));

/* Pauses for one turn of a spinning loop. Returns false if the thread should sleep instead: it has found nothing for
 * too long, or has lost its core to a busy thread. */
bool workers_spin(workers_t *, spin_loop_t *, uint64_t now);

static inline bool spin_is_banned(spin_ban_t *ban, uint64_t now) {
  return now < atomic_load_explicit(&ban->until, memory_order_relaxed);
}

static inline bool workers_idle(workers_t *pool) {
  return atomic_load(&pool->poller->idle_workers) > 0;
} /* and awake */

/* The actor on whose behalf this thread is in the user's code, or NULL. */
static inline thread_context_t *workers_callback_context(workers_t *pool) { return uv_key_get(&pool->in_callback); }
static inline bool workers_in_callback(workers_t *pool) { return workers_callback_context(pool); }

/* Around the user's code on a thread that may not be a worker. */
static inline thread_context_t *workers_enter_callback(workers_t *pool, thread_context_t *thread) {
  void *before = uv_key_get(&pool->in_callback);
  uv_key_set(&pool->in_callback, thread);
  return before;
}

static inline void workers_leave_callback(workers_t *pool, void *before) { uv_key_set(&pool->in_callback, before); }

#endif
