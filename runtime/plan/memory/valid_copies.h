/* Tracks which replicas have the current value of each part of a buffer, while the move pass walks the program.
 *
 * If n rows are written in one memory and n columns are read in another, each column lacks a sliver of each row. That
 * would take n * n tiny transfers. So once a program has had more slivers than operations, such a buffer counts as
 * crossed. A read of it then fetches each row whole, as far as the reader's replica has room, and the later columns
 * find their bytes there. hubs.h serves the replicas that have no such room. */
#ifndef KEDGE_PLAN_MEMORY_VALID_COPIES_H
#define KEDGE_PLAN_MEMORY_VALID_COPIES_H

#include "base/rect_map.h"
#include "plan/planner.h"

/* A rectangle to fetch, and where to fetch it from. */
typedef struct {
  rect_t area;
  uint32_t producer; /* the operation that wrote it; NONE for what the run began with */
  uint32_t source;   /* a replica */
} fetch_t;
typedef ARRAY(fetch_t) fetches_t;

typedef struct {
  planner_t *planner;
  /* A map for each buffer. A piece's `owner` is its producer, and its `list` has its valid replicas, latest first. */
  rect_maps_t maps;
  list_cells_t cells;
  ARRAY(bool) ever_valid; /* for each replica; false past the end */
  fetches_t listed;       /* for the calls that return no list */
  size_t sliver_count;
  bool *is_crossed; /* for each buffer; NULL until one is */
} valid_copies_t;

void valid_copies_init(valid_copies_t *, planner_t *);
/* Notes that the replica has received a copy of an area that it lacked. */
void valid_copies_add(valid_copies_t *, uint32_t replica, rect_t area);
/* Notes that `producer` has written the area in this replica, which makes all other copies stale. */
void valid_copies_replace(valid_copies_t *, uint32_t replica, rect_t area, uint32_t producer);
/* Notes that the replica no longer has the area, except for what the operation `kept` wrote there. That may be NONE. */
void valid_copies_drop(valid_copies_t *, uint32_t replica, rect_t area, uint32_t kept);

/* Whether the area has any result of a node that is not valid in the replica. */
bool valid_copies_lacks_results(valid_copies_t *, uint32_t replica, rect_t area);
/* Lists the results in `area` that must be saved before the replica is dropped, unless a home has them. They are those
 * that were written to this replica. Scratch is safe once the host has a copy of it. */
void valid_copies_find_results(valid_copies_t *, uint32_t replica, rect_t area, fetches_t *);
/* Lists the parts of `area` that the replica `target` lacks, each with its nearest valid copy. No fetch has bytes of
 * two producers, so that skipping one producer withholds nothing of another's. */
void valid_copies_find_missing(valid_copies_t *, rect_t area, uint32_t target, fetches_t *);
/* Is like valid_copies_find_missing, but in a crossed buffer it lists whole pieces in place of slivers. */
void valid_copies_find_fetches(valid_copies_t *, rect_t area, uint32_t target, fetches_t *);
/* Whether the buffer is crossed, and the area has many slivers, which `target` lacks unless it is NONE. It judges by
 * the one at the centre. */
bool valid_copies_has_slivers(valid_copies_t *, uint32_t buffer, rect_t area, uint32_t target);
/* Lists all parts of a copy node's source, each with the valid copy that is nearest to `target`. The node runs or is
 * skipped as a whole, so these fetches name no producer. */
void valid_copies_find_sources(valid_copies_t *, uint32_t buffer, rect_t area, uint32_t target, fetches_t *);

#endif
