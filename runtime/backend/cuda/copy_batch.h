/* The copies that go on a stream just before or after a replay.
 *
 * Passing between a copy engine and the multiprocessors takes microseconds each way, and so does each launch. So a
 * kernel does the small copies to or from pinned memory. One launch does two such copies, such as the upload of a run's
 * input and that of its table. */
#ifndef KEDGE_BACKEND_CUDA_COPY_BATCH_H
#define KEDGE_BACKEND_CUDA_COPY_BATCH_H

#include "backend/cuda/cuda_backend.h"

typedef struct {
  void *to, *from;
  size_t bytes;
} word_copy_t;

typedef struct {
  const cuda_stream_t *stream; /* builtin_prepare_copy has been called for its device */
  size_t most_bytes;           /* A copy engine does any copy that is larger. */
  word_copy_t waiting;         /* It has not been launched yet, unless it has no bytes. */
} copy_batch_t;

/* The copies of a batch must not depend on each other. */
void copy_batch_add(cuda_scope_t *, copy_batch_t *, region_t to, region_t from);
/* Afterwards, every copy that was added is on the stream. */
void copy_batch_finish(cuda_scope_t *, copy_batch_t *);

#endif
