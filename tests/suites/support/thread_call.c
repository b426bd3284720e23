#include "thread_call.h"

#include "gate.h"

static void thread_main(void *argument) {
  thread_call_t *thread_call = argument;
  __atomic_store_n(&thread_call->started, 1, __ATOMIC_SEQ_CST);
  thread_call->status = thread_call->call(thread_call->argument);
  __atomic_store_n(&thread_call->finished, 1, __ATOMIC_SEQ_CST);
}

void start_thread_call(thread_call_t *thread_call, kedge_status (*call)(void *), void *argument) {
  *thread_call = (thread_call_t){.call = call, .argument = argument};
  uv_thread_options_t options = {UV_THREAD_HAS_STACK_SIZE, 256 * 1024};
  if (uv_thread_create_ex(&thread_call->thread, &options, thread_main, thread_call)) give_up("no thread");
  await_count(&thread_call->started, 1);
}

kedge_status join_thread_call(thread_call_t *thread_call) {
  uv_thread_join(&thread_call->thread);
  return thread_call->status;
}
