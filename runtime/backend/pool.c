#include "backend/pool.h"

#include "backend/tuning.h"

#include <stdlib.h>

typedef struct pool_block {
  tree_node_t by_address;
  char *base;
  size_t size;
  size_t used; /* the bytes that were asked for, or 0 in a spare block */
  memory_id_t memory;

  /* These serve only while the block is spare. */
  tree_node_t by_size;
  TAILQ_ENTRY(pool_block) by_age;
  uint64_t spare_since; /* on the clock of its memory's requests */
} pool_block_t;

static pool_block_t *block_around(const memory_pool_t *pool, const void *pointer) {
  assert(mutex_is_held(&pool->lock));
  tree_node_t *node = tree_last_below(&pool->blocks, (tree_key_t){.begin = (uintptr_t)pointer, .end = UINT64_MAX});
  return node && (uintptr_t)pointer < node->key.end ? CONTAINER_OF(node, pool_block_t, by_address) : NULL;
}

/* Spares ----------------------------------------------------------------------------------------------------------- */

static pool_block_t *spare_of(tree_node_t *by_size) {
  return by_size ? CONTAINER_OF(by_size, pool_block_t, by_size) : NULL;
}

static pool_block_t *largest_spare_below(const pool_spares_t *spares, size_t size) {
  return spare_of(tree_last_below(&spares->by_size, (tree_key_t){.begin = size}));
}

static void remove_spare(pool_spares_t *spares, pool_block_t *block) {
  tree_remove(&spares->by_size, &block->by_size);
  TAILQ_REMOVE(&spares->by_age, block, by_age);
}

/* A block of `size` serves a request unless more than half of the block would be wasted. */
static bool size_serves(size_t size, size_t bytes) { return size / 2 <= align_up(bytes, REPLICA_ALIGNMENT); }

/* A program that uses many blocks takes as many requests to come round to each of them again. */
static bool is_stale(const pool_spares_t *spares, const pool_block_t *block) {
  return spares->requests - block->spare_since > STALE_AFTER_REQUESTS + spares->block_count;
}

/* Each of these three chooses the next spare to free, or returns NULL. The largest gives the most back for one call. */
typedef pool_block_t *spare_chooser_t(const pool_spares_t *);

static pool_block_t *any_spare(const pool_spares_t *spares) { return largest_spare_below(spares, SIZE_MAX); }

static pool_block_t *spare_over_cap(const pool_spares_t *spares) {
  return spares->bytes > MOST_SPARE_BYTES ? any_spare(spares) : NULL;
}

static pool_block_t *excess_spare(const pool_spares_t *spares) {
  pool_block_t *oldest = TAILQ_FIRST(&spares->by_age);
  if (spares->bytes > SPARE_BYTES_ALWAYS_KEPT && oldest && is_stale(spares, oldest)) return oldest;
  return spare_over_cap(spares);
}

size_t pool_spare_bytes(memory_pool_t *pool, memory_id_t memory) {
  mutex_lock(&pool->lock);
  size_t bytes = pool->spares[memory].bytes;
  mutex_unlock(&pool->lock);
  return bytes;
}

bool pool_has_spares(memory_pool_t *pool) {
  bool found = false;
  mutex_lock(&pool->lock);
  for (int memory = 0; memory < MEMORY_COUNT && !found; memory++) found = pool->spares[memory].bytes > 0;
  mutex_unlock(&pool->lock);
  return found;
}

/* Freeing ---------------------------------------------------------------------------------------------------------- */

static void free_memory(const memory_pool_t *pool, const pool_block_t *block) {
  if (block->memory == MEMORY_PAGEABLE) free(block->base);
  else pool->backend->ops->free(pool->backend, block->memory, block->base, block->size);
}

/* Returns the bytes that it has freed. A free may wait for the device, so the lock is not held over one. */
static size_t free_spares(memory_pool_t *pool, spare_chooser_t *choose) {
  size_t freed = 0;
  mutex_lock(&pool->freeing);
  mutex_lock(&pool->lock);
  for (pool_spares_t *spares = pool->spares; spares < pool->spares + MEMORY_COUNT; spares++) {
    /* Other threads may give blocks back as fast as this one frees them. */
    size_t most_blocks = spares->block_count;
    for (pool_block_t *block = choose(spares); block && most_blocks; block = choose(spares)) {
      remove_spare(spares, block);
      tree_remove(&pool->blocks, &block->by_address);
      mutex_unlock(&pool->lock);
      free_memory(pool, block);
      mutex_lock(&pool->lock);
      spares->bytes -= block->size;
      spares->block_count--;
      most_blocks--;
      freed += block->size;
      free(block);
    }
  }
  mutex_unlock(&pool->lock);
  mutex_unlock(&pool->freeing);
  return freed;
}

size_t pool_empty(memory_pool_t *pool) {
  atomic_store(&pool->backend->ran_out_of_memory, false);
  return free_spares(pool, any_spare);
}

void pool_trim(memory_pool_t *pool) {
  atomic_store(&pool->may_have_excess, false);
  if (atomic_load(&pool->backend->ran_out_of_memory)) pool_empty(pool);
  else free_spares(pool, excess_spare);
}

/* Taking and giving back ------------------------------------------------------------------------------------------- */

