/* A queue of jobs in which plans take turns. Each worker has one, and so has the mailbox.
 *
 * If plan A has queued a1, a2 and a3, and plan B then queues b1, the jobs leave as a1, b1, a2, a3. So a plan with
 * thousands of ready callbacks delays another plan by only one of them. Every operation takes constant time, and
 * needs the lock that guards the queue. */
#ifndef KEDGE_THREADS_FAIR_QUEUE_H
#define KEDGE_THREADS_FAIR_QUEUE_H

#include "threads/job.h"

#include <sys/queue.h>

/* One plan's jobs in one fair queue. The plan owns it, and all zero is empty. */
typedef struct group_queue {
  _Alignas(CACHE_LINE) job_t *first;
  job_t *last;
  TAILQ_ENTRY(group_queue) turn;
} group_queue_t;

/* The plans that have jobs here, in the order of their turns. Initialize it in place, with TAILQ_INIT. */
typedef TAILQ_HEAD(fair_queue, group_queue) fair_queue_t;

/* Adds the job behind its plan's other jobs, or ahead of them. */
void fair_queue_push(fair_queue_t *, group_queue_t *, job_t *, bool ahead);
/* Returns NULL if the queue is empty. */
job_t *fair_queue_pop(fair_queue_t *);
void fair_queue_remove(fair_queue_t *, job_t *);

/* NULL if the job is not queued. Without the queue's lock, the answer may be out of date. */
static inline group_queue_t *job_queued_in(const job_t *asked) {
  return atomic_load_explicit(&((job_t *)asked)->queued_in, memory_order_relaxed);
}

#endif
