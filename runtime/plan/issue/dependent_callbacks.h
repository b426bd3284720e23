/* The callbacks that follow each operation. Operations may share a launch only if these are the same, since a callback
 * must not wait for device work that it is not ordered after. */
#ifndef KEDGE_PLAN_DEPENDENT_CALLBACKS_H
#define KEDGE_PLAN_DEPENDENT_CALLBACKS_H

#include "model/program.h"
#include "plan/issue/callback_sets.h"

/* Returns one set for each operation, from the arena. */
const callback_set_t *find_dependent_callbacks(const program_t *, const machine_t *, arena_t *);

#endif
