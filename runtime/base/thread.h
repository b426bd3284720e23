/* Starting threads. */
#ifndef KEDGE_BASE_THREAD_H
#define KEDGE_BASE_THREAD_H

#include <uv.h>

/* Returns 0, or a libuv error. It waits until the new thread is running, since a process that exits at once would
 * otherwise leave a half-started thread for a leak checker to report. The new thread blocks asynchronous signals. */
int thread_start(uv_thread_t *, void (*entry)(void *), void *context);

#endif
