#include "base/rect_layers.h"

/* Pieces go behind a portal only if that moves at most this many for each one that would be cut. A higher factor spends
 * more on attempts that fail. A lower one cuts rows that are themselves made of several pieces. */
enum { MOVED_FOR_EACH_CUT = 8 };

static void copy_found(rect_maps_t *maps, rect_t clip) {
  for (uint32_t i = 0; i < maps->found.count; i++) {
    piece_t piece = *rect_map_found(maps, i);
    piece.area = rect_common(piece.area, clip);
    ARRAY_PUSH(maps->arena, maps->copies, piece);
  }
}

/* Lists in `copies` all that can be seen in the area, and the portals too. Returns false if that is more than `most`.
 */
static bool copy_visible(rect_maps_t *maps, uint32_t map, rect_t area, uint32_t most) {
  maps->copies.count = 0;
  if (!rect_map_find_few(maps, map, area, most)) return false;
  copy_found(maps, area);
  for (uint32_t i = 0, upper_count = maps->copies.count; i < upper_count; i++) {
    piece_t piece = maps->copies.items[i];
    if (!is_portal(&piece)) continue;
    if (maps->copies.count >= most) return false;
    if (!rect_map_find_few(maps, portal_map(&piece), piece.area, most - maps->copies.count)) return false;
    copy_found(maps, piece.area);
  }
  return true;
}

static bool try_to_lower(rect_maps_t *maps, uint32_t map, rect_t area, uint32_t most) {
  if (!copy_visible(maps, map, area, most)) return false;
  uint32_t lower = FIRST_LOWER_MAP + ARRAY_PUSH(maps->arena, maps->lower_roots, NONE);
  FOR_EACH (piece, maps->copies)
    if (!is_portal(piece)) rect_set_add(maps, lower, piece->area, piece->value);
  rect_map_assign(maps, map, area, (piece_value_t){PORTAL_OWNER, lower});
  return true;
}

/* The pieces that an area would cut. */
typedef struct {
  uint32_t cut_count;
  rect_t around; /* them and the area */
} crossing_t;

static crossing_t find_crossing(rect_maps_t *maps, uint32_t map, rect_t area, bool only_owned) {
  crossing_t crossing = {0, area};
  rect_map_find(maps, map, area);
  for (uint32_t i = 0; i < maps->found.count; i++) {
    const piece_t *piece = rect_map_found(maps, i);
    if (rect_contains(area, piece->area) || (only_owned && (piece->value.owner == NONE || is_portal(piece)))) continue;
    crossing.cut_count++;
    crossing.around = rect_around(crossing.around, piece->area);
  }
  return crossing;
}

void rect_layers_cut(rect_maps_t *maps, uint32_t map, rect_t area, uint32_t many) {
  if (rect_map_cut_row(maps, map, area)) return;
  crossing_t crossing = find_crossing(maps, map, area, false);
  if (crossing.cut_count > many) {
    /* Rows that stayed on both sides of the portal would slow each search in it, so they go too if they are few. */
    uint32_t most = (uint32_t)MIN((uint64_t)MOVED_FOR_EACH_CUT * crossing.cut_count, NONE);
    rect_t whole_rows = {0, SIZE_MAX, crossing.around.y0, crossing.around.y1};
    if (!try_to_lower(maps, map, whole_rows, most)) try_to_lower(maps, map, crossing.around, most);
  }
  if (crossing.cut_count) rect_map_cut(maps, map, area);
}

rect_t rect_layers_widen(rect_maps_t *maps, uint32_t map, rect_t area, uint32_t many, bool only_owned) {
  crossing_t crossing = find_crossing(maps, map, area, only_owned);
  return crossing.cut_count > many ? crossing.around : area;
}

static void change_inside(rect_maps_t *maps, uint32_t map, rect_t area, piece_value_t (*change)(void *, piece_value_t),
                          void *context) {
  rect_map_cut(maps, map, area);
  FOR_EACH (index, maps->found) rect_map_set(maps, map, *index, change(context, maps->pieces.items[*index].value));
}

void rect_layers_change(rect_maps_t *maps, uint32_t map, rect_t area, piece_value_t (*change)(void *, piece_value_t),
                        void *context) {
  if (maps->lower_roots.count) rect_map_find(maps, map, area);
  if (!found_portal(maps)) {
    change_inside(maps, map, area, change, context);
    return;
  }
  /* Portals stay uncut. Setting one to its own value drops the memos of what was gathered through it. */
  FOR_EACH (index, maps->found) rect_map_set(maps, map, *index, maps->pieces.items[*index].value);
  maps->copies.count = 0;
  copy_found(maps, area);
  FOR_EACH (piece, maps->copies)
    change_inside(maps, is_portal(piece) ? portal_map(piece) : map, piece->area, change, context);
}
