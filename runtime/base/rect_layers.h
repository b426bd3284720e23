/* Layers spare a rectangle map from cutting many pieces again and again. If n rows are written and then n columns,
 * each column would cut every row, which takes n * n steps. So the first column moves the rows, uncut, to a lower map,
 * and leaves one piece in their place. That piece is a portal, through which the lower map is seen. Each column then
 * cuts only the portal:
 *
 *   Before     After column A     After column B     The lower map
 *   1 1 1      A . .              A B .              1 1 1
 *   2 2 2      A . .              A B .              2 2 2
 *   3 3 3      A . .              A B .              3 3 3
 *
 * A lower map has no portals itself. The calls of rect_map.h treat a portal as any other piece, and rect_gather looks
 * through it. */
#ifndef KEDGE_BASE_RECT_LAYERS_H
#define KEDGE_BASE_RECT_LAYERS_H

#include "base/rect_map.h"

#define PORTAL_OWNER (NONE - 1)

static inline bool is_portal(const piece_t *piece) { return piece->value.owner == PORTAL_OWNER; }
static inline uint32_t portal_map(const piece_t *portal) { return portal->value.list; }

static inline bool found_portal(const rect_maps_t *maps) {
  if (!maps->lower_roots.count) return false;
  for (uint32_t i = 0; i < maps->found.count; i++)
    if (is_portal(rect_map_found(maps, i))) return true;
  return false;
}

/* Is like rect_map_cut, for an area whose pieces rect_map_merge is about to replace. If it would cut more than `many`
 * pieces, it first tries to put them behind a portal. */
void rect_layers_cut(rect_maps_t *, uint32_t map, rect_t area, uint32_t many);

/* Returns the area, or if it would cut more than `many` pieces, the rectangle around it and them. A caller that may
 * treat all of that alike need not cut them. With `only_owned`, portals and pieces without an owner do not count. */
rect_t rect_layers_widen(rect_maps_t *, uint32_t map, rect_t area, uint32_t many, bool only_owned);

/* Gives all that can be seen in the area a new value, which `change` makes of the old one. It must not use the maps. */
void rect_layers_change(rect_maps_t *, uint32_t map, rect_t area, piece_value_t (*change)(void *, piece_value_t),
                        void *context);

#endif
