/* Allocates mirrors, and evicts those that were used longest ago to stay within the limit. A mirror has room for all of
 * its buffer, with the home's pitch and alignment, so a view that moves needs only another address. */
#ifndef KEDGE_LIVE_MIRRORS_H
#define KEDGE_LIVE_MIRRORS_H

#include "live/live.h"

typedef enum { ROOM_NOW, ROOM_LATER /* once a chunk has ended */, ROOM_NEVER } room_t;

size_t mirror_bytes(const live_buffer_t *);

/* Gives each binding its replica. Only the node that is `first_in_line` gets new device memory, so that nodes do not
 * evict each other's mirrors in turn. ROOM_NEVER comes with an error. */
room_t mirrors_provide(live_t *, const instance_t *, bool first_in_line, kedge_error *);
/* Makes a replica the last to be evicted. */
static inline void mirrors_note_use(live_t *live, live_replica_t *replica) {
  if (!replica->block || !memory_is_device(replica->memory)) return;
  TAILQ_REMOVE(&live->devices[replica->memory].mirrors, replica, link);
  TAILQ_INSERT_TAIL(&live->devices[replica->memory].mirrors, replica, link);
}

/* Frees something that the node does not need, on whichever of these devices has the least room. */
room_t mirrors_free_more(live_t *, const instance_t *, uint64_t devices);
/* Keeps the replicas of a node from being evicted, or lets them be again. */
void mirrors_pin(const instance_t *, bool pins);

/* Takes a buffer's mirrors away. Their memory is freed once the chunks that use the buffer have ended. */
void mirrors_release_all(live_t *, live_buffer_t *);
/* Does the work of an ITEM_FREE. */
void mirrors_free(live_t *, item_t *);

#endif
