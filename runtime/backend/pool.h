/* The runtime's memory. A block that is given back is kept as a spare for the next plan. So a graph that runs once is
 * cheap, and no run is held up by a free, which may wait for the device. */
#ifndef KEDGE_BACKEND_POOL_H
#define KEDGE_BACKEND_POOL_H

#include "backend/backend.h"
#include "base/mutex.h"
#include "base/tree.h"

typedef struct {
  backend_t *backend;
  /* The lock guards the trees and the counts. No thread calls the backend while it holds the lock. */
  mutex_t lock;
  tree_t blocks;               /* all of them, by address */
  tree_t spares[MEMORY_COUNT]; /* those that are not in use, by size */
  size_t spare_bytes[MEMORY_COUNT];
  /* Set when a memory has more spare bytes than the pool means to keep. A trim clears it before it looks, so a block
   * that is given back meanwhile is not missed. */
  atomic_bool may_be_over_cap;
} memory_pool_t;

void pool_init(memory_pool_t *);
void pool_destroy(memory_pool_t *);

/* Any thread may call these. A block is aligned to REPLICA_ALIGNMENT. */
kedge_status pool_take(memory_pool_t *, memory_id_t, size_t bytes, void **, kedge_error *);
void pool_give_back(memory_pool_t *, void *); /* ignores what it did not hand out */
void pool_trim(memory_pool_t *);              /* frees the largest spare blocks, until no memory is over the cap */
size_t pool_spare_bytes(memory_pool_t *, memory_id_t);

/* Returns false if the pointer is in none of the pool's blocks. If it is in a spare block, or past the bytes that were
 * asked for, the location's `end` is not above the pointer. */
bool pool_locate(memory_pool_t *, const void *, location_t *);

#endif
