#include "mpi/region.h"

void region_pack(void *to, region from) {
  for (size_t y = 0; from.row_bytes && y < from.rows; y++)
    memcpy((char *)to + y * from.row_bytes, from.data + y * from.pitch, from.row_bytes);
}

void region_unpack(region to, const void *from) {
  for (size_t y = 0; to.row_bytes && y < to.rows; y++)
    memcpy(to.data + y * to.pitch, (const char *)from + y * to.row_bytes, to.row_bytes);
}

/* Integers are added unsigned, so that they wrap. */
/* NOLINTBEGIN(bugprone-macro-parentheses): these are types. */
#define DEFINE_FOLD(name, type, added_as)                                                          \
  static void name(void *into, const void *part, size_t bytes, kedge_reduction reduction) {        \
    type *ours = into, *end = ours + bytes / sizeof(type);                                         \
    for (const type *theirs = part; ours < end; ours++, theirs++)                                  \
      if (reduction == KEDGE_REDUCE_SUM) *ours = (type)((added_as)*ours + (added_as)*theirs);      \
      else if (reduction == KEDGE_REDUCE_MIN ? *theirs < *ours : *theirs > *ours) *ours = *theirs; \
  }
/* NOLINTEND(bugprone-macro-parentheses) */
DEFINE_FOLD(fold_u8, uint8_t, uint8_t)
DEFINE_FOLD(fold_i8, int8_t, uint8_t)
DEFINE_FOLD(fold_u16, uint16_t, uint16_t)
DEFINE_FOLD(fold_i16, int16_t, uint16_t)
DEFINE_FOLD(fold_u32, uint32_t, uint32_t)
DEFINE_FOLD(fold_i32, int32_t, uint32_t)
DEFINE_FOLD(fold_u64, uint64_t, uint64_t)
DEFINE_FOLD(fold_i64, int64_t, uint64_t)
DEFINE_FOLD(fold_f32, float, float)
DEFINE_FOLD(fold_f64, double, double)

void fold(void *into, const void *part, size_t bytes, kedge_type type, kedge_reduction reduction) {
  static void (*const FOLDS[])(void *, const void *, size_t, kedge_reduction) = {
      [KEDGE_U8] = fold_u8,   [KEDGE_I8] = fold_i8,   [KEDGE_U16] = fold_u16, [KEDGE_I16] = fold_i16,
      [KEDGE_U32] = fold_u32, [KEDGE_I32] = fold_i32, [KEDGE_U64] = fold_u64, [KEDGE_I64] = fold_i64,
      [KEDGE_F32] = fold_f32, [KEDGE_F64] = fold_f64};
  if (bytes) FOLDS[type](into, part, bytes, reduction);
}

static void free_type(MPI_Datatype type) {
  if (type != MPI_DATATYPE_NULL) MPI_Type_free(&type);
}

/* MPI counts in an int, so this is whole blocks of items, and then the rest. */
static int repeat(MPI_Datatype item, size_t count, size_t stride, MPI_Datatype *result) {
  enum { BLOCK = 1 << 30 };
  if (count <= BLOCK) return MPI_Type_create_hvector((int)count, 1, (MPI_Aint)stride, item, result);
  MPI_Datatype block = MPI_DATATYPE_NULL, parts[2] = {MPI_DATATYPE_NULL, MPI_DATATYPE_NULL};
  const MPI_Aint offsets[] = {0, (MPI_Aint)((count - count % BLOCK) * stride)};
  int code = repeat(item, BLOCK, stride, &block);
  if (!code) code = repeat(block, count / BLOCK, BLOCK * stride, &parts[0]);
  if (!code) code = repeat(item, count % BLOCK, stride, &parts[1]);
  if (!code) code = MPI_Type_create_struct(2, (int[]){1, 1}, offsets, parts, result);
  free_type(block);
  free_type(parts[0]);
  free_type(parts[1]);
  return code;
}

int region_datatype(region self, MPI_Datatype *result) {
  if (self.pitch == self.row_bytes) self = region_packed(self.data, region_bytes(self));
  MPI_Datatype row = *result = MPI_DATATYPE_NULL;
  int code = repeat(MPI_BYTE, self.row_bytes, 1, &row);
  if (!code) code = repeat(row, self.rows, self.pitch, result);
  if (!code) code = MPI_Type_commit(result);
  free_type(row);
  if (code) free_type(*result);
  return code;
}
