/* Rectangle maps, against a grid that holds each element's value. */
#include "base/rect_map.h"
#include "base/table.h"

#include <criterion/criterion.h>

enum { SIDE = 24, MAPS = 3, ROUNDS = 600, SEEDS = 20 };

typedef uint32_t grid[SIDE][SIDE];

static rect random_rect(uint64_t *seed) {
  uint32_t x = random_below(seed, SIDE), y = random_below(seed, SIDE);
  size_t width = 1 + random_below(seed, SIDE - x), height = 1 + random_below(seed, SIDE - y);
  return (rect){x, x + width, y, y + height};
}

static void paint(grid owners, rect area, uint32_t owner) {
  for (size_t y = area.y0; y < area.y1; y++)
    for (size_t x = area.x0; x < area.x1; x++) owners[y][x] = owner;
}

/* The pieces found cover each element of `area` once, with the grid's value. */
static bool found_agrees(const rect_maps *maps, grid owners, rect area) {
  bool covered[SIDE][SIDE] = {0};
  size_t size = 0;
  for (uint32_t i = 0; i < maps->found.count; i++) {
    const piece *part = rect_map_found(maps, i);
    rect common = rect_common(part->area, area);
    if (rect_empty(common)) return false;
    for (size_t y = common.y0; y < common.y1; y++)
      for (size_t x = common.x0; x < common.x1; x++, size++) {
        if (covered[y][x] || owners[y][x] != part->value.owner) return false;
        covered[y][x] = true;
      }
  }
  return size == rect_size(area);
}

static bool found_inside(const rect_maps *maps, rect area) {
  for (uint32_t i = 0; i < maps->found.count; i++)
    if (!rect_contains(area, rect_map_found(maps, i)->area)) return false;
  return true;
}

static bool random_call_agrees(rect_maps *maps, uint32_t map, grid owners, uint64_t *seed) {
  rect area = random_rect(seed);
  switch (random_below(seed, 4)) {
  case 0: rect_map_find(maps, map, area); return found_agrees(maps, owners, area);
  case 1: rect_map_cut(maps, map, area); return found_agrees(maps, owners, area) && found_inside(maps, area);
  case 2: return rect_map_corner(maps, map, area)->value.owner == owners[area.y0][area.x0];
  default:
    paint(owners, area, (uint32_t)*seed);
    rect_map_assign(maps, map, area, (piece_value){(uint32_t)*seed, NONE});
    rect_map_find(maps, map, area);
    return maps->found.count == 1 && found_agrees(maps, owners, area);
  }
}

Test(rect_map, agrees_with_a_grid) {
  for (uint64_t first = 0; first < SEEDS; first++) {
    uint64_t seed = first << 20;
    arena arena = {0};
    rect_maps maps;
    rect_maps_init(&maps, &arena);
    grid owners[MAPS];
    memset(owners, 0xff, sizeof owners);
    for (int round = 0; round < ROUNDS; round++) {
      uint32_t map = random_below(&seed, MAPS);
      if (!random_call_agrees(&maps, map, owners[map], &seed)) cr_assert_fail("seed %d, round %d", (int)first, round);
    }
    arena_clear(&arena);
  }
}
