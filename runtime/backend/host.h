/* Copies, fills and folds in memory that the CPU can touch. */
#ifndef KEDGE_BACKEND_HOST_H
#define KEDGE_BACKEND_HOST_H

#include "model/program.h"

/* Describes a copy, a fill or a fold. It has no pointer into a run, so it can be done after the launch has returned. */
typedef struct {
  uint8_t kind;            /* OP_COPY, OP_FILL or OP_FOLD */
  uint8_t type, reduction; /* for a fold */
  region_t to, from;
  size_t pattern_size;
  char pattern[MAX_FILL_BYTES]; /* the bytes that a fill repeats */
} data_work_t;

void data_work_describe(data_work_t *, const program_t *, const operation_t *, const run_inputs_t *);
/* These two work on the calling thread. */
void host_do(const data_work_t *);
void host_copy(region_t to, region_t from);

static inline region_t region_of_bytes(const void *data, size_t size, memory_id_t memory) {
  return (region_t){(char *)data, size, 1, size, memory};
}

static inline size_t region_bytes(region_t region) { return region.row_bytes * region.rows; }

/* A region of the same shape in pageable memory, with no gaps. */
static inline region_t region_packed_like(region_t shape, void *data) {
  return (region_t){data, shape.row_bytes, shape.rows, shape.row_bytes, MEMORY_PAGEABLE};
}

/* These cut a region that is not empty into parts of at most `most_bytes`. Regions of one shape are cut alike. */
size_t region_part_count(region_t, size_t most_bytes);
region_t region_part(region_t, size_t most_bytes, size_t index);

/* Given two regions of the same shape, makes each a single row if neither has gaps. */
void regions_flatten(region_t *, region_t *);

#endif
