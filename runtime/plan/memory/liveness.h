/* Liveness analysis for the pack pass. An allocation is the space of one replica that is not a home.
 *
 * An allocation is live from its first use to its last, in the program's order. But a run need not keep that order, so
 * two allocations can share space only if edges put all users of one before all users of the other. To test that
 * cheaply, each allocation keeps only its first users, which follow no other of its users, and its last users, which no
 * other of its users follows. If A writes x, and B and C read it, then A is the first user of x, and B and C are its
 * last users. */
#ifndef KEDGE_PLAN_MEMORY_LIVENESS_H
#define KEDGE_PLAN_MEMORY_LIVENESS_H

#include "plan/planner.h"

typedef struct {
  uint32_t replica;
  uint32_t first_use, last_use; /* positions in the program's order */
  size_t size, offset;
  range_t first_users, last_users; /* in `users` */
  uint32_t found_by;               /* the allocation whose search last reached this one, or NONE */
  uint32_t paths_found; /* how many pairs of a last user of this one and a first user of that one it found ordered */
} allocation_t;

typedef struct {
  planner_t *planner;
  ARRAY(allocation_t) allocations;   /* sorted by memory, and then by first use */
  uint32_t starts[MEMORY_COUNT + 1]; /* for each memory, its first allocation */
  indices_t users;
  uint32_t *ending_at; /* for each operation, a list of the allocations of which it is a last user */
  list_cells_t cells;
  uint32_t *last_search; /* for each operation, the number of the last search that reached it */
  uint32_t search_count;
  indices_t queue;
} liveness_t;

void liveness_init(liveness_t *, planner_t *);

/* Keeps each of these allocations live to the end if its last use waits for a callback, so that nothing which takes
 * over space comes to wait for one. */
void liveness_keep_those_behind_callbacks(liveness_t *, range_t allocations);

static inline memory_id_t allocation_memory(const liveness_t *liveness, uint32_t index) {
  return planner_replica(liveness->planner, liveness->allocations.items[index].replica)->memory;
}

/* Searches the near ancestors of the allocation `later` for allocations in its memory that are sure to end before it
 * begins. Calls `found` with each until that returns true, and returns whether it did. `found` may be NULL. */
bool liveness_search(liveness_t *, uint32_t later, bool (*found)(void *context, uint32_t earlier), void *context);
/* Whether the latest search has so far shown that `earlier` ends before `later` begins. */
bool liveness_precedes(const liveness_t *, uint32_t earlier, uint32_t later);

#endif
