/* Homes as addresses: which of them overlap. */
#ifndef KEDGE_EXEC_HOMES_H
#define KEDGE_EXEC_HOMES_H

#include "exec/runtime.h"

typedef struct {
  uintptr_t begin, end;
  size_t row_bytes, pitch;
  uintptr_t reach;     /* the furthest end of this one and those before it, once sorted */
  uint64_t allocation; /* as in a `location` */
  uint32_t buffer;
  memory_id_t memory;
  bool written;
} home_span_t;
typedef ARRAY(home_span_t) home_set_t;

home_span_t home_span_of(const declaration_t *, uint32_t buffer_index, const void *base, bool written);

void homes_sort(home_set_t);

bool homes_share_a_byte(const home_span_t *, const home_span_t *);

/* Refuses homes of two sorted sets that share a byte which one writes. Given one set twice, it compares different
 * homes. */
kedge_status homes_refuse_conflict(const declaration_t *, home_set_t, home_set_t, kedge_error *);

#endif
