/* Takes each node out of the graph's declaration as soon as it is complete. */
#ifndef KEDGE_LIVE_ADD_H
#define KEDGE_LIVE_ADD_H

#include "live/live.h"

/* These are for live_ops_t. */
void add_take_node(kedge_graph *);
bool add_repeat_kernel(kedge_graph *);

#endif
