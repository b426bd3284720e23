/* Makes the plans of a graph's bodies.
 *
 * Each body is a plan of its own, with one slot, and each of its iterations is a run of that plan. So an iteration is
 * ordered, replayed, skipped and traced as any run is. A body's homes are replicas of the slot around it, as
 * plan/scopes/scopes.h explains. So each slot of the user's plan has its own tree of bodies:
 *
 *   the user's plan ---- slot 0 ---- the body of loop "solve" ---- its slot ---- the body of branch "restart"
 *                   `--- slot 1 ---- the body of loop "solve" ---- its slot ---- the body of branch "restart"
 *
 * A body shares the kernels and the declaration of the user's plan, and is freed with it. control.h runs the bodies. */
#ifndef KEDGE_EXEC_BODIES_H
#define KEDGE_EXEC_BODIES_H

#include "exec/plan.h"
#include "plan/plan.h"

/* It runs under the plan's trap, once the slots exist. `request` is that of the root scope, and gets `over_limit` if a
 * body does not fit into the memory that is left. */
void bodies_create(kedge_plan *, const scopes_t *, lending_t, scope_request_t *request);

#endif
