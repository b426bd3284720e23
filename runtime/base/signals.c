#include "base/signals.h"

#include <errno.h>
#include <pthread.h>

static sigset_t signals_of_writes(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGPIPE);
  sigaddset(&set, SIGXFSZ);
  return set;
}

blocked_signals_t write_signals_block(void) {
  blocked_signals_t before;
  sigset_t blocked = signals_of_writes();
  pthread_sigmask(SIG_BLOCK, &blocked, &before.mask);
  sigpending(&before.pending);
  return before;
}

/* Takes a signal that the failed write has raised. One that was pending before belongs to the host, and stays. */
static void discard_if_new(const blocked_signals_t *before, int number) {
  if (sigismember(&before->pending, number)) return;
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  while (sigtimedwait(&only, NULL, &(struct timespec){0}) < 0 && errno == EINTR) continue;
}

void write_signals_restore(const blocked_signals_t *before, bool write_failed) {
  int reason = errno;
  if (write_failed) {
    discard_if_new(before, SIGPIPE);
    discard_if_new(before, SIGXFSZ);
  }
  signals_restore(&before->mask);
  errno = reason;
}

sigset_t signals_block_asynchronous(void) {
  /* A thread raises the first nine by what it does itself. Sampling profilers need the last two on every thread. */
  static const int LEFT_ALONE[] = {SIGSEGV, SIGBUS,  SIGFPE,  SIGILL,  SIGTRAP,  SIGSYS,
                                   SIGABRT, SIGPIPE, SIGXFSZ, SIGPROF, SIGVTALRM};
  sigset_t blocked, before;
  sigfillset(&blocked);
  for (size_t i = 0; i < sizeof LEFT_ALONE / sizeof *LEFT_ALONE; i++) sigdelset(&blocked, LEFT_ALONE[i]);
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  return before;
}

void signals_restore(const sigset_t *mask) { pthread_sigmask(SIG_SETMASK, mask, NULL); }
