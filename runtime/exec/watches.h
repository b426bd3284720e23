/* Events that the host waits for. Whoever is idle polls them, and the progress thread does when no one is. */
#ifndef KEDGE_EXEC_WATCHES_H
#define KEDGE_EXEC_WATCHES_H

#include "backend/backend.h"
#include "exec/jobs.h"

#include <uv.h>

/* Its job runs, on whoever polled, once the event is reached or never will be. */
typedef struct {
  job_t job;
  backend_event_t *event;
  bool failed; /* the event could not be polled, so the work before it may not have ended */
} watch_t;

typedef struct {
  backend_t *backend;
  void (*on_fault)(void *context, const kedge_error *, actor_t *); /* comes before the job of a watch that failed */
  void *context;

  struct watch_list *lists;
  int list_count;
  _Alignas(CACHE_LINE) atomic_int count;
  atomic_bool added, parked;
  /* Those that poll in a loop. While there are any, the progress thread leaves the events to them. */
  _Alignas(CACHE_LINE) atomic_int idle_workers;
  atomic_int idle_callers;

  uv_thread_t thread;
  uv_mutex_t lock;
  uv_cond_t wake;
  bool started, stopping, poked;
} watches_t;

void watches_init(watches_t *);
kedge_status watches_start(watches_t *, int list_count, kedge_error *); /* once `backend` and `on_fault` are set */
void watches_stop(watches_t *);
void watches_destroy(watches_t *);

void watches_add(watches_t *, watch_t *, backend_event_t *, void (*run)(job_t *, actor_t *), const actor_t *);
void watches_poke(void *watches_context); /* an event has been reached */

/* An idle worker's list is left to it, so that a chain of callbacks and kernels stays on one core. */
void watches_attend(watches_t *, const actor_t *, bool attends);

/* Polls a few events, and runs the job of the first that is reached. Returns whether there was one. */
bool watches_poll(watches_t *, actor_t *);
/* Polls the recent events of every list, and the next part of any backlog. Returns whether one was reached. */
bool watches_sweep(watches_t *, actor_t *);

static inline bool watches_any(watches_t *all) { return atomic_load(&all->count) > 0; }

#endif
