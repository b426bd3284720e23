/* One message, as one of its two ranks sees it. It lasts from whichever comes first, the errand or the peer's notice,
 * until both notices are given and its data has moved. The errand may leave before that. */
#ifndef KEDGE_MPI_EXCHANGE_H
#define KEDGE_MPI_EXCHANGE_H

#include "mpi/group.h"

typedef struct {
  uint64_t ticket;
  series series;
  int32_t peer;
  uint32_t sends;
} address;

typedef struct exchange {
  address address;
  ring link;
  errand *errand;
  region data;
  bool begun;    /* its errand has come */
  notice *heard; /* the peer's notice, if that came first */
  transfer transfer;
  bool told, moving; /* this side's notice is given; the data is in flight */

  /* ahead.c */
  bool may_leave, ahead; /* its errand need not wait for the peer; and has left */
  uint64_t due;          /* from when */
  char *copy;

  /* Of a send. */
  bool offered; /* and not taken back */
  bool awaited; /* the peer may yet ask for data */
  char label[sizeof((cargo *)0)->label];
} exchange;

/* exchange.c */
bool exchange_tell(kedge_mpi *, exchange *, notice_kind, region enclosed);
void exchange_dismiss(kedge_mpi *, exchange *); /* ends its errand's leg, if it has one */
void exchange_end(kedge_mpi *, exchange *);     /* does that, and frees it */
void exchange_fail_by_wire(const kedge_mpi *, const exchange *);

/* ahead.c */
void ahead_allow(kedge_mpi *, exchange *); /* lets its errand leave before the peer's notice, when there is room */
void ahead_force(kedge_mpi *, exchange *); /* now, and with no copy */
void ahead_forget(kedge_mpi *, exchange *);

/* sending.c and receiving.c. `begin` is called once the errand has come, and `hear` once the notice has too. */
void sending_begin(kedge_mpi *, exchange *);
void sending_hear(kedge_mpi *, exchange *, const notice *);
void sending_abandon(kedge_mpi *, exchange *);
void sending_drop(kedge_mpi *, exchange *);
void receiving_begin(kedge_mpi *, exchange *);
void receiving_hear(kedge_mpi *, exchange *, const notice *);
void receiving_abandon(kedge_mpi *, exchange *);
void receiving_drop(kedge_mpi *, exchange *);

#endif
