/* The descriptor is an eventfd. A private libuv loop would do too, but the first loop in a process installs a fork
 * handler and a pipe for signals. A library must not do that to its host, and both would outlive its unloading. */
#include "threads/mailbox.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

void mailbox_init(mailbox_t *mailbox, mutex_t *lock, workers_t *workers) {
  *mailbox = (mailbox_t){.fd = -1, .owner = uv_thread_self(), .workers = workers, .lock = lock};
  TAILQ_INIT(&mailbox->jobs);
  uv_cond_init(&mailbox->mail_or_idle);
}

kedge_status mailbox_open(mailbox_t *mailbox, kedge_error *error) {
  mailbox->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (mailbox->fd >= 0) return KEDGE_OK;
  return error_set(error, KEDGE_ERROR_IO, "cannot open the runtime's descriptor: %s", uv_strerror(-errno));
}

void mailbox_close(mailbox_t *mailbox) {
  if (mailbox->fd >= 0) close(mailbox->fd);
}

void mailbox_destroy(mailbox_t *mailbox) { uv_cond_destroy(&mailbox->mail_or_idle); }

bool mailbox_is_mine(const mailbox_t *mailbox) {
  uv_thread_t caller = uv_thread_self();
  return uv_thread_equal(&mailbox->owner, &caller);
}

/* The owner may be in its loop, watching the descriptor, or in a blocking call, asleep on the condition. */
static void ring(mailbox_t *mailbox) {
  assert(mutex_is_held(mailbox->lock));
  if (atomic_exchange(&mailbox->ringing, true)) return;
  eventfd_write(mailbox->fd, 1);
  uv_cond_broadcast(&mailbox->mail_or_idle);
}

static void stop_ringing(mailbox_t *mailbox) {
  assert(mutex_is_held(mailbox->lock));
  eventfd_t count;
  if (atomic_exchange(&mailbox->ringing, false)) eventfd_read(mailbox->fd, &count);
}

void mailbox_post(mailbox_t *mailbox, group_queue_t *group, job_t *job, job_function_t *run) {
  assert(mutex_is_held(mailbox->lock));
  job->run = run;
  fair_queue_push(&mailbox->jobs, group, job, false);
  mailbox->job_count++;
  ring(mailbox);
}

bool mailbox_take_back(mailbox_t *mailbox, job_t *job, bool (*wanted)(const job_t *)) {
  assert(mutex_is_held(mailbox->lock));
  if (!wanted(job)) return false;
  fair_queue_remove(&mailbox->jobs, job);
  mailbox->job_count--;
  return true;
}

void mailbox_set_busy(mailbox_t *mailbox, bool busy) {
  assert(mutex_is_held(mailbox->lock));
  mailbox->busy = busy;
  if (mailbox->on_busy) ring(mailbox);
  if (!busy) uv_cond_broadcast(&mailbox->mail_or_idle);
}

void mailbox_report_busy(mailbox_t *mailbox) {
  if (!mailbox_is_mine(mailbox)) return;
  mutex_lock(mailbox->lock);
  bool busy = mailbox->busy;
  busy_handler_t *handler = busy == mailbox->reported_busy ? NULL : mailbox->on_busy;
  void *user = mailbox->user;
  mailbox->reported_busy = busy;
  mutex_unlock(mailbox->lock);
  if (handler) handler(busy, user);
}

void mailbox_set_busy_handler(mailbox_t *mailbox, busy_handler_t *handler, void *user) {
  mutex_lock(mailbox->lock);
  mailbox->on_busy = handler;
  mailbox->user = user;
  mailbox->reported_busy = !mailbox->busy; /* The next report then sees a change, and calls the new handler. */
  if (handler && !mailbox_is_mine(mailbox)) ring(mailbox);
  mutex_unlock(mailbox->lock);
  mailbox_report_busy(mailbox);
}

void mailbox_deliver(mailbox_t *mailbox, bool (*enough)(const void *context), const void *context) {
  thread_context_t thread = workers_new_context(mailbox->workers, THREAD_SUBMITTER);
  thread_context_t *outer = workers_enter_callback(mailbox->workers, &thread);
  mutex_lock(mailbox->lock);
  stop_ringing(mailbox);
  for (size_t left = mailbox->job_count; left && mailbox->job_count; left--) {
    job_t *job = fair_queue_pop(&mailbox->jobs);
    mailbox->job_count--;
    mutex_unlock(mailbox->lock);
    job->run(job, &thread);
    thread_run_deferred(&thread);
    mutex_lock(mailbox->lock);
    if (enough && enough(context)) break;
  }
  if (mailbox->job_count) ring(mailbox);
  mutex_unlock(mailbox->lock);
  workers_leave_callback(mailbox->workers, outer);
  mailbox_report_busy(mailbox);
}

void mailbox_deliver_until_idle(mailbox_t *mailbox) {
  bool busy = true;
  while (busy) {
    mailbox_deliver(mailbox, NULL, NULL);
    mutex_lock(mailbox->lock);
    while (mailbox->busy && !mailbox_is_ringing(mailbox)) condition_wait(&mailbox->mail_or_idle, mailbox->lock);
    busy = mailbox->busy;
    mutex_unlock(mailbox->lock);
  }
  /* This last delivery finds no job. It leaves the descriptor unreadable, and tells the busy handler of the change. */
  mailbox_deliver(mailbox, NULL, NULL);
}
