/* A rectangle map cuts the plane into pieces, each with a value. A call takes logarithmic time for each piece that
 * it overlaps. For areas that overlap very many pieces, rect_gather.h sums pieces up, and rect_layers.h avoids cutting
 * them. */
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
  uint32_t child[2]; /* a treap */
  rect_t box;        /* around the subtree */
  uint32_t priority;
  bool is_tall;
} piece_t;

/* What rect_gather.c knows of one piece. */
typedef struct {
  uint32_t
      memos;     /* a list of what was gathered from the piece's subtree, or NONE; a change to the subtree empties it */
  bool gathered; /* Some memo may depend on the piece's value. */
} piece_notes_t;

/* The maps that rect_layers.c makes for itself are named from this index on. */
#define FIRST_LOWER_MAP ((uint32_t)1 << 31)

/* Any number of maps, named by index. A map costs four bytes until it is first used. */
typedef struct {
  arena_t *arena;
  indices_t roots, lower_roots;
  ARRAY(piece_t) pieces;
  uint32_t unused;        /* pieces to use again, linked by child[0] */
  indices_t found;        /* the last call's result */
  indices_t offcuts;      /* pieces that a cut has made, and that are not yet in the tree */
  indices_t replaced;     /* pieces that a cut has made offcuts of altogether, and that are still in the tree */
  ARRAY(piece_t) copies;  /* of pieces that rect_layers.c is working through */
  struct corner *corners; /* a cache of pieces by their top left corner */
  unsigned corner_bits, searches;
  ARRAY(piece_notes_t) notes; /* for the pieces that existed at the last gathering */
  ARRAY(struct memo) memos;
  uint32_t unused_memos;    /* a list of memos to use again */
  ARRAY(struct part) parts; /* the last gathering's result */
  ARRAY(rect_t) clips;      /* the portals through which it saw them */
} rect_maps_t;

void rect_maps_init(rect_maps_t *, arena_t *);

/* `area` is never empty. Each call invalidates the pointers and the results of earlier calls. */

/* Returns the piece that has the first element of `area`. */
piece_t *rect_map_corner(rect_maps_t *, uint32_t map, rect_t area);
/* Lists in `found` the pieces that overlap `area`. */
void rect_map_find(rect_maps_t *, uint32_t map, rect_t area);
/* Is like rect_map_find, but gives up and returns false if there are more than `most` pieces. */
bool rect_map_find_few(rect_maps_t *, uint32_t map, rect_t area, uint32_t most);
/* Cuts the pieces along the sides of `area`, and lists in `found` those inside it. */
void rect_map_cut(rect_maps_t *, uint32_t map, rect_t area);
/* Is like rect_map_cut if the area is a row of recent pieces, of which only the last needs a cut. Otherwise it returns
 * false, and cuts nothing. */
bool rect_map_cut_row(rect_maps_t *, uint32_t map, rect_t area);
/* Directly after a cut of the same area, replaces the pieces that it found with a single one. */
void rect_map_merge(rect_maps_t *, uint32_t map, rect_t area, piece_value_t);
/* Cuts, and then merges. */
void rect_map_assign(rect_maps_t *, uint32_t map, rect_t area, piece_value_t);

/* Changes a piece's value. If the map is never gathered from, the caller may write the value itself. */
void rect_map_set(rect_maps_t *, uint32_t map, uint32_t piece, piece_value_t);

/* A map can instead be a plain set of distinct rectangles, which starts empty, and whose pieces may overlap. Only these
 * three calls, rect_map_set and rect_gather may be used on it. */
void rect_set_add(rect_maps_t *, uint32_t map, rect_t area, piece_value_t);
void rect_set_remove(rect_maps_t *, uint32_t map, uint32_t piece);
uint32_t rect_set_find(rect_maps_t *, uint32_t map, rect_t area); /* returns the piece with just this area, or NONE */

/* NONE for a map that has not been used, or an empty set. */
static inline uint32_t rect_map_root(const rect_maps_t *maps, uint32_t map) {
  if (map >= FIRST_LOWER_MAP) return maps->lower_roots.items[map - FIRST_LOWER_MAP];
  return map < maps->roots.count ? maps->roots.items[map] : NONE;
}

static inline piece_t *rect_map_found(const rect_maps_t *maps, uint32_t i) {
  return &maps->pieces.items[maps->found.items[i]];
}

#endif
