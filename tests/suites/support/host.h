/* CUDA work that an application does beside kedge, on the first device. Call these only on the CUDA backend. */
#ifndef HOST_H
#define HOST_H

#include "gate.h"

extern const bool ON_DOUBLE; /* This is the program for the driver's double. */

enum { DEFAULT_STREAM, BLOCKING_STREAM, NON_BLOCKING_STREAM, STREAM_KINDS };

kedge_stream host_stream(int kind);
kedge_stream begin_stream(int kind);
void host_synchronize(kedge_stream);

/* Queues a step that updates one row of a pinned or device home. The gate may be NULL. */
void host_step(kedge_stream, kedge_view, int digit, gate_t *);

/* These capture in CUDA's global mode. Any thread with the context may call these, and each returns a CUresult. */
int host_begin_capture(kedge_stream);
int host_end_capture(kedge_stream);

#endif
