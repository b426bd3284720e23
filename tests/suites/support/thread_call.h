/* Calls a function on a new thread, as an application would. The thread has a small stack, as an application's may. */
#ifndef THREAD_CALL_H
#define THREAD_CALL_H

#include <kedge.h>
#include <uv.h>

typedef struct {
  uv_thread_t thread;
  kedge_status (*call)(void *);
  void *argument;
  kedge_status status; /* what `call` returned */
  volatile int started, finished;
} thread_call_t;

/* Returns once the thread has started. */
void start_thread_call(thread_call_t *, kedge_status (*call)(void *), void *argument);

/* Waits for the thread to end, and returns what the function returned. */
kedge_status join_thread_call(thread_call_t *);

#endif
