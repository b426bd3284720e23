/* One task of an MPI node, which the server takes through its hops. */
#ifndef KEDGE_MPI_MPI_TASK_H
#define KEDGE_MPI_MPI_TASK_H

#include "mpi/group.h"

typedef enum { KIND_SEND, KIND_RECEIVE, KIND_ALLREDUCE } mpi_node_kind_t;

/* What a node does. The node takes this as a value argument, so that its graph and plans keep it alive. */
typedef struct {
  mpi_node_kind_t kind;
  int peer; /* 0 in an all-reduce */
  series_t series;
  size_t element_size;
  payload_info_t payload;
} mpi_node_t;

/* A task that is skipped or has failed still makes all its hops, but only to tell its peers so. */
typedef enum { TASK_HEALTHY, TASK_SKIPPED, TASK_FAILED } task_health_t;

typedef struct {
  list_t link;        /* in the group's inbox, or in its ready, waiting or done tasks */
  list_t cancel_link; /* in the group's `cancelled`; the group's lock guards it */
  kedge_task *core_task;
  bool from_on_skip; /* the core has already skipped the node, so the task has no view and cannot fail the run */
  mpi_node_t node;
  region_t view;

  int hops_done;
  struct exchange *exchange; /* of the current hop; NULL between hops */
  task_health_t health;
  char reason[sizeof((kedge_error *)0)->message]; /* why it failed */

  /* An all-reduce's result so far, and room for one child's part. They share one allocation. */
  char *result, *child_part;
} mpi_task_t;

/* Fills the group's `allreduce_hops` from its rank and size. */
void mpi_tasks_plan_allreduce(kedge_mpi *);

/* Fails the task with this reason, unless it has already failed or been skipped. */
void mpi_task_fail(mpi_task_t *, const char *format, ...) FORMAT(2, 3);

/* Only the server calls the rest. */

/* Begins the next hop of each ready task, or moves it to the done tasks. Returns whether any was ready. */
bool mpi_tasks_advance(kedge_mpi *);
/* Makes a waiting task ready again. Its exchange calls this. */
void mpi_task_end_hop(kedge_mpi *, mpi_task_t *);
/* Stops the task's wait for its peer, since its run is cancelled or the group is closing. If its data is in flight, or
 * it is between hops, this does nothing, and the task finds out before its next hop. */
void mpi_task_abandon(kedge_mpi *, mpi_task_t *);
/* Gives a done task's result to the core, and frees the task. */
void mpi_task_finish(mpi_task_t *);

#endif
