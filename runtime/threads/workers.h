/* The threads that run posted jobs. Each worker has a queue of its own. When that is empty it *searches*: it takes jobs
 * from the other queues, and polls events. After a while with nothing found, it sleeps. */
#ifndef KEDGE_THREADS_WORKERS_H
#define KEDGE_THREADS_WORKERS_H

#include "base/wait_set.h"
#include "threads/fair_queue.h"
#include "threads/poller.h"

/* Until when a thread must not spin, because other busy threads want its core. All zero lets it spin. */
typedef struct {
  _Atomic uint64_t until; /* It is only a hint, so threads that share a ban may overwrite each other's value. */
} spin_ban_t;

/* The state of a thread's spinning loop. */
typedef struct {
  spin_ban_t *ban;
  uint64_t spin_ns;              /* the longest that it spins without finding anything */
  uint64_t idle_spin_ns;         /* a further limit, for while no event or other process is awaited */
  uint64_t found_at, yielded_at; /* both start as the time at which the loop begins */
} spin_loop_t;

typedef struct {
  int count;
  uint64_t spin_ns;      /* the longest that a search finds nothing before its worker sleeps; 0 for no spinning */
  uint64_t shuffle_seed; /* if not 0, each job goes to a random end of a random queue */
} workers_config_t;

typedef struct {
  /* These do not change once the workers have started. */
  poller_t *poller;
  uint64_t spin_ns, shuffle_seed;
  bool crowded; /* there are no cores to spare, so a thread that spins yields at every turn */
  struct worker *all;
  int count, started;
  uv_key_t callback_key; /* see workers_callback_context */
  bool has_key;

  /* It is set under `sleep_lock`, and a worker reads it again under that lock before it sleeps. */
  atomic_bool stopping;

  /* How many pending tasks wait for another process. The executor keeps the count. It is only a hint to spin longer. */
  _Alignas(CACHE_LINE) atomic_int awaited_peers;
  spin_ban_t callers_ban; /* for the threads that spin in a blocking call; each worker has its own */

  /* How many workers are asleep or about to be. It changes only under `sleep_lock`; see the protocol in workers.c. */
  _Alignas(CACHE_LINE) atomic_int sleeping;
  /* Spreads the posts of other threads over the queues. Any value is right. */
  _Alignas(CACHE_LINE) atomic_uint turn;
  mutex_t sleep_lock;
  wait_set_t wake;
} workers_t;

void workers_init(workers_t *, poller_t *);
/* The poller must have started, with a list for each worker. Call workers_stop and workers_destroy even if this fails.
 */
kedge_status workers_start(workers_t *, workers_config_t, kedge_error *);
/* Waits for the jobs that are running, and ends the threads. Jobs that are still queued may never run. */
void workers_stop(workers_t *);
void workers_destroy(workers_t *);

/* Returns a context for a call from outside, in which the thread may defer and post jobs. */
thread_context_t workers_new_context(workers_t *, thread_role_t);

/* Below, `queues` is the array of the job's group, with one group_queue_t for each worker. */

/* Queues a job for any worker, and wakes one if need be. */
void workers_post(workers_t *, group_queue_t *queues, job_t *, job_function_t *, const thread_context_t *);
/* The same, except that a worker keeps one job as its own next job. That saves the queue and the wake-up, and the job
 * finds its data in the cache. */
void workers_keep_or_post(workers_t *, group_queue_t *queues, job_t *, job_function_t *, thread_context_t *);
/* Posts the job that the thread has kept, if any. Call this before slow work, since no other worker can take that job.
 */
void workers_post_next_job(workers_t *, thread_context_t *);
/* Removes the job if it is in one of `queues` and `wanted` accepts it. Returns whether it did. */
bool workers_take_back(workers_t *, group_queue_t *queues, job_t *, bool (*wanted)(const job_t *));

/* Pauses for one turn of a spinning loop. Returns false if the thread should sleep instead: it has found nothing for
 * too long, or has lost its core to a busy thread. */
bool workers_spin(workers_t *, spin_loop_t *, uint64_t now);

static inline bool spin_is_banned(spin_ban_t *ban, uint64_t now) {
  return now < atomic_load_explicit(&ban->until, memory_order_relaxed);
}

/* Whether some worker is awake and idle, so that a posted job would start at once. */
static inline bool workers_any_searching(workers_t *workers) {
  return atomic_load(&workers->poller->searching_workers) > 0;
}

/* The same, but it may have to be woken first. */
static inline bool workers_any_idle(workers_t *workers) {
  return atomic_load(&workers->sleeping) || workers_any_searching(workers);
}

/* A blocking call from inside a callback could wait for its own thread, so such a call must be recognized. This returns
 * the context on whose behalf the calling thread is in the user's code, or NULL. On a worker it is never NULL. */
static inline thread_context_t *workers_callback_context(workers_t *workers) {
  return uv_key_get(&workers->callback_key);
}

static inline bool workers_in_callback(workers_t *workers) { return workers_callback_context(workers) != NULL; }

/* These two go around the user's code, on a thread that may not be a worker. Pass the first's result to the second. */
static inline thread_context_t *workers_enter_callback(workers_t *workers, thread_context_t *thread) {
  thread_context_t *outer = workers_callback_context(workers);
  uv_key_set(&workers->callback_key, thread);
  return outer;
}

static inline void workers_leave_callback(workers_t *workers, thread_context_t *outer) {
  uv_key_set(&workers->callback_key, outer);
}

#endif
