#include "plan/memory/pack_freely.h"
#include "plan/memory/limits.h"

/* The part of the block that one allocation was the last to use. The extents tile the block. */
typedef struct {
  size_t offset;
  size_t size;           /* 0 once later allocations have taken all of it */
  uint32_t below, above; /* its neighbours by address, or NONE */
} extent_t;

typedef struct {
  liveness_t *liveness;
  extent_t *extents; /* for each allocation */
  uint32_t top;      /* the highest extent, or NONE */
  size_t size;
  uint32_t current;     /* the allocation that is being placed */
  uint32_t free_at_top; /* the lowest of a row of extents that are free for it and reach the top, or NONE */
} block_t;

static size_t extent_end(const extent_t *extent) { return extent->offset + extent->size; }

static bool is_free(const block_t *block, uint32_t extent) {
  return extent != NONE && liveness_precedes(block->liveness, extent, block->current);
}

/* Puts the current allocation at the start of the extent `first`, or on top of the block if that is NONE. */
static void occupy(block_t *block, uint32_t first) {
  extent_t *extents = block->extents;
  allocation_t *allocation = &block->liveness->allocations.items[block->current];
  extent_t taken = {.offset = first == NONE ? block->size : extents[first].offset,
                    .size = allocation->size,
                    .below = first == NONE ? block->top : extents[first].below,
                    .above = first};
  size_t end = add_saturating(taken.offset, taken.size);
  /* Remove the extents that it covers, and trim the one that it reaches into. */
  while (taken.above != NONE && extent_end(&extents[taken.above]) <= end) {
    extents[taken.above].size = 0;
    taken.above = extents[taken.above].above;
  }
  if (taken.above == NONE) {
    block->top = block->current;
    block->size = end;
  } else {
    extent_t *above = &extents[taken.above];
    above->size -= end - above->offset;
    above->offset = end;
    above->below = block->current;
  }
  if (taken.below != NONE) extents[taken.below].above = block->current;
  extents[block->current] = taken;
  allocation->offset = taken.offset;
}

/* Tries the space of an allocation that has ended, together with its free neighbours. */
static bool try_reuse(void *context, uint32_t ended) {
  block_t *block = context;
  const extent_t *extents = block->extents;
  if (!extents[ended].size) return false;
  uint32_t low = ended, high = ended;
  while (is_free(block, extents[low].below)) low = extents[low].below;
  while (is_free(block, extents[high].above)) high = extents[high].above;
  if (high == block->top) block->free_at_top = low;
  size_t room = extent_end(&extents[high]) - extents[low].offset;
  if (room < block->liveness->allocations.items[block->current].size) return false;
  occupy(block, low);
  return true;
}

size_t pack_freely(liveness_t *liveness, range_t allocations) {
  extent_t *extents = SCRATCH(liveness->planner, extent_t, (size_t)allocations.first + allocations.count);
  block_t block = {.liveness = liveness, .extents = extents, .top = NONE};
  uint32_t earliest_end = NONE;
  FOR_RANGE (i, allocations) {
    const allocation_t *allocation = &liveness->allocations.items[i];
    block.current = i;
    block.free_at_top = NONE;
    bool any_has_ended = allocation->first_use > earliest_end;
    bool reused = any_has_ended && liveness_search(liveness, i, try_reuse, &block);
    if (!reused) occupy(&block, block.free_at_top);
    earliest_end = MIN(earliest_end, allocation->last_use);
  }
  return block.size;
}
