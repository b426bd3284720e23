/* Keeps a memory limit from ordering one rendezvous behind another. A rendezvous is a node that waits for another
 * process, as an MPI receive does. Suppose that two ranks each plan these independent chains:
 *
 *   receive x -> upload x -> kernel A reads x
 *   kernel B writes y -> download y -> send y
 *
 * If y reused the device space of x, the edge from A to B would make the send wait for the receive. Both ranks would
 * then wait to receive, for ever. So y may not take the space of x. The other way round is safe, since an edge from the
 * download to the upload delays no rendezvous. So rendezvous_sort moves the second chain forward, and x takes the
 * space of y.
 *
 * In general, an obstacle is an operation that may wait for another process. Each operation has two sets of obstacles:
 * those that it follows, and those that it may be made to follow, because every rendezvous after it follows them
 * anyway. An allocation may take over space only if its first users may follow all that the space's last users follow.
 * Above, A follows {receive}, but B may follow only {send}. The download follows {}, so anything may take its space. */
#ifndef KEDGE_PLAN_MEMORY_RENDEZVOUS_H
#define KEDGE_PLAN_MEMORY_RENDEZVOUS_H

#include "plan/memory/liveness.h"

/* Where runs overlap, the rule also applies from one run to the next. This stands for an obstacle in an earlier run. */
#define OBSTACLE_EARLIER_RUN (NONE - 1)
/* This stands for all the obstacles, if there are too many to tell apart. */
#define OBSTACLE_TOO_MANY (NONE - 2)

typedef struct {
  const liveness_t *liveness;
  const uint8_t *flags; /* for each operation; NULL if no two rendezvous can be in flight */
  /* A set has a bit for each of these operations, and then one bit for all that merely wait for the previous run. */
  indices_t obstacles;
  size_t words;           /* in a set; 0 if `flags` is NULL */
  uint64_t *follows;      /* for each operation: the obstacles that it is or follows, given the sharing so far */
  uint64_t *may_follow;   /* for each operation */
  uint32_t position;      /* `follows` is final for the operations before this position of the program's order. */
  uint32_t last_obstacle; /* the reason why sharing was last refused: an operation, OBSTACLE_EARLIER_RUN or NONE */
} rendezvous_t;

uint32_t rendezvous_count(const planner_t *);
/* Whether the rendezvous of one run could be made to wait for those of another. */
static inline bool rendezvous_cross_runs(const planner_t *planner) {
  return planner->machine->max_in_flight > 1 && rendezvous_count(planner) > 0;
}

/* Returns false if the sets would be too large. */
bool rendezvous_init(rendezvous_t *, const liveness_t *);
/* If this is false, all sharing is allowed. */
static inline bool rendezvous_matter(const rendezvous_t *rendezvous) { return rendezvous->flags != NULL; }
/* Forgets all sharing, for a new attempt at packing. */
void rendezvous_restart(rendezvous_t *);

/* Allocations must be placed in the order of their first use. Advance to that position before placing each. In the
 * three calls after this one, `earlier` must have ended before that position. */
void rendezvous_advance(rendezvous_t *, uint32_t position);
/* Whether a last user of the allocation follows any obstacle. */
bool rendezvous_delays_end(const rendezvous_t *, const allocation_t *earlier);
/* Sets `last_obstacle` if it returns false. */
bool rendezvous_allows_sharing(rendezvous_t *, const allocation_t *earlier, const allocation_t *later);
void rendezvous_note_sharing(rendezvous_t *, const allocation_t *earlier, const allocation_t *later);

/* Sorts the program so that the work that leads to a rendezvous comes before the work that waits for an unrelated one,
 * and so can hand its space on. With `unneeded_last`, work that no rendezvous follows comes last of all, although that
 * keeps its inputs live for longer. Returns false, and does nothing, if no two rendezvous can be in flight. */
bool rendezvous_sort(planner_t *, bool unneeded_last);

#endif
