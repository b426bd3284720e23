/* While a job is queued and a worker sleeps, some worker is searching or has been woken to. One that stops searching
 * passes that duty on. So a job never waits behind a callback while a worker is free.
 *
 * A busy worker prefers the job that it kept, then its own queue, since their data is in its cache. But both can stay
 * full for ever, and another queue's worker may be in a long callback. So every few jobs it serves the next queue in
 * rotation instead. */
#include "threads/workers.h"

#include "base/hash_table.h"
#include "base/thread.h"

#include <sched.h>
#include <stdlib.h>

enum { IDLE_SPIN_NS = 50000, SPIN_BETWEEN_YIELDS_NS = 20000, PAUSES_BETWEEN_SEARCHES = 64 };

/* A larger number lets ready work wait longer. A smaller one moves more jobs from core to core. */
enum { JOBS_BETWEEN_ROTATIONS = 4 };

typedef struct worker {
  _Alignas(CACHE_LINE) atomic_int queued;
  mutex_t lock;
  fair_queue_t queue;
  /* Other workers do not use the rest. */
  _Alignas(CACHE_LINE) workers_t *pool;
  uv_thread_t thread;
  spin_ban_t ban;
  int jobs_since_rotation;
  int rotation; /* the queue that it last served in rotation */
} worker_t;

