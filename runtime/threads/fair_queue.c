#include "threads/fair_queue.h"

void fair_queue_push(fair_queue_t *queue, group_queue_t *of_plan, job_t *added, bool ahead) {
  if (!of_plan->first) TAILQ_INSERT_TAIL(queue, of_plan, turn);
  added->previous = ahead ? NULL : of_plan->last;
  added->next = ahead ? of_plan->first : NULL;
  *(added->previous ? &added->previous->next : &of_plan->first) = added;
  *(added->next ? &added->next->previous : &of_plan->last) = added;
  atomic_store_explicit(&added->queued_in, of_plan, memory_order_relaxed);
}

void fair_queue_remove(fair_queue_t *queue, job_t *removed) {
  group_queue_t *of_plan = job_queued_in(removed);
  *(removed->previous ? &removed->previous->next : &of_plan->first) = removed->next;
  *(removed->next ? &removed->next->previous : &of_plan->last) = removed->previous;
  atomic_store_explicit(&removed->queued_in, NULL, memory_order_relaxed);
  if (!of_plan->first) TAILQ_REMOVE(queue, of_plan, turn);
}

job_t *fair_queue_pop(fair_queue_t *queue) {
  group_queue_t *of_plan = TAILQ_FIRST(queue);
  if (!of_plan) return NULL;
  job_t *taken = of_plan->first;
  fair_queue_remove(queue, taken);
  if (of_plan->first && TAILQ_NEXT(of_plan, turn)) {
    TAILQ_REMOVE(queue, of_plan, turn);
    TAILQ_INSERT_TAIL(queue, of_plan, turn);
  }
  return taken;
}
