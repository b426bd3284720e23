#include "exec/pool.h"

#include <stdlib.h>

enum { MOST_SPARE_BYTES = 1 << 30 };

typedef struct pool_block {
  char *base;
  size_t size, used; /* `used` is 0 in a spare block */
  memory_id memory;
} pool_block;

/* How many blocks start at or below the pointer. */
static size_t rank_of(const memory_pool *pool, const void *pointer) {
  size_t low = 0, high = pool->count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if ((uintptr_t)pool->blocks[middle].base <= (uintptr_t)pointer) low = middle + 1;
    else high = middle;
  }
  return low;
}

static pool_block *block_around(const memory_pool *pool, const void *pointer) {
  size_t rank = rank_of(pool, pointer);
  pool_block *block = rank ? &pool->blocks[rank - 1] : NULL;
  return block && (uintptr_t)pointer - (uintptr_t)block->base < block->size ? block : NULL;
}

static void *take_spare(memory_pool *pool, memory_id memory, size_t bytes, size_t size) {
  pool_block *best = NULL;
  uv_mutex_lock(&pool->lock);
  for (size_t i = 0; pool->spare_bytes[memory] >= size && i < pool->count; i++) {
    pool_block *block = &pool->blocks[i];
    if (!block->used && block->memory == memory && block->size >= size && block->size / 2 <= size &&
        (!best || block->size < best->size))
      best = block;
  }
  void *base = best ? best->base : NULL;
  if (best) best->used = bytes, pool->spare_bytes[memory] -= best->size;
  uv_mutex_unlock(&pool->lock);
  return base;
}

static bool remember(memory_pool *pool, pool_block block) {
  uv_mutex_lock(&pool->lock);
  pool_block *grown =
      pool->count < pool->capacity ? NULL : realloc(pool->blocks, (2 * pool->capacity + 16) * sizeof block);
  if (grown) pool->blocks = grown, pool->capacity = 2 * pool->capacity + 16;
  bool fits = pool->count < pool->capacity;
  if (fits) {
    size_t rank = rank_of(pool, block.base);
    memmove(&pool->blocks[rank + 1], &pool->blocks[rank], (pool->count++ - rank) * sizeof block);
    pool->blocks[rank] = block;
  }
  uv_mutex_unlock(&pool->lock);
  return fits;
}

static void free_block(const memory_pool *pool, pool_block block) {
  if (block.memory == MEMORY_PAGEABLE) free(block.base);
  else pool->backend->ops->free(pool->backend, block.memory, block.base, block.size);
}

/* A free may wait for the device, so the lock is not held over one. */
static void free_spare(memory_pool *pool, memory_id memory) {
  uv_mutex_lock(&pool->lock);
  for (size_t i = pool->count; i-- && pool->spare_bytes[memory];) {
    pool_block block = pool->blocks[i];
    if (block.used || block.memory != memory) continue;
    memmove(&pool->blocks[i], &pool->blocks[i + 1], (--pool->count - i) * sizeof block);
    pool->spare_bytes[memory] -= block.size;
    uv_mutex_unlock(&pool->lock);
    free_block(pool, block);
    uv_mutex_lock(&pool->lock);
    i = MIN(i, pool->count);
  }
  uv_mutex_unlock(&pool->lock);
}

static kedge_status allocate(const memory_pool *pool, memory_id memory, size_t size, void **result,
                             kedge_error *error) {
  if (memory != MEMORY_PAGEABLE) return pool->backend->ops->alloc(pool->backend, memory, size, result, error);
  *result = aligned_alloc(REPLICA_ALIGNMENT, size);
  return *result ? KEDGE_OK : error_no_memory(error);
}

kedge_status pool_take(memory_pool *pool, memory_id memory, size_t bytes, void **result, kedge_error *error) {
  size_t size = align_up(MIN(bytes, PTRDIFF_MAX - REPLICA_ALIGNMENT), REPLICA_ALIGNMENT);
  if ((*result = take_spare(pool, memory, bytes, size))) return KEDGE_OK;
  if (pool_spare_bytes(pool, memory) > MOST_SPARE_BYTES) free_spare(pool, memory);
  kedge_status status = allocate(pool, memory, size, result, error);
  if (status == KEDGE_ERROR_NO_MEMORY && pool_spare_bytes(pool, memory)) {
    free_spare(pool, memory);
    status = allocate(pool, memory, size, result, error);
  }
  pool_block block = {*result, size, bytes, memory};
  if (!status && !remember(pool, block)) {
    free_block(pool, block);
    status = KEDGE_ERROR_NO_MEMORY;
  }
  if (status) *result = NULL;
  return status == KEDGE_ERROR_NO_MEMORY
             ? error_set(error, status, "%s has no room for %zu bytes", memory_label(memory).text, bytes)
             : status;
}

void pool_give_back(memory_pool *pool, void *base) {
  if (!base) return;
  uv_mutex_lock(&pool->lock);
  pool_block *block = block_around(pool, base);
  if (block && block->base == base && block->used) block->used = 0, pool->spare_bytes[block->memory] += block->size;
  uv_mutex_unlock(&pool->lock);
}

size_t pool_spare_bytes(memory_pool *pool, memory_id memory) {
  uv_mutex_lock(&pool->lock);
  size_t bytes = pool->spare_bytes[memory];
  uv_mutex_unlock(&pool->lock);
  return bytes;
}

void pool_trim(memory_pool *pool) {
  for (int memory = 0; memory < MEMORY_COUNT; memory++)
    if (pool_spare_bytes(pool, (memory_id)memory) > MOST_SPARE_BYTES) free_spare(pool, (memory_id)memory);
}

bool pool_locate(memory_pool *pool, const void *pointer, location *found) {
  uv_mutex_lock(&pool->lock);
  const pool_block *block = block_around(pool, pointer);
  if (block) *found = (location){block->memory, (uintptr_t)block->base + block->used};
  uv_mutex_unlock(&pool->lock);
  return block;
}

void pool_init(memory_pool *pool) { uv_mutex_init(&pool->lock); }

void pool_destroy(memory_pool *pool) {
  for (size_t i = 0; i < pool->count; i++) free_block(pool, pool->blocks[i]);
  free(pool->blocks);
  uv_mutex_destroy(&pool->lock);
}
