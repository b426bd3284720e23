/* Takes each node out of the graph's declaration as soon as it is complete. */
#ifndef KEDGE_LIVE_ADD_H
#define KEDGE_LIVE_ADD_H

#include "live/live.h"

void add_take_node(kedge_graph *); /* for live_ops_t */

#endif
