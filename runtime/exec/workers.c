/* While a job is queued and a worker sleeps, some worker is searching or has been woken to. One that stops searching
 * passes that duty on. So a job never waits behind a callback while a worker is free. */
#include "exec/workers.h"

#include "base/table.h"
#include "base/thread.h"

#include <sched.h>
#include <stdlib.h>

enum { IDLE_SPIN_NS = 50000, PAUSES_BETWEEN_SEARCHES = 64 };

typedef struct worker {
  _Alignas(CACHE_LINE) atomic_int queued;
  uv_mutex_t lock;
  job_queue queue;
  workers *pool;
  uv_thread_t thread;
} worker;

static void pause_core(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

/* The lock is held for nanoseconds, and to sleep on it would cost microseconds. */
static void lock_queue(worker *owner) {
  enum { TRIES = 64 };
  for (int i = 0; i < TRIES; i++, pause_core())
    if (uv_mutex_trylock(&owner->lock) == 0) return;
  uv_mutex_lock(&owner->lock);
}

static void unlock_queue(worker *owner) { uv_mutex_unlock(&owner->lock); }

static job *take_from(worker *owner) {
  if (!atomic_load(&owner->queued)) return NULL;
  lock_queue(owner);
  job *taken = queue_pop(&owner->queue);
  if (taken) atomic_fetch_sub(&owner->queued, 1);
  unlock_queue(owner);
  return taken;
}

static job *take(workers *pool, const actor *self) {
  job *taken = NULL;
  for (int i = 0; i < pool->count && !taken; i++) taken = take_from(&pool->all[(self->index + i) % pool->count]);
  return taken;
}

static bool any_queued(workers *pool) {
  for (int i = 0; i < pool->count; i++)
    if (atomic_load(&pool->all[i].queued)) return true;
  return false;
}

static void wake_a_searcher(workers *pool) {
  if (!atomic_load(&pool->sleeping) || atomic_load(&pool->watches->idle_workers)) return;
  uv_mutex_lock(&pool->lock);
  uv_cond_signal(&pool->wake);
  uv_mutex_unlock(&pool->lock);
}

static bool awaits_only_peers(workers *pool) {
  return atomic_load_explicit(&pool->rendezvous, memory_order_relaxed) && !watches_any(pool->watches);
}

static bool is_outrun(workers *pool) {
  return uv_hrtime() < atomic_load_explicit(&pool->outrun_until, memory_order_relaxed);
}

/* What is awaited of another process needs a core. But a yield to a busy thread loses a whole time slice, and after
 * that it is better to sleep for a while. */
static void yield_for_peers(workers *pool) {
  enum { SLOW_NS = 2000000, OUTRUN_NS = 100000000 };
  if (is_outrun(pool)) return;
  uint64_t before = uv_hrtime();
  sched_yield();
  if (uv_hrtime() - before > SLOW_NS)
    atomic_store_explicit(&pool->outrun_until, before + OUTRUN_NS, memory_order_relaxed);
}

void workers_relax(workers *pool) {
  if (awaits_only_peers(pool)) yield_for_peers(pool);
  else if (pool->crowded) sched_yield();
  /* With marks to poll, time counts. Without, a thief that is too quick only drags short jobs from core to core. */
  for (int i = watches_any(pool->watches) ? 1 : PAUSES_BETWEEN_SEARCHES; i; i--) pause_core();
}

uint64_t workers_patience(workers *pool, uint64_t spin_ns) {
  bool awaits = watches_any(pool->watches) || (awaits_only_peers(pool) && !is_outrun(pool));
  return awaits ? spin_ns : MIN(spin_ns, IDLE_SPIN_NS);
}

static job *search(workers *pool, actor *self) {
  job *found = NULL;
  atomic_fetch_add(&pool->watches->idle_workers, 1);
  watches_attend(pool->watches, self, true);
  for (uint64_t since = uv_hrtime(); !(found = take(pool, self)) && pool->spin_ns; workers_relax(pool)) {
    if (watches_poll(pool->watches, self)) since = uv_hrtime();
    if (self->kept || uv_hrtime() - since > workers_patience(pool, pool->spin_ns)) break;
  }
  watches_attend(pool->watches, self, false);
  atomic_fetch_sub(&pool->watches->idle_workers, 1);
  if ((found || self->kept) && any_queued(pool)) wake_a_searcher(pool);
  return found;
}

static void sleep_until_work(workers *pool) {
  uv_mutex_lock(&pool->lock);
  atomic_fetch_add(&pool->sleeping, 1);
  if (!any_queued(pool) && !atomic_load(&pool->stopping)) uv_cond_wait(&pool->wake, &pool->lock);
  atomic_fetch_sub(&pool->sleeping, 1);
  uv_mutex_unlock(&pool->lock);
}

static void serve(void *context) {
  worker *own = context;
  workers *pool = own->pool;
  actor self = {.kind = ACTOR_WORKER, .index = (int)(own - pool->all)};
  workers_enter_callback(pool);
  for (bool rested = false; self.kept || !atomic_load(&pool->stopping);) {
    job *next = self.kept;
    self.kept = NULL;
    if (!next && !rested) next = take_from(own);
    if (!next) next = search(pool, &self);
    rested = !next && !self.kept;
    if (next) next->run(next, &self);
    else if (rested) sleep_until_work(pool);
    actor_drain(&self);
  }
}

actor workers_guest(workers *pool, actor_kind kind) {
  return (actor){.kind = kind,
                 .index =
                     (int)(atomic_fetch_add_explicit(&pool->turn, 1, memory_order_relaxed) % (unsigned)pool->count)};
}

void workers_post(workers *pool, job *posted, void (*run)(job *, actor *), const actor *self) {
  uint64_t chance = pool->shuffle_seed ? hash_mix(pool->shuffle_seed, atomic_fetch_add(&pool->turn, 1)) : 0;
  worker *owner = &pool->all[((uint64_t)self->index + (chance >> 1)) % (uint64_t)pool->count];
  posted->run = run;
  lock_queue(owner);
  if (chance % 2 && owner->queue.first) {
    posted->next = owner->queue.first;
    owner->queue.first = posted;
  } else {
    queue_push(&owner->queue, posted);
  }
  atomic_fetch_add(&owner->queued, 1);
  unlock_queue(owner);
  wake_a_searcher(pool);
}

void workers_hand(workers *pool, job *handed, void (*run)(job *, actor *), actor *self) {
  if (self->kind != ACTOR_WORKER || self->kept || pool->shuffle_seed) {
    workers_post(pool, handed, run, self);
    return;
  }
  handed->run = run;
  self->kept = handed;
}

void workers_let_go(workers *pool, actor *self) {
  if (self->kept) workers_post(pool, self->kept, self->kept->run, self);
  self->kept = NULL;
}

job_queue workers_reclaim(workers *pool, bool (*wanted)(const job *)) {
  job_queue taken = {0};
  for (worker *owner = pool->all; owner < pool->all + pool->count; owner++) {
    lock_queue(owner);
    atomic_fetch_sub(&owner->queued, queue_take_if(&owner->queue, wanted, &taken));
    unlock_queue(owner);
  }
  return taken;
}

bool workers_has_queued(workers *pool, const job *sought) {
  bool found = false;
  for (worker *owner = pool->all; owner < pool->all + pool->count && !found; owner++) {
    lock_queue(owner);
    for (const job *each = owner->queue.first; each && !found; each = each->next) found = each == sought;
    unlock_queue(owner);
  }
  return found;
}

void workers_init(workers *pool) {
  uv_mutex_init(&pool->lock);
  uv_cond_init(&pool->wake);
}

kedge_status workers_start(workers *pool, int count, kedge_error *error) {
  pool->has_key = uv_key_create(&pool->in_callback) == 0;
  if (!pool->has_key)
    return error_set(error, KEDGE_ERROR_LIMIT, "the process has no thread-local key left: close some runtimes");
  pool->all = aligned_alloc(CACHE_LINE, (size_t)count * sizeof(worker));
  if (!pool->all) return error_no_memory(error);
  pool->count = count;
  pool->crowded = (unsigned)count >= uv_available_parallelism();
  for (int i = 0; i < count; i++) {
    pool->all[i] = (worker){.pool = pool};
    uv_mutex_init(&pool->all[i].lock);
  }
  for (; pool->started < count; pool->started++) {
    int code = thread_start(&pool->all[pool->started].thread, serve, &pool->all[pool->started]);
    if (code)
      return error_set(error, KEDGE_ERROR_NO_MEMORY, "cannot start worker %d of %d: %s", pool->started + 1, count,
                       uv_strerror(code));
  }
  return KEDGE_OK;
}

void workers_stop(workers *pool) {
  uv_mutex_lock(&pool->lock);
  atomic_store(&pool->stopping, true);
  uv_cond_broadcast(&pool->wake);
  uv_mutex_unlock(&pool->lock);
  for (int i = 0; i < pool->started; i++) uv_thread_join(&pool->all[i].thread);
}

void workers_destroy(workers *pool) {
  for (int i = 0; i < pool->count; i++) uv_mutex_destroy(&pool->all[i].lock);
  free(pool->all);
  if (pool->has_key) uv_key_delete(&pool->in_callback);
  uv_cond_destroy(&pool->wake);
  uv_mutex_destroy(&pool->lock);
}
