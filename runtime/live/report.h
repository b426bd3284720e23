/* What a live graph tells of itself. */
#ifndef KEDGE_LIVE_REPORT_H
#define KEDGE_LIVE_REPORT_H

#include "live/live.h"

/* Counts a chunk that was planned, and finds out why. `has_equal` says that an equal plan was in use. */
void report_note_miss(live_t *, const chunk_t *, bool has_equal);
/* Adds the report to the file that KEDGE_REPORT names, if there is one. The caller does not hold the lock. */
void report_in_env_file(live_t *);

#endif
