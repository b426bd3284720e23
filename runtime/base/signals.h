/* A write to a pipe with no reader raises SIGPIPE, and one past RLIMIT_FSIZE raises SIGXFSZ. By default either kills
 * the process. Between these two calls such a write only fails, and no handler or other thread is touched. */
#ifndef KEDGE_BASE_SIGNALS_H
#define KEDGE_BASE_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

/* What the thread had before. */
typedef struct {
  sigset_t mask, pending;
} signals_held;

signals_held signals_hold(void);
void signals_release(const signals_held *, bool write_failed); /* on the same thread; keeps errno */

#endif
