/* Packs allocations whose live ranges do not overlap in the program's order, as a heap would: each takes the smallest
 * hole that fits, and leaves a hole when it ends. Each allocation costs logarithmic time. */
#ifndef KEDGE_PLAN_MEMORY_HOLES_H
#define KEDGE_PLAN_MEMORY_HOLES_H

#include "plan/memory/liveness.h"

typedef enum {
  /* Space is freed only when nothing else fits, and then the space that has been idle the longest. So an upload waits
   * for a kernel of long ago, and overlaps the kernels since. */
  FREE_LATE,
  FREE_AT_ONCE /* leaves larger holes */
} freeing_t;

/* Gives offsets to a range of allocations, and returns the size of the block. Returns SIZE_MAX if they do not fit the
 * limit. */
size_t pack_into_holes(liveness_t *, range_t, size_t limit, freeing_t);

#endif
