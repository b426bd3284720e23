/* Stand-ins for the kernels that the backend loads as PTX, which the double cannot run. Whatever the grid, each is
 * launched as one thread that does all the work. */
#include "../suites/support/halves.h"
#include "driver.h"

#include <math.h>

typedef struct {
  unsigned char bytes[1024];
} pattern_bytes_t;

/* NOLINTBEGIN(bugprone-macro-parentheses): these take types. */
#define DEFINE_FILL(suffix, word)                                                                                \
  KEDGE_DEFINE_KERNEL(kedge_fill_##suffix, (void *, to), (uint64_t, pitch), (uint64_t, words), (uint64_t, rows), \
                      (uint64_t, pattern_words), (pattern_bytes_t, pattern)) {                                   \
    for (uint64_t y = 0; y < rows; y++) {                                                                        \
      word *row = row_of(to, y, pitch);                                                                          \
      for (uint64_t x = 0; x < words; x++) {                                                                     \
        word value;                                                                                              \
        memcpy(&value, &pattern.bytes[x % pattern_words * sizeof value], sizeof value);                          \
        row[x] = value;                                                                                          \
      }                                                                                                          \
    }                                                                                                            \
  }

#define DEFINE_FOLD(name, type, folded)                                                                           \
  KEDGE_DEFINE_KERNEL(name, (void *, to), (uint64_t, pitch), (uint64_t, count), (uint64_t, rows), (void *, from), \
                      (uint64_t, from_pitch)) {                                                                   \
    for (uint64_t y = 0; y < rows; y++) {                                                                         \
      type *old = row_of(to, y, pitch);                                                                           \
      const type *part = row_of(from, y, from_pitch);                                                             \
      for (uint64_t x = 0; x < count; x++) old[x] = (type)(folded);                                               \
    }                                                                                                             \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

/* Long double holds every value of every type. Here -0 is less than +0. */
static bool is_less(long double a, long double b) { return a < b || (a == b && signbit(a) && !signbit(b)); }
static bool only_first_is_nan(long double a, long double b) { return isnan(a) && !isnan(b); }

/* Signed sums wrap on a GPU, so they are made unsigned. */
#define DEFINE_FOLDS(suffix, type, sum_type)                                                     \
  DEFINE_FOLD(kedge_fold_sum_##suffix, sum_type, old[x] + part[x])                               \
  DEFINE_FOLD(kedge_fold_min_##suffix, type,                                                     \
              is_less(part[x], old[x]) || only_first_is_nan(old[x], part[x]) ? part[x] : old[x]) \
  DEFINE_FOLD(kedge_fold_max_##suffix, type,                                                     \
              is_less(old[x], part[x]) || only_first_is_nan(old[x], part[x]) ? part[x] : old[x])

#define DEFINE_HALF_FOLDS(suffix, type)                                                                \
  DEFINE_FOLD(kedge_fold_sum_##suffix, uint16_t, half_folded(type, KEDGE_REDUCE_SUM, old[x], part[x])) \
  DEFINE_FOLD(kedge_fold_min_##suffix, uint16_t, half_folded(type, KEDGE_REDUCE_MIN, old[x], part[x])) \
  DEFINE_FOLD(kedge_fold_max_##suffix, uint16_t, half_folded(type, KEDGE_REDUCE_MAX, old[x], part[x]))

/* clang-format off */
#define FOLD_TYPES(X)                                  \
  X(u8, uint8_t, uint8_t) X(s8, int8_t, uint8_t)       \
  X(u16, uint16_t, uint16_t) X(s16, int16_t, uint16_t) \
  X(u32, uint32_t, uint32_t) X(s32, int32_t, uint32_t) \
  X(u64, uint64_t, uint64_t) X(s64, int64_t, uint64_t) \
  X(f32, float, float) X(f64, double, double)
#define HALF_TYPES(X) X(f16, KEDGE_F16) X(bf16, KEDGE_BF16)
/* clang-format on */

static void *row_of(void *first, uint64_t y, uint64_t pitch) { return (char *)first + y * pitch; }

KEDGE_DEFINE_KERNEL(kedge_set_flag, (uint32_t *, word)) { __atomic_store_n(word, 1, __ATOMIC_RELEASE); }

KEDGE_DEFINE_KERNEL(kedge_copy, (void *, to), (const void *, from), (uint64_t, bytes)) {
  if (bytes) memcpy(to, from, bytes);
}

DEFINE_FILL(u8, uint8_t)
DEFINE_FILL(u32, uint32_t)
FOLD_TYPES(DEFINE_FOLDS)
HALF_TYPES(DEFINE_HALF_FOLDS)

#define LIST_FOLDS(suffix, ...) \
  KEDGE_KERNEL(kedge_fold_sum_##suffix), KEDGE_KERNEL(kedge_fold_min_##suffix), KEDGE_KERNEL(kedge_fold_max_##suffix),

const kedge_kernel *builtin_named(const char *name) {
  const kedge_kernel *all[] = {KEDGE_KERNEL(kedge_set_flag), KEDGE_KERNEL(kedge_copy), KEDGE_KERNEL(kedge_fill_u8),
                               KEDGE_KERNEL(kedge_fill_u32), FOLD_TYPES(LIST_FOLDS) HALF_TYPES(LIST_FOLDS) NULL};
  const kedge_kernel **found = all;
  while (*found && strcmp((*found)->name, name) != 0) found++;
  return *found;
}
