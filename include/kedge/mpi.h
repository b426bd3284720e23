/* Nodes that send, receive and all-reduce views between processes, on any MPI. Link kedge::mpi.
 *
 * Of the sends from one rank to another with one tag, the nth meets the nth such receive. Each rank counts as kedge
 * orders: runs as they were submitted, and nodes as they were added, whichever becomes ready first.
 * A receive is skipped or fails as its send was; a send does not depend on its receive. */
#ifndef KEDGE_MPI_H
#define KEDGE_MPI_H

#include <kedge.h>
#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct kedge_mpi kedge_mpi; /* a duplicate of a communicator, and the thread that serves it; thread-safe */

typedef struct kedge_mpi_desc {
  uint32_t struct_size;
  size_t backlog_limit; /* large sends are copied to end ahead of their receives, until so many bytes wait; default 256
                           MiB */
} kedge_mpi_desc;

/* Every rank of the communicator calls both. MPI must give MPI_THREAD_MULTIPLE. The descriptor may be NULL. */
kedge_status kedge_mpi_open(MPI_Comm, const kedge_mpi_desc *, kedge_mpi **, kedge_error *);
/* Fails whatever still waits on this rank or for it, and returns once every rank has closed. Gives an error if a
 * message from here was never received. It may also follow MPI_Finalize, which does the waiting if it comes first. */
kedge_status kedge_mpi_close(kedge_mpi *, kedge_error *);

kedge_place kedge_mpi_device(const kedge_mpi *); /* for a runtime's `only_device`: by its rank on its machine */

/* The two views hold equally many bytes, row after row, and need not have one shape. */
typedef struct kedge_mpi_message_desc {
  uint32_t struct_size;
  const char *name;
  kedge_view view;
  int peer; /* a rank; MPI_PROC_NULL: the node only keeps its edges */
  int tag;
  kedge_nodes after;
} kedge_mpi_message_desc;

/* Every rank adds one, and each gets the same bits. */
typedef struct kedge_mpi_allreduce_desc {
  uint32_t struct_size;
  const char *name;
  kedge_view view;
  kedge_reduction reduction;
  int tag;
  kedge_nodes after;
} kedge_mpi_allreduce_desc;

kedge_node kedge_mpi_add_send(kedge_graph *, kedge_mpi *, const kedge_mpi_message_desc *);        /* reads its view */
kedge_node kedge_mpi_add_receive(kedge_graph *, kedge_mpi *, const kedge_mpi_message_desc *);     /* writes it */
kedge_node kedge_mpi_add_allreduce(kedge_graph *, kedge_mpi *, const kedge_mpi_allreduce_desc *); /* updates it */

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#define KEDGE_MPI_ADD_SEND(graph, mpi, ...) \
  kedge_mpi_add_send(graph, mpi, KEDGE_DESC(kedge_mpi_message_desc, __VA_ARGS__))
#define KEDGE_MPI_ADD_RECEIVE(graph, mpi, ...) \
  kedge_mpi_add_receive(graph, mpi, KEDGE_DESC(kedge_mpi_message_desc, __VA_ARGS__))
#define KEDGE_MPI_ADD_ALLREDUCE(graph, mpi, ...) \
  kedge_mpi_add_allreduce(graph, mpi, KEDGE_DESC(kedge_mpi_allreduce_desc, __VA_ARGS__))

#endif
