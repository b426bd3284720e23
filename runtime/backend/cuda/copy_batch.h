/* A copy that goes on a stream just before or after a replay, with the uploads of that replay's tables.
 *
 * Passing between a copy engine and the multiprocessors takes microseconds each way, and so does each launch. So a
 * kernel does a small copy to or from pinned memory, and the same launch uploads a table. */
#ifndef KEDGE_BACKEND_CUDA_COPY_BATCH_H
#define KEDGE_BACKEND_CUDA_COPY_BATCH_H

#include "backend/cuda/cuda_backend.h"

typedef struct {
  void *to, *from;
  size_t bytes;
} word_copy_t;

typedef struct {
  const cuda_stream_t *stream;
  size_t most_bytes;   /* A copy engine does any copy that is larger. */
  word_copy_t waiting; /* It has not been launched yet, unless it has no bytes. */
} copy_batch_t;

/* Gives the batch its first copy, if it has one. builtin_prepare_copy must have been called for the device. */
void copy_batch_begin(cuda_scope_t *, copy_batch_t *, region_t to, region_t from);
/* Adds an upload from kedge's own pinned memory, which must not depend on the first copy. */
void copy_batch_add_table(cuda_scope_t *, copy_batch_t *, region_t to, region_t from);
/* Afterwards, every copy of the batch is on the stream. */
void copy_batch_finish(cuda_scope_t *, copy_batch_t *);

#endif
