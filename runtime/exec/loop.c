/* The public calls through which the user's event loop serves the mailbox. */
#include "exec/runtime.h"

int kedge_runtime_fd(kedge_runtime *runtime) { return runtime_check(runtime, NULL) ? -1 : runtime->mailbox.fd; }

void kedge_runtime_dispatch(kedge_runtime *runtime) {
  DEFER_CANCELLATION();
  if (runtime_check(runtime, NULL) || workers_in_callback(&runtime->workers)) return;
  mailbox_deliver(&runtime->mailbox, NULL, NULL);
}

void kedge_runtime_on_busy(kedge_runtime *runtime, void (*changed)(bool busy, void *user), void *user) {
  DEFER_CANCELLATION();
  if (runtime_check(runtime, NULL)) return;
  mailbox_set_busy_handler(&runtime->mailbox, changed, user);
}
