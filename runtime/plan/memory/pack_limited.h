/* Packing under a memory limit. pack.c has an example. */
#ifndef KEDGE_PLAN_MEMORY_PACK_LIMITED_H
#define KEDGE_PLAN_MEMORY_PACK_LIMITED_H

#include "plan/memory/liveness.h"

typedef struct {
  size_t size;                 /* the bytes that were used, or that would be needed */
  const allocation_t *highest; /* the allocation that needs the last of those bytes */
  uint32_t obstacle;           /* what kept that one from lower space: a rendezvous, an OBSTACLE_ value or NONE */
} packing_t;

/* The most bytes that are live at once. No packing needs less. */
packing_t find_peak(const liveness_t *, range_t allocations);

/* Gives offsets to one memory's allocations. If they then fit within the limit, it adds the edges that make the sharing
 * safe, and the caller must sort the program again. */
packing_t pack_limited(liveness_t *, range_t allocations, size_t limit);

#endif
