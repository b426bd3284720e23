/* Copies, fills and folds in memory that the CPU can touch. */
#ifndef KEDGE_BACKEND_HOST_H
#define KEDGE_BACKEND_HOST_H

#include "model/program.h"

/* Everything that one takes, with no pointer into a run. */
typedef struct {
  uint8_t kind, type, reduction;
  region to, from;
  size_t pattern_size;
  char pattern[MAX_FILL_BYTES];
} data_work;

void data_work_describe(data_work *, const program *, const operation *, const run_inputs *);
void host_do(const data_work *);
void host_copy(region to, region from);

/* Makes both one row, if neither has gaps. */
void regions_flatten(region *, region *);

#endif
