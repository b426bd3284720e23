/* Keeps a memory limit from ordering one rendezvous behind another. Each waits for another process, which may be
 * waiting for the other one, so such an edge could stop both for good. */
#ifndef KEDGE_PLAN_RENDEZVOUS_H
#define KEDGE_PLAN_RENDEZVOUS_H

#include "plan/memory/liveness.h"

/* What an operation is to the rule. Where runs overlap, it also holds from one to the next, through their homes. */
enum {
  RENDEZVOUS_MEETS = 1,      /* a rendezvous */
  RENDEZVOUS_FEEDS_NEXT = 2, /* a rendezvous of a later run follows it */
  RENDEZVOUS_TRAILS = 4,     /* it follows a rendezvous of an earlier run, and one follows it */
  RENDEZVOUS_MAY_TRAIL = 8   /* it follows the run before, and no rendezvous follows it */
};

/* Follows tenants as they are placed, in the order of their births. A set has a bit for each obstacle: each operation
 * that meets or trails, and all that may trail together. */
typedef struct {
  const tenancy_t *tenancy;
  const uint8_t *roles; /* each operation; NULL if no two rendezvous can be in flight */
  indices_t obstacles;
  size_t words;         /* in a set */
  uint64_t *follows;    /* each operation: the obstacles that it is or follows, with the space shared so far */
  uint64_t *may_follow; /* each operation: those that every rendezvous after it follows anyway */
  uint32_t reached;     /* in the program's order: `follows` is final before here */
  uint32_t obstacle;    /* the last to keep a tenant from free space, or NONE */
} rendezvous_t;

void rendezvous_init(rendezvous_t *, const tenancy_t *);
void rendezvous_restart(rendezvous_t *); /* forgets what was shared */
void rendezvous_reach(rendezvous_t *, const tenant_t *born);

/* `earlier` has ended by the birth last reached. */
bool rendezvous_binds(const rendezvous_t *, const tenant_t *earlier); /* whether it ends behind any */
bool rendezvous_lets_share(rendezvous_t *, const tenant_t *earlier, const tenant_t *later);
void rendezvous_share(rendezvous_t *, const tenant_t *earlier, const tenant_t *later);

/* Sorts the program so that the work for a rendezvous comes before work that waits for an unrelated one, and so can
 * hand its space on to that. With `strictly`, work that no rendezvous follows comes last of all, though that keeps its
 * inputs longer. Returns false, and does nothing, if no two can be in flight. */
bool rendezvous_sort(planner_t *, bool strictly);

#endif
