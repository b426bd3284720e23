#include "errand.h"

#include "gate.h"

static void run_errand(void *argument) {
  errand *self = argument;
  __atomic_store_n(&self->started, 1, __ATOMIC_SEQ_CST);
  self->status = self->call(self->argument);
  __atomic_store_n(&self->finished, 1, __ATOMIC_SEQ_CST);
}

void start_errand(errand *self, kedge_status (*call)(void *), void *argument) {
  *self = (errand){.call = call, .argument = argument};
  uv_thread_options_t options = {UV_THREAD_HAS_STACK_SIZE, 256 * 1024};
  if (uv_thread_create_ex(&self->thread, &options, run_errand, self)) give_up("no thread");
  await_count(&self->started, 1);
}

kedge_status finish_errand(errand *self) {
  uv_thread_join(&self->thread);
  return self->status;
}
