/* The thread that serves a group, and how other threads reach it. */
#ifndef KEDGE_MPI_SERVER_H
#define KEDGE_MPI_SERVER_H

#include "mpi/mpi_task.h"

/* The thread's entry, which takes the group. It returns once every rank has closed, or the transport is dead. */
void server_run(void *context);

/* Any thread may call these three. */

/* Hands a task to the server, which then owns it. This fails if the group is closing, or if memory runs out. */
kedge_status server_post(kedge_mpi *, mpi_task_t *, kedge_error *);
/* Tells the server that a task's run is cancelled. This does nothing if the server has already finished the task. */
void server_cancel(kedge_mpi *, kedge_task *);
/* Asks the server to close the group. `reason` is NULL if the user asks, and otherwise the failure that forces it. */
void server_request_close(kedge_mpi *, const kedge_error *reason);

#endif
