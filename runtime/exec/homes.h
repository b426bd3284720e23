/* Homes as addresses: which of them overlap. */
#ifndef KEDGE_EXEC_HOMES_H
#define KEDGE_EXEC_HOMES_H

#include "exec/runtime.h"

/* The bytes of one home: from `begin` to `end`, the first `row_bytes` of each `pitch`. */
typedef struct {
  uintptr_t begin, end;
  size_t row_bytes, pitch;
  uintptr_t reach;     /* in a sorted set: the greatest `end` of this home and those before it */
  uint64_t allocation; /* as in location_t */
  uint32_t buffer;
  memory_id_t memory;
  bool written;
} home_span_t;
typedef ARRAY(home_span_t) home_set_t;

home_span_t home_span_of(const declaration_t *, uint32_t buffer_index, const void *base, bool written);
home_span_t home_span_of_shape(const buffer_decl_t *, uint32_t index, uintptr_t begin, bool written);

/* The bytes of one rectangle of a home, which must not be empty. */
home_span_t home_span_of_area(const declaration_t *, const home_span_t *whole, rect_t area);

/* Sorts by address, and sets each `reach`. */
void homes_sort(home_set_t);

bool homes_share_a_byte(const home_span_t *, const home_span_t *);

/* Returns an error if a home of one sorted set shares a byte with a home of the other, and either is written. Given one
 * set twice, it does not compare a home with itself. */
kedge_status homes_refuse_conflict(const declaration_t *, home_set_t, home_set_t, kedge_error *);

#endif
