/* The jobs that are due on the thread that opened the runtime, and the descriptor that tells its loop so. */
#ifndef KEDGE_EXEC_MAILBOX_H
#define KEDGE_EXEC_MAILBOX_H

#include "exec/fair_queue.h"

#include <stdatomic.h>
#include <uv.h>

typedef struct {
  int fd;
  uv_thread_t owner;
  atomic_bool ringing; /* the descriptor is readable */

  /* Under the runtime's lock. */
  fair_queue_t due;
  size_t due_count;
  void (*on_busy)(bool busy, void *user);
  void *user;
  bool told_busy;
} mailbox_t;

kedge_status mailbox_open(mailbox_t *, kedge_error *);
void mailbox_close(mailbox_t *);
bool mailbox_is_mine(const mailbox_t *);

/* These three need the runtime's lock. */
void mailbox_post(kedge_runtime *, plan_queue_t *, job_t *, void (*run)(job_t *, actor_t *));
bool mailbox_take_back(mailbox_t *, job_t *,
                       bool (*wanted)(const job_t *)); /* a job that is due, if `wanted` accepts it */
void mailbox_note_change(kedge_runtime *);             /* the runtime has become busy, or idle */

/* Runs as many jobs as are due now. If `enough` is not NULL, it is asked after each job whether to leave the rest. */
void mailbox_deliver(kedge_runtime *, bool (*enough)(const void *context), const void *context);
void mailbox_tell_busy(kedge_runtime *);

#endif
