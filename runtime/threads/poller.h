/* The poller has the events that the host waits for. A device cannot call back cheaply, so some thread must keep
 * asking. Idle workers and waiting callers do so while they spin, and the progress thread does when there are none.
 *
 * tests/threads/parking.pml models how the progress thread parks. Change the two together. */
#ifndef KEDGE_THREADS_POLLER_H
#define KEDGE_THREADS_POLLER_H

#include "base/mutex.h"
#include "threads/job.h"

/* An event that is being polled, and the job that follows it. */
typedef struct {
  job_t job;
  void *event;
  bool failed; /* the event could not be polled, so the work before it may not have ended */
} watch_t;

/* Where events come from. Any thread may call these functions, and holds no lock when it does. */
typedef struct {
  /* Returns KEDGE_OK if the event is reached, KEDGE_ERROR_TIMEOUT if it is not yet, and otherwise a failure. */
  kedge_status (*poll)(void *context, void *event, kedge_error *);
  /* Is told of a failed poll, before that watch's job runs. */
  void (*on_fault)(void *context, const kedge_error *, thread_context_t *);
  void *context;
} event_source_t;

typedef struct {
  event_source_t source;
  struct watch_list *lists; /* one for each worker */
  int list_count;

  /* poller_add raises `watch_count` and then reads `parked`. The progress thread sets `parked` and then reads
   * `watch_count`. All four accesses are sequentially consistent, so at least one thread sees what the other wrote. */
  _Alignas(CACHE_LINE) atomic_int watch_count;
  atomic_bool parked;
  /* Set by each poller_add, and cleared by the progress thread, which does not park if it finds this set. It only keeps
   * a busy pipeline from paying for wake-ups. */
  atomic_bool recently_added;

  /* The threads that poll in a loop. Each counts itself in and out. While there are any, the progress thread leaves the
   * events to them, but does not park, so they may stop without telling it. `searching_workers` is also part of the
   * workers' wake-up protocol. */
  _Alignas(CACHE_LINE) atomic_int searching_workers;
  atomic_int spinning_callers;

  uv_thread_t thread;
  bool started;
  mutex_t lock; /* guards the rest */
  uv_cond_t wake;
  bool stopping;
  bool woken; /* poller_wake was called since the progress thread's last sleep, so it skips the next */
} poller_t;

void poller_init(poller_t *, event_source_t);
/* Starts the progress thread. Call poller_stop and poller_destroy even if this fails. */
kedge_status poller_start(poller_t *, int list_count, kedge_error *);
void poller_stop(poller_t *);
void poller_destroy(poller_t *);

/* Runs the watch's job once the event is reached, or its poll has failed. The job runs on the thread that polled, which
 * may have any role. */
void poller_add(poller_t *, watch_t *, void *event, job_function_t *, const thread_context_t *);
/* Says that some event has been reached, so that the progress thread need not sleep out its back-off. The argument is
 * the poller. */
void poller_wake(void *poller);

/* While a worker has reserved its list, poller_poll on other threads leaves that list alone. So a chain of callbacks
 * and kernels stays on one core. */
void poller_reserve_list(poller_t *, const thread_context_t *, bool reserved);

/* Polls a few events, and runs the job of the first that is reached. Returns whether there was one. */
bool poller_poll(poller_t *, thread_context_t *);
/* Polls the recent events of every list, and the next part of any backlog. Returns whether any was reached. */
bool poller_sweep(poller_t *, thread_context_t *);

static inline bool poller_has_watches(poller_t *poller) { return atomic_load(&poller->watch_count) > 0; }

#endif
