/* The MPI requests that are in flight on one communicator. This is the only part that calls MPI between opening and
 * closing, and only the server thread calls it then.
 *
 * The cost of a poll must not grow with the number of requests, either here or inside MPI, which searches lists of all
 * that it has been given. So each peer has three queues of requests, and MPI is given only the oldest few of each. The
 * others are deferred until those have ended. The requests of a queue end roughly in order, so a poll tests only the
 * two ends of a few queues. */
#ifndef KEDGE_MPI_TRANSPORT_H
#define KEDGE_MPI_TRANSPORT_H

#include "mpi/list.h"
#include "mpi/protocol.h"
#include "mpi/region.h"

/* Data receives have their own queue, since two ranks could otherwise fill their queues with sends to each other. */
typedef enum { CONTROL_SENDS, DATA_SENDS, DATA_RECEIVES, QUEUES_PER_PEER } queue_kind_t;

/* One MPI_Isend or MPI_Irecv. Its owner sets `on_end`, and keeps it alive until it has ended. */
typedef struct request {
  void (*on_end)(kedge_mpi *, struct request *); /* may be NULL; may start requests, and may free this one */

  /* What on_end finds. */
  bool failed;
  bool came_empty; /* it was a receive, and no bytes came */
  int source;      /* of a receive */

  struct request_queue *queue;
  list_t link; /* in one of that queue's two lists */
  region_t region;
  bool is_posted; /* MPI has it, as `handle` */
  MPI_Request handle;
} request_t;

typedef struct request_queue {
  int peer;
  transport_tag_t tag;
  bool receives;
  list_t posted, deferred; /* the oldest is first in each, and all that are posted are older than any that is not */
  int posted_count;
  list_t link; /* in one of the transport's `busy_queues`, while it has requests */
} request_queue_t;

typedef struct {
  kedge_mpi *group; /* what on_end is given */
  MPI_Comm comm;
  request_queue_t (*queues)[QUEUES_PER_PEER]; /* indexed by the peer */
  list_t busy_queues[TAG_COUNT];              /* the queue that was polled longest ago is first */
  request_queue_t listener;                   /* holds the one receive from any source */

  kedge_error error; /* the first failure, upon which the group closes */
  int failures;
  bool dead; /* nothing more is started, and the next poll fails all that is in flight */
} transport_t;

/* Returns false if memory runs out. transport_free may follow in either case, once nothing is in flight. */
bool transport_init(transport_t *, kedge_mpi *, MPI_Comm, int ranks);
void transport_free(transport_t *);

/* Each starts a request, or defers it. If it can do neither, it records the failure and returns false, and on_end is
 * not called. */
bool transport_send(transport_t *, int peer, transport_tag_t, region_t, request_t *);
bool transport_receive_data(transport_t *, int peer, region_t, request_t *);
bool transport_listen(transport_t *, region_t, request_t *); /* for a control message from any rank */

/* Cancels a receive for which the peer has not been asked to send anything. on_end is not called. */
void transport_cancel_receive(request_t *);

/* Each lets MPI make progress, calls on_end for requests that have ended, and returns whether there were any. */
bool transport_poll_listener(transport_t *);
bool transport_poll_transfers(transport_t *);

bool transport_is_listening(const transport_t *);
bool transport_has_transfers(const transport_t *); /* any request but the listener is in flight */

/* Records that a message cannot be sent or stored for lack of memory. That counts as a failure of the transport. */
void transport_fail_for_memory(transport_t *);

/* MPICH turns its own locks off as soon as MPI_Finalize is called, before kedge is told to close the groups. So one
 * mutex for the whole process keeps the groups' servers, and the finalizing thread, out of MPI at the same time.
 * It guards no data of kedge's. No other mutex of kedge's is taken under it, and it is never held across a wait for
 * another rank or thread. */
void transport_lock_mpi(void);
void transport_unlock_mpi(void);

/* Returns KEDGE_OK for MPI_SUCCESS, and leaves `error` alone. Otherwise it fills `error`, which may be NULL. */
kedge_status check_mpi_call(kedge_error *error, int code, const char *call);

#endif
