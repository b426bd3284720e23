/* Keeps a memory limit from ordering one rendezvous behind another. Each waits for another process, which may be
 * waiting for the other one, so such an edge could stop both for good. */
#ifndef KEDGE_PLAN_RENDEZVOUS_H
#define KEDGE_PLAN_RENDEZVOUS_H

#include "plan/tenants.h"

/* Follows tenants as they are placed, in the order of their births. Sets have a bit for each rendezvous. */
typedef struct {
  const tenancy *tenancy;
  indices ops;          /* the rendezvous; none if there are not two */
  size_t words;         /* in a set */
  uint64_t *follows;    /* each operation: those that it is or follows, with the space shared so far */
  uint64_t *may_follow; /* each operation: those that every rendezvous after it follows anyway */
  uint32_t reached;     /* in the program's order: `follows` is final before here */
  uint32_t obstacle;    /* the last rendezvous that kept a tenant from free space, or NONE */
} rendezvous;

void rendezvous_init(rendezvous *, const tenancy *);
void rendezvous_restart(rendezvous *); /* forgets what was shared */
void rendezvous_reach(rendezvous *, const tenant *born);

/* `earlier` has ended by the birth last reached. */
bool rendezvous_binds(const rendezvous *, const tenant *earlier); /* whether it ends behind any */
bool rendezvous_lets_share(rendezvous *, const tenant *earlier, const tenant *later);
void rendezvous_share(rendezvous *, const tenant *earlier, const tenant *later);

/* Sorts the program so that the work for a rendezvous comes before work that waits for an unrelated one, and so can
 * hand its space on to that. Returns false, and does nothing, if there are not two. */
bool rendezvous_sort(planner *);

#endif
