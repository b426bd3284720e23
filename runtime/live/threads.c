#include "live/threads.h"

#include "base/thread.h"
#include "live/cache.h"
#include "live/chunks.h"

/* The timer -------------------------------------------------------------------------------------------------------- */

typedef struct {
  uint64_t name; /* of the open chunk */
  uint32_t members;
  unsigned looks; /* since that name was first seen */
} sighting_t;

/* While `max_pending` holds the caller back, a cut would fall at a chance place, and the device has work anyway. */
static bool is_due(const live_t *live, sighting_t *last) {
  const chunk_t *open = live->trap.error.status ? NULL : live->open;
  const sighting_t before = *last;
  *last = open ? (sighting_t){open->name, open->members.count} : (sighting_t){0};
  last->looks = last->name == before.name ? before.looks + 1 : 0;
  if (!open || !last->looks) return false;
  if (TAILQ_EMPTY(&live->running) && last->looks >= OLDEST_CHUNK_LOOKS) return true;
  return last->members == before.members && (!live->is_held_back || TAILQ_EMPTY(&live->running));
}

static void run_timer(void *context) {
  live_t *live = context;
  sighting_t last = {0};
  uint64_t chunks_made = 0;
  live_lock(live, NULL);
  while (!live->is_stopping) {
    live->timer_sleeps = !last.name && last.looks >= LOOKS_BEFORE_SLEEP;
    if (live->timer_sleeps) condition_wait(&live->wake_timer, &live->live_lock);
    else condition_wait_for(&live->wake_timer, &live->live_lock, IDLE_NS);
    if (is_due(live, &last)) {
      live_call_and_unlock(live, chunks_flush, NULL, NULL);
      live_lock(live, NULL);
    }
    if (!last.name && chunks_made != live->chunks_made) last.looks = 0;
    chunks_made = live->chunks_made;
  }
  live_unlock(live);
}

void threads_wake_timer(live_t *live) {
  if (live->timer_sleeps) uv_cond_signal(&live->wake_timer);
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
  uv_cond_signal(&live->wake_preparer);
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
  uv_cond_signal(&live->wake_timer);
  uv_cond_signal(&live->wake_preparer);
  live_unlock(live);
  if (was_stopping) return;
  if (live->has_timer) uv_thread_join(&live->timer);
  if (live->has_preparer) uv_thread_join(&live->preparer);
}
