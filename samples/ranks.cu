/* The mistake this makes impossible: handing a device pointer to another process, where it means nothing, or sending a
 * value before its kernel has finished. A node sends a view; kedge brings its bytes over, and in their turn. */
#include "ranked.h"

#include <kedge/kernel.h>

constexpr int SPACING = 5;

KEDGE_DEFINE_KERNEL(hold, (int *, held), (int, value)) { *held = value; }
KEDGE_DEFINE_KERNEL(take, (const int *, inbox), (int *, received)) { *received = *inbox; }

int main() {
  member self = join_ranks();
  kedge_graph *graph = kedge_graph_create();
  int received = -1;
  kedge_view held = KEDGE_ADD_BUFFER(graph, .name = "held", .scratch = true, .type = KEDGE_I32, .count = 1);
  kedge_view inbox = KEDGE_ADD_BUFFER(graph, .name = "inbox", .scratch = true, .type = KEDGE_I32, .count = 1);
  kedge_view result = KEDGE_ADD_BUFFER(graph, .name = "received", .home = &received, .type = KEDGE_I32, .count = 1);
  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(hold), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_write(held), KEDGE_VALUE(SPACING * self.rank)));
  KEDGE_MPI_ADD_SEND(graph, self.mpi, .view = held, .peer = rank_after(&self));
  if (self.rank) {
    KEDGE_MPI_ADD_RECEIVE(graph, self.mpi, .view = inbox, .peer = rank_before(&self));
    KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(take), .grid = {1}, .block = {1},
                     .args = KEDGE_ARGS(kedge_read(inbox), kedge_write(result)));
  }
  run_once(graph, self.runtime);

  printf("rank %d holds %d on %s\n", self.rank, SPACING * self.rank, describe_device(self.runtime, 0).name);
  if (self.rank) printf("rank %d received %d\n", self.rank, received);
  leave_ranks(&self);
  return self.rank && received != SPACING * (self.rank - 1);
}
