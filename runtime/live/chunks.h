/* Gathers nodes into chunks, and runs those.
 *
 * Device work joins the *open* chunk. Anything else gets a chunk of its own, which starts at once. To add a member,
 * first tell the chunk what it follows, then add it, and then note its accesses. Within a chunk that gives edges, and
 * between chunks an order among their runs. */
#ifndef KEDGE_LIVE_CHUNKS_H
#define KEDGE_LIVE_CHUNKS_H

#include "live/live.h"

chunk_t *chunk_new(live_t *);
void chunk_discard(live_t *, chunk_t *); /* one that has not started, and that no piece refers to */
/* Removes the pieces of the chunks that have ended, and makes those spares. */
void chunks_sweep(live_t *);

/* Returns the open chunk, which may be new. */
chunk_t *chunks_open(live_t *);
/* Starts the open chunk if it should end before this node. */
void chunks_cut_if_full(live_t *, const instance_t *);
/* Starts the open chunk, if there is one. The second is the same, as a body for live_call. */
void chunks_cut(live_t *);
void chunks_flush(live_t *, void *unused);

static inline bool chunks_open_is_unsettled(const live_t *live) {
  return live->open && live->open->first_unsettled != NONE;
}
static inline bool chunks_any_run(const live_t *live) {
  return !TAILQ_EMPTY(&live->running) || !TAILQ_EMPTY(&live->solos);
}

/* Marks the results of the chunk that was cut with unsettled members. Returns false if it is not yet issued. */
bool chunks_settle(live_t *);

/* These three order the next member. The second follows the transfers into a replica. */
void chunk_follow_users(live_t *, chunk_t *, const access_t *);
void chunk_follow_arrivals(live_t *, chunk_t *, const live_replica_t *, rect_t);
void chunk_follow_node(live_t *, chunk_t *, uint64_t number);

/* Returns the member's index. A binding with no replica gets an address that nothing may touch. */
uint32_t chunk_add_member(live_t *, chunk_t *, const instance_t *, uint64_t number);
uint32_t chunk_add_join(live_t *, chunk_t *, uint64_t number);

/* Starts a chunk that is not the open one. A solo's must have its plan. The run follows the stream, if there is one. */
void chunk_start(live_t *, chunk_t *, const kedge_stream *optional);

void chunks_cancel_solos(live_t *);

#endif
