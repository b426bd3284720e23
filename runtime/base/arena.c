#include "base/arena.h"

#include <stdlib.h>
#include <sys/mman.h>

typedef struct arena_block {
  _Alignas(max_align_t) struct arena_block *next;
  struct arena_block *previous;
} arena_block_t;

static _Noreturn void fail_no_memory(arena_t *arena) {
  error_no_memory(&arena->trap->error);
  trap_spring(arena->trap);
}

static size_t block_size(arena_t *arena, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX - sizeof(arena_block_t)) fail_no_memory(arena);
  return sizeof(arena_block_t) + bytes;
}

/* Planning a large graph touches each page about once, so page faults would be a fifth of its time. */
static void *prefer_huge_pages(void *block, size_t size) {
  enum { PAGE = 4096, HUGE_PAGE = 2 << 20 };
  size_t before = (uintptr_t)block % PAGE;
  if (block && size >= 2 * (size_t)HUGE_PAGE) (void)madvise((char *)block - before, before + size, MADV_HUGEPAGE);
  return block;
}

/* Points the neighbours at a block that is new or has moved. */
static void *relink(arena_t *arena, arena_block_t *block) {
  if (block->next) block->next->previous = block;
  if (block->previous) block->previous->next = block;
  else arena->blocks = block;
  return block + 1;
}

static void *add_block(arena_t *arena, size_t bytes, bool zeroed) {
  arena_block_t *block = prefer_huge_pages(zeroed ? calloc(1, bytes) : malloc(bytes), bytes);
  if (!block) fail_no_memory(arena);
  *block = (arena_block_t){.next = arena->blocks};
  return relink(arena, block);
}

void *arena_alloc(arena_t *arena, size_t count, size_t size) {
  return add_block(arena, block_size(arena, count, size), true);
}

void *arena_alloc_aligned(arena_t *arena, size_t bytes, size_t alignment) {
  char *block = arena_alloc(arena, bytes + alignment, 1);
  return block + -(uintptr_t)block % alignment;
}

static void *alloc_uninitialized(arena_t *arena, size_t count, size_t size) {
  return add_block(arena, block_size(arena, count, size), false);
}

void *arena_copy(arena_t *arena, const void *items, size_t count, size_t size) {
  return count ? memcpy(alloc_uninitialized(arena, count, size), items, count * size) : NULL;
}

uint32_t *arena_indices(arena_t *arena, size_t count) {
  return memset(alloc_uninitialized(arena, count, sizeof(uint32_t)), 0xff, count * sizeof(uint32_t));
}

void arena_clear(arena_t *arena) {
  while (arena->blocks) {
    arena_block_t *block = arena->blocks;
    arena->blocks = block->next;
    free(block);
  }
}

void arena_move(arena_t *to, arena_t *from) {
  while (from->blocks) {
    arena_block_t *block = from->blocks;
    from->blocks = block->next;
    *block = (arena_block_t){.next = to->blocks};
    relink(to, block);
  }
}

void *array_grow(arena_t *arena, void *items, uint32_t *capacity, size_t needed, size_t size) {
  if (needed >= NONE) trap_fail(arena->trap, KEDGE_ERROR_LIMIT, "the graph is too large: split it");
  size_t count = MIN(MAX(needed, (size_t)*capacity * 2 + 8), NONE - 1);
  if (items) {
    size_t bytes = block_size(arena, count, size);
    arena_block_t *block = prefer_huge_pages(realloc((arena_block_t *)items - 1, bytes), bytes);
    if (!block) fail_no_memory(arena);
    items = relink(arena, block);
  } else {
    items = alloc_uninitialized(arena, count, size);
  }
  *capacity = (uint32_t)count;
  return items;
}

static int compare_indices(const void *a, const void *b) {
  uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
  return (x > y) - (x < y);
}

/* Most sets are a node's few edges, for which a call of qsort would be most of the cost. */
static void sort_by_insertion(indices_t *set) {
  for (uint32_t i = 1; i < set->count; i++) {
    uint32_t item = set->items[i], at = i;
    for (; at && set->items[at - 1] > item; at--) set->items[at] = set->items[at - 1];
    set->items[at] = item;
  }
}

void indices_sort_unique(indices_t *set) {
  enum { MOST_TO_INSERT = 16 };
  if (set->count < 2) return;
  if (set->count <= MOST_TO_INSERT) sort_by_insertion(set);
  else qsort(set->items, set->count, sizeof(uint32_t), compare_indices);
  uint32_t kept = 1;
  for (uint32_t i = 1; i < set->count; i++) {
    if (set->items[i] == set->items[kept - 1]) continue;
    set->items[kept] = set->items[i];
    kept++;
  }
  set->count = kept;
}

uint32_t indices_rank(const uint32_t *sorted, uint32_t count, uint32_t value) {
  uint32_t low = 0, high = count;
  while (low < high) {
    uint32_t middle = low + (high - low) / 2;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}
