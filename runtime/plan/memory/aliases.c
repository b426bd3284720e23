#include "plan/memory/aliases.h"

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

uint32_t aliases_add(aliases_t *aliases, uint32_t map, rect_t area) {
  const piece_t *corner = rect_map_corner(&aliases->maps, map, area);
  if (corner->value.owner != NONE && rect_contains(corner->area, area)) return corner->value.owner;

  rect_map_cut(&aliases->maps, map, area);
  rect_t around = area;
  uint32_t root = NONE;
  for (uint32_t i = 0; i < aliases->maps.found.count; i++) {
    uint32_t overlapped = rect_map_found(&aliases->maps, i)->value.owner;
    if (overlapped == NONE) continue;
    overlapped = aliases_root(aliases, overlapped);
    if (root == NONE) root = overlapped;
    aliases->groups.items[overlapped].parent = root;
    around = rect_around(around, aliases->groups.items[overlapped].area);
  }
  if (root == NONE) root = aliases_add_alone(aliases, area);
  aliases->groups.items[root].area = around;
  rect_map_merge(&aliases->maps, map, area, (piece_value_t){root, NONE});
  return root;
}

void aliases_forget(aliases_t *aliases, uint32_t map, rect_t area) {
  rect_map_assign(&aliases->maps, map, area, (piece_value_t){NONE, NONE});
}