static void pause_core(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

/* The lock is held for nanoseconds, and to sleep on it would cost microseconds. */
static void lock_queue(worker_t *owner) {
  enum { TRIES = 64 };
  for (int i = 0; i < TRIES; i++, pause_core())
    if (mutex_try_lock(&owner->lock)) return;
  mutex_lock(&owner->lock);
}

static void unlock_queue(worker_t *owner) { mutex_unlock(&owner->lock); }

static job_t *take_from(worker_t *owner) {
  if (!atomic_load(&owner->queued)) return NULL;
  lock_queue(owner);
  job_t *taken = fair_queue_pop(&owner->queue);
  if (taken) atomic_fetch_sub(&owner->queued, 1);
  unlock_queue(owner);
  return taken;
}

static job_t *take(workers_t *pool, const thread_context_t *thread) {
  job_t *taken = NULL;
  for (int i = 0; i < pool->count && !taken; i++) taken = take_from(&pool->all[(thread->index + i) % pool->count]);
  return taken;
}

static bool any_queued(workers_t *pool) {
  for (int i = 0; i < pool->count; i++)
    if (atomic_load(&pool->all[i].queued)) return true;
  return false;
}

static void wake_a_searcher(workers_t *pool) {
  if (!atomic_load(&pool->sleeping) || atomic_load(&pool->poller->idle_workers)) return;
  /* Once the lock has been free, a worker that is counted as sleeping does wait. It is signalled without the lock,
   * since it would wake only to block on that. */
  mutex_lock(&pool->lock);
  mutex_unlock(&pool->lock);
  uv_cond_signal(&pool->wake);
}

/* A yield lets the thread that is awaited have the core. But if a thread that never sleeps takes it instead, a whole
 * time slice is lost, whereas a sleeper would be woken at once. One such loss may be chance. After another soon after,
 * the thread does not spin for much longer than it lost. Returns false after any loss. */
static bool yield_core(spin_ban_t *ban) {
  enum { SLOW_YIELD_NS = 500000, SOON_NS = 20000000, BAN_PER_LOSS = 64, LONGEST_BAN_NS = 250000000 };
  uint64_t before = uv_hrtime();
  sched_yield();
  uint64_t after = uv_hrtime(), lost = after - before;
  if (lost < SLOW_YIELD_NS) return true;
  bool repeated = before < atomic_load_explicit(&ban->until, memory_order_relaxed) + SOON_NS;
  uint64_t length = repeated ? MIN(BAN_PER_LOSS * lost, LONGEST_BAN_NS) : 0;
  atomic_store_explicit(&ban->until, after + length, memory_order_relaxed);
  return false;
}

bool workers_spin(workers_t *pool, spin_loop_t *loop, uint64_t now) {
  bool awaits_marks = poller_has_watches(pool->poller);
  bool awaits_peers = !awaits_marks && atomic_load_explicit(&pool->rendezvous, memory_order_relaxed);
  uint64_t patience = awaits_marks || awaits_peers ? loop->spin_ns : MIN(loop->spin_ns, IDLE_SPIN_NS);
  if (now - loop->found_at > patience) return false;

  /* What is awaited of another process needs a core too. Even with cores to spare the host's threads may have taken
   * them, so a longer wait yields now and then. */
  if (pool->crowded || awaits_peers || now - MAX(loop->found_at, loop->yielded_at) > SPIN_BETWEEN_YIELDS_NS) {
    loop->yielded_at = now;
    if (!yield_core(loop->ban)) return false;
  }
  /* With marks to poll, time counts. Without, a thief that is too quick only drags short jobs from core to core. */
  for (int i = awaits_marks ? 1 : PAUSES_BETWEEN_SEARCHES; i; i--) pause_core();
  return true;
}

/* Looks for a job in all queues, and polls marks meanwhile. A mark may give the worker a kept job instead. */
static job_t *search(worker_t *worker, thread_context_t *thread) {
  workers_t *pool = worker->pool;
  job_t *found = NULL;
  atomic_fetch_add(&pool->poller->idle_workers, 1);
  poller_reserve_list(pool->poller, thread, true);
  uint64_t began = uv_hrtime();
  spin_loop_t loop = {&worker->ban, pool->spin_ns, began, began};
  bool spins = pool->spin_ns && !spin_is_banned(&worker->ban, began);
  while (!(found = take(pool, thread)) && spins) {
    bool polled_one = poller_poll(pool->poller, thread);
    if (thread->next_job) break;
    uint64_t now = uv_hrtime();
    if (polled_one) loop.found_at = now;
    spins = workers_spin(pool, &loop, now);
  }
  poller_reserve_list(pool->poller, thread, false);
  atomic_fetch_sub(&pool->poller->idle_workers, 1);
  if ((found || thread->next_job) && any_queued(pool)) wake_a_searcher(pool);
  return found;
}

static job_t *take_in_rotation(worker_t *worker) {
  workers_t *pool = worker->pool;
  job_t *taken = NULL;
  for (int i = 0; i < pool->count && !taken; i++) {
    worker->rotation = worker->rotation + 1 < pool->count ? worker->rotation + 1 : 0;
    taken = take_from(&pool->all[worker->rotation]);
  }
  return taken;
}

/* The job that a worker runs next without searching, or NULL. */
static job_t *choose_job(worker_t *worker, thread_context_t *thread) {
  if (++worker->jobs_since_rotation == JOBS_BETWEEN_ROTATIONS) {
    worker->jobs_since_rotation = 0;
    job_t *waiting = take_in_rotation(worker);
    if (waiting) {
      workers_post_next_job(worker->pool, thread);
      return waiting;
    }
  }
  job_t *next_job = thread->next_job;
  thread->next_job = NULL;
  return next_job ? next_job : take_from(worker);
}

static void sleep_until_work(workers_t *pool) {
  mutex_lock(&pool->lock);
  atomic_fetch_add(&pool->sleeping, 1);
  if (!any_queued(pool) && !atomic_load(&pool->stopping)) condition_wait(&pool->wake, &pool->lock);
  atomic_fetch_sub(&pool->sleeping, 1);
  mutex_unlock(&pool->lock);
}

static void serve(void *context) {
  worker_t *worker = context;
  workers_t *pool = worker->pool;
  thread_context_t thread = {.role = THREAD_WORKER, .index = (int)(worker - pool->all)};
  workers_enter_callback(pool, &thread);
  for (bool rested = false; thread.next_job || !atomic_load(&pool->stopping);) {
    job_t *next = rested ? NULL : choose_job(worker, &thread); /* one that was woken has the duty to search */
    if (!next) next = search(worker, &thread);
    rested = !next && !thread.next_job;
    if (next) next->run(next, &thread);
    else if (rested) sleep_until_work(pool);
    thread_run_deferred(&thread);
  }
}

thread_context_t workers_new_context(workers_t *pool, thread_role_t kind) {
  return (thread_context_t){
      .role = kind,
      .index = (int)(atomic_fetch_add_explicit(&pool->turn, 1, memory_order_relaxed) % (unsigned)pool->count)};
}

void workers_post(workers_t *pool, group_queue_t *queues, job_t *posted, job_function_t *run,
                  const thread_context_t *thread) {
  uint64_t chance = pool->shuffle_seed ? hash_mix(pool->shuffle_seed, atomic_fetch_add(&pool->turn, 1)) : 0;
  uint64_t index = ((uint64_t)thread->index + (chance >> 1)) % (uint64_t)pool->count;
  worker_t *owner = &pool->all[index];
  posted->run = run;
  lock_queue(owner);
  fair_queue_push(&owner->queue, &queues[index], posted, chance % 2);
  atomic_fetch_add(&owner->queued, 1);
  unlock_queue(owner);
  wake_a_searcher(pool);
}

void workers_keep_or_post(workers_t *pool, group_queue_t *queues, job_t *handed, job_function_t *run,
                          thread_context_t *thread) {
  if (thread->role != THREAD_WORKER || thread->next_job || pool->shuffle_seed) {
    workers_post(pool, queues, handed, run, thread);
    return;
  }
  handed->run = run;
  thread->next_job = handed;
  thread->next_job_queues = queues;
}

void workers_post_next_job(workers_t *pool, thread_context_t *thread) {
  if (thread->next_job) workers_post(pool, thread->next_job_queues, thread->next_job, thread->next_job->run, thread);
  thread->next_job = NULL;
}

bool workers_take_back(workers_t *pool, group_queue_t *queues, job_t *sought, bool (*wanted)(const job_t *)) {
  group_queue_t *holder = job_queued_in(sought);
  if (!holder) return false;
  worker_t *owner = &pool->all[holder - queues];
  lock_queue(owner);
  bool taken = job_queued_in(sought) == holder && wanted(sought);
  if (taken) {
    fair_queue_remove(&owner->queue, sought);
    atomic_fetch_sub(&owner->queued, 1);
  }
  unlock_queue(owner);
  return taken;
}

void workers_init(workers_t *pool) {
  mutex_init(&pool->lock);
  uv_cond_init(&pool->wake);
}

kedge_status workers_start(workers_t *pool, int count, kedge_error *error) {
  pool->has_key = uv_key_create(&pool->in_callback) == 0;
  if (!pool->has_key)
    return error_set(error, KEDGE_ERROR_LIMIT, "the process has no thread-local key left: close some runtimes");
  pool->all = aligned_alloc(CACHE_LINE, (size_t)count * sizeof(worker_t));
  if (!pool->all) return error_no_memory(error);
  pool->count = count;
  pool->crowded = (unsigned)count >= uv_available_parallelism();
  for (int i = 0; i < count; i++) {
    pool->all[i] = (worker_t){.pool = pool, .rotation = i};
    TAILQ_INIT(&pool->all[i].queue);
    mutex_init(&pool->all[i].lock);
  }
  for (; pool->started < count; pool->started++) {
    int code = thread_start(&pool->all[pool->started].thread, serve, &pool->all[pool->started]);
    if (code)
      return error_set(error, KEDGE_ERROR_NO_MEMORY, "cannot start worker %d of %d: %s", pool->started + 1, count,
                       uv_strerror(code));
  }
  return KEDGE_OK;
}

void workers_stop(workers_t *pool) {
  mutex_lock(&pool->lock);
  atomic_store(&pool->stopping, true);
  uv_cond_broadcast(&pool->wake);
  mutex_unlock(&pool->lock);
  for (int i = 0; i < pool->started; i++) uv_thread_join(&pool->all[i].thread);
}

void workers_destroy(workers_t *pool) {
  for (int i = 0; i < pool->count; i++) mutex_destroy(&pool->all[i].lock);
  free(pool->all);
  if (pool->has_key) uv_key_delete(&pool->in_callback);
  uv_cond_destroy(&pool->wake);
  mutex_destroy(&pool->lock);
}
