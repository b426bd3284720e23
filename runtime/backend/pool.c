#include "backend/pool.h"

#include "backend/tuning.h"

#include <stdlib.h>

typedef struct {
  tree_node_t by_address, by_size; /* `by_size` is in a tree only while the block is spare. */
  char *base;
  size_t size, used; /* `used` is 0 in a spare block */
  memory_id_t memory;
} pool_block_t;

static pool_block_t *block_around(const memory_pool_t *pool, const void *pointer) {
  assert(mutex_is_held(&pool->lock));
  tree_node_t *node = tree_last_below(&pool->blocks, (tree_key_t){.begin = (uintptr_t)pointer, .end = UINT64_MAX});
  return node && (uintptr_t)pointer < node->key.end ? CONTAINER_OF(node, pool_block_t, by_address) : NULL;
}

static pool_block_t *remove_spare(memory_pool_t *pool, tree_node_t *by_size) {
  pool_block_t *block = CONTAINER_OF(by_size, pool_block_t, by_size);
  tree_remove(&pool->spares[block->memory], by_size);
  pool->spare_bytes[block->memory] -= block->size;
  return block;
}

/* Takes the smallest spare block of at least `size`, unless more than half of that block would be wasted. Returns NULL
 * if there is none. `bytes` is what the caller asked for, before it was rounded up to `size`. */
static void *take_spare(memory_pool_t *pool, memory_id_t memory, size_t bytes, size_t size) {
  void *base = NULL;
  mutex_lock(&pool->lock);
  tree_node_t *best = tree_first_from(&pool->spares[memory], (tree_key_t){.begin = size});
  if (best && best->key.begin / 2 <= size) {
    pool_block_t *block = remove_spare(pool, best);
    block->used = bytes;
    base = block->base;
  }
  mutex_unlock(&pool->lock);
  return base;
}

static bool add_block(memory_pool_t *pool, pool_block_t made) {
  pool_block_t *block = malloc(sizeof *block);
  if (!block) return false;
  *block = made;
  uintptr_t address = (uintptr_t)block->base;
  block->by_address.key = (tree_key_t){.begin = address, .end = address + block->size};
  block->by_size.key = (tree_key_t){.begin = block->size, .serial = address};
  mutex_lock(&pool->lock);
  tree_insert(&pool->blocks, &block->by_address);
  mutex_unlock(&pool->lock);
  return true;
}

static void free_memory(const memory_pool_t *pool, const pool_block_t *block) {
  if (block->memory == MEMORY_PAGEABLE) free(block->base);
  else pool->backend->ops->free(pool->backend, block->memory, block->base, block->size);
}

/* Frees the largest first, since they give the most back for each call. A free may wait for the device, so the lock is
 * not held over one. */
static void free_spares(memory_pool_t *pool, memory_id_t memory, size_t bytes_to_keep) {
  mutex_lock(&pool->lock);
  while (pool->spare_bytes[memory] > bytes_to_keep) {
    pool_block_t *block = remove_spare(pool, tree_last_below(&pool->spares[memory], (tree_key_t){.begin = UINT64_MAX}));
    tree_remove(&pool->blocks, &block->by_address);
    mutex_unlock(&pool->lock);
    free_memory(pool, block);
    free(block);
    mutex_lock(&pool->lock);
  }
  mutex_unlock(&pool->lock);
}

static kedge_status allocate(const memory_pool_t *pool, memory_id_t memory, size_t size, void **result,
                             kedge_error *error) {
  if (memory != MEMORY_PAGEABLE) return pool->backend->ops->alloc(pool->backend, memory, size, result, error);
  *result = aligned_alloc(REPLICA_ALIGNMENT, size);
  return *result ? KEDGE_OK : error_no_memory(error);
}

kedge_status pool_take(memory_pool_t *pool, memory_id_t memory, size_t bytes, void **result, kedge_error *error) {
  size_t size = align_up(MIN(bytes, PTRDIFF_MAX - REPLICA_ALIGNMENT), REPLICA_ALIGNMENT);
  *result = take_spare(pool, memory, bytes, size);
  if (*result) return KEDGE_OK;
  free_spares(pool, memory, MOST_SPARE_BYTES);
  kedge_status status = allocate(pool, memory, size, result, error);
  if (status == KEDGE_ERROR_NO_MEMORY && pool_spare_bytes(pool, memory)) {
    free_spares(pool, memory, 0);
    status = allocate(pool, memory, size, result, error);
  }
  pool_block_t block = {.base = *result, .size = size, .used = bytes, .memory = memory};
  if (!status && !add_block(pool, block)) {
    free_memory(pool, &block);
    status = KEDGE_ERROR_NO_MEMORY;
  }
  if (status) *result = NULL;
  if (status != KEDGE_ERROR_NO_MEMORY) return status;
  return error_set(error, status, "%s has no room for %zu bytes", memory_label(memory).text, bytes);
}

void pool_give_back(memory_pool_t *pool, void *base) {
  if (!base) return;
  mutex_lock(&pool->lock);
  pool_block_t *block = block_around(pool, base);
  if (block && block->base == base && block->used) {
    block->used = 0;
    tree_insert(&pool->spares[block->memory], &block->by_size);
    pool->spare_bytes[block->memory] += block->size;
    if (pool->spare_bytes[block->memory] > MOST_SPARE_BYTES) atomic_store(&pool->may_be_over_cap, true);
  }
  mutex_unlock(&pool->lock);
}

size_t pool_spare_bytes(memory_pool_t *pool, memory_id_t memory) {
  mutex_lock(&pool->lock);
  size_t bytes = pool->spare_bytes[memory];
  mutex_unlock(&pool->lock);
  return bytes;
}

void pool_trim(memory_pool_t *pool) {
  atomic_store(&pool->may_be_over_cap, false);
  for (int memory = 0; memory < MEMORY_COUNT; memory++) free_spares(pool, (memory_id_t)memory, MOST_SPARE_BYTES);
}

bool pool_locate(memory_pool_t *pool, const void *pointer, location_t *found) {
  mutex_lock(&pool->lock);
  const pool_block_t *block = block_around(pool, pointer);
  if (block) *found = (location_t){block->memory, (uintptr_t)block->base + block->used};
  mutex_unlock(&pool->lock);
  return block;
}

void pool_init(memory_pool_t *pool) { mutex_init(&pool->lock); }

void pool_destroy(memory_pool_t *pool) {
  while (pool->blocks.root) {
    pool_block_t *block = CONTAINER_OF(pool->blocks.root, pool_block_t, by_address);
    tree_remove(&pool->blocks, &block->by_address);
    free_memory(pool, block);
    free(block);
  }
  mutex_destroy(&pool->lock);
}
