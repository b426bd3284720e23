/* Jobs, and the threads that carry them out. */
#ifndef KEDGE_THREADS_JOB_H
#define KEDGE_THREADS_JOB_H

#include "base/arena.h"

#include <stdatomic.h>

enum { CACHE_LINE = 64 };

typedef struct thread_context thread_context_t;
struct job;
typedef void job_function_t(struct job *, thread_context_t *);

/* Lives inside what it works on, so that nothing is allocated to queue it. */
typedef struct job {
  struct job *next;
  void (*run)(struct job *, thread_context_t *);
  /* These two are set while it is in a fair queue, so that it can be found and removed without a search. */
  struct job *previous;
  _Atomic(struct group_queue *) queued_in;
} job_t;

typedef struct {
  job_t *first, *last;
} job_queue_t;

static inline void queue_push(job_queue_t *queue, job_t *added) {
  added->next = NULL;
  *(queue->first ? &queue->last->next : &queue->first) = added;
  queue->last = added;
}

static inline job_t *queue_pop(job_queue_t *queue) {
  job_t *first = queue->first;
  if (first) queue->first = first->next;
  return first;
}

typedef enum {
  THREAD_WORKER,    /* between jobs: may do anything */
  THREAD_SUBMITTER, /* may call enqueue nodes, but takes no worker's job */
  THREAD_POLLER,    /* the progress thread, or a caller that waits or cancels: calls none of the user's code */
} thread_role_t;

/* A thread while it makes progress. One job leads to others, which wait in `soon` so that nothing recurses. */
struct thread_context {
  thread_role_t role;
  int index; /* the queue and the watch list that it prefers */
  job_queue_t deferred;
  job_t *next_job;                     /* a worker's next callback, which it need not queue */
  struct group_queue *next_job_queues; /* the queues of that callback's plan, in case it must be queued after all */
  const void *calling;                 /* whose callback it is in, or NULL */
  unsigned marks_found;                /* by its polling */
  uint64_t free_since;                 /* when it last ended host work while some run was traced */
};

static inline void job_defer(thread_context_t *thread, job_t *later, job_function_t *run) {
  later->run = run;
  queue_push(&thread->deferred, later);
}

static inline void thread_run_deferred(thread_context_t *thread) {
  for (job_t *next; (next = queue_pop(&thread->deferred));) next->run(next, thread);
}

#endif
