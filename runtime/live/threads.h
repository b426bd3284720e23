/* A live graph has two threads. The *timer* cuts the open chunk when no more nodes come. The *preparer* prepares the
 * plans of chunks that repeat, which can take a second, and so must hold up neither the caller, the timer nor a worker.
 */
#ifndef KEDGE_LIVE_THREADS_H
#define KEDGE_LIVE_THREADS_H

#include "live/live.h"

/* These two are called without the lock. */
kedge_status threads_start(live_t *, kedge_error *);
void threads_stop(live_t *);

static inline void threads_note_member(live_t *live) {
  const uint64_t count = atomic_load_explicit(&live->members_added, memory_order_relaxed);
  atomic_store_explicit(&live->members_added, count + 1, memory_order_relaxed);
}
void threads_wake_timer(live_t *);
/* Starts the preparer, or wakes it. Returns false if it cannot be had, and plans then stay as they are. */
bool threads_start_preparer(live_t *);

#endif
