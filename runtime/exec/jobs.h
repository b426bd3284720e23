/* Jobs, and the threads that carry them out. */
#ifndef KEDGE_EXEC_JOBS_H
#define KEDGE_EXEC_JOBS_H

#include "base/arena.h"

typedef struct actor actor;

/* Lives inside what it works on, so that nothing is allocated to queue it. */
typedef struct job {
  struct job *next;
  void (*run)(struct job *, actor *);
} job;

typedef struct {
  job *first, *last;
} job_queue;

static inline void queue_push(job_queue *queue, job *added) {
  added->next = NULL;
  *(queue->first ? &queue->last->next : &queue->first) = added;
  queue->last = added;
}

static inline job *queue_pop(job_queue *queue) {
  job *first = queue->first;
  if (first) queue->first = first->next;
  return first;
}

/* Moves the jobs that `wanted` accepts to `taken`, and returns how many. */
static inline int queue_take_if(job_queue *queue, bool (*wanted)(const job *), job_queue *taken) {
  job_queue all = *queue;
  int count = 0;
  *queue = (job_queue){0};
  for (job *each; (each = queue_pop(&all));) {
    bool leaves = wanted(each);
    queue_push(leaves ? taken : queue, each);
    count += leaves;
  }
  return count;
}

typedef enum {
  ACTOR_WORKER,    /* between jobs: may do anything */
  ACTOR_SUBMITTER, /* may call enqueue nodes, but takes no worker's job */
  ACTOR_POLLER,    /* the progress thread, or a caller that waits or cancels: calls none of the user's code */
} actor_kind;

/* A thread while it makes progress. One job leads to others, which wait in `soon` so that nothing recurses. */
struct actor {
  actor_kind kind;
  int index; /* the queue and the watch list that it prefers */
  job_queue soon;
  job *kept;      /* a worker's next callback, which it need not queue */
  uint64_t freed; /* when it last ended host work while some run was traced */
};

static inline void actor_defer(actor *self, job *later, void (*run)(job *, actor *)) {
  later->run = run;
  queue_push(&self->soon, later);
}

static inline void actor_drain(actor *self) {
  for (job *next; (next = queue_pop(&self->soon));) next->run(next, self);
}

#endif
