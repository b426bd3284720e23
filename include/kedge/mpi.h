/* Nodes that send, receive and all-reduce views between processes, on any MPI. Link kedge::mpi.
 *
 * Of the sends from one rank to another with one tag, the nth meets the nth such receive. Each rank counts its runs in
 * the order in which they were submitted, and a run's nodes in the order in which they were added. It does not matter
 * which node becomes ready first.
 *
 * If a send is skipped or fails, so does its receive. A send does not depend on what becomes of its receive.
 * No function here is a cancellation point: a pthread_cancel takes effect only after the call has returned. */
#ifndef KEDGE_MPI_H
#define KEDGE_MPI_H

#include <kedge.h>
#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* A duplicate of a communicator, and the thread that makes its MPI calls. Any number of graphs, runtimes and threads
 * may use one at once. */
typedef struct kedge_mpi kedge_mpi;

typedef struct kedge_mpi_desc {
  uint32_t struct_size;
  /* If a large send's receive is late, the bytes are copied so that the send can end. Once the copies that wait hold
   * this many bytes, further large sends wait for their receives. The default is 256 MiB. */
  size_t backlog_limit;
} kedge_mpi_desc;

/* Duplicates the communicator, and starts a thread to serve it. The descriptor may be NULL.
 *
 * This is collective: every rank of the communicator must call it, on any thread, after MPI_Init_thread has given
 * MPI_THREAD_MULTIPLE. It returns KEDGE_OK and stores the new kedge_mpi, or returns an error and stores NULL. If one
 * rank has a bad descriptor or too little memory, every rank gets that error. A lower thread level or an
 * intercommunicator gives KEDGE_ERROR_UNSUPPORTED, and a failed MPI call gives KEDGE_ERROR_IO. */
kedge_status kedge_mpi_open(MPI_Comm, const kedge_mpi_desc *, kedge_mpi **, kedge_error *);

/* Fails the nodes that still wait on this rank, and those of other ranks that wait for this one. Messages whose sends
 * have ended are still delivered. It returns once every rank has closed, and the kedge_mpi is then gone whatever the
 * result. Graphs and plans may outlast it, and their MPI nodes then fail. Closing NULL does nothing.
 *
 * It returns KEDGE_ERROR_IO or KEDGE_ERROR_NO_MEMORY if a failed MPI call or allocation had already forced it to close.
 * Otherwise it returns KEDGE_ERROR_INVALID if a message from this rank was never received, or else KEDGE_OK.
 *
 * This is collective: every rank must call it once, on any thread, while no other call uses the kedge_mpi. Ranks must
 * close several in the same order. It may also follow MPI_Finalize, which then does the waiting. Under MPICH, that is
 * safe only if no message is still on its way. */
kedge_status kedge_mpi_close(kedge_mpi *, kedge_error *);

/* Returns the device for this rank, to give as a runtime's `only_device`. The nth of the communicator's ranks on a
 * machine gets KEDGE_DEVICE(n), counting from 0. For NULL it returns 0. Any thread may call it. */
kedge_place kedge_mpi_device(const kedge_mpi *);

/* The views of a send and its receive must hold equally many bytes, taken row after row. Their shapes may differ. */
typedef struct kedge_mpi_message_desc {
  uint32_t struct_size;
  const char *name;
  kedge_view view; /* a token makes a message with no bytes */
  int peer;        /* the other rank; with MPI_PROC_NULL the node does nothing, but keeps its edges */
  int tag;         /* 0 or more */
  kedge_nodes after;
} kedge_mpi_message_desc;

typedef struct kedge_mpi_allreduce_desc {
  uint32_t struct_size;
  const char *name;
  kedge_view view; /* its buffer needs a `type`; a token makes a barrier, which needs no `reduction` */
  kedge_reduction reduction;
  int tag; /* 0 or more; the nth all-reduce with a tag meets the nth of every other rank */
  kedge_nodes after;
} kedge_mpi_allreduce_desc;

/* The next three each add a node to a graph, and return it. After bad input they return no node, and the graph keeps
 * the error. They make no MPI call and wait for no rank. Any thread may call them, while no other uses the graph. */

/* Adds a node that reads the view and sends it to the peer. The node ends once the view may be overwritten, which can
 * be before the peer has received it. */
kedge_node kedge_mpi_add_send(kedge_graph *, kedge_mpi *, const kedge_mpi_message_desc *);

/* Adds a node that waits for the peer's message and writes it to the view. It holds no worker while it waits. The node
 * fails if the message has another size or element type. */
kedge_node kedge_mpi_add_receive(kedge_graph *, kedge_mpi *, const kedge_mpi_message_desc *);

/* Adds a node that replaces each element of the view with its reduction over all ranks. Every rank must add one, and
 * all get the same bits. A minimum or maximum passes over NaN, as fmin and fmax do, and takes -0 as less than +0. */
kedge_node kedge_mpi_add_allreduce(kedge_graph *, kedge_mpi *, const kedge_mpi_allreduce_desc *);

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
