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

/* Given two regions of the same shape, makes each a single row if neither has gaps. */
void regions_flatten(region_t *, region_t *);

#endif
