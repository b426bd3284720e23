#include "mpi/region.h"

#include <string.h>

void region_pack(void *to, region_t from) {
  if (!from.row_bytes) return;
  for (size_t y = 0; y < from.rows; y++)
    memcpy((char *)to + y * from.row_bytes, from.data + y * from.pitch, from.row_bytes);
}

void region_unpack(region_t to, const void *from) {
  if (!to.row_bytes) return;
  for (size_t y = 0; y < to.rows; y++)
    memcpy(to.data + y * to.pitch, (const char *)from + y * to.row_bytes, to.row_bytes);
}

static void free_type(MPI_Datatype type) {
  if (type != MPI_DATATYPE_NULL) MPI_Type_free(&type);
}

/* Makes a datatype of `count` items that start `stride` bytes apart. MPI counts in an int, so a large count is split
 * into a number of whole blocks and a remainder. */
static int repeat_type(MPI_Datatype item, size_t count, size_t stride, MPI_Datatype *result) {
  enum { BLOCK = 1 << 30 };
  if (count <= BLOCK) return MPI_Type_create_hvector((int)count, 1, (MPI_Aint)stride, item, result);
  MPI_Datatype block = MPI_DATATYPE_NULL;
  MPI_Datatype parts[2] = {MPI_DATATYPE_NULL, MPI_DATATYPE_NULL};
  const MPI_Aint offsets[] = {0, (MPI_Aint)((count - count % BLOCK) * stride)};
  int code = repeat_type(item, BLOCK, stride, &block);
  if (!code) code = repeat_type(block, count / BLOCK, BLOCK * stride, &parts[0]);
  if (!code) code = repeat_type(item, count % BLOCK, stride, &parts[1]);
  if (!code) code = MPI_Type_create_struct(2, (int[]){1, 1}, offsets, parts, result);
  free_type(block);
  free_type(parts[0]);
  free_type(parts[1]);
  return code;
}

int region_datatype(region_t region, MPI_Datatype *result) {
  if (region.pitch == region.row_bytes) region = region_packed(region.data, region_bytes(region));
  MPI_Datatype row = MPI_DATATYPE_NULL;
  *result = MPI_DATATYPE_NULL;
  int code = repeat_type(MPI_BYTE, region.row_bytes, 1, &row);
  if (!code) code = repeat_type(row, region.rows, region.pitch, result);
  if (!code) code = MPI_Type_commit(result);
  free_type(row);
  if (code) free_type(*result);
  return code;
}
