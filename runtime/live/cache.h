/* The plans of earlier chunks, by their keys. The bytes that they take on the devices count towards the limit. */
#ifndef KEDGE_LIVE_CACHE_H
#define KEDGE_LIVE_CACHE_H

#include "live/live.h"

/* Sets the chunk's `plan`, and plans it if need be. A solo has its plan to itself, since it may wait for a long time.
 */
kedge_status cache_lend(live_t *, chunk_t *, kedge_error *);
/* Takes the plan of a chunk that has ended, and counts what its run did. */
void cache_give_back(live_t *, const chunk_t *);
/* Takes a plan back from the preparer. */
void cache_end_preparing(live_t *, void *cached_plan);

/* The devices on which the chunk's plan may take memory. */
uint64_t cache_devices_of(const live_t *, const chunk_t *);
/* Destroys an idle plan that has memory on the device. Returns false if there is none. */
bool cache_free_one(live_t *, memory_id_t device);
/* Whether a plan that is in use has memory there. */
bool cache_will_free(const live_t *, memory_id_t device);

void cache_forget_store(live_t *, const kedge_store *);
void cache_destroy(live_t *);

#endif
