/* Lets a rank run ahead of its peers, but only so far.
 *
 * A send needs nothing from its receive, and a node that is skipped needs nothing from its peer. So such a task is
 * detached from its exchange, and goes on without the peer's control message. That is why two ranks may each send a
 * view and then receive into it. A rendezvous send must first have its bytes copied, as MPI_Bsend would do.
 *
 * An exchange that may be detached passes up to three waits, each with its own list:
 *
 *   in_grace              A rendezvous send gives its receive a moment, in the hope of sparing the copy.
 *   waiting_for_room      MOST_DETACHED_PER_PEER exchanges with its peer are already detached.
 *   waiting_for_backlog   It needs a copy, and the copies already hold `backlog_limit` bytes.
 *
 * It leaves its list as soon as the peer answers. A review looks only at the fronts of the lists. */
#ifndef KEDGE_MPI_BUFFERED_SEND_H
#define KEDGE_MPI_BUFFERED_SEND_H

#include "mpi/exchange.h"

/* Prepares this file's lists in the group and its peers. */
void buffered_sends_init(kedge_mpi *);

/* Detaches the exchange as soon as the waits above allow, which may be at once. */
void detach_when_allowed(kedge_mpi *, exchange_t *);
/* Detaches the exchange past any limit, and with no copy. Its task has failed, so no bytes will be sent from it. */
void detach_now(kedge_mpi *, exchange_t *);
/* Gives back the room and the copy of an exchange that is ending. */
void buffered_send_release(kedge_mpi *, exchange_t *);

/* Detaches the exchanges whose waits are over. The server calls this in every round. */
void buffered_sends_review(kedge_mpi *, uint64_t now);

#endif
