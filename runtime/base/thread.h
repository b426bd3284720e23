/* Starting threads. */
#ifndef KEDGE_BASE_THREAD_H
#define KEDGE_BASE_THREAD_H

#include <uv.h>

/* Returns 0 once the thread is running, or a libuv error. So a process that exits at once leaves none half started,
 * which a leak checker would report. The thread blocks asynchronous signals. */
int thread_start(uv_thread_t *, void (*entry)(void *), void *context);

#endif
