/* The runtime's memory. A block that is given back is kept as a spare for the next plan. So a graph that runs once is
 * cheap, and no run is held up by a free, which may wait for the device.
 *
 * The spares stay near what is in use. Say that plans need 10, 11, 18 and then 3 MiB, one after another. The second
 * outgrows the spare of 10 MiB, so it gets a block of 20, which serves the third too. The fourth would waste most of
 * either block, so it gets one of its own. If the sizes stay small, the two large blocks become stale, and a trim frees
 * them. */
#ifndef KEDGE_BACKEND_POOL_H
#define KEDGE_BACKEND_POOL_H

#include "backend/backend.h"
#include "base/mutex.h"
#include "base/tree.h"

#include <sys/queue.h>

/* The blocks of one memory that are not in use. */
typedef struct {
  tree_t by_size;
  TAILQ_HEAD(, pool_block) by_age; /* The first is the first to become stale. */
  size_t bytes;                    /* includes a block that is being freed */
  size_t block_count;              /* of this memory, whether spare or not */
  uint64_t requests;               /* how often a block was asked for, which is the clock that spares age by */
} pool_spares_t;

typedef struct {
  backend_t *backend;
  /* This is held while spares are freed, so that a thread that is short of memory can wait until they are gone. */
  mutex_t freeing;
  /* The lock guards the blocks and the spares. No thread calls the backend while it holds the lock. */
  mutex_t lock;
  tree_t blocks; /* all of them, by address */
  pool_spares_t spares[MEMORY_COUNT];
  /* Set when a memory has spares that the pool does not mean to keep. A trim clears it before it looks, so a block that
   * is given back meanwhile is not missed. */
  atomic_bool may_have_excess;
} memory_pool_t;

void pool_init(memory_pool_t *);
void pool_destroy(memory_pool_t *);

/* Any thread may call the rest. A block is aligned to REPLICA_ALIGNMENT. If an allocation fails, pool_take empties the
 * pool and tries again. Without `may_grow`, a new block has no more bytes than were asked for. */
kedge_status pool_take_block(memory_pool_t *, memory_id_t, size_t bytes, bool may_grow, void **, kedge_error *);
static inline kedge_status pool_take(memory_pool_t *pool, memory_id_t memory, size_t bytes, void **result,
                                     kedge_error *error) {
  return pool_take_block(pool, memory, bytes, true, result, error);
}
void pool_give_back(memory_pool_t *, void *); /* ignores what it did not hand out */
size_t pool_spare_bytes(memory_pool_t *, memory_id_t);
bool pool_has_spares(memory_pool_t *);

/* Whether pool_trim may find anything to do. This takes no lock. */
static inline bool pool_needs_trim(memory_pool_t *pool) {
  return atomic_load(&pool->may_have_excess) || atomic_load(&pool->backend->ran_out_of_memory);
}

/* These two may wait for the device. The first frees the spares that are stale or over the cap, or all of them if the
 * backend has run out of memory. The second frees all of them, and returns their bytes. */
void pool_trim(memory_pool_t *);
size_t pool_empty(memory_pool_t *);

/* Returns false if the pointer is in none of the pool's blocks. If it is in a spare block, or past the bytes that were
 * asked for, the location's `end` is not above the pointer. */
bool pool_locate(memory_pool_t *, const void *, location_t *);

#endif
