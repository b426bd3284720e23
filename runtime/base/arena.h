/* Arenas and arrays. An arena frees all its blocks at once, and springs its trap when memory runs out. */
#ifndef KEDGE_BASE_ARENA_H
#define KEDGE_BASE_ARENA_H

#include "base/error.h"

#include <string.h>

#define NONE UINT32_MAX /* no index */

/* <uv.h> brings in the same two from <sys/param.h>, and may come first. */
#undef MIN
#undef MAX
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

static inline size_t align_up(size_t size, size_t alignment) { return (size + alignment - 1) & ~(alignment - 1); }
static inline uint64_t bit(unsigned index) { return (uint64_t)1 << index; }

typedef struct {
  trap_t *trap;
  struct arena_block *blocks;
} arena_t;

void *arena_alloc(arena_t *, size_t count, size_t size); /* zeroed */
void *arena_alloc_aligned(arena_t *, size_t bytes, size_t alignment);
void *arena_copy(arena_t *, const void *, size_t count, size_t size);
uint32_t *arena_indices(arena_t *, size_t count); /* all set to NONE */
void arena_clear(arena_t *);
void arena_move(arena_t *to, arena_t *from); /* `to` takes over all the blocks. */

#define ARENA_NEW(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type)))

/* All zero is an empty array. Growing one moves its items. */
#define ARRAY(type)           \
  struct {                    \
    type *items;              \
    uint32_t count, capacity; \
  }
typedef ARRAY(uint32_t) indices_t;

void *array_grow(arena_t *, void *items, uint32_t *capacity, size_t needed, size_t size);

static inline uint32_t array_append(void *items, uint32_t *count, const void *from, size_t more, size_t size) {
  const uint32_t first = *count;
  if (more) memcpy((char *)items + first * size, from, more * size);
  *count += (uint32_t)more;
  return first;
}

#define ARRAY_ITEM_SIZE(array) sizeof(__typeof__(*(array).items))
#define ARRAY_RESERVE(arena, array, more)                                                                           \
  (!(array).items || (size_t)(array).count + (more) > (array).capacity                                              \
       ? (void)((array).items = array_grow(arena, (array).items, &(array).capacity, (size_t)(array).count + (more), \
                                           ARRAY_ITEM_SIZE(array)))                                                 \
       : (void)0)
/* Appends an item, and evaluates to its index. */
#define ARRAY_PUSH(arena, array, ...) \
  (ARRAY_RESERVE(arena, array, 1), (array).items[(array).count] = (__VA_ARGS__), (array).count++)
/* Appends several, and evaluates to the index of the first. */
#define ARRAY_APPEND(arena, array, from, more) \
  (ARRAY_RESERVE(arena, array, more), array_append((array).items, &(array).count, from, more, ARRAY_ITEM_SIZE(array)))
/* Gives the array a copy of its items, in the arena. */
#define ARRAY_COPY(arena, array)                                                            \
  ((array).items = arena_copy(arena, (array).items, (array).count, ARRAY_ITEM_SIZE(array)), \
   (array).capacity = (array).count)

/* Consecutive items of some array. */
typedef struct {
  uint32_t first, count;
} range_t;

/* NOLINTBEGIN(bugprone-macro-parentheses): these declare their first argument. */
#define FOR_RANGE(index, range) \
  for (uint32_t index = (range).first, index##_end = index + (range).count; index < index##_end; index++)
/* The array must not grow meanwhile. */
#define FOR_EACH(item, array)                                                                              \
  for (__typeof__(*(array).items) *item = (array).items, *item##_end = item ? item + (array).count : item; \
       item != item##_end; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Lists of indices that share their tails, so that a copy is free. NONE is the empty list. */
typedef struct {
  uint32_t head, tail;
} list_cell_t;
typedef ARRAY(list_cell_t) list_cells_t;

static inline uint32_t list_push(arena_t *arena, list_cells_t *cells, uint32_t head, uint32_t tail) {
  return ARRAY_PUSH(arena, *cells, (list_cell_t){head, tail});
}

/* Declares `item`, and gives it each index of a list in turn. The cells may grow meanwhile. */
/* NOLINTBEGIN(bugprone-macro-parentheses): this declares its first argument. */
#define FOR_LIST(item, cells, list)                                           \
  for (uint32_t item##_cell = (list), item = NONE;                            \
       item##_cell != NONE && (item = (cells).items[item##_cell].head, true); \
       item##_cell = (cells).items[item##_cell].tail)
/* NOLINTEND(bugprone-macro-parentheses) */

void indices_sort_unique(indices_t *);
uint32_t indices_rank(const uint32_t *sorted, uint32_t count, uint32_t value); /* counts those below `value` */

#endif
