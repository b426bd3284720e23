/* Jobs, and the threads that carry them out. */
#ifndef KEDGE_EXEC_JOBS_H
#define KEDGE_EXEC_JOBS_H

#include "base/arena.h"

#include <stdatomic.h>

enum { CACHE_LINE = 64 };

typedef struct actor actor_t;

/* Lives inside what it works on, so that nothing is allocated to queue it. */
typedef struct job {
  struct job *next;
  void (*run)(struct job *, actor_t *);
  /* These two are set while it is in a fair queue, so that it can be found and removed without a search. */
  struct job *previous;
  _Atomic(struct plan_queue *) queued_in;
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
  ACTOR_WORKER,    /* between jobs: may do anything */
  ACTOR_SUBMITTER, /* may call enqueue nodes, but takes no worker's job */
  ACTOR_POLLER,    /* the progress thread, or a caller that waits or cancels: calls none of the user's code */
} actor_kind_t;

/* A thread while it makes progress. One job leads to others, which wait in `soon` so that nothing recurses. */
struct actor {
  actor_kind_t kind;
  int index; /* the queue and the watch list that it prefers */
  job_queue_t soon;
  job_t *kept;                    /* a worker's next callback, which it need not queue */
  struct plan_queue *kept_queues; /* the queues of that callback's plan, in case it must be queued after all */
  const struct task *calling;     /* whose callback it is in, or NULL */
  unsigned marks_found;           /* by its polling */
  uint64_t freed;                 /* when it last ended host work while some run was traced */
};

static inline void actor_defer(actor_t *actor, job_t *later, void (*run)(job_t *, actor_t *)) {
  later->run = run;
  queue_push(&actor->soon, later);
}

static inline void actor_drain(actor_t *actor) {
  for (job_t *next; (next = queue_pop(&actor->soon));) next->run(next, actor);
}

#endif
