#include "base/thread.h"

#include "base/signals.h"

enum { STACK_BYTES = 8 << 20 };

typedef struct {
  void (*entry)(void *);
  void *context;
  uv_sem_t running;
} birth_t;

static void begin(void *given) {
  birth_t *birth = given;
  void (*entry)(void *) = birth->entry;
  void *context = birth->context;
  uv_sem_post(&birth->running);
  entry(context);
}

int thread_start(uv_thread_t *thread, void (*entry)(void *), void *context) {
  const uv_thread_options_t options = {UV_THREAD_HAS_STACK_SIZE, STACK_BYTES};
  birth_t birth = {.entry = entry, .context = context};
  int code = uv_sem_init(&birth.running, 0);
  if (code) return code;
  sigset_t callers_mask = signals_block_asynchronous();
  code = uv_thread_create_ex(thread, &options, begin, &birth);
  signals_restore(&callers_mask);
  if (!code) uv_sem_wait(&birth.running);
  uv_sem_destroy(&birth.running);
  return code;
}
