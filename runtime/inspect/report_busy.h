/* The part of a report that says how busy the devices and the threads were, and how much of their work overlapped. */
#ifndef KEDGE_INSPECT_REPORT_BUSY_H
#define KEDGE_INSPECT_REPORT_BUSY_H

#include "model/timeline.h"

/* A run's own timeline, and then those of all its iterations. */
typedef ARRAY(const timeline_t *) timelines_t;

/* The arena is for scratch. */
void report_put_busy(const timelines_t *, uint64_t run_ns, arena_t *, FILE *);

#endif
