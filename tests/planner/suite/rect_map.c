/* Rectangle maps, against a grid that holds each element's value. */
#include "base/rect_map.h"
#include "base/hash_table.h"
#include "base/rect_gather.h"
#include "base/rect_layers.h"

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

/* Layers and summaries --------------------------------------------------------------------------------------------- */

/* Here each owner is a single bit, and a summary has the bits of all its pieces. */
static bool unite_owners(void *context, const part_t *parts, uint32_t count, piece_value_t *summary) {
  (void)context;
  *summary = (piece_value_t){0, NONE};
  for (uint32_t i = 0; i < count; i++) summary->owner |= parts[i].value.owner;
  return true;
}

static const summarizer_t UNITER = {unite_owners, .fewest = 3};

static uint32_t gathered_owners(rect_maps_t *maps, rect_t area) {
  piece_value_t all;
  rect_gather(maps, 0, area, &UNITER);
  unite_owners(NULL, maps->parts.items, maps->parts.count, &all);
  return all.owner;
}

static uint32_t painted_owners(grid_t owners, rect_t area) {
  uint32_t all = 0;
  for (size_t y = area.y0; y < area.y1; y++)
    for (size_t x = area.x0; x < area.x1; x++) all |= owners[y][x];
  return all;
}

static void overwrite(rect_maps_t *maps, rect_t area, uint32_t owner) {
  rect_layers_cut(maps, 0, area, 2);
  rect_map_merge(maps, 0, area, (piece_value_t){owner, NONE});
}

static piece_value_t give_owner(void *owner, piece_value_t value) {
  return (piece_value_t){*(uint32_t *)owner, value.list};
}

static rect_t random_line(uint64_t *seed, bool is_row) {
  rect_t area = random_below(seed, 4) ? (rect_t){0, SIDE, 0, SIDE} : random_rect(seed);
  size_t at = random_below(seed, SIDE);
  return is_row ? (rect_t){area.x0, area.x1, at, at + 1} : (rect_t){at, at + 1, area.y0, area.y1};
}

Test(rect_map, layers_and_summaries_agree_with_a_grid) {
  uint32_t lower_maps = 0;
  for (uint64_t first = 0; first < SEEDS; first++) {
    uint64_t seed = first << 20;
    arena_t arena = {0};
    rect_maps_t maps;
    rect_maps_init(&maps, &arena);
    grid_t owners = {0};
    overwrite(&maps, (rect_t){0, SIDE, 0, SIDE}, 0);
    for (int round = 0; round < ROUNDS; round++) {
      rect_t area = random_line(&seed, round / SIDE % 2);
      uint32_t owner = (uint32_t)bit(random_below(&seed, 31));
      paint(owners, area, owner);
      if (random_below(&seed, 4)) overwrite(&maps, area, owner);
      else rect_layers_change(&maps, 0, area, give_owner, &owner);
      for (int i = 0; i < 6; i++) {
        area = i % 3 ? random_line(&seed, i % 2) : random_rect(&seed);
        if (gathered_owners(&maps, area) != painted_owners(owners, area))
          cr_assert_fail("seed %d, round %d", (int)first, round);
      }
    }
    lower_maps += maps.lower_roots.count;
    arena_clear(&arena);
  }
  cr_expect_gt(lower_maps, SEEDS);
}

Test(rect_map, columns_over_rows_take_few_pieces_and_parts) {
  enum { MANY = 1000 };
  arena_t arena = {0};
  rect_maps_t maps;
  rect_maps_init(&maps, &arena);
  for (size_t i = 0; i < MANY; i++) overwrite(&maps, (rect_t){0, MANY, i, i + 1}, 1);
  size_t parts = 0;
  for (size_t i = 0; i < MANY; i++) {
    rect_t column = {i, i + 1, 0, MANY};
    cr_assert_eq(gathered_owners(&maps, column), 1);
    parts += maps.parts.count;
    overwrite(&maps, column, 2);
  }
  cr_expect_leq(parts, (size_t)4 * MANY);
  cr_expect_leq(maps.pieces.count, 5 * MANY);
  cr_expect_eq(rect_map_corner(&maps, 0, (rect_t){0, 1, 0, 1})->area.y1, MANY);
  arena_clear(&arena);
}
