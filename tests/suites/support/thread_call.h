/* A call made on another thread of the host's. Its stack is small, as a host's may be. */
#ifndef ERRAND_H
#define ERRAND_H

#include <kedge.h>
#include <uv.h>

typedef struct {
  uv_thread_t thread;
  kedge_status (*call)(void *), status;
  void *argument;
  volatile int started, finished;
} errand_t;

void start_errand(errand_t *, kedge_status (*call)(void *), void *argument);
kedge_status finish_errand(errand_t *);

#endif
