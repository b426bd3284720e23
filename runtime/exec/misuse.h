/* A *misuse* is a finding of check mode about a call that returns no status: a kedge_free of memory that is in use, or
 * a kedge_task_finish of a task that has ended. The call then does nothing, and the runtime keeps the finding until it
 * can be reported. That is as the result of the run that it concerns. If that run has ended, or has another error, it
 * is as the result of the next run or kedge_graph_finish that would have succeeded. */
#ifndef KEDGE_EXEC_MISUSE_H
#define KEDGE_EXEC_MISUSE_H

#include "exec/run.h"

/* Each of these takes the runtime's lock. */

/* `sequence` is that of the user's run which the finding concerns, or 0. */
void misuse_note(kedge_runtime *, uint64_t sequence, const kedge_error *finding);
/* Makes a finding the result of a drained run, if one is due and the run has no error. */
void misuse_report_to_run(kedge_run *);
/* Returns whether a live run or a live graph uses the block that kedge_alloc gave, and notes that as a misuse. */
bool misuse_note_if_in_use(kedge_runtime *, const void *block);

/* A chunk's run is not the user's. */
static inline uint64_t misuse_sequence_of(const kedge_run *run) {
  return run->root->plan->declared->is_chunk ? 0 : run->root->sequence;
}

#endif
