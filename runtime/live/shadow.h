/* Check mode catches a host write to a home that was not acquired. Each home on the host has a *shadow*: a copy of what
 * kedge last knew it to hold. A buffer that has just been added counts as acquired, until a node uses it. Without a
 * shadow, these functions only keep the claim's `is_in_use`. */
#ifndef KEDGE_LIVE_SHADOW_H
#define KEDGE_LIVE_SHADOW_H

#include "live/live.h"

/* The host gets an area for writing, and gives it up. A constant that it gets may be freed, but not written. */
void shadow_lend(live_buffer_t *, rect_t);
void shadow_take_back(live_buffer_t *, rect_t);
/* Notes that kedge has written an area of the home. */
void shadow_refresh(const live_buffer_t *, rect_t);

/* Returns KEDGE_ERROR_CHECK if the host has changed the area, and takes the change as known. No node may be writing it.
 */
kedge_status shadow_compare(live_buffer_t *, rect_t, kedge_error *);
/* The same, but the error is also kept for kedge_graph_finish. */
kedge_status shadow_check(live_t *, live_buffer_t *, rect_t, kedge_error *optional);

#endif
