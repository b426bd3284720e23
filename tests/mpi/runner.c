/* usage: mpirun -n RANKS mpi_suite [GLOB | thread_level], with 2 ranks or more. By default all but the large tests. */
#include "inject.h"
#include "ranks.h"

#include <fnmatch.h>

kedge_mpi *mpi;
int rank, ranks, next, previous;

static test *tests, **tests_end = &tests;
static const char *running = "set-up";

void enlist(test *added) {
  *tests_end = added;
  tests_end = &added->next;
}

/* The other ranks would wait for this one, so the first failure ends them all. */
void runner_fail(const char *complaint) {
  fprintf(stderr, "[FAIL] %s, rank %d of %d: %s\n", running, rank, ranks, complaint);
  runner_end_test();
}

void runner_end_test(void) { _Exit(EXIT_FAILURE); }

void meet(void) { MPI_Barrier(MPI_COMM_WORLD); }

kedge_status close_mpi(void) {
  kedge_status status = kedge_mpi_close(mpi, &last_error);
  mpi = NULL;
  return status;
}

void reopen(size_t backlog_limit) {
  must(close_mpi());
  must(kedge_mpi_open(MPI_COMM_WORLD, KEDGE_DESC(kedge_mpi_desc, .backlog_limit = backlog_limit), &mpi, &last_error));
}

static int run_tests(const char *glob) {
  int count = 0;
  fixture_open();
  for (const test *each = tests; each; each = each->next) {
    if (fnmatch(glob, each->name, FNM_EXTMATCH)) continue;
    running = each->name;
    long blocks_before = live_blocks;
    begin_case("%s", "");
    reopen(0);
    each->run();
    must(close_mpi());
    begin_case("%s", "cleaning up");
    expect_eq(live_blocks, blocks_before);
    count++;
  }
  fixture_close();
  return count;
}

static void expect_open_refused(kedge_status status, const char *mention) {
  expect_status(kedge_mpi_open(MPI_COMM_WORLD, NULL, &mpi, &last_error), status);
  expect_mention(mention);
  expect(!mpi);
}

static void start_mpi(int level) {
  expect_open_refused(KEDGE_ERROR_INVALID, "after MPI_Init_thread");
  MPI_Init_thread(NULL, NULL, level, &(int){0});
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks < 2) give_up("start at least 2 ranks");
  next = (rank + 1) % ranks;
  previous = (rank + ranks - 1) % ranks;
}

/* Rank 0 reaches MPI_Finalize with a message that it has set aside, and that rank 1 has yet to ask for. */
static void finalize_before_closing(void) {
  running = "finalizing";
  fixture_open();
  reopen(0);
  kedge_view x = INTS("x", .count = MANY, .value = rank);
  if (rank == 0) SEND(x, .peer = 1), run_once(PLAN());
  meet();
  if (rank == 1) RECEIVE(x, .peer = 0), run_once(PLAN()), expect_all(x, 0);
  MPI_Finalize();
  must(close_mpi());
  fixture_close();
}

int main(int argc, char **argv) {
  const char *glob = argc > 1 ? argv[1] : "!(large/*)";
  int passed = 1;
  if (strcmp(glob, "thread_level") == 0) {
    start_mpi(MPI_THREAD_FUNNELED);
    expect_open_refused(KEDGE_ERROR_UNSUPPORTED, "MPI_THREAD_FUNNELED");
    expect_mention("MPI_THREAD_MULTIPLE");
    MPI_Finalize();
  } else {
    start_mpi(MPI_THREAD_MULTIPLE);
    if (!(passed = run_tests(glob))) give_up("no test has such a name");
    finalize_before_closing();
  }
  expect_open_refused(KEDGE_ERROR_INVALID, "before MPI_Finalize");
  if (rank == 0) printf("%d passed on %d ranks\n", passed, ranks);
  return EXIT_SUCCESS;
}
