/* Timelines as Chrome trace JSON, which Perfetto opens. A trace is its opening, any number of runs, and its ending. */
#ifndef KEDGE_INSPECT_TRACE_H
#define KEDGE_INSPECT_TRACE_H

#include "inspect/reported_plan.h"

#define TRACE_ENDING "\n]\n"

enum { TRACE_TRACK_SETS = 64 };

/* One runtime's part of a trace. Each lane is drawn as a track. Runs and iterations whose device work overlaps in time
 * get different sets of tracks, so that their slices do not collide. */
typedef struct {
  uint32_t id;
  uint64_t taken_until[TRACE_TRACK_SETS]; /* the end of the last device work in each set */
} trace_group_t;

label_t trace_opening(int process); /* tells one process's trace from another's */
void trace_put_group(const trace_group_t *, FILE *);
kedge_status trace_put_run(trace_group_t *, const reported_plan_t *, const timeline_t *, FILE *, kedge_error *);

/* Writes a whole trace of one run. */
kedge_status trace_write(const reported_plan_t *, const timeline_t *, int process, FILE *, kedge_error *);

#endif
