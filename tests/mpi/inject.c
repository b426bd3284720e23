#include "inject.h"

#include <mpi.h>
#include <uv.h>

atomic_long countdowns[FAULT_KINDS], live_blocks;

static void *counted(void *block) {
  live_blocks += block != NULL;
  return block;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these declare functions. */
#define WRAP(type, name, parameters) \
  type __real_##name parameters;     \
  type __wrap_##name parameters;     \
  type __wrap_##name parameters
#define WRAP_FAILING(kind, failure, type, name, parameters, success) \
  WRAP(type, name, parameters) { return atomic_fetch_sub(&countdowns[kind], 1) == 1 ? failure : success; }
#define WRAP_REQUEST(name, buffer)                                                                                  \
  WRAP_FAILING(FAULT_REQUEST, MPI_ERR_OTHER, int, name,                                                             \
               (buffer data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, MPI_Request *request), \
               __real_##name(data, count, type, peer, tag, comm, request))
#define WRAP_ALLOCATOR(name, parameters, success) \
  WRAP_FAILING(FAULT_ALLOCATION, NULL, void *, name, parameters, success)
/* NOLINTEND(bugprone-macro-parentheses) */

WRAP_REQUEST(MPI_Isend, const void *)
WRAP_REQUEST(MPI_Irecv, void *)
WRAP_FAILING(FAULT_REQUEST, MPI_ERR_OTHER, int, MPI_Type_commit, (MPI_Datatype * type), __real_MPI_Type_commit(type))
WRAP_FAILING(FAULT_POLL, MPI_ERR_OTHER, int, MPI_Testsome,
             (int count, MPI_Request *requests, int *ended, int *indices, MPI_Status *statuses),
             __real_MPI_Testsome(count, requests, ended, indices, statuses))
WRAP_FAILING(FAULT_ALLOCATION, UV_EAGAIN, int, uv_thread_create,
             (uv_thread_t * thread, uv_thread_cb entry, void *argument),
             __real_uv_thread_create(thread, entry, argument))
WRAP_ALLOCATOR(malloc, (size_t size), counted(__real_malloc(size)))
WRAP_ALLOCATOR(calloc, (size_t count, size_t size), counted(__real_calloc(count, size)))
WRAP_ALLOCATOR(realloc, (void *block, size_t size), block ? __real_realloc(block, size) : counted(__real_malloc(size)))
WRAP_ALLOCATOR(tsearch, (const void *key, void **tree, int (*compare)(const void *, const void *)),
               __real_tsearch(key, tree, compare))

WRAP(void, free, (void *block)) {
  live_blocks -= block != NULL;
  __real_free(block);
}
