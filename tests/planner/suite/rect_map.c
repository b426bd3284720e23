/* Rectangle maps, against a grid that holds each element's value. */
#include "base/rect_map.h"
#include "base/hash_table.h"

#include <criterion/criterion.h>

enum { SIDE = 24, MAPS = 3, ROUNDS = 600, SEEDS = 20 };

typedef uint32_t grid_t[SIDE][SIDE];

static rect_t random_rect(uint64_t *seed) {
  uint32_t x = random_below(seed, SIDE), y = random_below(seed, SIDE);
  size_t width = 1 + random_below(seed, SIDE - x), height = 1 + random_below(seed, SIDE - y);
  return (rect_t){x, x + width, y, y + height};
}

static void paint(grid_t owners, rect_t area, uint32_t owner) {
  for (size_t y = area.y0; y < area.y1; y++)
    for (size_t x = area.x0; x < area.x1; x++) owners[y][x] = owner;
}

/* The pieces found cover each element of `area` once, with the grid's value. */
static bool found_agrees(const rect_maps_t *maps, grid_t owners, rect_t area) {
  bool covered[SIDE][SIDE] = {0};
  size_t size = 0;
  for (uint32_t i = 0; i < maps->found.count; i++) {
    const piece_t *part = rect_map_found(maps, i);
    rect_t common = rect_common(part->area, area);
    if (rect_empty(common)) return false;
    for (size_t y = common.y0; y < common.y1; y++)
      for (size_t x = common.x0; x < common.x1; x++, size++) {
        if (covered[y][x] || owners[y][x] != part->value.owner) return false;
        covered[y][x] = true;
      }
  }
  return size == rect_size(area);
}

static bool found_inside(const rect_maps_t *maps, rect_t area) {
  for (uint32_t i = 0; i < maps->found.count; i++)
    if (!rect_contains(area, rect_map_found(maps, i)->area)) return false;
  return true;
}

static bool random_call_agrees(rect_maps_t *maps, uint32_t map, grid_t owners, uint64_t *seed) {
  rect_t area = random_rect(seed);
  switch (random_below(seed, 4)) {
  case 0: rect_map_find(maps, map, area); return found_agrees(maps, owners, area);
  case 1: rect_map_cut(maps, map, area); return found_agrees(maps, owners, area) && found_inside(maps, area);
  case 2: return rect_map_corner(maps, map, area)->value.owner == owners[area.y0][area.x0];
  default:
    paint(owners, area, (uint32_t)*seed);
    rect_map_assign(maps, map, area, (piece_value_t){(uint32_t)*seed, NONE});
    rect_map_find(maps, map, area);
    return maps->found.count == 1 && found_agrees(maps, owners, area);
  }
}

Test(rect_map, agrees_with_a_grid) {
  for (uint64_t first = 0; first < SEEDS; first++) {
    uint64_t seed = first << 20;
    arena_t arena = {0};
    rect_maps_t maps;
    rect_maps_init(&maps, &arena);
    grid_t owners[MAPS];
    memset(owners, 0xff, sizeof owners);
    for (int round = 0; round < ROUNDS; round++) {
      uint32_t map = random_below(&seed, MAPS);
      if (!random_call_agrees(&maps, map, owners[map], &seed)) cr_assert_fail("seed %d, round %d", (int)first, round);
    }
    arena_clear(&arena);
  }
}
