/* Finds what holds a live run. */
#ifndef KEDGE_EXEC_HOLDS_H
#define KEDGE_EXEC_HOLDS_H

#include "exec/run.h"
#include "inspect/report_live.h"

/* Needs the runtime's lock. Adds nothing for a drained run that nothing holds. False: out of memory. */
bool holds_find(kedge_run *, snapshot *);

#endif
