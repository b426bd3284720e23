/* Failure follows the data. This decides which operations of a run are skipped, and which error the run reports. The
 * functions that take the run as a `void *` also serve as the callbacks of a launch_request_t. */
#ifndef KEDGE_EXEC_OUTCOMES_H
#define KEDGE_EXEC_OUTCOMES_H

#include "exec/run.h"

/* Whether an operation must be skipped. Ask only once all that it follows has been run or launched. */
bool op_must_skip(const kedge_run *, uint32_t op);
/* Returns true if the operation may run. Otherwise it notes the skip, and returns false. */
bool run_admit(void *run, uint32_t op);
void run_skip(kedge_run *, uint32_t op);
/* Gives the error because of which the operation was skipped, or KEDGE_OK if a callback chose to skip. */
kedge_status run_skip_cause(kedge_run *, uint32_t op, kedge_error *);
/* Notes that one operation has failed. This takes the runtime's lock. */
void run_fail(void *run, uint32_t op, const kedge_error *);
/* The same for an error whose message names its node already. */
void run_fail_as(kedge_run *, uint32_t op, const kedge_error *, error_rank_t);
void run_cut_short(kedge_run *, uint32_t op);
/* The rank of a reason for stopping a whole run. */
error_rank_t rank_of_stop(const kedge_error *reason);
/* Copies the outcomes out of the run's slot, to the user's run. Call it before the slot goes to another run. This takes
 * the runtime's lock. */
void run_keep_outcomes(kedge_run *);
/* Gives what that has kept of a node, once the run is issued. */
kedge_outcome run_kept_outcome(const kedge_run *, uint32_t node);

#endif
