/* pthread_cancel ends a thread at its next cancellation point, such as a write, a sleep or almost any call of a driver.
 * Inside kedge that would leave a lock held or a job half done, so public calls put the request off. */
#ifndef KEDGE_BASE_CANCELLATION_H
#define KEDGE_BASE_CANCELLATION_H

#include <pthread.h>

/* Returns the thread's state from before. */
static inline int cancellation_disable(void) {
  int before;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
  return before;
}

static inline void cancellation_restore(const int *before) { pthread_setcancelstate(*before, &(int){0}); }

/* Disables cancellation to the end of the enclosing block. A request that comes meanwhile stays pending. Declares
 * `callers_cancel_state`, which is the state from before. */
#define DEFER_CANCELLATION() \
  const int callers_cancel_state __attribute__((cleanup(cancellation_restore), unused)) = cancellation_disable()

#endif
