/* A patch map gives each element of a plane a value, which is NONE at first. It keeps the parts that have another
 * value, as rectangles that do not overlap. Those are its patches. */
#ifndef KEDGE_VERIFY_PATCH_MAP_H
#define KEDGE_VERIFY_PATCH_MAP_H

#include "verify/box_tree.h"

typedef struct {
  rect_t area;
  uint32_t value;
} patch_t;
typedef ARRAY(patch_t) patches_t;

/* Any number of maps, named by index. */
typedef struct {
  box_trees_t trees;
  struct patch_map *maps;
  patches_t changes; /* that have been asked for, and have perhaps not been made yet */
  list_cells_t cells;
  indices_t boxes, old_boxes, pending; /* for the call at hand */
  patches_t visible, offcuts;
  patches_t found; /* the result of patch_map_find */
} patch_maps_t;

void patch_maps_init(patch_maps_t *, verifier_t *, uint32_t map_count);
void patch_map_set(patch_maps_t *, uint32_t map, rect_t area, uint32_t value);
/* Lists in `found` the parts of the area whose value is not NONE. Only the next search changes that list. */
void patch_map_find(patch_maps_t *, uint32_t map, rect_t area);
void patch_map_clear(patch_maps_t *, uint32_t map);

#endif
