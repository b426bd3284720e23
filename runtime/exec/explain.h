/* Draws plans, and writes the reports and traces of runs. explain.c has the public calls for that too. */
#ifndef KEDGE_EXEC_EXPLAIN_H
#define KEDGE_EXEC_EXPLAIN_H

#include "exec/run.h"

/* Returns the number by which KEDGE_DUMP will know a plan, or 0 if no dump is wanted. It names a body in the dump. */
unsigned explain_begin_dump(const kedge_plan *);

/* These two add to the files that the environment names. The run is a user's, and is traced and drained. The caller
 * does not hold the runtime's lock. */
void explain_plan_in_env_files(const kedge_plan *);
void explain_run_in_env_files(const kedge_run *);

#endif
