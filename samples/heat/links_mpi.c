/* The halos and the residual travel as MPI nodes, which need nothing beyond what each rank has opened. */
#include "links.h"

void links_open(const member *self) { (void)self; }
void links_close(void) {}

/* The nodes for MPI_PROC_NULL do nothing. */
void links_add_halo_exchange(const member *self, kedge_graph *graph, seam above, seam below) {
  KEDGE_MPI_ADD_SEND(graph, self->mpi, .view = above.edge, .peer = above.peer);
  KEDGE_MPI_ADD_SEND(graph, self->mpi, .view = below.edge, .peer = below.peer);
  KEDGE_MPI_ADD_RECEIVE(graph, self->mpi, .view = above.halo, .peer = above.peer);
  KEDGE_MPI_ADD_RECEIVE(graph, self->mpi, .view = below.halo, .peer = below.peer);
}

void links_add_maximum(const member *self, kedge_graph *graph, kedge_view view) {
  KEDGE_MPI_ADD_ALLREDUCE(graph, self->mpi, .view = view, .reduction = KEDGE_REDUCE_MAX);
}
