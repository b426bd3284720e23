/* Finds out what a live run waits for. The caller of each function holds the runtime's lock. */
#ifndef KEDGE_EXEC_WAIT_CHAIN_H
#define KEDGE_EXEC_WAIT_CHAIN_H

#include "exec/run.h"
#include "inspect/report_live.h"

/* Adds the chain's links to the snapshot, or none for a drained run that waits for nothing. False: out of memory. */
bool wait_chain_find(kedge_run *, snapshot_t *);

/* The first notes which callback, if any, is submitting the run. The second undoes that when the run ends. */
void wait_chain_note_parent(kedge_run *);
void wait_chain_forget_run(kedge_run *);

#endif
