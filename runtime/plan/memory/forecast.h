/* Looks ahead from each use of a view, so that the evict pass can tell what will be needed last. */
#ifndef KEDGE_PLAN_MEMORY_FORECAST_H
#define KEDGE_PLAN_MEMORY_FORECAST_H

#include "plan/planner.h"

/* These are positions in the program's order after the use's own, or NONE. The two reads are of the contents that the
 * use leaves in its view, through any replica. Where views overlap in part, they may claim reads that never come. */
typedef struct {
  uint32_t next_read, last_read;
  uint32_t next_use; /* of the same replica */
  bool next_use_reads;
} forecast_t;

/* Returns a forecast for each use that has a replica which is not a home. */
const forecast_t *forecast_uses(const planner_t *, arena_t *);

#endif
