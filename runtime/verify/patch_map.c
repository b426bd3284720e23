/* If n rows are set and then n columns, each column could cut every row. Two things prevent that. Neighbouring patches
 * are merged, so rows of equal length become one. And changes wait until the map is searched. If there are many by
 * then, the map is built anew from the latest to the earliest, so rows that the columns hide are never cut. */
#include "verify/patch_map.h"

#include "verify/tuning.h"

typedef struct patch_map {
  uint32_t root;    /* of the tree of its patches */
  uint32_t pending; /* a list of the changes that the tree lacks, latest first */
} patch_map_t;

void patch_maps_init(patch_maps_t *maps, verifier_t *verifier, uint32_t map_count) {
  *maps = (patch_maps_t){.trees = {.verifier = verifier, .are_disjoint = true},
                         .maps = ARENA_NEW(&verifier->arena, patch_map_t, map_count)};
  for (uint32_t i = 0; i < map_count; i++) maps->maps[i] = (patch_map_t){NONE, NONE};
}

static arena_t *arena_of(const patch_maps_t *maps) { return &maps->trees.verifier->arena; }

/* One change ------------------------------------------------------------------------------------------------------- */

/* Looks for a neighbour with the same value that forms one rectangle with the patch. If there is one, this removes it
 * from the tree, adds it to the patch, and returns true. */
static bool absorb_neighbour(patch_maps_t *maps, uint32_t *root, patch_t *patch) {
  const rect_t area = patch->area;
  /* A probe before the first row or column wraps around, and is empty. */
  const rect_t probes[] = {{area.x0 - 1, area.x0, area.y0, area.y0 + 1},
                           {area.x1, area.x1 + 1, area.y0, area.y0 + 1},
                           {area.x0, area.x0 + 1, area.y0 - 1, area.y0},
                           {area.x0, area.x0 + 1, area.y1, area.y1 + 1}};
  for (size_t i = 0; i < COUNT_OF(probes); i++) {
    box_find(&maps->trees, *root, probes[i], &maps->boxes);
    if (!maps->boxes.count) continue;
    const box_t *neighbour = box_at(&maps->trees, maps->boxes.items[0]);
    rect_t both = rect_around(area, neighbour->area);
    bool has_same_rows = neighbour->area.y0 == area.y0 && neighbour->area.y1 == area.y1;
    bool has_same_columns = neighbour->area.x0 == area.x0 && neighbour->area.x1 == area.x1;
    if (neighbour->value != patch->value || (!has_same_rows && !has_same_columns)) continue;
    box_remove(&maps->trees, root, maps->boxes.items[0]);
    patch->area = both;
    return true;
  }
  return false;
}

static void add_merged(patch_maps_t *maps, uint32_t *root, patch_t patch) {
  bool grew = true;
  while (grew) grew = absorb_neighbour(maps, root, &patch);
  box_add(&maps->trees, root, patch.area, patch.value);
}

/* Cuts the area out of the `boxes`, which have just been found to overlap it. */
static void cut_out(patch_maps_t *maps, uint32_t *root, rect_t area) {
  maps->offcuts.count = 0;
  FOR_EACH (index, maps->boxes) {
    const box_t *box = box_at(&maps->trees, *index);
    rect_t parts[4];
    size_t count = box_parts_outside(box, area, parts);
    for (size_t i = 0; i < count; i++) ARRAY_PUSH(arena_of(maps), maps->offcuts, (patch_t){parts[i], box->value});
    box_remove(&maps->trees, root, *index);
  }
  FOR_EACH (offcut, maps->offcuts) add_merged(maps, root, *offcut);
}

static void set_patch(patch_maps_t *maps, uint32_t *root, patch_t patch) {
  box_find(&maps->trees, *root, patch.area, &maps->boxes);
  if (maps->boxes.count == 1) {
    const box_t *only = box_at(&maps->trees, maps->boxes.items[0]);
    if (only->value == patch.value && rect_contains(only->area, patch.area)) return;
  }
  cut_out(maps, root, patch.area);
  if (patch.value != NONE) add_merged(maps, root, patch);
}

/* Many changes ----------------------------------------------------------------------------------------------------- */

static const rect_t EVERYWHERE = {0, SIZE_MAX, 0, SIZE_MAX};

/* Gives the map the parts of the patch that no later change hides. `undecided` is a tree of the area that none does. */
static void add_visible_parts(patch_maps_t *maps, patch_map_t *map, uint32_t *undecided, patch_t patch) {
  box_find(&maps->trees, *undecided, patch.area, &maps->boxes);
  maps->visible.count = 0;
  FOR_EACH (index, maps->boxes) {
    rect_t part = rect_common(box_at(&maps->trees, *index)->area, patch.area);
    if (patch.value != NONE) ARRAY_PUSH(arena_of(maps), maps->visible, (patch_t){part, patch.value});
  }
  cut_out(maps, undecided, patch.area);
  FOR_EACH (part, maps->visible) set_patch(maps, &map->root, *part);
}

static void rebuild(patch_maps_t *maps, patch_map_t *map) {
  uint32_t old_root = map->root, undecided = NONE;
  map->root = NONE;
  box_add(&maps->trees, &undecided, EVERYWHERE, 0);
  FOR_EACH (change, maps->pending) add_visible_parts(maps, map, &undecided, maps->changes.items[*change]);
  box_find(&maps->trees, old_root, EVERYWHERE, &maps->old_boxes);
  FOR_EACH (index, maps->old_boxes) {
    const box_t *old = box_at(&maps->trees, *index);
    add_visible_parts(maps, map, &undecided, (patch_t){old->area, old->value});
  }
  box_clear(&maps->trees, &old_root);
  box_clear(&maps->trees, &undecided);
}

static void make_changes(patch_maps_t *maps, patch_map_t *map) {
  maps->pending.count = 0;
  FOR_LIST (change, maps->cells, map->pending) ARRAY_PUSH(arena_of(maps), maps->pending, change);
  map->pending = NONE;
  uint32_t patch_count = map->root == NONE ? 0 : box_at(&maps->trees, map->root)->count;
  if (maps->pending.count >= MAX(FEWEST_CHANGES_TO_REBUILD, patch_count / MOST_PATCHES_PER_CHANGE)) {
    rebuild(maps, map);
    return;
  }
  for (uint32_t i = maps->pending.count; i--;) set_patch(maps, &map->root, maps->changes.items[maps->pending.items[i]]);
}

/* Maps ------------------------------------------------------------------------------------------------------------- */

void patch_map_set(patch_maps_t *maps, uint32_t map, rect_t area, uint32_t value) {
  uint32_t *pending = &maps->maps[map].pending;
  if (value == NONE && maps->maps[map].root == NONE && *pending == NONE) return;
  uint32_t change = ARRAY_PUSH(arena_of(maps), maps->changes, (patch_t){area, value});
  *pending = list_push(arena_of(maps), &maps->cells, change, *pending);
}

void patch_map_find(patch_maps_t *maps, uint32_t map, rect_t area) {
  make_changes(maps, &maps->maps[map]);
  box_find(&maps->trees, maps->maps[map].root, area, &maps->boxes);
  maps->found.count = 0;
  FOR_EACH (index, maps->boxes) {
    const box_t *box = box_at(&maps->trees, *index);
    ARRAY_PUSH(arena_of(maps), maps->found, (patch_t){rect_common(box->area, area), box->value});
  }
}

void patch_map_clear(patch_maps_t *maps, uint32_t map) {
  box_clear(&maps->trees, &maps->maps[map].root);
  maps->maps[map].pending = NONE;
}
