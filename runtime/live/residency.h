/* Knows which replicas have the latest value of each element, and moves values to where they are needed. */
#ifndef KEDGE_LIVE_RESIDENCY_H
#define KEDGE_LIVE_RESIDENCY_H

#include "live/live.h"

static inline bool contents_are_in(const contents_t *contents, memory_id_t memory) {
  return memory_is_device(memory) ? contents->devices & bit(memory) : contents->on_host;
}

static inline bool contents_are_written(const contents_t *contents) { return contents->devices || contents->on_host; }

static inline void contents_set_in(contents_t *contents, memory_id_t memory, bool is_there) {
  if (!memory_is_device(memory)) contents->on_host = is_there;
  else contents->devices = is_there ? contents->devices | bit(memory) : contents->devices & ~bit(memory);
}

/* Whether a replica has all of an area that has been written. */
bool residency_has(const live_buffer_t *, rect_t, memory_id_t);
/* Starts the transfers that make it so. The replica must exist. With `may_join`, those that are device work join the
 * open chunk. */
void residency_fetch(live_t *, live_buffer_t *, rect_t, memory_id_t, bool may_join);
/* Notes that an access has written its area in this memory, if it writes, and clears the area's result. */
void residency_write(const access_t *, memory_id_t);

#endif
