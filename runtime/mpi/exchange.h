/* An exchange is one rank's state for one message, and only the server uses it.
 *
 * It is made by whichever comes first: this rank's task, or the peer's control message. It ends once both control
 * messages have been sent and the data has moved. Its task may go on before that, and it is then called detached. */
#ifndef KEDGE_MPI_EXCHANGE_H
#define KEDGE_MPI_EXCHANGE_H

#include "mpi/mpi_task.h"

/* Keys are compared as bytes, so this has no padding. */
typedef struct {
  uint64_t ticket;
  series_t series;
  int32_t peer;
  uint32_t sends; /* this rank is the sender */
} exchange_key_t;

typedef struct exchange {
  exchange_key_t key; /* first, so that a key can stand for an exchange in a search */
  list_t link;        /* in its peer's `exchanges` */

  bool begun;                       /* its task has come */
  mpi_task_t *task;                 /* NULL before that, and once it is detached */
  region_t data;                    /* the bytes to send, or where to put them */
  control_message_t *early_message; /* the peer's control message, if that came before the task */
  bool control_sent;                /* this rank has sent its control message, or has tried to */
  bool moving;                      /* `request` is in flight, so the exchange will soon end, and cannot end sooner */
  request_t request;

  /* These belong to sending.c. */
  bool offer_stands;  /* the offer was sent, and has not been withdrawn */
  bool awaits_accept; /* the offer went without its bytes, so the peer may still ask for them */
  char label[sizeof((payload_info_t *)0)->label]; /* of the buffer, for reporting a message that is lost */

  /* These belong to buffered_send.c. */
  bool detached;
  list_t detach_link; /* in one of that file's lists, while it waits to be detached */
  uint64_t grace_ends;
  char *copy;
} exchange_t;

/* What the sender's and the receiver's side each do. Where a function may end the exchange, that also frees it. */
typedef struct {
  /* The task has come. This never ends the exchange. */
  void (*begin)(kedge_mpi *, exchange_t *);
  /* The peer's control message has come, and so has the task. This ends the exchange, unless data begins to move. */
  void (*on_message)(kedge_mpi *, exchange_t *, const control_message_t *);
  /* The task must not wait any more. This detaches the exchange. */
  void (*abandon)(kedge_mpi *, exchange_t *);
  /* The peer has closed without sending its control message. This ends the exchange. */
  void (*on_goodbye)(kedge_mpi *, exchange_t *);
} exchange_side_t;

extern const exchange_side_t SENDING_SIDE, RECEIVING_SIDE;

/* Tasks and the server call these. */

/* Begins a task's hop, which may also end at once. */
void exchange_begin(kedge_mpi *, mpi_task_t *, hop_t, region_t data);
void exchange_abandon(kedge_mpi *, exchange_t *);
void exchanges_on_message(kedge_mpi *, int peer, const control_message_t *);
void exchanges_on_goodbye(kedge_mpi *, int peer);
/* Frees the exchanges that are left when the group has closed. */
void exchanges_free(kedge_mpi *);

/* The two sides call these. */

/* Sends this rank's control message. If that fails it returns false, and the group closes, which releases the peer. */
bool exchange_send_control(kedge_mpi *, exchange_t *, control_kind_t, region_t body);
/* Notes that the exchange's `request` has started. */
void exchange_set_moving(kedge_mpi *, exchange_t *);
/* Fails the task, if there is one, with the transport's error. */
void exchange_fail_task(const kedge_mpi *, const exchange_t *);
/* Ends the task's hop, if there is a task. */
void exchange_release_task(kedge_mpi *, exchange_t *);
/* Releases the task, and frees the exchange. */
void exchange_end(kedge_mpi *, exchange_t *);

#endif
