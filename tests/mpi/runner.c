/* usage: mpirun -n RANKS mpi_suite [GLOB | thread_level | finalize]
 * It needs 2 ranks or more. By default it runs all but the large tests. `thread_level` and `finalize` are tests that
 * need a process to themselves. */
#include "inject.h"
#include "ranks.h"

#include <fnmatch.h>

kedge_mpi *mpi;
int rank, ranks, next, previous;

static test_t *tests;
static test_t **tests_end = &tests;
static const char *running = "set-up";

void register_test(test_t *test) {
  *tests_end = test;
  tests_end = &test->next;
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

static bool reports_pending(const kedge_run *run) {
  char report[2048] = "";
  FILE *file = fmemopen(report, sizeof report - 1, "w");
  must(kedge_run_write_report(run, file, &last_error));
  fclose(file);
  return strstr(report, "pending");
}

/* Tasks are served in turn, so a later message from this rank to itself shows that the earlier tasks have begun. */
kedge_run *submit_until_pending(kedge_plan *plan) {
  kedge_run *run = submit(plan);
  for (int waited = 0; !reports_pending(run); waited += GRACE_MS) {
    expect_unfinished(run);
    if (waited > PATIENCE_MS) give_up("the node never began to wait");
  }
  new_graph();
  SEND(kedge_add_token(graph, "out"), .peer = rank, .tag = 1);
  RECEIVE(kedge_add_token(graph, "in"), .peer = rank, .tag = 1);
  run_once(PLAN());
  return run;
}

/* Returns how many tests match the glob. */
static int run_tests(const char *glob) {
  int count = 0;
  fixture_open();
  for (const test_t *test = tests; test; test = test->next) {
    if (fnmatch(glob, test->name, FNM_EXTMATCH)) continue;
    running = test->name;
    long blocks_before = live_blocks;
    begin_case("%s", "");
    reopen(0);
    test->run();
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

static void refuse_a_low_thread_level(void) {
  start_mpi(MPI_THREAD_FUNNELED);
  expect_open_refused(KEDGE_ERROR_UNSUPPORTED, "MPI_THREAD_FUNNELED");
  expect_mention("MPI_THREAD_MULTIPLE");
  MPI_Finalize();
}

/* Each rank calls MPI_Finalize straight after a run that has kept the servers of several groups busy. */
static void finalize_with_several_groups_open(void) {
  enum { GROUPS = 4 };
  kedge_mpi *groups[GROUPS];
  running = "finalizing with several groups";
  start_mpi(MPI_THREAD_MULTIPLE);
  fixture_open();
  kedge_view sums[GROUPS];
  FOR_RANGE (i, GROUPS) {
    must(kedge_mpi_open(MPI_COMM_WORLD, NULL, &groups[i], &last_error));
    sums[i] = INTS("sum", .count = size_at(i), .value = 1);
    KEDGE_MPI_ADD_ALLREDUCE(graph, groups[i], .view = sums[i], .reduction = KEDGE_REDUCE_SUM);
  }
  run_once(PLAN());
  MPI_Finalize();
  FOR_RANGE (i, GROUPS) {
    must(kedge_mpi_close(groups[i], &last_error));
    expect_all(sums[i], ranks);
  }
  fixture_close();
}

/* Rank 0 reaches MPI_Finalize with a buffered send that rank 1 has yet to ask for. */
static void finalize_with_a_message_waiting(void) {
  running = "finalizing with a message waiting";
  fixture_open();
  reopen(0);
  kedge_view x = INTS("x", .count = MANY, .value = rank);
  if (rank == 0) {
    SEND(x, .peer = 1);
    run_once(PLAN());
  }
  meet();
  if (rank == 1) {
    RECEIVE(x, .peer = 0);
    run_once(PLAN());
    expect_all(x, 0);
  }
#ifdef MPICH
  must(close_mpi()); /* MPICH may abort if it is finalized while a message waits, as docs/mpi.md says */
#endif
  MPI_Finalize();
  must(close_mpi());
  fixture_close();
}

int main(int argc, char **argv) {
  const char *choice = argc > 1 ? argv[1] : "!(large/*)";
  int passed = 1;
  if (strcmp(choice, "thread_level") == 0) {
    refuse_a_low_thread_level();
  } else if (strcmp(choice, "finalize") == 0) {
    finalize_with_several_groups_open();
  } else {
    start_mpi(MPI_THREAD_MULTIPLE);
    passed = run_tests(choice);
    if (!passed) give_up("no test has such a name");
    finalize_with_a_message_waiting();
  }
  expect_open_refused(KEDGE_ERROR_INVALID, "before MPI_Finalize");
  if (rank == 0) printf("%d passed on %d ranks\n", passed, ranks);
  return EXIT_SUCCESS;
}
