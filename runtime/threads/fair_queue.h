/* A queue in which groups of jobs take turns. Each worker has one, and so has the mailbox. The executor makes a group
 * of each plan.
 *
 * If group A has queued a1, a2 and a3, and group B then queues b1, the jobs leave as a1, b1, a2, a3. So a group with
 * thousands of ready jobs delays another group by only one of them. Every operation takes constant time, and its caller
 * holds the lock that guards the queue. */
#ifndef KEDGE_THREADS_FAIR_QUEUE_H
#define KEDGE_THREADS_FAIR_QUEUE_H

#include "threads/job.h"

#include <sys/queue.h>

/* One group's jobs in one fair queue. The group owns this struct, and all zero is empty. */
struct group_queue {
  _Alignas(CACHE_LINE) job_t *first;
  job_t *last;
  TAILQ_ENTRY(group_queue) turn;
};

/* The groups that have jobs here, in the order of their turns. Initialize it in place, with TAILQ_INIT. */
typedef TAILQ_HEAD(fair_queue, group_queue) fair_queue_t;

/* Adds the job behind its group's other jobs, or ahead of them. */
void fair_queue_push(fair_queue_t *, group_queue_t *, job_t *, bool ahead);
/* Returns NULL if the queue is empty. */
job_t *fair_queue_pop(fair_queue_t *);
void fair_queue_remove(fair_queue_t *, job_t *);

/* Returns NULL if the job is in no fair queue. Without the queue's lock, the answer may be out of date. */
static inline group_queue_t *job_queued_in(const job_t *job) {
  return atomic_load_explicit(&((job_t *)job)->queued_in, memory_order_relaxed);
}

#endif
