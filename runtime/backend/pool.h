/* The runtime's memory. A block that is given back is kept for the next plan, so a graph that runs once is cheap, and
 * no free, which may wait for the device, comes in a run's way. */
#ifndef KEDGE_BACKEND_POOL_H
#define KEDGE_BACKEND_POOL_H

#include "backend/backend.h"
#include "base/tree.h"

#include "base/mutex.h"

typedef struct {
  backend_t *backend;
  mutex_t lock;
  tree_t blocks;               /* all of them, by address */
  tree_t spares[MEMORY_COUNT]; /* those that are not in use, by size */
  size_t spare_bytes[MEMORY_COUNT];
  atomic_bool may_be_over_cap; /* set when a memory has more spare bytes than the pool means to keep */
} memory_pool_t;

void pool_init(memory_pool_t *);
void pool_destroy(memory_pool_t *);

kedge_status pool_take(memory_pool_t *, memory_id_t, size_t bytes, void **, kedge_error *);
void pool_give_back(memory_pool_t *, void *); /* ignores what it did not hand out */
void pool_trim(memory_pool_t *);              /* frees the largest spare blocks, until no memory is over the cap */
size_t pool_spare_bytes(memory_pool_t *, memory_id_t);

/* False if the pointer is in none of its blocks. In a spare block, or past the bytes asked for, `end` is below it. */
bool pool_locate(memory_pool_t *, const void *, location_t *);

#endif
