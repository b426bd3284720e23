/* Each MPI rank has a strip of the channel. Its messages are nodes of the live graph, so nothing here waits. */
#include "ranked.h"
#include "strip.h"

enum { TAG_HALO, TAG_GATHER, LEADER = 0 };

static member self;

static strip strip_of(int rank, int side) {
  const int first = side * rank / self.ranks, end = side * (rank + 1) / self.ranks;
  return {self.runtime, side, first, end - first};
}

strip strip_open(int side) {
  self = join_ranks();
  if (self.ranks > side) {
    if (self.rank == LEADER) fprintf(stderr, "%d ranks cannot share %d rows: raise SIDE\n", self.ranks, side);
    leave_ranks(&self);
    exit(2);
  }
  return strip_of(self.rank, side);
}

void strip_close(const strip &) { leave_ranks(&self); }

/* At a wall there is no neighbour, and the nodes do nothing. */
void add_halo_exchange(kedge_graph *graph, const strip &own, kedge_view state) {
  const int south = rank_before(&self), north = rank_after(&self);
  KEDGE_MPI_ADD_RECEIVE(graph, self.mpi, .view = own.rows_of(state, 0, 1), .peer = south, .tag = TAG_HALO);
  KEDGE_MPI_ADD_RECEIVE(graph, self.mpi, .view = own.rows_of(state, own.rows + 1, 1), .peer = north, .tag = TAG_HALO);
  KEDGE_MPI_ADD_SEND(graph, self.mpi, .view = own.rows_of(state, 1, 1), .peer = south, .tag = TAG_HALO);
  KEDGE_MPI_ADD_SEND(graph, self.mpi, .view = own.rows_of(state, own.rows, 1), .peer = north, .tag = TAG_HALO);
}

void add_gathering(kedge_graph *graph, const strip &own, kedge_view state) {
  if (!own.leads()) {
    KEDGE_MPI_ADD_SEND(graph, self.mpi, .view = own.rows_of(state, 1, own.rows), .peer = LEADER, .tag = TAG_GATHER);
    return;
  }
  for (int rank = LEADER + 1; rank < self.ranks; rank++) {
    const strip other = strip_of(rank, own.side);
    KEDGE_MPI_ADD_RECEIVE(graph, self.mpi, .view = own.rows_of(state, other.first + 1, other.rows), .peer = rank,
                          .tag = TAG_GATHER);
  }
}
