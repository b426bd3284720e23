/* How the ranks of plate_ranks.c reach each other in each step: through the host with links_mpi.c, or from GPU to GPU
 * with links_nccl.c. */
#ifndef HEAT_LINKS_H
#define HEAT_LINKS_H

#include "ranked.h"

/* Every rank calls these. The plans with the links' nodes are gone before the links are closed. */
void links_open(const member *);
void links_close(void);

/* A rank sends `edge` to a neighbour, and receives `halo` from it. At the plate's rim the peer is MPI_PROC_NULL. */
typedef struct {
  int peer;
  kedge_view edge, halo;
} seam;

void links_add_halo_exchange(const member *, kedge_graph *, seam above, seam below);
void links_add_maximum(const member *, kedge_graph *, kedge_view);

#endif
