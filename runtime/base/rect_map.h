/* A rectangle map cuts the plane into pieces, each with a value. A call takes logarithmic time for each piece that
 * it overlaps. */
#ifndef KEDGE_BASE_RECT_MAP_H
#define KEDGE_BASE_RECT_MAP_H

#include "base/rect.h"

/* Both are NONE where nothing was assigned. The caller decides what they mean. */
typedef struct {
  uint32_t owner, list;
} piece_value_t;

typedef struct {
  rect_t area;
  piece_value_t value;
  uint32_t child[2]; /* a treap, in reading order of the areas' corners */
  rect_t box;        /* around the subtree */
} piece_t;

/* Any number of maps, named by index. A map costs four bytes until it is first used. */
typedef struct {
  arena_t *arena;
  indices_t roots;
  ARRAY(piece_t) pieces;
  uint32_t unused;        /* pieces to use again, linked by child[0] */
  indices_t found;        /* the last call's result */
  indices_t offcuts;      /* pieces that a cut has made, and that are not yet in the tree */
  struct corner *corners; /* a cache of pieces by their top left corner */
  unsigned corner_bits;
} rect_maps_t;

void rect_maps_init(rect_maps_t *, arena_t *);

/* `area` is never empty. Each call invalidates the pointers and the results of earlier calls. */

/* Returns the piece that has the first element of `area`. */
piece_t *rect_map_corner(rect_maps_t *, uint32_t map, rect_t area);
/* Lists in `found` the pieces that overlap `area`. */
void rect_map_find(rect_maps_t *, uint32_t map, rect_t area);
/* Cuts the pieces along the sides of `area`, and lists in `found` those inside it. */
void rect_map_cut(rect_maps_t *, uint32_t map, rect_t area);
/* Directly after a cut of the same area, replaces the pieces that it found with a single one. */
void rect_map_merge(rect_maps_t *, uint32_t map, rect_t area, piece_value_t);
/* Cuts, and then merges. */
void rect_map_assign(rect_maps_t *, uint32_t map, rect_t area, piece_value_t);

static inline piece_t *rect_map_found(const rect_maps_t *maps, uint32_t i) {
  return &maps->pieces.items[maps->found.items[i]];
}

#endif
