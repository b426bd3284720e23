/* Hands the segments of a run to the backend. A failure of either function is a failure of the backend. */
#ifndef KEDGE_EXEC_SEGMENT_H
#define KEDGE_EXEC_SEGMENT_H

#include "exec/run.h"

/* Launches a segment's device work, and returns without waiting for it. This calls the segment's enqueue nodes. */
kedge_status segment_launch(kedge_run *, uint32_t segment, kedge_error *);
/* The backend's part of steps_wait_for_device. */
kedge_status segment_synchronize(kedge_run *, uint32_t segment, kedge_error *);

#endif
