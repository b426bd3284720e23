/* Finds the earlier runs that a run must follow. Except for the first two functions, the caller holds the runtime's
 * lock. */
#ifndef KEDGE_EXEC_RUN_ORDER_H
#define KEDGE_EXEC_RUN_ORDER_H

#include "exec/run.h"

void order_prepare_plan(kedge_plan *); /* under the plan's trap, once its homes are known */
void order_forget_plan(kedge_plan *);  /* before it is freed */

/* A run takes part from its submit, once it has its sequence number, until it has ended. */
void order_add_run(kedge_run *);
void order_remove_run(kedge_run *);

/* Returns an earlier run that keeps this queued one from starting in the slot. If there is none it returns NULL, and
 * has put the run in the slot, with the fences of the earlier runs that it follows on the device in its `after`. */
kedge_run *order_try_slot(kedge_run *, run_slot_t *);

/* Returns a live run that must end before this one, or NULL. */
kedge_run *order_find_earlier(kedge_run *);
/* The same, but only one that is issued, and whose device work this run therefore follows. */
kedge_run *order_find_issued(kedge_run *);

#endif
