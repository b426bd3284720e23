/* kedge::mpi is a guest in its process: it leaves the host's signals and threads alone, and stays out of MPI when it
 * has nothing to do there. */
#include "inject.h"
#include "ranks.h"

#include <pthread.h>
#include <time.h>

static void sleep_ms(long ms) { nanosleep(&(struct timespec){.tv_nsec = ms * 1000000}, NULL); }

/* Adds a send to the next rank and a receive from the previous one, and returns the view that is received into. */
static kedge_view add_ring(kedge_mpi *group, size_t count) {
  kedge_view in = INTS("in", .count = count, .value = -1);
  KEDGE_MPI_ADD_SEND(graph, group, .view = INTS("out", .count = count, .value = rank), .peer = next);
  KEDGE_MPI_ADD_RECEIVE(graph, group, .view = in, .peer = previous);
  return in;
}

TEST(guest, takes_no_signal_of_the_hosts) {
  long polls_before = polls;
  poller_takes_sigterm = false;
  add_ring(mpi, FEW);
  run_once(PLAN());
  expect(polls > polls_before);
  expect(!poller_takes_sigterm);
}

typedef struct {
  kedge_status opened, closed;
  bool reached_the_end;
} calls_t;

static void *open_and_close_while_cancelled(void *context) {
  calls_t *calls = context;
  kedge_mpi *group = NULL;
  pthread_cancel(pthread_self());
  calls->opened = kedge_mpi_open(MPI_COMM_WORLD, NULL, &group, NULL);
  KEDGE_MPI_ADD_ALLREDUCE(graph, group, .view = kedge_add_token(graph, "barrier"));
  calls->closed = kedge_mpi_close(group, NULL);
  calls->reached_the_end = true;
  pthread_testcancel();
  return NULL;
}

/* The cancel is pending from the start, so the first cancellation point in any of the calls would act on it. */
TEST(guest, puts_off_a_pthread_cancel_until_its_call_has_returned) {
  calls_t calls = {0};
  pthread_t thread;
  void *exit_value = NULL;
  expect_eq(pthread_create(&thread, NULL, open_and_close_while_cancelled, &calls), 0);
  pthread_join(thread, &exit_value);
  expect(calls.reached_the_end);
  expect(exit_value == PTHREAD_CANCELED);
  expect_status(calls.opened, KEDGE_OK);
  expect_status(calls.closed, KEDGE_OK);
}

/* The next two tests check what makes MPI_Finalize safe under MPICH. runtime/mpi/server.c explains that. */

TEST(guest, is_out_of_mpi_by_the_time_that_its_last_run_ends) {
  FOR_RANGE (i, SIZES) {
    begin_case("%zu ints", size_at(i));
    ALLREDUCE(INTS("x", .count = size_at(i)), .reduction = KEDGE_REDUCE_MAX);
    kedge_plan *plan = PLAN();
    run_once(plan); /* a first message to a peer may stay in flight while MPI connects */
    meet();
    polls_are_slow = true;
    run_once(plan);
    long polls_at_the_end = polls;
    sleep_ms(10);
    polls_are_slow = false;
    expect_eq(polls, polls_at_the_end);
  }
}

TEST(guest, never_has_two_of_its_threads_in_mpi_at_once) {
  kedge_mpi *second = NULL;
  must(kedge_mpi_open(MPI_COMM_WORLD, NULL, &second, &last_error));
  kedge_view first_in = add_ring(mpi, MANY);
  kedge_view second_in = add_ring(second, MANY);
  polls_overlapped = false;
  polls_are_slow = true;
  run_once(PLAN());
  polls_are_slow = false;
  expect(!polls_overlapped);
  expect_all(first_in, previous);
  expect_all(second_in, previous);
  must(kedge_mpi_close(second, &last_error));
}

TEST(guest, uses_no_cpu_once_its_messages_have_ended) {
  enum { SETTLING_MS = 50, MEASURED_MS = 200 };
  add_ring(mpi, MANY);
  run_once(PLAN());
  meet();
  sleep_ms(SETTLING_MS);
  clock_t before = clock();
  sleep_ms(MEASURED_MS);
  double share = (double)(clock() - before) / CLOCKS_PER_SEC / (1e-3 * MEASURED_MS);
  expect_that(share < 0.02, "an idle rank uses %.1f%% of a core", 100 * share);
}
