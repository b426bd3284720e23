/* What the host has acquired on its own streams. */
#ifndef KEDGE_LIVE_STREAMS_H
#define KEDGE_LIVE_STREAMS_H

#include "live/live.h"

void streams_lend(const access_t *, kedge_stream);
/* Makes whatever follows the admitted accesses follow the streams that conflict with this one, as they are now. With
 * `takes_back`, those streams no longer have the bytes. The stream `except`, if there is one, is in order already. */
void streams_follow(live_t *, const access_t *, bool takes_back, const kedge_stream *except);

#endif
