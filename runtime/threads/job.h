/* A job is a function to call on some thread. docs/runs.md says which way of scheduling a job is right when. */
#ifndef KEDGE_THREADS_JOB_H
#define KEDGE_THREADS_JOB_H

#include "base/arena.h"

#include <stdatomic.h>

enum { CACHE_LINE = 64 };

typedef struct job job_t;
typedef struct group_queue group_queue_t;
typedef struct thread_context thread_context_t;

typedef void job_function_t(job_t *, thread_context_t *);

/* A job lies inside the object that it works on, so nothing is allocated to queue it. It is in at most one queue at a
 * time, and its function may queue it again or free it. */
struct job {
  job_t *next;
  job_function_t *run;

  /* These two are set while the job is in a fair queue, so that it can be found and removed without a search.
   * `queued_in` is written under that queue's lock. A value that is read without the lock only says which lock to take,
   * and must be read again under it. */
  job_t *previous;
  _Atomic(group_queue_t *) queued_in;
};

/* A first-in, first-out queue for one thread at a time. All zero is empty. */
typedef struct {
  job_t *first, *last;
} job_queue_t;

static inline void job_queue_push(job_queue_t *queue, job_t *job) {
  job->next = NULL;
  if (queue->first) queue->last->next = job;
  else queue->first = job;
  queue->last = job;
}

/* Returns NULL if the queue is empty. */
static inline job_t *job_queue_pop(job_queue_t *queue) {
  job_t *first = queue->first;
  if (first) queue->first = first->next;
  return first;
}

/* Which of the user's code a thread may call at the moment. */
typedef enum {
  THREAD_WORKER,    /* a worker, which may call any */
  THREAD_SUBMITTER, /* a thread that submits or delivers mail: it may call enqueue nodes, but takes no worker's job */
  THREAD_POLLER,    /* the progress thread, or a caller that waits or cancels: it calls none */
} thread_role_t;

/* What a thread carries while it runs jobs. It lies on that thread's stack, and no other thread uses it. */
struct thread_context {
  thread_role_t role;
  int index;                      /* of the worker's queue and the poller's list that this thread prefers */
  job_queue_t deferred;           /* see job_defer */
  job_t *next_job;                /* see workers_keep_or_post */
  group_queue_t *next_job_queues; /* where `next_job` goes if it must be posted after all */
  const void *calling;            /* the task whose callback the thread is in, or NULL; only the executor reads it */
  const void *waits_for;          /* the live graph whose chunks a waiting caller may end, or NULL; likewise */
  unsigned events_found;          /* how many reached events its polls have found */
  uint64_t free_since;            /* for traces: when it last ended host work */
};

/* Makes this same thread run the job, once its present job has returned and it holds no lock. One job often leads to
 * another, and deferring keeps such a chain from recursing. */
static inline void job_defer(thread_context_t *thread, job_t *job, job_function_t *run) {
  job->run = run;
  job_queue_push(&thread->deferred, job);
}

/* Runs the deferred jobs, and those that they defer in turn. Whoever makes a context must call this before it drops it.
 */
static inline void thread_run_deferred(thread_context_t *thread) {
  while (thread->deferred.first) {
    job_t *job = job_queue_pop(&thread->deferred);
    job->run(job, thread);
  }
}

#endif
