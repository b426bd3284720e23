/* A group is one kedge_mpi: a duplicate of the user's communicator, and the server thread that makes its MPI calls.
 *
 * The life of a node's task:
 *
 *   1. When the run is submitted, the core draws the node's ticket. That decides which message of the peer it meets.
 *   2. A worker calls the node's callback (nodes.c). It wraps the task in an mpi_task_t, hands that to server_post, and
 *      returns KEDGE_PENDING.
 *   3. The server (server.c) takes the task from the inbox, and mpi_tasks_advance begins its first hop. A hop is one
 *      message to or from one peer. A send or a receive has one hop, and an all-reduce has several.
 *   4. exchange_begin (exchange.c) finds or makes the exchange, which is this rank's state for that message. sending.c
 *      or receiving.c then follows protocol.h, and transport.c makes the MPI calls.
 *   5. The hop ends when the exchange does, or sooner if the exchange is detached from its task (buffered_send.c).
 *      mpi_task_end_hop then makes the task ready for its next hop.
 *   6. After the last hop, mpi_task_finish calls kedge_task_finish.
 *
 * There are two mutexes, and no thread holds both. `lock` below guards what other threads share with the server, and
 * is never held during a call of MPI or of the core. transport.h describes the other. */
#ifndef KEDGE_MPI_GROUP_H
#define KEDGE_MPI_GROUP_H

#include "base/arena.h"
#include "mpi/transport.h"
#include "mpi/tuning.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <uv.h>

typedef struct {
  int peer;
  bool sends;
  bool folds; /* what it receives is folded into the all-reduce's result so far */
} hop_t;

/* A rank has at most 31 children and a parent in the all-reduce's tree, and two hops with each. */
enum { MOST_HOPS = 2 * 32 };

/* Sends are classed by the number of bits in their size. */
enum { SIZE_CLASSES = 64 };

/* What this rank knows of one rank of the group, which may be itself. */
typedef struct {
  void *exchange_tree; /* a tsearch tree, to find an exchange by its key */
  list_t exchanges;    /* the same exchanges, to visit them all */
  bool closed;         /* its goodbye has come */
  request_t goodbye;   /* this rank's goodbye to it */

  /* These belong to buffered_send.c. */
  int detached_count;
  list_t waiting_for_room; /* exchanges that would be detached, but for MOST_DETACHED_PER_PEER */
  list_t room_link;        /* in the group's `peers_with_room` */
} peer_t;

struct kedge_mpi {
  /* One reference is the user's, and each node has one. Any thread may drop the last, and then frees the group. */
  atomic_int references;

  /* These are constant once the group is open. */
  int rank, size, rank_on_machine;
  size_t backlog_limit;
  hop_t allreduce_hops[MOST_HOPS];
  int allreduce_hop_count;
  uv_thread_t thread;

  /* Only the thread that opens the group, and later the one that closes it or finalizes MPI, uses these. */
  int keyval;   /* of the attribute by which MPI_Finalize closes the group */
  bool stopped; /* the server has been joined */

  /* `lock` guards these. */
  uv_mutex_t lock;
  uv_cond_t wake;
  void *counter_tree; /* the ticket counters of nodes.c; the core guards the numbers in them */
  void *task_tree;    /* every unfinished mpi_task_t, to find it by its kedge_task */
  list_t inbox;       /* tasks that the server has not yet seen */
  list_t cancelled;   /* tasks whose cancel the server has not yet seen */
  bool close_requested;
  kedge_error close_reason; /* set if a failure, and not the user, closes the group */

  /* Whether `inbox`, `cancelled` or `close_requested` has changed. It is written only under `lock`. The spinning server
   * reads it without the lock, but takes the lock before it reads anything else, or sleeps. */
  atomic_bool has_news;

  /* Only the server uses the rest, until it has been joined. */
  transport_t transport;
  peer_t *peers;
  list_t ready_tasks;    /* before a hop, or after the last */
  list_t waiting_tasks;  /* in a hop */
  list_t done_tasks;     /* the core has yet to be told of these */
  size_t awaiting_count; /* exchanges whose peer may still ask for data */
  size_t moving_count;   /* exchanges whose data is in flight */
  request_t listener;
  union {
    control_message_t header;
    char bytes[sizeof(control_message_t) + EAGER_LIMIT];
  } incoming; /* what the listener receives into */

  bool closing; /* the server has seen `close_requested` */
  int goodbyes_sent, goodbyes_heard;
  size_t lost_count; /* messages that no receive took */
  kedge_error first_lost;

  /* Times are those of uv_hrtime. */
  uint64_t crowded_until;
  uint64_t next_background_poll;

  /* These belong to buffered_send.c. */
  uint64_t next_review;
  size_t backlog;                /* bytes in the copies of buffered sends */
  list_t in_grace[SIZE_CLASSES]; /* sends in their grace period; the oldest is first */
  list_t waiting_for_backlog;    /* sends that would be copied, but for `backlog_limit` */
  list_t peers_with_room;        /* peers that have both room and exchanges waiting for it */
};

/* Drops one reference to a kedge_mpi. */
void group_release(void *context);

/* Frees the ticket counters. It is in nodes.c. */
void nodes_free_counters(kedge_mpi *);

#endif
