/* The parts of a submit that the chunks of live graphs share. */
#ifndef KEDGE_EXEC_SUBMIT_H
#define KEDGE_EXEC_SUBMIT_H

#include "exec/run.h"

/* Gives the run a timeline if it is asked for, or the environment wants one. Returns false if memory ran out. */
bool run_start_timeline(kedge_run *, bool is_asked_for);
/* Hands a run to its plan, unless making it has failed with `status`. A run that is not accepted is freed. */
kedge_status run_queue_or_free(kedge_run *, kedge_status, kedge_run **optional, kedge_error *);

#endif
