#include "base/element.h"

#include <kedge/atomic.h>
#include <math.h>
#include <string.h>

/* Each line has a kedge_type, its C type, the C type that it is added as, its lowest value and its highest.
 * Integers are added as unsigned ones, so that an overflow wraps. */
#define ELEMENT_TYPES(X)                                \
  X(KEDGE_U8, uint8_t, uint8_t, 0, UINT8_MAX)           \
  X(KEDGE_I8, int8_t, uint8_t, INT8_MIN, INT8_MAX)      \
  X(KEDGE_U16, uint16_t, uint16_t, 0, UINT16_MAX)       \
  X(KEDGE_I16, int16_t, uint16_t, INT16_MIN, INT16_MAX) \
  X(KEDGE_U32, uint32_t, uint32_t, 0, UINT32_MAX)       \
  X(KEDGE_I32, int32_t, uint32_t, INT32_MIN, INT32_MAX) \
  X(KEDGE_U64, uint64_t, uint64_t, 0, UINT64_MAX)       \
  X(KEDGE_I64, int64_t, uint64_t, INT64_MIN, INT64_MAX) \
  X(KEDGE_F32, float, float, -INFINITY, INFINITY)       \
  X(KEDGE_F64, double, double, -INFINITY, INFINITY)

/* NOLINTBEGIN(bugprone-macro-parentheses): some arguments are types. */
#define DEFINE_FOLD(id, type, sum_type, lowest_value, highest_value)                               \
  static void fold_##id(kedge_reduction reduction, void *into, const void *part, size_t count) {   \
    type *results = into;                                                                          \
    const type *values = part;                                                                     \
    for (size_t i = 0; i < count; i++) {                                                           \
      type old = results[i];                                                                       \
      if (reduction == KEDGE_REDUCE_SUM) results[i] = (type)((sum_type)old + (sum_type)values[i]); \
      else if (reduction == KEDGE_REDUCE_MIN) results[i] = (type)KEDGE_MIN_(old, values[i]);       \
      else results[i] = (type)KEDGE_MAX_(old, values[i]);                                          \
    }                                                                                              \
  }

#define TABLE_ROW(id, type, sum_type, lowest_value, highest_value) \
  [id] = {.name = #id,                                             \
          .size = sizeof(type),                                    \
          .is_signed = (type)-1 < (type)1,                         \
          .is_float = _Generic((type)0, float                      \
                               : true, double                      \
                               : true, default                     \
                               : false),                           \
          .lowest = &(const type){lowest_value},                   \
          .highest = &(const type){highest_value},                 \
          .fold = fold_##id},
/* NOLINTEND(bugprone-macro-parentheses) */

ELEMENT_TYPES(DEFINE_FOLD)

/* A GPU adds these as floats. The bits are the same, because a float and a double each have at least two bits more than
 * twice the precision of either format. A sum that is rounded to one of them first still rounds as the exact sum does.
 */
static void fold_halves(half_format_t format, kedge_reduction reduction, uint16_t *results, const uint16_t *values,
                        size_t count) {
  for (size_t i = 0; i < count; i++) {
    double old = half_to_double(format, results[i]), value = half_to_double(format, values[i]);
    if (reduction == KEDGE_REDUCE_SUM) results[i] = half_from_double(format, old + value);
    else if (kedge_double_replaces_(old, value, reduction == KEDGE_REDUCE_MIN)) results[i] = values[i];
  }
}

#define HALF_ROW(id, format)                                              \
  [id] = {.name = #id,                                                    \
          .size = sizeof(uint16_t),                                       \
          .is_signed = true,                                              \
          .is_float = true,                                               \
          .half = (format),                                               \
          .lowest = &(const uint16_t){HALF_SIGN | HALF_INFINITY(format)}, \
          .highest = &(const uint16_t){HALF_INFINITY(format)}}

static const element_type_t TYPES[1 + ELEMENT_TYPE_COUNT] = {
    HALF_ROW(KEDGE_F16, HALF_IEEE), HALF_ROW(KEDGE_BF16, HALF_BFLOAT), ELEMENT_TYPES(TABLE_ROW)};

const element_type_t *element_type(kedge_type type) {
  return type != 0 && (size_t)type <= ELEMENT_TYPE_COUNT ? &TYPES[type] : NULL;
}

void element_write_identity(kedge_type type, kedge_reduction reduction, void *to) {
  const element_type_t *element = &TYPES[type];
  if (reduction == KEDGE_REDUCE_SUM) memset(to, 0, element->size);
  else memcpy(to, reduction == KEDGE_REDUCE_MIN ? element->highest : element->lowest, element->size);
}

void element_fold(kedge_type type, kedge_reduction reduction, void *into, const void *part, size_t bytes) {
  const element_type_t *element = &TYPES[type];
  if (element->half) fold_halves(element->half, reduction, into, part, bytes / element->size);
  else element->fold(reduction, into, part, bytes / element->size);
}

wide_element_t element_widen(kedge_type given, const void *element) {
  const element_type_t *type = element_type(given);
  wide_element_t wide = {0};
  memcpy(&wide, element, type->size); /* The machine is little-endian. */
  if (type->half) return (wide_element_t){.real = half_to_double(type->half, (uint16_t)wide.unsigned_integer)};
  if (given == KEDGE_F32) {
    float narrow;
    memcpy(&narrow, element, sizeof narrow);
    return (wide_element_t){.real = narrow};
  }
  uint64_t sign = type->is_signed ? (uint64_t)1 << (type->size * 8 - 1) : 0;
  return (wide_element_t){.unsigned_integer = (wide.unsigned_integer ^ sign) - sign};
}

bool element_compare(kedge_type given, wide_element_t left, kedge_comparison comparison, wide_element_t right) {
  const element_type_t *type = element_type(given);
  bool is_less = left.unsigned_integer < right.unsigned_integer;
  bool is_greater = left.unsigned_integer > right.unsigned_integer;
  if (type->is_float) {
    if (isunordered(left.real, right.real)) return false;
    is_less = left.real < right.real;
    is_greater = left.real > right.real;
  } else if (type->is_signed) {
    is_less = left.signed_integer < right.signed_integer;
    is_greater = left.signed_integer > right.signed_integer;
  }
  if (comparison == KEDGE_LESS) return is_less;
  if (comparison == KEDGE_GREATER) return is_greater;
  return (is_less || is_greater) == (comparison == KEDGE_UNEQUAL);
}
