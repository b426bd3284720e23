#include "plan/memory/aliases.h"

#include "base/rect_gather.h"
#include "base/rect_layers.h"
#include "plan/tuning.h"

void aliases_init(aliases_t *aliases, arena_t *arena) {
  *aliases = (aliases_t){0};
  rect_maps_init(&aliases->maps, arena);
}

uint32_t aliases_root(aliases_t *aliases, uint32_t group) {
  alias_group_t *groups = aliases->groups.items;
  while (groups[group].parent != group) {
    groups[group].parent = groups[groups[group].parent].parent; /* Halve the path for the next search. */
    group = groups[group].parent;
  }
  return group;
}

uint32_t aliases_add_alone(aliases_t *aliases, rect_t area) {
  alias_group_t group = {.area = area, .parent = aliases->groups.count, .replica = NONE};
  return ARRAY_PUSH(aliases->maps.arena, aliases->groups, group);
}

/* Either group may be NONE. Returns the root of both. */
static uint32_t unite(aliases_t *aliases, uint32_t first, uint32_t second) {
  uint32_t root = first == NONE ? NONE : aliases_root(aliases, first);
  if (second == NONE) return root;
  uint32_t other = aliases_root(aliases, second);
  if (root == NONE) return other;
  alias_group_t *groups = aliases->groups.items;
  groups[other].parent = root;
  groups[root].area = rect_around(groups[root].area, groups[other].area);
  return root;
}

/* One area overlaps all the parts, so their groups become one, which is their summary. */
static bool unite_parts(void *aliases, const part_t *parts, uint32_t count, piece_value_t *summary) {
  *summary = (piece_value_t){NONE, NONE};
  for (uint32_t i = 0; i < count; i++) summary->owner = unite(aliases, summary->owner, parts[i].value.owner);
  return true;
}

static uint32_t group_behind(aliases_t *aliases, const piece_t *portal) {
  rect_maps_t *maps = &aliases->maps;
  rect_gather(maps, portal_map(portal), portal->area,
              &(summarizer_t){unite_parts, aliases, .fewest = FEWEST_TO_SUM_UP});
  piece_value_t all;
  unite_parts(aliases, maps->parts.items, maps->parts.count, &all);
  return all.owner;
}

uint32_t aliases_add(aliases_t *aliases, uint32_t map, rect_t area) {
  const piece_t *corner = rect_map_corner(&aliases->maps, map, area);
  if (corner->value.owner != NONE && !is_portal(corner) && rect_contains(corner->area, area))
    return corner->value.owner;

  /* A column that crosses many rows makes them one group, which will span them all. So the column counts as that large,
   * and later rows and columns lie in a single piece. */
  area = rect_layers_widen(&aliases->maps, map, area, JOIN_THRESHOLD, true);
  rect_layers_cut(&aliases->maps, map, area, JOIN_THRESHOLD);
  uint32_t root = NONE;
  for (uint32_t i = 0; i < aliases->maps.found.count; i++) {
    const piece_t *piece = rect_map_found(&aliases->maps, i);
    uint32_t overlapped = is_portal(piece) ? group_behind(aliases, piece) : piece->value.owner;
    root = unite(aliases, root, overlapped);
  }
  if (root == NONE) root = aliases_add_alone(aliases, area);
  aliases->groups.items[root].area = rect_around(aliases->groups.items[root].area, area);
  rect_map_merge(&aliases->maps, map, area, (piece_value_t){root, NONE});
  return root;
}

void aliases_forget(aliases_t *aliases, uint32_t map, rect_t area) {
  rect_map_assign(&aliases->maps, map, area, (piece_value_t){NONE, NONE});
}
