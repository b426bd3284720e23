#include "threads/fair_queue.h"

#include <assert.h>

/* Makes two jobs neighbours. NULL stands for the start or the end of the group. */
static void link_jobs(group_queue_t *group, job_t *earlier, job_t *later) {
  if (earlier) earlier->next = later;
  else group->first = later;
  if (later) later->previous = earlier;
  else group->last = earlier;
}

void fair_queue_push(fair_queue_t *queue, group_queue_t *group, job_t *job, bool ahead) {
  assert(!job_queued_in(job));
  if (!group->first) TAILQ_INSERT_TAIL(queue, group, turn);
  job_t *earlier = ahead ? NULL : group->last;
  job_t *later = ahead ? group->first : NULL;
  link_jobs(group, earlier, job);
  link_jobs(group, job, later);
  atomic_store_explicit(&job->queued_in, group, memory_order_relaxed);
}

void fair_queue_remove(fair_queue_t *queue, job_t *job) {
  group_queue_t *group = job_queued_in(job);
  assert(group);
  link_jobs(group, job->previous, job->next);
  atomic_store_explicit(&job->queued_in, NULL, memory_order_relaxed);
  if (!group->first) TAILQ_REMOVE(queue, group, turn);
}

job_t *fair_queue_pop(fair_queue_t *queue) {
  group_queue_t *group = TAILQ_FIRST(queue);
  if (!group) return NULL;
  job_t *job = group->first;
  fair_queue_remove(queue, job);
  if (group->first && TAILQ_NEXT(group, turn)) {
    TAILQ_REMOVE(queue, group, turn);
    TAILQ_INSERT_TAIL(queue, group, turn);
  }
  return job;
}
