/* A rectangle map cuts the plane into pieces, each with a value. A call costs a logarithm for each piece it meets. */
#ifndef KEDGE_BASE_RECT_MAP_H
#define KEDGE_BASE_RECT_MAP_H

#include "base/rect.h"

/* Both are NONE where nothing was assigned. Their meaning is the user's. */
typedef struct {
  uint32_t owner, list;
} piece_value;

typedef struct {
  rect area;
  piece_value value;
  uint32_t child[2]; /* a treap, in reading order of the areas' corners */
  rect box;          /* around the subtree */
} piece;

/* Any number of maps, named by index. A map costs four bytes until it is first used. */
typedef struct {
  arena *arena;
  indices roots;
  ARRAY(piece) pieces;
  uint32_t unused; /* pieces to use again, linked by child[0] */
  indices found;   /* the last call's result */
  indices offcuts;
  struct corner *corners; /* a cache of pieces by their corner; views tend to meet what was just made */
  unsigned corner_bits;
} rect_maps;

void rect_maps_init(rect_maps *, arena *);

/* `area` is never empty. Each call ends the life of the pointers and results of earlier ones. */
piece *rect_map_corner(rect_maps *, uint32_t map, rect area); /* the piece with the first element of `area` */
void rect_map_find(rect_maps *, uint32_t map, rect area);     /* finds the pieces that overlap it */
void rect_map_cut(rect_maps *, uint32_t map, rect area);      /* cuts along its sides, and finds the pieces inside */
void rect_map_merge(rect_maps *, uint32_t map, rect area, piece_value); /* after a cut: makes one of those pieces */
void rect_map_assign(rect_maps *, uint32_t map, rect area, piece_value);

static inline piece *rect_map_found(const rect_maps *maps, uint32_t i) {
  return &maps->pieces.items[maps->found.items[i]];
}

#endif
