/* Finds what holds a live run. */
#ifndef KEDGE_EXEC_WAIT_CHAIN_H
#define KEDGE_EXEC_WAIT_CHAIN_H

#include "exec/run.h"
#include "inspect/report_live.h"

/* Needs the runtime's lock. Adds nothing for a drained run that nothing holds. False: out of memory. */
bool wait_chain_find(kedge_run *, snapshot_t *);

/* These need the lock too. They record which callback, if any, is submitting a run, and undo that when a run ends. */
void wait_chain_note_parent(kedge_run *);
void wait_chain_forget_run(kedge_run *);

#endif
