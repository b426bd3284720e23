/* Fails each call that kedge::mpi makes of MPI or the allocator, in turn. */
#include "inject.h"
#include "ranks.h"

typedef struct {
  kedge_view out[SIZES], in[SIZES], sum;
  kedge_node receives[SIZES], allreduce;
} traffic;

static traffic make_homes(void) {
  traffic made = {.sum = INTS("sum", .count = MANY, .value = 1)};
  FOR_RANGE (i, SIZES) {
    made.out[i] = INTS("out", .count = size_at(i) / 2, .rows = 2, .stride = size_at(i), .value = rank + 1);
    made.in[i] = INTS("in", .count = size_at(i) / 3, .rows = 3, .stride = size_at(i));
  }
  return made;
}

/* Gives NULL if a node could not be added. */
static kedge_run *run_traffic(traffic *all) {
  FOR_RANGE (i, SIZES) {
    SEND(all->out[i], .peer = next);
    all->receives[i] = RECEIVE(all->in[i], .peer = previous);
  }
  all->allreduce = ALLREDUCE(all->sum, .reduction = KEDGE_REDUCE_SUM);
  if (kedge_graph_status(graph, NULL)) return NULL;
  kedge_run *run = submit(PLAN());
  expect(kedge_run_wait(run, PATIENCE_MS, &last_error) != KEDGE_ERROR_TIMEOUT);
  return run;
}

/* Returns how many nodes claim to be done, each of which must be right. */
static int check_traffic(const kedge_run *run, const traffic *all) {
  int done = 0;
  FOR_RANGE (i, SIZES)
    if (kedge_run_outcome(run, all->receives[i]) == KEDGE_NODE_DONE) expect_all(all->in[i], previous + 1), done++;
  if (kedge_run_outcome(run, all->allreduce) == KEDGE_NODE_DONE) expect_all(all->sum, ranks), done++;
  return done;
}

/* Returns whether the nth call came. The test's own allocations are wrapped too, so it makes none meanwhile. */
static bool try_fault(fault_kind kind, long nth) {
  begin_case("call %ld of kind %d", nth, kind);
  traffic all = make_homes();
  countdowns[kind] = rank == 0 ? nth : 0;
  kedge_run *run = kedge_mpi_open(MPI_COMM_WORLD, NULL, &mpi, &last_error) ? NULL : run_traffic(&all);
  kedge_status closed = close_mpi();
  int came = atomic_exchange(&countdowns[kind], 0) <= 0;
  MPI_Bcast(&came, 1, MPI_INT, 0, MPI_COMM_WORLD);
  int done = check_traffic(run, &all);
  if (!came) expect(done == SIZES + 1 && !closed);
  else if (rank == 0 && kind != FAULT_ALLOCATION) expect_status(closed, KEDGE_ERROR_IO);
  return came;
}

TEST(faults, leave_no_rank_waiting_and_no_wrong_result) {
  enum { FEWEST_CALLS = 10, POLLS = 12 }; /* how often a rank polls depends on the timing */
  must(close_mpi());
  FOR_RANGE (kind, FAULT_KINDS) {
    long nth = 1;
    while (try_fault(kind, nth) && (kind != FAULT_POLL || nth < POLLS)) nth++;
    expect(nth > FEWEST_CALLS || kind == FAULT_POLL);
  }
}
