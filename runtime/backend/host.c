#include "backend/host.h"

void regions_flatten(region *a, region *b) {
  if (a->rows > 1 && (a->pitch != a->row_bytes || b->pitch != b->row_bytes)) return;
  a->pitch = b->pitch = a->row_bytes = b->row_bytes = a->row_bytes * a->rows;
  a->rows = b->rows = 1;
}

void data_work_describe(data_work *work, const program *program, const operation *op, const run_inputs *inputs) {
  const view_use *target = op_use(program, op, op->uses.count - 1);
  work->kind = op->kind;
  work->type = program->declared.buffers.items[target->buffer].type;
  work->reduction = target->reduction;
  work->to = use_region(program, target, inputs);
  work->from = use_region(program, op_use(program, op, 0), inputs);
  work->pattern_size = op->kind == OP_FILL ? fill_pattern(program, op, inputs, work->pattern) : 0;
  regions_flatten(&work->to, &work->from);
}

void host_copy(region to, region from) {
  for (size_t y = 0; y < to.rows; y++) memcpy(to.data + y * to.pitch, from.data + y * from.pitch, to.row_bytes);
}

static void fill_row(char *row, size_t size, const char *pattern, size_t pattern_size) {
  if (pattern_size == 1) {
    memset(row, *pattern, size);
    return;
  }
  memcpy(row, pattern, pattern_size);
  for (size_t done = pattern_size; done < size; done *= 2) memcpy(row + done, row, MIN(done, size - done));
}

/* Sums of integers wrap, as on the GPU, so they are done unsigned. */
/* NOLINTBEGIN(bugprone-macro-parentheses): these are types. */
#define FOLD_AS(type, sum_type)                                                             \
  for (size_t x = 0; x < size / sizeof(type); x++) {                                        \
    type *result = (type *)to + x;                                                          \
    type old = *result, partial = ((const type *)from)[x];                                  \
    if (reduction == KEDGE_REDUCE_SUM) *result = (type)((sum_type)old + (sum_type)partial); \
    else if (reduction == KEDGE_REDUCE_MIN) *result = (type)KEDGE_MIN_(old, partial);       \
    else *result = (type)KEDGE_MAX_(old, partial);                                          \
  }                                                                                         \
  break
/* NOLINTEND(bugprone-macro-parentheses) */

static void fold_row(void *to, const void *from, size_t size, kedge_type type, kedge_reduction reduction) {
  switch (type) {
  case KEDGE_U8: FOLD_AS(uint8_t, uint8_t);
  case KEDGE_I8: FOLD_AS(int8_t, uint8_t);
  case KEDGE_U16: FOLD_AS(uint16_t, uint16_t);
  case KEDGE_I16: FOLD_AS(int16_t, uint16_t);
  case KEDGE_U32: FOLD_AS(uint32_t, uint32_t);
  case KEDGE_I32: FOLD_AS(int32_t, uint32_t);
  case KEDGE_U64: FOLD_AS(uint64_t, uint64_t);
  case KEDGE_I64: FOLD_AS(int64_t, uint64_t);
  case KEDGE_F32: FOLD_AS(float, float);
  case KEDGE_F64: FOLD_AS(double, double);
  }
}

void host_do(const data_work *work) {
  if (work->kind == OP_COPY) {
    host_copy(work->to, work->from);
    return;
  }
  for (size_t y = 0; y < work->to.rows; y++) {
    char *row = work->to.data + y * work->to.pitch;
    if (work->kind == OP_FILL) fill_row(row, work->to.row_bytes, work->pattern, work->pattern_size);
    else fold_row(row, work->from.data + y * work->from.pitch, work->to.row_bytes, work->type, work->reduction);
  }
}
