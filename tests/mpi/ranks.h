/* Tests that every rank runs together. Criterion gives each test a process, and a rank can join MPI only once, so
 * these have a runner of their own. Each starts with a fresh graph and kedge_mpi, which must then close cleanly
 * and leak nothing. */
#ifndef RANKS_H
#define RANKS_H

#include "support/all.h"

#include <kedge/mpi.h>

extern kedge_mpi *mpi;
extern int rank, ranks, next, previous; /* the last two in a ring */

/* Counts of ints: bytes that go with their offer, and bytes that follow it. */
enum { FEW = 12, MANY = 12000, SIZES = 2 };
static inline size_t size_at(int index) { return index % SIZES ? MANY : FEW; }

typedef struct test {
  const char *name;
  void (*run)(void);
  struct test *next;
} test;
void enlist(test *);

#define TEST(suite, name)                                        \
  static void name(void);                                        \
  __attribute__((constructor)) static void enlist_##name(void) { \
    static test own = {#suite "/" #name, name};                  \
    enlist(&own);                                                \
  }                                                              \
  static void name(void)

#define SEND(...) KEDGE_MPI_ADD_SEND(graph, mpi, .view = __VA_ARGS__)
#define RECEIVE(...) KEDGE_MPI_ADD_RECEIVE(graph, mpi, .view = __VA_ARGS__)
#define ALLREDUCE(...) KEDGE_MPI_ADD_ALLREDUCE(graph, mpi, .view = __VA_ARGS__)
#define expect_outcome(run, node, outcome) expect_eq(kedge_run_outcome(run, node), KEDGE_NODE_##outcome)

/* Every rank calls these. */
void meet(void);
void reopen(size_t backlog_limit);
kedge_status close_mpi(void); /* leaves its error in last_error */

#endif
