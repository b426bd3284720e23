#include "live/threads.h"

#include "base/thread.h"
#include "live/cache.h"
#include "live/chunks.h"

/* The timer -------------------------------------------------------------------------------------------------------- */

typedef struct {
  uint64_t members_added, open_chunk; /* at the last look, and at the last one under the lock */
  bool has_paused;                    /* No member was added between the last two looks. */
  unsigned idle_looks;                /* in a row, with no member added and no open chunk */
} sighting_t;

/* Returns once the caller has paused, or after OLDEST_CHUNK_LOOKS. */
static void watch_without_lock(live_t *live, sighting_t *seen) {
  seen->has_paused = false;
  for (int look = 0; look < OLDEST_CHUNK_LOOKS && !seen->has_paused; look++) {
    nanosleep(&(struct timespec){.tv_nsec = IDLE_NS}, NULL);
    const uint64_t members_added = atomic_load_explicit(&live->members_added, memory_order_relaxed);
    seen->has_paused = members_added == seen->members_added;
    if (!seen->has_paused) seen->idle_looks = 0;
    seen->members_added = members_added;
  }
}

/* While `max_pending` holds the caller back, a cut would fall at a chance place, and the device has work anyway. */
static bool is_due(live_t *live, sighting_t *seen) {
  const chunk_t *open = live->trap.error.status ? NULL : live->open;
  const bool is_old = open && open->name == seen->open_chunk;
  seen->open_chunk = open ? open->name : 0;
  seen->idle_looks = open ? 0 : seen->idle_looks + 1;
  if (!open) return false;
  if (TAILQ_EMPTY(&live->running) && is_old) return true;
  const bool is_still_paused = seen->has_paused && seen->members_added == atomic_load(&live->members_added);
  return is_still_paused && (!live->is_held_back || TAILQ_EMPTY(&live->running));
}

static void run_timer(void *context) {
  live_t *live = context;
  sighting_t seen = {0};
  live_lock(live, NULL);
  while (!live->is_stopping) {
    live->timer_sleeps = seen.idle_looks >= LOOKS_BEFORE_SLEEP;
    if (live->timer_sleeps) condition_wait(&live->wake_timer, &live->live_lock);
    live_unlock(live);
    watch_without_lock(live, &seen);
    live_lock(live, NULL);
    if (!is_due(live, &seen)) continue;
    live_call_and_unlock(live, chunks_flush, NULL, NULL);
    live_lock(live, NULL);
  }
  live_unlock(live);
}

void threads_wake_timer(live_t *live) {
  if (live->timer_sleeps) uv_cond_broadcast(&live->wake_timer);
  live->timer_sleeps = false;
}

/* The preparer ----------------------------------------------------------------------------------------------------- */

/* A plan that cannot be prepared still works, so an error is of no interest. */
static void run_preparer(void *context) {
  live_t *live = context;
  live_lock(live, NULL);
  while (!live->is_stopping) {
    cached_plan_t *cached = TAILQ_FIRST(&live->to_prepare);
    if (!cached) {
      condition_wait(&live->wake_preparer, &live->live_lock);
      continue;
    }
    TAILQ_REMOVE(&live->to_prepare, cached, link);
    live_unlock(live);
    (void)kedge_plan_prepare(cached->plan, NULL);
    live_call(live, cache_end_preparing, cached, NULL);
    live_lock(live, NULL);
  }
  live_unlock(live);
}

bool threads_start_preparer(live_t *live) {
  if (live->is_stopping) return false;
  if (!live->has_preparer) live->has_preparer = thread_start(&live->preparer, run_preparer, live) == 0;
  uv_cond_broadcast(&live->wake_preparer);
  return live->has_preparer;
}

/* Both ------------------------------------------------------------------------------------------------------------- */

kedge_status threads_start(live_t *live, kedge_error *error) {
  int code = thread_start(&live->timer, run_timer, live);
  live->has_timer = code == 0;
  return code ? error_set(error, KEDGE_ERROR_NO_MEMORY, "the live graph's thread could not be started: %s",
                          uv_strerror(code))
              : KEDGE_OK;
}

void threads_stop(live_t *live) {
  live_lock(live, NULL);
  const bool was_stopping = live->is_stopping;
  live->is_stopping = true;
  uv_cond_broadcast(&live->wake_timer);
  uv_cond_broadcast(&live->wake_preparer);
  live_unlock(live);
  if (was_stopping) return;
  if (live->has_timer) uv_thread_join(&live->timer);
  if (live->has_preparer) uv_thread_join(&live->preparer);
}
