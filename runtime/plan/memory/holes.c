#include "plan/memory/holes.h"

#include "base/tree.h"
#include "plan/order/order.h"

typedef struct {
  tree_node_t by_address; /* Its key is the hole's range of bytes. */
  tree_node_t by_size;    /* Its key is the hole's size, and then its offset. */
} hole_t;

typedef struct {
  tree_t by_address, by_size;
} holes_t;

static void add_hole(holes_t *holes, hole_t *hole, size_t begin, size_t end) {
  if (begin == end) return;
  hole->by_address.key = (tree_key_t){.begin = begin, .end = end};
  hole->by_size.key = (tree_key_t){.begin = end - begin, .end = begin};
  tree_insert(&holes->by_address, &hole->by_address);
  tree_insert(&holes->by_size, &hole->by_size);
}

/* Returns the range of bytes that the hole had. */
static tree_key_t remove_hole(holes_t *holes, hole_t *hole) {
  tree_remove(&holes->by_address, &hole->by_address);
  tree_remove(&holes->by_size, &hole->by_size);
  return hole->by_address.key;
}

/* Makes one hole of the allocation's space and of the holes next to it. */
static void free_space(holes_t *holes, hole_t *hole, const allocation_t *allocation) {
  size_t begin = allocation->offset, end = begin + allocation->size;
  tree_node_t *below = tree_last_below(&holes->by_address, (tree_key_t){.begin = begin});
  tree_node_t *above = tree_first_from(&holes->by_address, (tree_key_t){.begin = end});
  if (below && below->key.end == begin) begin = remove_hole(holes, CONTAINER_OF(below, hole_t, by_address)).begin;
  if (above && above->key.begin == end) end = remove_hole(holes, CONTAINER_OF(above, hole_t, by_address)).end;
  add_hole(holes, hole, begin, end);
}

static hole_t *best_fit(const holes_t *holes, size_t size) {
  tree_node_t *found = tree_first_from(&holes->by_size, (tree_key_t){.begin = size});
  return found ? CONTAINER_OF(found, hole_t, by_size) : NULL;
}

static uint32_t last_use_of(const void *allocations, uint32_t index) {
  return ((const allocation_t *)allocations)[index].last_use;
}

size_t pack_into_holes(liveness_t *liveness, range_t range, size_t limit, freeing_t freeing) {
  planner_t *planner = liveness->planner;
  allocation_t *allocations = &liveness->allocations.items[range.first];
  indices_t by_end = {0};
  for (uint32_t i = 0; i < range.count; i++) ARRAY_PUSH(&planner->scratch, by_end, i);
  sort_by(planner, &by_end, last_use_of, allocations);

  hole_t *storage =
      SCRATCH(planner, hole_t, (size_t)range.count + 1); /* for each allocation, and for the whole block */
  holes_t holes = {0};
  add_hole(&holes, &storage[range.count], 0, limit);
  size_t size = 0;
  uint32_t freed = 0;
  for (uint32_t i = 0; i < range.count; i++) {
    allocation_t *next = &allocations[i];
    /* `next` itself has not ended, so this stops within the array. */
    while (allocations[by_end.items[freed]].last_use < next->first_use &&
           (freeing == FREE_AT_ONCE || !best_fit(&holes, next->size))) {
      free_space(&holes, &storage[freed], &allocations[by_end.items[freed]]);
      freed++;
    }
    hole_t *hole = best_fit(&holes, next->size);
    if (!hole) return SIZE_MAX;
    tree_key_t bytes = remove_hole(&holes, hole);
    next->offset = bytes.begin;
    add_hole(&holes, hole, next->offset + next->size, bytes.end);
    size = MAX(size, next->offset + next->size);
  }
  return size;
}
