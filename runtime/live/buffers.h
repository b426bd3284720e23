/* The life of a buffer in a live graph. */
#ifndef KEDGE_LIVE_BUFFERS_H
#define KEDGE_LIVE_BUFFERS_H

#include "live/live.h"

void buffers_take(kedge_graph *); /* for live_ops_t */
/* Refuses an access that the home does not allow. `index` is the buffer's in the graph's declaration. */
kedge_status buffers_judge(const live_t *, uint32_t index, rect_t, bool writes, kedge_error *);
/* Starts the transfers that make a home final. */
void buffers_send_home(live_t *, live_buffer_t *);
/* Takes an ITEM_DROP that waits for nothing on to its next step. */
void buffers_go_on_dropping(live_t *, item_t *);
/* Frees what the graph's buffers have, once nothing runs. */
void buffers_destroy(live_t *);

#endif
