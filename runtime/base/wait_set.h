/* A place where idle threads sleep, and from which one can be woken at a time.
 *
 * It replaces pthread_cond_signal, which the library never calls. In some versions of glibc, such as Debian 12's, that
 * can lose a wake-up if several threads wait (glibc's bug 25847). A broadcast is safe, but wakes them all. */
#ifndef KEDGE_BASE_WAIT_SET_H
#define KEDGE_BASE_WAIT_SET_H

#include "base/mutex.h"

typedef struct {
  atomic_int waiting; /* the threads for which no wake-up has been posted yet */
  uv_sem_t wake_ups;
} wait_set_t;

static inline void wait_set_init(wait_set_t *set) {
  atomic_init(&set->waiting, 0);
  uv_sem_init(&set->wake_ups, 0);
}

static inline void wait_set_destroy(wait_set_t *set) { uv_sem_destroy(&set->wake_ups); }

/* Releases the mutex while it waits. A thread that comes later may take the wake-up of an earlier one, which then goes
 * on waiting in its place. */
static inline void wait_set_wait(wait_set_t *set, mutex_t *mutex) {
  atomic_fetch_add(&set->waiting, 1);
  mutex_unlock(mutex);
  uv_sem_wait(&set->wake_ups);
  mutex_lock(mutex);
}

/* Returns false if no thread was waiting. The caller need not hold the mutex. */
static inline bool wait_set_wake_one(wait_set_t *set) {
  int waiting = atomic_load(&set->waiting);
  do {
    if (!waiting) return false;
  } while (!atomic_compare_exchange_weak(&set->waiting, &waiting, waiting - 1));
  uv_sem_post(&set->wake_ups);
  return true;
}

/* Wakes all the threads. None may begin to wait after this, since it could take another's wake-up. */
static inline void wait_set_dismiss(wait_set_t *set) {
  while (wait_set_wake_one(set)) continue;
}

#endif
