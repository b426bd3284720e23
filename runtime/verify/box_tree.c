/* Each tree is a treap, so recursion goes only to a logarithmic depth. */
#include "verify/box_tree.h"

#include "base/hash_table.h"

/* Sorting ---------------------------------------------------------------------------------------------------------- */

static int bit_length(size_t number) { return number ? 64 - __builtin_clzll(number) : 0; }

/* Sorts boxes by the powers of two of their sizes, and then along a Z-order curve that is scaled to those sizes. */
static bool comes_before(const box_trees_t *trees, uint32_t first, uint32_t second) {
  const box_t *first_box = box_at(trees, first), *second_box = box_at(trees, second);
  const rect_t a = first_box->area, b = second_box->area;
  /* Disjoint boxes in the first row, as in a buffer of one row, come first and are simply sorted by position. */
  if (trees->are_disjoint && (a.y1 == 1 || b.y1 == 1)) return a.y1 == b.y1 ? a.x0 < b.x0 : a.y1 == 1;
  int height_bits = bit_length(rect_height(a)), width_bits = bit_length(rect_width(a));
  if (height_bits != bit_length(rect_height(b))) return rect_height(a) < rect_height(b);
  if (width_bits != bit_length(rect_width(b))) return rect_width(a) < rect_width(b);
  bool differs_more_in_y = bit_length(a.y0 ^ b.y0) - height_bits >= bit_length(a.x0 ^ b.x0) - width_bits;
  if (a.y0 != b.y0 && (a.x0 == b.x0 || differs_more_in_y)) return a.y0 < b.y0;
  if (a.x0 != b.x0) return a.x0 < b.x0;
  if (a.y1 != b.y1) return a.y1 < b.y1;
  if (a.x1 != b.x1) return a.x1 < b.x1;
  if (first_box->value != second_box->value) return first_box->value < second_box->value;
  return first < second;
}

/* Changing a tree -------------------------------------------------------------------------------------------------- */

static bool belongs_above(uint32_t first, uint32_t second) { return hash_mix(first, 0) > hash_mix(second, 0); }

/* Tells a box that its subtree has the boxes of the subtree `more`. */
static void include(box_t *box, const box_t *more) {
  box->bounds = rect_around(box->bounds, more->bounds);
  box->core = rect_common(box->core, more->core);
  box->greatest_value = MAX(box->greatest_value, more->greatest_value);
  box->count += more->count;
  box->note = NONE;
}

/* Recomputes what a box knows about its subtree, and returns its index. */
static uint32_t summarize(box_trees_t *trees, uint32_t index) {
  trees->verifier->work++;
  box_t *box = box_at(trees, index);
  box->bounds = box->area;
  box->core = box->area;
  box->greatest_value = box->value;
  box->count = 1;
  box->note = NONE;
  for (int side = 0; side < 2; side++)
    if (box->children[side] != NONE) include(box, box_at(trees, box->children[side]));
  return index;
}

/* Each of these three returns the new top of a subtree. */

/* `alone` is a copy of the new box, as a subtree of its own. */
static uint32_t with_box(box_trees_t *trees, uint32_t top, uint32_t index, const box_t *alone) {
  if (top == NONE) return summarize(trees, index);
  int side = comes_before(trees, top, index);
  box_t *box = box_at(trees, top), *added = box_at(trees, index);
  box->children[side] = with_box(trees, box->children[side], index, alone);
  if (box->children[side] == index && belongs_above(index, top)) {
    box->children[side] = added->children[!side];
    added->children[!side] = summarize(trees, top);
    return summarize(trees, index);
  }
  trees->verifier->work++;
  include(box, alone);
  return top;
}

static uint32_t concatenated(box_trees_t *trees, uint32_t low, uint32_t high) {
  if (low == NONE) return high;
  if (high == NONE) return low;
  if (belongs_above(low, high)) {
    box_at(trees, low)->children[1] = concatenated(trees, box_at(trees, low)->children[1], high);
    return summarize(trees, low);
  }
  box_at(trees, high)->children[0] = concatenated(trees, low, box_at(trees, high)->children[0]);
  return summarize(trees, high);
}

static uint32_t without_box(box_trees_t *trees, uint32_t top, uint32_t index) {
  uint32_t *children = box_at(trees, top)->children;
  if (top == index) return concatenated(trees, children[0], children[1]);
  int side = comes_before(trees, top, index);
  children[side] = without_box(trees, children[side], index);
  return summarize(trees, top);
}

uint32_t box_add(box_trees_t *trees, uint32_t *root, rect_t area, uint32_t value) {
  const box_t box = {area, area, area, value, value, .children = {NONE, NONE}, .count = 1};
  uint32_t index;
  if (trees->unused.count) {
    trees->unused.count--;
    index = trees->unused.items[trees->unused.count];
    *box_at(trees, index) = box;
  } else {
    index = ARRAY_PUSH(&trees->verifier->arena, trees->boxes, box);
  }
  *root = with_box(trees, *root, index, &box);
  return index;
}

void box_remove(box_trees_t *trees, uint32_t *root, uint32_t index) {
  *root = without_box(trees, *root, index);
  ARRAY_PUSH(&trees->verifier->arena, trees->unused, index);
}

void box_clear(box_trees_t *trees, uint32_t *root) {
  if (*root == NONE) return;
  box_clear(trees, &box_at(trees, *root)->children[0]);
  box_clear(trees, &box_at(trees, *root)->children[1]);
  ARRAY_PUSH(&trees->verifier->arena, trees->unused, *root);
  *root = NONE;
}

size_t box_parts_outside(const box_t *box, rect_t area, rect_t parts[4]) {
  const rect_t whole = box->area, hole = rect_common(whole, area);
  size_t count = 0;
  if (whole.y0 < hole.y0) parts[count++] = (rect_t){whole.x0, whole.x1, whole.y0, hole.y0};
  if (hole.y1 < whole.y1) parts[count++] = (rect_t){whole.x0, whole.x1, hole.y1, whole.y1};
  if (whole.x0 < hole.x0) parts[count++] = (rect_t){whole.x0, hole.x0, hole.y0, hole.y1};
  if (hole.x1 < whole.x1) parts[count++] = (rect_t){hole.x1, whole.x1, hole.y0, hole.y1};
  return count;
}

void box_cut(box_trees_t *trees, uint32_t *root, uint32_t index, rect_t area) {
  rect_t parts[4];
  size_t count = box_parts_outside(box_at(trees, index), area, parts);
  const uint32_t value = box_at(trees, index)->value;
  box_remove(trees, root, index);
  for (size_t i = 0; i < count; i++) box_add(trees, root, parts[i], value);
}

/* Searching -------------------------------------------------------------------------------------------------------- */

static void find_below(box_trees_t *trees, uint32_t top, const rect_t *area, indices_t *found) {
  if (top == NONE) return;
  trees->verifier->work++;
  const box_t *box = box_at(trees, top);
  if (!rect_overlaps(box->bounds, *area)) return;
  find_below(trees, box->children[0], area, found);
  if (rect_overlaps(box->area, *area)) ARRAY_PUSH(&trees->verifier->arena, *found, top);
  find_below(trees, box->children[1], area, found);
}

void box_find(box_trees_t *trees, uint32_t root, rect_t area, indices_t *found) {
  found->count = 0;
  find_below(trees, root, &area, found);
}
