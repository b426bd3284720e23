/* Tests that all ranks run together. Criterion gives each test a process of its own, but a rank can join MPI only once,
 * so these tests have their own runner. Each test starts with a fresh graph and kedge_mpi. Afterwards the kedge_mpi
 * must close with no error, and nothing may have leaked. */
#ifndef RANKS_H
#define RANKS_H

#include "support/all.h"

#include <kedge/mpi.h>

extern kedge_mpi *mpi;
extern int rank, ranks, next, previous; /* `next` and `previous` are this rank's neighbours in a ring */

/* Counts of ints. FEW go by the eager protocol, and MANY by the rendezvous protocol. */
enum { FEW = 12, MANY = 12000, SIZES = 2 };
static inline size_t size_at(int index) { return index % SIZES ? MANY : FEW; }

typedef struct test {
  const char *name;
  void (*run)(void);
  struct test *next;
} test_t;
void register_test(test_t *);

#define TEST(suite, name)                                          \
  static void name(void);                                          \
  __attribute__((constructor)) static void register_##name(void) { \
    static test_t test = {#suite "/" #name, name};                 \
    register_test(&test);                                          \
  }                                                                \
  static void name(void)

#define SEND(...) KEDGE_MPI_ADD_SEND(graph, mpi, .view = __VA_ARGS__)
#define RECEIVE(...) KEDGE_MPI_ADD_RECEIVE(graph, mpi, .view = __VA_ARGS__)
#define ALLREDUCE(...) KEDGE_MPI_ADD_ALLREDUCE(graph, mpi, .view = __VA_ARGS__)
#define expect_outcome(run, node, outcome) expect_eq(kedge_run_outcome(run, node), KEDGE_NODE_##outcome)

/* Every rank must call these. */
void meet(void);                   /* a barrier */
void reopen(size_t backlog_limit); /* replaces `mpi` */
kedge_status close_mpi(void);      /* leaves its error in last_error */

/* Submits a plan of MPI nodes that wait for nothing on this rank, and returns once the nodes have told their peers all
 * that they can. It replaces `graph`. */
kedge_run *submit_until_pending(kedge_plan *);

#endif
