/* A replica of one column has no room for the rows that it crosses, so each row would send it a sliver. A hub is a
 * replica that has room: a home, or for scratch a new replica in pinned memory. The rows go to the hub whole, and each
 * column comes from there in one transfer. With n rows and n columns, that is 2n transfers.
 *
 * Such a transfer waits for all the rows. No node may wait for a row that it does not read, so the transfer serves only
 * one view: an update, which replaces what it fetched, or the only read of its replica. A copy node whose source lies
 * in many small replicas reads from a hub too. */
#ifndef KEDGE_PLAN_MEMORY_HUBS_H
#define KEDGE_PLAN_MEMORY_HUBS_H

#include "plan/planner.h"

typedef struct {
  rect_t area; /* the part of the view that it serves */
  uint32_t replica;
} hub_t;

typedef struct {
  planner_t *planner;
  ARRAY(hub_t) chosen;
  uint32_t declared_uses; /* how many uses there were before the move pass added its own */
  /* These are found when the first hub is wanted. */
  uint32_t *read_counts;  /* for each replica, how many of those uses only read it */
  uint32_t *scratch_hubs; /* for each buffer, or NONE */
  bool avoids_homes;
} hubs_t;

void hubs_init(hubs_t *, planner_t *);
/* Whether a view's replica has no room for the pieces that the view crosses, and may be filled from a hub. */
bool hubs_may_serve(hubs_t *, const view_use_t *);
/* Whether results may go home before they are final. */
bool hubs_may_be_homes(hubs_t *);
/* Lists in `chosen` the hubs from which a view should come to a memory. Returns false if there are none. */
bool hubs_choose(hubs_t *, const view_use_t *, memory_id_t);

#endif
