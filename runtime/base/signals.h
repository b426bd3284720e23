/* Blocking signals on the calling thread for a while. No handler or other thread is touched. */
#ifndef KEDGE_BASE_SIGNALS_H
#define KEDGE_BASE_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

/* The thread's mask and its pending signals, from before they were blocked. */
typedef struct {
  sigset_t mask, pending;
} blocked_signals_t;

/* A write to a pipe with no reader raises SIGPIPE, and one past RLIMIT_FSIZE raises SIGXFSZ. By default either kills
 * the process. Between these two calls such a write only fails. */
blocked_signals_t write_signals_block(void);
void write_signals_restore(const blocked_signals_t *, bool write_failed); /* on the same thread; keeps errno */

/* Blocks the signals that are meant for the process as a whole, such as SIGTERM, and returns the mask from before.
 * A thread inherits its creator's mask, so threads that start before signals_restore never take the host's signals. */
sigset_t signals_block_asynchronous(void);
void signals_restore(const sigset_t *mask);

#endif
