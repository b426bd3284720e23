/* Nodes that move views between the GPUs of several processes, over the user's NCCL communicator. Link kedge::nccl.
 *
 * Each rank performs a communicator's nodes one at a time, in the serial order: its runs in the order submitted, and a
 * run's nodes in the order added. A live graph's nodes count as they are added. The ranks' orders must match as NCCL's
 * calls must, in kind, size, type and root.
 *
 * A node that is skipped or cancelled still takes part, and leaves its views as they are. Each node of another rank
 * that needed its bytes then fails, and what that node was to write is unspecified.
 *
 * No function here is a cancellation point: a pthread_cancel takes effect only after the call has returned. */
#ifndef KEDGE_NCCL_H
#define KEDGE_NCCL_H

#include <kedge.h>
#include <nccl.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* A communicator, the order of its nodes, and a thread that watches it for errors. Any number of graphs and threads may
 * use one at once. */
typedef struct kedge_nccl kedge_nccl;

typedef struct kedge_nccl_desc {
  uint32_t struct_size;
  /* The communicator is aborted if a node has not ended so long after its turn came. That time includes the wait for
   * the node's own inputs. By default there is no limit. */
  uint32_t timeout_ms;
} kedge_nccl_desc;

/* Borrows the communicator until kedge_nccl_close, and sets `*nccl`, to NULL on failure. The descriptor may be NULL.
 * The nodes run on the runtime's device that has the communicator's GPU, and a runtime with no such device is refused.
 * Make calls of your own on the communicator only while none of its nodes is pending. Every rank opens one before the
 * same node, but none waits for another. Anywhere. */
kedge_status kedge_nccl_open(ncclComm_t communicator, kedge_runtime *runtime, const kedge_nccl_desc *,
                             kedge_nccl **nccl, kedge_error *error);

/* Gives the communicator back, or does nothing for NULL. Destroy the plans and live graphs that have its nodes first,
 * since NCCL cannot free a communicator before the CUDA Graphs that use it. Any thread, outside a callback. Returns:
 *   KEDGE_OK             The communicator is yours to use or destroy.
 *   KEDGE_ERROR_IO       After the failure that `error` describes, kedge called ncclCommAbort. Do not destroy it again.
 *   KEDGE_ERROR_INVALID  Some of its nodes are pending, and it is still open. */
kedge_status kedge_nccl_close(kedge_nccl *, kedge_error *error);

/* Returns the device on which the nodes run, or 0 for NULL. Anywhere. */
kedge_place kedge_nccl_device(const kedge_nccl *);

/* A view's bytes are taken row after row, so the ranks' views may differ in shape and pitch. No view may follow a size.
 * A reduction needs a buffer with a `type` other than KEDGE_U16 and KEDGE_I16. */

typedef struct kedge_nccl_allreduce_desc {
  uint32_t struct_size;
  const char *name;
  kedge_view view; /* a token makes a barrier, which needs no `reduction` */
  kedge_reduction reduction;
  kedge_nodes after;
} kedge_nccl_allreduce_desc;

typedef struct kedge_nccl_allgather_desc {
  uint32_t struct_size;
  const char *name;
  kedge_view from, to; /* `to` is as large as `from` times the number of ranks, and may contain it */
  kedge_nodes after;
} kedge_nccl_allgather_desc;

typedef struct kedge_nccl_reduce_scatter_desc {
  uint32_t struct_size;
  const char *name;
  kedge_view from, to; /* `from` is as large as `to` times the number of ranks, and may contain it */
  kedge_reduction reduction;
  kedge_nodes after;
} kedge_nccl_reduce_scatter_desc;

typedef struct kedge_nccl_broadcast_desc {
  uint32_t struct_size;
  const char *name;
  kedge_view view;
  int root;
  kedge_nodes after;
} kedge_nccl_broadcast_desc;

typedef struct kedge_nccl_message {
  kedge_view view; /* a token makes a message with no bytes */
  int peer;
} kedge_nccl_message;

/* A list of at most 1,024 messages. KEDGE_NCCL_MESSAGES({view, peer}, ...) makes one. */
typedef struct kedge_nccl_messages {
  const kedge_nccl_message *items;
  size_t count;
} kedge_nccl_messages;

typedef struct kedge_nccl_exchange_desc {
  uint32_t struct_size;
  const char *name;
  kedge_nccl_messages sends, receives;
  kedge_nodes after;
} kedge_nccl_exchange_desc;

/* The next five each add a node to a graph, outside any loop or branch, and return it. After bad input they return no
 * node, and the graph keeps the error. The node that is returned stands for the end of the work, so name what the work
 * must follow in `after`, and not by kedge_add_edge. Graph's thread. */

/* Replaces each element of the view with its reduction over all ranks. */
kedge_node kedge_nccl_add_allreduce(kedge_graph *, kedge_nccl *, const kedge_nccl_allreduce_desc *);

/* Writes every rank's `from` to `to`, in the order of the ranks. */
kedge_node kedge_nccl_add_allgather(kedge_graph *, kedge_nccl *, const kedge_nccl_allgather_desc *);

/* Reduces `from` over all ranks, and writes the nth part of the result to the `to` of rank n. */
kedge_node kedge_nccl_add_reduce_scatter(kedge_graph *, kedge_nccl *, const kedge_nccl_reduce_scatter_desc *);

/* Reads the view on the root, and writes it on every other rank. */
kedge_node kedge_nccl_add_broadcast(kedge_graph *, kedge_nccl *, const kedge_nccl_broadcast_desc *);

/* Sends and receives as one group, so that none of these messages waits for another. Of the sends from one rank to
 * another, the nth meets the nth such receive. A rank that has no messages need not add the node. */
kedge_node kedge_nccl_add_exchange(kedge_graph *, kedge_nccl *, const kedge_nccl_exchange_desc *);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#define KEDGE_NCCL_MESSAGES(...) KEDGE_LIST_(kedge_nccl_messages, kedge_nccl_message, __VA_ARGS__)
#define KEDGE_NCCL_ADD_ALLREDUCE(graph, nccl, ...) \
  kedge_nccl_add_allreduce(graph, nccl, KEDGE_DESC(kedge_nccl_allreduce_desc, __VA_ARGS__))
#define KEDGE_NCCL_ADD_ALLGATHER(graph, nccl, ...) \
  kedge_nccl_add_allgather(graph, nccl, KEDGE_DESC(kedge_nccl_allgather_desc, __VA_ARGS__))
#define KEDGE_NCCL_ADD_REDUCE_SCATTER(graph, nccl, ...) \
  kedge_nccl_add_reduce_scatter(graph, nccl, KEDGE_DESC(kedge_nccl_reduce_scatter_desc, __VA_ARGS__))
#define KEDGE_NCCL_ADD_BROADCAST(graph, nccl, ...) \
  kedge_nccl_add_broadcast(graph, nccl, KEDGE_DESC(kedge_nccl_broadcast_desc, __VA_ARGS__))
#define KEDGE_NCCL_ADD_EXCHANGE(graph, nccl, ...) \
  kedge_nccl_add_exchange(graph, nccl, KEDGE_DESC(kedge_nccl_exchange_desc, __VA_ARGS__))

#endif
