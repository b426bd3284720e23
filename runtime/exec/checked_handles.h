/* A slot has one task for each node, so a handle that the user keeps too long would reach the task of a later run. In
 * check mode each call of a callback therefore gets a *checked* handle of its own. That outlives its task, its run and
 * its plan, and is used again only after ENDED_HANDLES_KEPT others have ended. */
#ifndef KEDGE_EXEC_CHECKED_HANDLES_H
#define KEDGE_EXEC_CHECKED_HANDLES_H

#include "exec/run.h"

/* Each of these may take the runtime's lock. */

/* Gives a task that is about to be called a checked copy of its handle, unless memory has run out. */
void checked_handle_issue(task_t *);
/* Takes that from a task that has ended. */
void checked_handle_retire(task_t *);
/* Returns the task to the first caller. Any later one gets NULL, and is noted as a misuse. */
task_t *checked_handle_finish(task_handle_t *);

#endif
