/* Fails each call that kedge::mpi makes of MPI or the allocator, in turn. */
#include "inject.h"
#include "ranks.h"

#include <limits.h>

typedef struct {
  kedge_view out[SIZES], in[SIZES], sum;
  kedge_node receives[SIZES], allreduce;
} traffic_t;

static traffic_t make_homes(void) {
  traffic_t traffic = {.sum = INTS("sum", .count = MANY, .value = 1)};
  FOR_RANGE (i, SIZES) {
    traffic.out[i] = INTS("out", .count = size_at(i) / 2, .rows = 2, .stride = size_at(i), .value = rank + 1);
    traffic.in[i] = INTS("in", .count = size_at(i) / 3, .rows = 3, .stride = size_at(i));
  }
  return traffic;
}

/* Returns the run once it has ended, or NULL if a node could not be added. */
static kedge_run *run_traffic(traffic_t *traffic) {
  FOR_RANGE (i, SIZES) {
    SEND(traffic->out[i], .peer = next);
    traffic->receives[i] = RECEIVE(traffic->in[i], .peer = previous);
  }
  traffic->allreduce = ALLREDUCE(traffic->sum, .reduction = KEDGE_REDUCE_SUM);
  if (kedge_graph_status(graph, NULL)) return NULL;
  kedge_run *run = submit(PLAN());
  expect(kedge_run_wait(run, PATIENCE_MS, &last_error) != KEDGE_ERROR_TIMEOUT);
  return run;
}

/* Checks the result of each node that claims to be done, and returns how many there are. */
static int check_traffic(const kedge_run *run, const traffic_t *traffic) {
  int done = 0;
  FOR_RANGE (i, SIZES) {
    if (kedge_run_outcome(run, traffic->receives[i]) != KEDGE_NODE_DONE) continue;
    expect_all(traffic->in[i], previous + 1);
    done++;
  }
  if (kedge_run_outcome(run, traffic->allreduce) == KEDGE_NODE_DONE) {
    expect_all(traffic->sum, ranks);
    done++;
  }
  return done;
}

/* Fails rank 0's nth call of this kind, and returns whether there was such a call. The test's own allocations are
 * wrapped too, so it makes none while the countdown runs. */
static bool try_fault(fault_kind_t kind, long nth) {
  begin_case("call %ld of kind %d", nth, kind);
  traffic_t traffic = make_homes();
  countdowns[kind] = rank == 0 ? nth : 0;
  kedge_run *run = kedge_mpi_open(MPI_COMM_WORLD, NULL, &mpi, &last_error) ? NULL : run_traffic(&traffic);
  kedge_status close_status = close_mpi();
  int fault_came = atomic_exchange(&countdowns[kind], 0) <= 0;
  MPI_Bcast(&fault_came, 1, MPI_INT, 0, MPI_COMM_WORLD);
  int done = check_traffic(run, &traffic);
  if (!fault_came) expect(done == SIZES + 1 && close_status == KEDGE_OK);
  else if (rank == 0 && kind != FAULT_ALLOCATION) expect_status(close_status, KEDGE_ERROR_IO);
  return fault_came;
}

/* Tries the first call of this kind, then the second, and so on. There must be at least `fewest`. */
static void sweep(fault_kind_t kind, long fewest, long most) {
  long faults = 0;
  while (faults < most && try_fault(kind, faults + 1)) faults++;
  expect(faults >= fewest);
}

TEST(faults, leave_no_rank_waiting_and_no_wrong_result) {
  must(close_mpi());
  sweep(FAULT_START, 10, LONG_MAX);
  sweep(FAULT_ALLOCATION, 10, LONG_MAX);
  sweep(FAULT_POLL, 10, 30); /* how often a rank polls depends on the timing */
}

/* With so many messages at once, most requests are deferred before they are posted. A request that then failed to start
 * and was dropped would make each later message land in the wrong view. */
TEST(faults, in_a_deferred_request_misdeliver_no_message) {
  enum { MESSAGES = 200, INTS_IN_EACH = 2000, TRIES = 12, STRIDE = 31 };
  FOR_RANGE (attempt, TRIES) {
    begin_case("attempt %d", attempt);
    reopen(0);
    kedge_view x = INTS("x", .count = INTS_IN_EACH, .rows = MESSAGES);
    if (rank == 0) set_ints(x, ramp(0, (size_t)MESSAGES * INTS_IN_EACH));
    kedge_node receives[MESSAGES] = {0};
    FOR_RANGE (i, MESSAGES) {
      if (rank == 0) SEND(kedge_rows(x, i, 1), .peer = 1);
      if (rank == 1) receives[i] = RECEIVE(kedge_rows(x, i, 1), .peer = 0);
    }
    kedge_plan *plan = PLAN();
    kedge_run *run = rank == 1 ? submit_until_pending(plan) : NULL;
    meet();
    bool has_fault = rank == attempt % 2;
    if (has_fault) countdowns[FAULT_START] = 1 + attempt * STRIDE;
    meet();
    if (!run) run = submit(plan);
    expect(kedge_run_wait(run, PATIENCE_MS, &last_error) != KEDGE_ERROR_TIMEOUT);
    kedge_status close_status = close_mpi();
    if (has_fault) expect_status(close_status, KEDGE_ERROR_IO);
    FOR_RANGE (i, MESSAGES)
      if (kedge_run_outcome(run, receives[i]) == KEDGE_NODE_DONE)
        expect_ints(kedge_rows(x, i, 1), ramp(i * INTS_IN_EACH, INTS_IN_EACH));
  }
}

/* The other faults are only error codes from a wrapper. This one goes through MPI's own error handlers. */
TEST(faults, in_a_request_fail_its_node_and_do_not_abort) {
#if defined(MPICH) && MPICH_NUMVERSION < 50000000
  /* MPICH 4.0 gives every failed request to this handler, whichever call finds it. docs/mpi.md tells users so. */
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
#endif
  kedge_view x = INTS("x", .count = MANY);
  if (rank == 0) SEND(x, .peer = 1);
  if (rank == 1) RECEIVE(x, .peer = 0, .name = "cut short");
  countdowns[FAULT_TRUNCATION] = rank == 1;
  kedge_run *run = submit(PLAN());
  expect_end(run, rank == 1 ? KEDGE_ERROR_CALLBACK : KEDGE_OK);
  if (rank == 1) expect_mention("callback \"cut short\": on rank 1, MPI_Test failed");
  expect_status(close_mpi(), rank == 1 ? KEDGE_ERROR_IO : KEDGE_OK);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}
