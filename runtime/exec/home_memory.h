/* Finds out which memory a home lies in, and refuses a home that a run could not use.
 *
 * A home is judged only over the bytes that nodes use. So a cache may be mapped as far as it is filled, and a table may
 * be read-only where no node writes it. */
#ifndef KEDGE_EXEC_HOME_MEMORY_H
#define KEDGE_EXEC_HOME_MEMORY_H

#include "exec/homes.h"

/* Bytes [begin, end) from the start of a home. It is empty if `end` is 0. */
typedef struct {
  size_t begin, end;
} byte_range_t;

/* What a graph's nodes do with one buffer's home. */
typedef struct {
  byte_range_t used, written; /* from the first such byte to the last, so these may span bytes that no node touches */

  /* A list of the buffer's uses in the declaration, from the last one backwards. It ends with NONE. */
  uint32_t last_use;
  const uint32_t *earlier_use; /* for each use; all buffers share this array */
  const use_decl_t *uses;      /* what the list's indices refer to */
} home_usage_t;

/* Returns an array with the usage of each buffer. */
const home_usage_t *home_usage_find(const declaration_t *, arena_t *);

/* Sets the home's `memory` and `allocation`, or refuses it by name. */
kedge_status home_locate(kedge_runtime *, const declaration_t *, const home_usage_t *usages, home_span_t *,
                         kedge_error *);

/* The same for all of a binding that has this shape in its run. */
kedge_status home_locate_shape(kedge_runtime *, const declaration_t *, const buffer_decl_t *, home_span_t *,
                               kedge_error *);

/* The same for one rectangle of a fixed home, which is to be written if the home is. */
kedge_status home_locate_part(kedge_runtime *, const declaration_t *, rect_t area, home_span_t *, kedge_error *);

/* The same for reading all of one rectangle of a fixed home, whether or not nodes use all of it. */
kedge_status home_locate_area(kedge_runtime *, const declaration_t *, uint32_t buffer, rect_t area, memory_id_t *,
                              kedge_error *);

/* Judges a plan's fixed homes again at a submit, since they may have been freed or protected after planning. The
 * `allocations` that it gives differ from an earlier submit's if a home has been allocated anew at the same address. */
kedge_status homes_check_again(kedge_runtime *, const declaration_t *, const home_usage_t *usages, home_set_t,
                               uint64_t *allocations, kedge_error *);

#endif
