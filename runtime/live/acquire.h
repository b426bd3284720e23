/* The calls that give homes to the host. */
#ifndef KEDGE_LIVE_ACQUIRE_H
#define KEDGE_LIVE_ACQUIRE_H

#include "live/live.h"

/* Does the work of kedge_graph_finish, for a caller that may block. It does not look at the graph's own error. */
kedge_status acquire_all(live_t *, uint64_t deadline, kedge_error *);

#endif
