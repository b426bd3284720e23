/* The calls that block until a run has come far enough. */
#ifndef KEDGE_EXEC_WAIT_H
#define KEDGE_EXEC_WAIT_H

#include "exec/run.h"

/* Refuses a blocking call from inside a callback, and whatever runtime_check refuses. */
kedge_status wait_check_allowed(kedge_runtime *, kedge_error *);
/* Wakes the threads that wait for the run's new state. The caller holds the runtime's lock. */
void wait_wake_sleepers(kedge_run *);

#endif
