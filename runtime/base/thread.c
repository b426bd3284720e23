#include "base/thread.h"

#include "base/signals.h"

enum { STACK_BYTES = 8 << 20 };

typedef struct {
  void (*entry)(void *);
  void *context;
  uv_sem_t running;
} birth;

static void begin(void *given) {
  birth *own = given;
  void (*entry)(void *) = own->entry;
  void *context = own->context;
  uv_sem_post(&own->running);
  entry(context);
}

int thread_start(uv_thread_t *thread, void (*entry)(void *), void *context) {
  const uv_thread_options_t options = {UV_THREAD_HAS_STACK_SIZE, STACK_BYTES};
  birth own = {.entry = entry, .context = context};
  int code = uv_sem_init(&own.running, 0);
  if (code) return code;
  sigset_t callers_mask = signals_block_asynchronous();
  code = uv_thread_create_ex(thread, &options, begin, &own);
  signals_restore(&callers_mask);
  if (!code) uv_sem_wait(&own.running);
  uv_sem_destroy(&own.running);
  return code;
}
