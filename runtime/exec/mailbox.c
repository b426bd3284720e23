/* The descriptor is an eventfd. A libuv loop of kedge's own would do too, but the first one in a process installs a
 * fork handler and a pipe for signals, which a guest must not, and which would outlive an unloaded library. */
#include "exec/runtime.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

kedge_status mailbox_open(mailbox_t *box, kedge_error *error) {
  box->owner = uv_thread_self();
  TAILQ_INIT(&box->due);
  box->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  return box->fd >= 0
             ? KEDGE_OK
             : error_set(error, KEDGE_ERROR_IO, "cannot open the runtime's descriptor: %s", uv_strerror(-errno));
}

void mailbox_close(mailbox_t *box) {
  if (box->fd >= 0) close(box->fd);
}

bool mailbox_is_mine(const mailbox_t *box) {
  uv_thread_t uv_thread = uv_thread_self();
  return uv_thread_equal(&box->owner, &uv_thread);
}

/* A blocking call that delivers sleeps on `mail_or_idle`, not on the descriptor. */
static void ring(kedge_runtime *runtime) {
  if (atomic_exchange(&runtime->mailbox.ringing, true)) return;
  eventfd_write(runtime->mailbox.fd, 1);
  uv_cond_broadcast(&runtime->mail_or_idle);
}

void mailbox_post(kedge_runtime *runtime, plan_queue_t *of_plan, job_t *posted, void (*run)(job_t *, actor_t *)) {
  posted->run = run;
  fair_queue_push(&runtime->mailbox.due, of_plan, posted, false);
  runtime->mailbox.due_count++;
  ring(runtime);
}

bool mailbox_take_back(mailbox_t *box, job_t *sought, bool (*wanted)(const job_t *)) {
  if (!wanted(sought)) return false;
  fair_queue_remove(&box->due, sought);
  box->due_count--;
  return true;
}

void mailbox_note_change(kedge_runtime *runtime) {
  if (runtime->mailbox.on_busy) ring(runtime);
}

void mailbox_tell_busy(kedge_runtime *runtime) {
  mailbox_t *box = &runtime->mailbox;
  if (!mailbox_is_mine(box)) return;
  uv_mutex_lock(&runtime->lock);
  bool busy = runtime->active;
  void (*changed)(bool, void *) = busy == box->told_busy ? NULL : box->on_busy;
  void *user = box->user;
  box->told_busy = busy;
  uv_mutex_unlock(&runtime->lock);
  if (changed) changed(busy, user);
}

/* What is left rings again, so a long chain of callbacks cannot keep the loop from its other work. */
void mailbox_deliver(kedge_runtime *runtime, bool (*enough)(const void *context), const void *context) {
  mailbox_t *box = &runtime->mailbox;
  actor_t actor = workers_guest(&runtime->workers, ACTOR_SUBMITTER);
  void *before = workers_enter_callback(&runtime->workers, &actor);
  uv_mutex_lock(&runtime->lock);
  if (atomic_exchange(&box->ringing, false)) eventfd_read(box->fd, &(eventfd_t){0});
  for (size_t left = box->due_count; left && box->due_count; left--) {
    job_t *next = fair_queue_pop(&box->due);
    box->due_count--;
    uv_mutex_unlock(&runtime->lock);
    next->run(next, &actor);
    actor_drain(&actor);
    uv_mutex_lock(&runtime->lock);
    if (enough && enough(context)) break;
  }
  if (box->due_count) ring(runtime);
  uv_mutex_unlock(&runtime->lock);
  workers_leave_callback(&runtime->workers, before);
  mailbox_tell_busy(runtime);
}

int kedge_runtime_fd(kedge_runtime *runtime) { return runtime_check(runtime, NULL) ? -1 : runtime->mailbox.fd; }

void kedge_runtime_dispatch(kedge_runtime *runtime) {
  DEFER_CANCELLATION();
  if (!runtime_check(runtime, NULL) && !workers_in_callback(&runtime->workers)) mailbox_deliver(runtime, NULL, NULL);
}

void kedge_runtime_on_busy(kedge_runtime *runtime, void (*changed)(bool busy, void *user), void *user) {
  DEFER_CANCELLATION();
  if (runtime_check(runtime, NULL)) return;
  uv_mutex_lock(&runtime->lock);
  runtime->mailbox.on_busy = changed;
  runtime->mailbox.user = user;
  runtime->mailbox.told_busy = !runtime->active; /* the opposite of the truth, so that it is told */
  if (!mailbox_is_mine(&runtime->mailbox)) mailbox_note_change(runtime);
  uv_mutex_unlock(&runtime->lock);
  mailbox_tell_busy(runtime);
}
