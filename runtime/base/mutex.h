/* A mutex that debug builds can ask about: whether this thread holds it, and whether it is taken in the right order.
 * With NDEBUG, each function is just libuv's call. docs/runs.md lists the mutexes and their order. */
#ifndef KEDGE_BASE_MUTEX_H
#define KEDGE_BASE_MUTEX_H

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <uv.h>

typedef struct mutex {
  uv_mutex_t raw;
  /* The thread that holds the mutex, or 0. Only debug builds set it. Relaxed accesses are enough, since a thread only
   * compares it with its own identity, which no other thread stores. */
  _Atomic uintptr_t holder;
  const struct mutex *next_in_order;
} mutex_t;

static inline void mutex_init(mutex_t *mutex) {
  *mutex = (mutex_t){0};
  uv_mutex_init(&mutex->raw);
}

static inline void mutex_destroy(mutex_t *mutex) { uv_mutex_destroy(&mutex->raw); }

/* Puts `later` directly after `earlier` in the lock order. A thread that holds a mutex may take only those that come
 * later. No other thread may use `earlier`, or a mutex before it, during this call. */
static inline void mutex_order_after(mutex_t *later, mutex_t *earlier) {
  later->next_in_order = earlier->next_in_order;
  earlier->next_in_order = later;
}

#ifdef NDEBUG
static inline void mutex_set_held(mutex_t *mutex, bool held) {
  (void)mutex;
  (void)held;
}
#else
static inline void mutex_set_held(mutex_t *mutex, bool held) {
  atomic_store_explicit(&mutex->holder, held ? (uintptr_t)pthread_self() : 0, memory_order_relaxed);
}

/* Whether the calling thread holds the mutex. This and the next exist only for assertions. */
static inline bool mutex_is_held(const mutex_t *mutex) {
  return atomic_load_explicit(&((mutex_t *)mutex)->holder, memory_order_relaxed) == (uintptr_t)pthread_self();
}

/* Whether the calling thread holds neither `first` nor any mutex after it in the lock order. */
static inline bool mutex_none_held_from(const mutex_t *first) {
  for (const mutex_t *mutex = first; mutex; mutex = mutex->next_in_order)
    if (mutex_is_held(mutex)) return false;
  return true;
}
#endif

static inline void mutex_lock(mutex_t *mutex) {
  assert(mutex_none_held_from(mutex));
  uv_mutex_lock(&mutex->raw);
  mutex_set_held(mutex, true);
}

/* Returns whether it took the mutex. */
static inline bool mutex_try_lock(mutex_t *mutex) {
  assert(mutex_none_held_from(mutex));
  if (uv_mutex_trylock(&mutex->raw) != 0) return false;
  mutex_set_held(mutex, true);
  return true;
}

static inline void mutex_unlock(mutex_t *mutex) {
  assert(mutex_is_held(mutex));
  mutex_set_held(mutex, false);
  uv_mutex_unlock(&mutex->raw);
}

/* A thread that is cancelled in either wait has the mutex again when its cleanup handler runs. That handler must call
 * mutex_set_held before it unlocks. */
static inline void condition_wait(uv_cond_t *condition, mutex_t *mutex) {
  assert(mutex_is_held(mutex));
  mutex_set_held(mutex, false);
  uv_cond_wait(condition, &mutex->raw);
  mutex_set_held(mutex, true);
}

static inline void condition_wait_for(uv_cond_t *condition, mutex_t *mutex, uint64_t nanoseconds) {
  assert(mutex_is_held(mutex));
  mutex_set_held(mutex, false);
  uv_cond_timedwait(condition, &mutex->raw, nanoseconds);
  mutex_set_held(mutex, true);
}

#endif
