/* Groups rectangles that overlap, directly or through other rectangles. For example, [0, 6), [4, 10) and [12, 16) form
 * two groups: [0, 10) and [12, 16). */
#ifndef KEDGE_PLAN_MEMORY_ALIASES_H
#define KEDGE_PLAN_MEMORY_ALIASES_H

#include "base/rect_map.h"

/* The groups form a union-find forest. */
typedef struct {
  rect_t area; /* around all the rectangles; valid at a root */
  uint32_t parent;
  uint32_t replica; /* for the caller; NONE at first */
} alias_group_t;

typedef struct {
  rect_maps_t maps; /* A piece's `owner` is a group. */
  ARRAY(alias_group_t) groups;
} aliases_t;

void aliases_init(aliases_t *, arena_t *);
/* Unites the groups of one map that the area overlaps, or starts a new group, and returns the area's group. */
uint32_t aliases_add(aliases_t *, uint32_t map, rect_t area);
/* Starts a group that is in no map, so that nothing ever joins it. */
uint32_t aliases_add_alone(aliases_t *, rect_t area);
/* Keeps later rectangles from joining the groups that lie within `area` so far. */
void aliases_forget(aliases_t *, uint32_t map, rect_t area);
/* The group that this one has become a part of. */
uint32_t aliases_root(aliases_t *, uint32_t group);

#endif
