/* The one table of element types, and what the host does with elements of each. */
#ifndef KEDGE_BASE_ELEMENT_H
#define KEDGE_BASE_ELEMENT_H

#include "base/half.h"

#include <kedge.h>

/* The values of kedge_type run from 1 to this. */
enum { ELEMENT_TYPE_COUNT = KEDGE_BF16 };

typedef struct {
  const char *name; /* as the user spells it, such as "KEDGE_F32" */
  size_t size;
  bool is_signed; /* floats are signed too */
  bool is_float;
  half_format_t half;           /* HALF_NONE unless it is a float of 16 bits */
  const void *lowest, *highest; /* one element each; for floats, the infinities */
  void (*fold)(kedge_reduction, void *into, const void *part, size_t count); /* NULL if `half` is set */
} element_type_t;

/* Returns NULL for 0, which is the type of a buffer that has only an element size, and for what is no kedge_type. */
const element_type_t *element_type(kedge_type);

/* The type of all the rest must be a valid one. */

/* Writes the one element that the reduction can be started from. */
void element_write_identity(kedge_type, kedge_reduction, void *to);

/* Combines each element of `part` into the same element of `into`, as a GPU would. Sums of integers wrap. A minimum or
 * maximum of floats passes over NaN, and takes -0 to be less than +0. */
void element_fold(kedge_type, kedge_reduction, void *into, const void *part, size_t bytes);

/* An element with 64 bits. Its type says which member is set. */
typedef union {
  uint64_t unsigned_integer;
  int64_t signed_integer;
  double real;
} wide_element_t;

/* This is exact. */
wide_element_t element_widen(kedge_type, const void *element);
/* Compares two widened elements of one type. A NaN makes every comparison false. */
bool element_compare(kedge_type, wide_element_t left, kedge_comparison, wide_element_t right);

#endif
