#include "errand.h"

#include "gate.h"

static void run_errand(void *argument) {
  errand_t *errand = argument;
  __atomic_store_n(&errand->started, 1, __ATOMIC_SEQ_CST);
  errand->status = errand->call(errand->argument);
  __atomic_store_n(&errand->finished, 1, __ATOMIC_SEQ_CST);
}

void start_errand(errand_t *errand, kedge_status (*call)(void *), void *argument) {
  *errand = (errand_t){.call = call, .argument = argument};
  uv_thread_options_t options = {UV_THREAD_HAS_STACK_SIZE, 256 * 1024};
  if (uv_thread_create_ex(&errand->thread, &options, run_errand, errand)) give_up("no thread");
  await_count(&errand->started, 1);
}

kedge_status finish_errand(errand_t *errand) {
  uv_thread_join(&errand->thread);
  return errand->status;
}
