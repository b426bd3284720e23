/* A kedge_nccl, which the code calls a group: the turns of a communicator's nodes, and its abort after a failure.
 *
 * Each NCCL node is four nodes of the core, which nodes.c adds:
 *
 * 1. The *gate* is a callback that draws a ticket, and stays pending until group_take_turn finds that ticket's turn.
 * 2. The *work* is an enqueue node, which calls NCCL in operation_issue, or is replayed. If it is skipped, its on_skip
 *    makes the same calls on staging memory, and votes that this rank is absent.
 * 3. The *verdict* is a callback after the work has ended on the device. It fails if a rank was absent, and calls
 *    group_end_turn.
 * 4. The *release* is an enqueue node with no work, which takes the views again. So whatever uses them next follows the
 *    verdict, and is skipped if that fails.
 *
 * If a rank cannot take part at all, or NCCL reports an error, group_fail makes the watcher abort the communicator.
 * That ends the work in flight, and every gate and verdict fails from then on. */
#ifndef KEDGE_NCCL_GROUP_H
#define KEDGE_NCCL_GROUP_H

#include "nccl/device.h"

#include <kedge/nccl.h>
#include <stdatomic.h>
#include <sys/queue.h>
#include <uv.h>

typedef struct waiting_gate {
  kedge_task *task;
  TAILQ_ENTRY(waiting_gate) link;
} waiting_gate_t;

struct kedge_nccl {
  /* These never change. */
  ncclComm_t communicator;
  int rank, ranks;
  kedge_place place;
  uint32_t timeout_ms;
  uv_thread_t watcher;

  device_t device;          /* Its memory belongs to the node that has the turn. */
  uint64_t tickets;         /* The core draws from this, atomically. */
  atomic_size_t references; /* the user's, and one for each lease */

  /* The lock guards the rest. It is never held over a call of NCCL that can block, or of the core. */
  uv_mutex_t lock;
  uv_cond_t changed;      /* The watcher waits for this. */
  uint64_t turn;          /* the ticket that has the turn, or is to have it next */
  uint64_t turn_began_ns; /* 0 while no node has the turn */
  uint32_t collectives;   /* that have had their turn; unlike a ticket, this is the same on all ranks */
  TAILQ_HEAD(, waiting_gate) waiting;
  LIST_HEAD(, lease) leases; /* of the graphs that are not live */
  bool in_call;              /* A node is calling NCCL. */
  bool watcher_is_idle;
  bool is_closed;
  kedge_error failure; /* why no node can run any more, or KEDGE_OK */
};

void group_release(kedge_nccl *);

/* A gate's function, whose first argument says whether the node is a collective. Returns 0, KEDGE_PENDING, or a
 * failure. */
int group_take_turn(kedge_task *);
/* Passes the turn on, unless the group has failed. Returns that failure, or KEDGE_OK. */
kedge_status group_end_turn(kedge_nccl *, kedge_error *);

/* These surround the calls of NCCL. The first returns the group's failure, and then the second must not follow. */
kedge_status group_begin_call(kedge_nccl *, kedge_error *);
void group_end_call(kedge_nccl *);

/* Returns the group's failure, or KEDGE_OK. */
kedge_status group_failure(kedge_nccl *, kedge_error *);
/* Has the communicator aborted for this reason, unless the group has failed or is closed. */
void group_fail(kedge_nccl *, const kedge_error *reason);

/* Returns KEDGE_OK for ncclSuccess and ncclInProgress, and otherwise describes the result. */
kedge_status check_nccl(ncclResult_t, const char *source, kedge_error *);

#endif
