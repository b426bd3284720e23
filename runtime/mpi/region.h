/* Rows of bytes in host memory, and what is done with them there. */
#ifndef KEDGE_MPI_REGION_H
#define KEDGE_MPI_REGION_H

#include "mpi/support.h"

typedef struct {
  char *data;
  size_t row_bytes, rows, pitch;
} region;

static inline region region_packed(void *data, size_t bytes) { return (region){data, bytes, 1, bytes}; }
static inline size_t region_bytes(region self) { return self.row_bytes * self.rows; }

void region_pack(void *to, region from);
void region_unpack(region to, const void *from);
/* As kedge_reduce does it. MPI's own sums of small integers saturate in some builds, and wrap in others. */
void fold(void *into, const void *part, size_t bytes, kedge_type, kedge_reduction);

/* One item of this type is the whole region, however large. The caller frees it. Returns MPI's code. */
int region_datatype(region, MPI_Datatype *);

#endif
