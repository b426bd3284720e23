/* The MPI requests in flight on one communicator. Only its serving thread calls these. */
#ifndef KEDGE_MPI_WIRE_H
#define KEDGE_MPI_WIRE_H

#include "mpi/region.h"

typedef enum { TAG_NOTICE, TAG_DATA } wire_tag;

typedef struct transfer {
  void (*ended)(void *context, struct transfer *);
  struct transfer *next;
  int peer;
  bool failed, empty; /* of a receive: no bytes came */
} transfer;

typedef struct {
  MPI_Comm comm;
  int count, capacity;
  MPI_Request *requests;
  transfer **transfers;
  int *indices;
  MPI_Status *statuses;
  kedge_error trouble; /* the first failure */
  int failures;
  bool dead; /* nothing more is tried, and all that was in flight has failed */
} wire;

bool wire_reserve(wire *); /* room for one more */
void wire_free(wire *);    /* once nothing is in flight */
void wire_run_out(wire *); /* of memory */

/* Each returns false, having started nothing, after noting why. The transfer may be NULL for a send. */
bool wire_send(wire *, int peer, wire_tag, region, transfer *);
bool wire_receive(wire *, int peer, wire_tag, region, transfer *);
void wire_take_back(wire *); /* the latest, which is a receive that nothing can have met */

/* Tells each transfer that has ended, and returns whether any had. */
bool wire_poll(wire *, void *context);

#endif
