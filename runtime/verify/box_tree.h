/* Search trees of rectangles, which may overlap each other. Each rectangle is a box, and has a value.
 *
 * Boxes of like width and height lie together in a tree, and among those, boxes that are near each other. So the rows
 * of a matrix form a few subtrees, and its columns form others. A search can often pass over a whole subtree, or treat
 * it as one. A tree is named by its root, which is NONE while the tree is empty. */
#ifndef KEDGE_VERIFY_BOX_TREE_H
#define KEDGE_VERIFY_BOX_TREE_H

#include "verify/checks.h"

typedef struct {
  rect_t area;
  rect_t bounds; /* the smallest rectangle around the subtree's boxes */
  rect_t core;   /* the innermost of each of their four sides; opposite sides may have passed each other */
  uint32_t value;
  uint32_t greatest_value; /* in the subtree */
  uint32_t children[2];
  uint32_t count; /* of the subtree's boxes */
  uint32_t
      note; /* The caller may keep a fact about the whole subtree here. A change to the subtree resets it to NONE. */
  uint32_t effort, counter; /* for the caller; 0 in a new box */
} box_t;

/* The boxes of any number of trees. Adding a box may move them all. */
typedef struct {
  verifier_t *verifier;
  ARRAY(box_t) boxes;
  indices_t unused;
  bool are_disjoint; /* No two boxes of one tree will overlap, which allows a faster order. */
} box_trees_t;

/* `area` is never empty. Returns the box's index, which it keeps until it is removed. */
uint32_t box_add(box_trees_t *, uint32_t *root, rect_t area, uint32_t value);
void box_remove(box_trees_t *, uint32_t *root, uint32_t index);
void box_clear(box_trees_t *, uint32_t *root);
/* Lists the parts of a box that lie outside an area that it overlaps, and returns how many there are. */
size_t box_parts_outside(const box_t *, rect_t area, rect_t parts[4]);
/* Replaces a box with those parts. */
void box_cut(box_trees_t *, uint32_t *root, uint32_t index, rect_t area);
/* Sets `found` to the boxes that overlap `area`. */
void box_find(box_trees_t *, uint32_t root, rect_t area, indices_t *found);

static inline box_t *box_at(const box_trees_t *trees, uint32_t index) { return &trees->boxes.items[index]; }

/* Whether each box of the subtree overlaps `area`. */
static inline bool box_subtree_overlaps(const box_t *top, rect_t area) {
  return top->core.x0 < area.x1 && area.x0 < top->core.x1 && top->core.y0 < area.y1 && area.y0 < top->core.y1;
}

#endif
