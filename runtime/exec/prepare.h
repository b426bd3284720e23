/* What kedge_plan_prepare adds to a plan. The program stays as it is, so a plan can be prepared while it runs. */
#ifndef KEDGE_EXEC_PREPARE_H
#define KEDGE_EXEC_PREPARE_H

#include "exec/plan.h"

typedef struct preparation {
  trap_t trap;
  arena_t arena;
  replay_t replay;
  slot_replay_t *slots; /* one for each of the plan's; NULL if the plan or its backend never replays a CUDA Graph */
  size_t launch_count;  /* as kedge_plan_info counts them */
} preparation_t;

/* Does all that kedge_plan_prepare does, except that it leaves the constants to the first run. So KEDGE_REWRITE=1 does
 * not change when a home is read. */
kedge_status preparation_make(kedge_plan *, kedge_error *);
void preparation_free(preparation_t *optional, const kedge_plan *);

/* These two return NULL if the plan has no replay, as before it is prepared. */
static inline const replay_t *preparation_replay(const kedge_plan *plan) {
  const preparation_t *preparation = plan->preparation;
  return preparation && preparation->slots ? &preparation->replay : NULL;
}

static inline const slot_replay_t *preparation_for_slot(const kedge_plan *plan, const run_slot_t *slot) {
  return preparation_replay(plan) ? &plan->preparation->slots[slot - plan->slots.items] : NULL;
}

#endif
