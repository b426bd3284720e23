/* Pending tasks: callbacks that have returned KEDGE_PENDING. Such a task has no thread, and its step stays open until
 * the user calls kedge_task_finish. */
#ifndef KEDGE_EXEC_PENDING_H
#define KEDGE_EXEC_PENDING_H

#include "exec/run.h"

/* Takes over a task whose call has just returned. Its step ends once it is finished, which it may be already. */
void pending_begin(task_t *, thread_context_t *);
/* Queues a call of on_cancel for each of the run's pending tasks that has one. The caller holds the runtime's lock. */
void pending_notify_cancel(kedge_run *, thread_context_t *);

#endif
