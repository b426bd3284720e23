/* The mailbox has the jobs that must run on the thread that opened the runtime, which is called its owner. A descriptor
 * is readable while there is mail, so the owner's event loop can watch it and then call mailbox_deliver. */
#ifndef KEDGE_THREADS_MAILBOX_H
#define KEDGE_THREADS_MAILBOX_H

#include "threads/workers.h"

typedef void busy_handler_t(bool busy, void *user);

typedef struct {
  /* These do not change once the mailbox is open. */
  int fd;
  uv_thread_t owner;
  workers_t *workers;
  mutex_t *lock; /* borrowed, so that its lender can change its own state and post mail in one critical section */

  /* Whether the descriptor is readable. It is written only under the lock, together with the descriptor. A spinning
   * thread reads it without the lock, and a sleeping one reads it again under the lock before it waits. */
  atomic_bool ringing;

  /* The lock guards the rest. */
  uv_cond_t mail_or_idle; /* is broadcast when `ringing` is set, and when `busy` is cleared */
  fair_queue_t jobs;
  size_t job_count;
  bool busy;          /* there is work that may yet post mail */
  bool reported_busy; /* what `on_busy` was last told */
  busy_handler_t *on_busy;
  void *user;
} mailbox_t;

/* The calling thread becomes the owner. */
void mailbox_init(mailbox_t *, mutex_t *lock, workers_t *);
kedge_status mailbox_open(mailbox_t *, kedge_error *);
void mailbox_close(mailbox_t *);
void mailbox_destroy(mailbox_t *);

bool mailbox_is_mine(const mailbox_t *);
static inline bool mailbox_is_ringing(mailbox_t *mailbox) { return atomic_load(&mailbox->ringing); }

/* The caller of these three holds the lock. ------------------------------------------------------------------------ */

void mailbox_post(mailbox_t *, group_queue_t *, job_t *, job_function_t *);
/* Removes a job that is in the mailbox, if `wanted` accepts it. Returns whether it did. */
bool mailbox_take_back(mailbox_t *, job_t *, bool (*wanted)(const job_t *));
/* Notes a change from idle to busy or back. If there is a busy handler, this rings so that the owner calls it. */
void mailbox_set_busy(mailbox_t *, bool busy);

/* The caller of the rest does not hold the lock. ------------------------------------------------------------------- */

/* Runs at most as many jobs as are in the mailbox now, so that a chain of jobs cannot keep the owner's loop from its
 * other work. It rings again for any that are left. If `enough` is not NULL, it is asked after each job whether to stop
 * early. */
void mailbox_deliver(mailbox_t *, bool (*enough)(const void *context), const void *context);
/* Delivers mail, on whichever thread calls, until the mailbox is no longer busy. */
void mailbox_deliver_until_idle(mailbox_t *);
/* Sets the busy handler, which is then told the present state: at once on the owner, or else at its next delivery. */
void mailbox_set_busy_handler(mailbox_t *, busy_handler_t *, void *user);
/* On the owner, calls the busy handler if the state differs from what the handler was last told. */
void mailbox_report_busy(mailbox_t *);

#endif