/* Takes the smallest spare that serves the request. Returns NULL if there is none. */
static void *take_spare(memory_pool_t *pool, memory_id_t memory, size_t bytes) {
  pool_spares_t *spares = &pool->spares[memory];
  void *base = NULL;
  mutex_lock(&pool->lock);
  spares->requests++;
  pool_block_t *best = spare_of(tree_first_from(&spares->by_size, (tree_key_t){.begin = bytes}));
  if (best && size_serves(best->size, bytes)) {
    remove_spare(spares, best);
    spares->bytes -= best->size;
    best->used = bytes;
    base = best->base;
  }
  mutex_unlock(&pool->lock);
  return base;
}

/* Returns the size of the block to allocate where `needed` would do. If a spare is only a little too small, sizes may
 * be growing, so the new block is twice as large as that spare. This keeps the spares few without a single free. */
static size_t size_to_allocate(memory_pool_t *pool, memory_id_t memory, size_t needed) {
  mutex_lock(&pool->lock);
  const pool_block_t *smaller = largest_spare_below(&pool->spares[memory], needed);
  size_t doubled = smaller ? smaller->size + MIN(smaller->size, MOST_GROWTH_BYTES) : 0;
  mutex_unlock(&pool->lock);
  return MAX(needed, doubled);
}

static kedge_status allocate(const memory_pool_t *pool, pool_block_t *block, kedge_error *error) {
  void *base = NULL;
  kedge_status status = KEDGE_OK;
  if (block->memory == MEMORY_PAGEABLE) base = aligned_alloc(REPLICA_ALIGNMENT, block->size);
  else status = pool->backend->ops->alloc(pool->backend, block->memory, block->size, &base, error);
  block->base = base;
  return status || base ? status : error_no_memory(error);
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
  pool->spares[block->memory].block_count++;
  mutex_unlock(&pool->lock);
  return true;
}

static kedge_status take_new(memory_pool_t *pool, memory_id_t memory, size_t bytes, bool may_grow, void **result,
                             kedge_error *error) {
  if (pool_spare_bytes(pool, memory) > MOST_SPARE_BYTES) free_spares(pool, spare_over_cap);
  size_t needed = align_up(bytes, REPLICA_ALIGNMENT);
  pool_block_t block = {
      .size = may_grow ? size_to_allocate(pool, memory, needed) : needed, .used = bytes, .memory = memory};
  bool had_spares = pool_has_spares(pool); /* Another thread may free them while this one's allocation fails. */
  kedge_status status = allocate(pool, &block, error);
  /* The spares of every memory go, since memories can share their hardware, as pinned and pageable memory do. */
  if (status == KEDGE_ERROR_NO_MEMORY && (pool_empty(pool) || had_spares || block.size > needed)) {
    block.size = needed;
    status = allocate(pool, &block, error);
  }
  if (status) return status;
  if (!add_block(pool, block)) {
    free_memory(pool, &block);
    return KEDGE_ERROR_NO_MEMORY;
  }
  *result = block.base;
  return KEDGE_OK;
}

kedge_status pool_take_block(memory_pool_t *pool, memory_id_t memory, size_t bytes, bool may_grow, void **result,
                             kedge_error *error) {
  size_t possible = MIN(bytes, PTRDIFF_MAX - REPLICA_ALIGNMENT); /* No allocation of this size succeeds either. */
  *result = take_spare(pool, memory, possible);
  kedge_status status = *result ? KEDGE_OK : take_new(pool, memory, possible, may_grow, result, error);
  if (status != KEDGE_ERROR_NO_MEMORY) return status;
  return error_set(error, status, "%s has no room for %zu bytes", memory_label(memory).text, bytes);
}

void pool_give_back(memory_pool_t *pool, void *base) {
  if (!base) return;
  mutex_lock(&pool->lock);
  pool_block_t *block = block_around(pool, base);
  if (block && block->base == base && block->used) {
    pool_spares_t *spares = &pool->spares[block->memory];
    block->used = 0;
    block->spare_since = spares->requests;
    tree_insert(&spares->by_size, &block->by_size);
    TAILQ_INSERT_TAIL(&spares->by_age, block, by_age);
    spares->bytes += block->size;
    if (excess_spare(spares)) atomic_store(&pool->may_have_excess, true);
  }
  mutex_unlock(&pool->lock);
}

bool pool_locate(memory_pool_t *pool, const void *pointer, location_t *found) {
  mutex_lock(&pool->lock);
  const pool_block_t *block = block_around(pool, pointer);
  if (block) *found = (location_t){block->memory, (uintptr_t)block->base + block->used};
  mutex_unlock(&pool->lock);
  return block;
}

void pool_init(memory_pool_t *pool) {
  mutex_init(&pool->freeing);
  mutex_init(&pool->lock);
  for (int memory = 0; memory < MEMORY_COUNT; memory++) TAILQ_INIT(&pool->spares[memory].by_age);
}

void pool_destroy(memory_pool_t *pool) {
  while (pool->blocks.root) {
    pool_block_t *block = CONTAINER_OF(pool->blocks.root, pool_block_t, by_address);
    tree_remove(&pool->blocks, &block->by_address);
    free_memory(pool, block);
    free(block);
  }
  mutex_destroy(&pool->freeing);
  mutex_destroy(&pool->lock);
}
