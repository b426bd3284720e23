/* Events that the host waits for. Whoever is idle polls them, and the progress thread does when no one is. */
#ifndef KEDGE_THREADS_POLLER_H
#define KEDGE_THREADS_POLLER_H

#include "threads/job.h"

#include "base/mutex.h"

/* Its job runs, on whoever polled, once the event is reached or never will be. */
typedef struct {
  job_t job;
  void *event;
  bool failed; /* the event could not be polled, so the work before it may not have ended */
} watch_t;

typedef struct {
  kedge_status (*poll)(void *context, void *event, kedge_error *);
  void (*on_fault)(void *context, const kedge_error *,
                   thread_context_t *); /* comes before the job of a watch that failed */
  void *context;

  struct watch_list *lists;
  int list_count;
  _Alignas(CACHE_LINE) atomic_int count;
  atomic_bool added, parked;
  /* Those that poll in a loop. While there are any, the progress thread leaves the events to them. */
  _Alignas(CACHE_LINE) atomic_int idle_workers;
  atomic_int idle_callers;

  uv_thread_t thread;
  mutex_t lock;
  uv_cond_t wake;
  bool started, stopping, poked;
} poller_t;

void poller_init(poller_t *);
kedge_status poller_start(poller_t *, int list_count, kedge_error *); /* once `backend` and `on_fault` are set */
void poller_stop(poller_t *);
void poller_destroy(poller_t *);

void poller_add(poller_t *, watch_t *, void *, job_function_t *run, const thread_context_t *);
void poller_wake(void *watches_context); /* an event has been reached */

/* An idle worker's list is left to it, so that a chain of callbacks and kernels stays on one core. */
void poller_reserve_list(poller_t *, const thread_context_t *, bool attends);

/* Polls a few events, and runs the job of the first that is reached. Returns whether there was one. */
bool poller_poll(poller_t *, thread_context_t *);
/* Polls the recent events of every list, and the next part of any backlog. Returns whether one was reached. */
bool poller_sweep(poller_t *, thread_context_t *);

static inline bool poller_has_watches(poller_t *all) { return atomic_load(&all->count) > 0; }

#endif
