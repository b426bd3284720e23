/* The jobs that are due on the thread that opened the runtime, and the descriptor that tells its loop so. */
#ifndef KEDGE_EXEC_MAILBOX_H
#define KEDGE_EXEC_MAILBOX_H

#include "exec/jobs.h"

#include <stdatomic.h>
#include <uv.h>

typedef struct {
  int fd;
  uv_thread_t owner;
  atomic_bool ringing; /* the descriptor is readable */

  /* Under the runtime's lock. */
  job_queue due;
  void (*on_busy)(bool busy, void *user);
  void *user;
  bool told_busy;
} mailbox;

kedge_status mailbox_open(mailbox *, kedge_error *);
void mailbox_close(mailbox *);
bool mailbox_is_mine(const mailbox *);

/* These two need the runtime's lock. The second is for when it becomes busy, or idle. */
void mailbox_post(kedge_runtime *, job *, void (*run)(job *, actor *));
void mailbox_note_change(kedge_runtime *);

void mailbox_deliver(kedge_runtime *); /* runs what is due now */
void mailbox_tell_busy(kedge_runtime *);

#endif
