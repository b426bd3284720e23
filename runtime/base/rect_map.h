/* A rectangle map cuts the plane into pieces, each with a value. A call costs a logarithm for each piece it meets. */
#ifndef KEDGE_BASE_RECT_MAP_H
#define KEDGE_BASE_RECT_MAP_H

#include "base/rect.h"

/* Both are NONE where nothing was assigned. Their meaning is the user's. */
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
  uint32_t unused; /* pieces to use again, linked by child[0] */
  indices_t found; /* the last call's result */
  indices_t offcuts;
  struct corner *corners; /* a cache of pieces by their corner; views tend to meet what was just made */
  unsigned corner_bits;
} rect_maps_t;

void rect_maps_init(rect_maps_t *, arena_t *);

/* `area` is never empty. Each call ends the life of the pointers and results of earlier ones. */
piece_t *rect_map_corner(rect_maps_t *, uint32_t map, rect_t area); /* the piece with the first element of `area` */
void rect_map_find(rect_maps_t *, uint32_t map, rect_t area);       /* finds the pieces that overlap it */
void rect_map_cut(rect_maps_t *, uint32_t map, rect_t area); /* cuts along its sides, and finds the pieces inside */
void rect_map_merge(rect_maps_t *, uint32_t map, rect_t area,
                    piece_value_t); /* after a cut: makes one of those pieces */
void rect_map_assign(rect_maps_t *, uint32_t map, rect_t area, piece_value_t);

static inline piece_t *rect_map_found(const rect_maps_t *maps, uint32_t i) {
  return &maps->pieces.items[maps->found.items[i]];
}

#endif
