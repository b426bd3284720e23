/* Rows of bytes in host memory: packing them, and describing them to MPI. */
#ifndef KEDGE_MPI_REGION_H
#define KEDGE_MPI_REGION_H

#include <kedge/mpi.h>

typedef struct {
  char *data;
  size_t row_bytes, rows, pitch;
} region_t;

static inline region_t region_packed(void *data, size_t bytes) { return (region_t){data, bytes, 1, bytes}; }
static inline size_t region_bytes(region_t region) { return region.row_bytes * region.rows; }

/* These copy between a region and the same bytes with no gaps between the rows. */
void region_pack(void *to, region_t from);
void region_unpack(region_t to, const void *from);

/* Makes a committed datatype of which one item is the whole region, however large. The caller frees it.
 * Returns MPI's error code. */
int region_datatype(region_t, MPI_Datatype *);

#endif
