#include "base/thread.h"

#include "base/signals.h"

enum { STACK_BYTES = 8 << 20 };

/* This lies on the stack of the thread that starts another, and is gone once `running` has been posted. */
typedef struct {
  void (*entry)(void *);
  void *context;
  uv_sem_t running;
} start_request_t;

static void run_thread(void *given) {
  start_request_t *request = given;
  void (*entry)(void *) = request->entry;
  void *context = request->context;
  uv_sem_post(&request->running);
  entry(context);
}

int thread_start(uv_thread_t *thread, void (*entry)(void *), void *context) {
  const uv_thread_options_t options = {UV_THREAD_HAS_STACK_SIZE, STACK_BYTES};
  start_request_t request = {.entry = entry, .context = context};
  int code = uv_sem_init(&request.running, 0);
  if (code) return code;
  sigset_t callers_mask = signals_block_asynchronous();
  code = uv_thread_create_ex(thread, &options, run_thread, &request);
  signals_restore(&callers_mask);
  if (!code) uv_sem_wait(&request.running);
  uv_sem_destroy(&request.running);
  return code;
}
