#include "inject.h"

#include <kedge/mpi.h>
#include <signal.h>
#include <time.h>
#include <uv.h>

atomic_long countdowns[FAULT_KINDS], live_blocks, cancel_checks, polls;
atomic_bool polls_are_slow, polls_overlapped, poller_takes_sigterm;

/* Declares the real function, and begins the definition of its wrapper. */
/* NOLINTBEGIN(bugprone-macro-parentheses): this declares functions. */
#define WRAP(type, name, parameters) \
  type __real_##name parameters;     \
  type __wrap_##name parameters;     \
  type __wrap_##name parameters
/* NOLINTEND(bugprone-macro-parentheses) */

static bool fault_is_due(fault_kind_t kind) { return atomic_fetch_sub(&countdowns[kind], 1) == 1; }

/* MPI -------------------------------------------------------------------------------------------------------------- */

WRAP(int, MPI_Isend,
     (const void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, MPI_Request *request)) {
  if (fault_is_due(FAULT_START)) return MPI_ERR_OTHER;
  return __real_MPI_Isend(data, count, type, peer, tag, comm, request);
}

WRAP(int, MPI_Irecv,
     (void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, MPI_Request *request)) {
  if (fault_is_due(FAULT_START)) return MPI_ERR_OTHER;
  if (peer != MPI_ANY_SOURCE && fault_is_due(FAULT_TRUNCATION)) count = 0;
  return __real_MPI_Irecv(data, count, type, peer, tag, comm, request);
}

WRAP(int, MPI_Type_commit, (MPI_Datatype * type)) {
  return fault_is_due(FAULT_START) ? MPI_ERR_OTHER : __real_MPI_Type_commit(type);
}

static void watch_poll(void) {
  static atomic_int pollers;
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, NULL, &blocked);
  if (!sigismember(&blocked, SIGTERM)) poller_takes_sigterm = true;
  if (atomic_fetch_add(&pollers, 1) > 0) polls_overlapped = true;
  if (polls_are_slow) nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
  pollers--;
  polls++;
}

WRAP(int, MPI_Test, (MPI_Request * request, int *ended, MPI_Status *status)) {
  watch_poll();
  return fault_is_due(FAULT_POLL) ? MPI_ERR_OTHER : __real_MPI_Test(request, ended, status);
}

/* The core --------------------------------------------------------------------------------------------------------- */

WRAP(bool, kedge_task_cancelled, (const kedge_task *task)) {
  cancel_checks++;
  return __real_kedge_task_cancelled(task);
}

/* Threads and memory ----------------------------------------------------------------------------------------------- */

WRAP(int, uv_thread_create_ex,
     (uv_thread_t * thread, const uv_thread_options_t *options, uv_thread_cb entry, void *argument)) {
  return fault_is_due(FAULT_ALLOCATION) ? UV_EAGAIN : __real_uv_thread_create_ex(thread, options, entry, argument);
}

static void *count_block(void *block) {
  if (block) live_blocks++;
  return block;
}

WRAP(void *, malloc, (size_t size)) { return fault_is_due(FAULT_ALLOCATION) ? NULL : count_block(__real_malloc(size)); }

WRAP(void *, calloc, (size_t count, size_t size)) {
  return fault_is_due(FAULT_ALLOCATION) ? NULL : count_block(__real_calloc(count, size));
}

WRAP(void *, realloc, (void *block, size_t size)) {
  if (fault_is_due(FAULT_ALLOCATION)) return NULL;
  return block ? __real_realloc(block, size) : count_block(__real_malloc(size));
}

WRAP(void *, tsearch, (const void *key, void **tree, int (*compare)(const void *, const void *))) {
  return fault_is_due(FAULT_ALLOCATION) ? NULL : __real_tsearch(key, tree, compare);
}

WRAP(void, free, (void *block)) {
  if (block) live_blocks--;
  __real_free(block);
}
