/* The verifier's patch map agrees with a grid, whether it makes its changes one by one or is built anew. */
#include "verify/patch_map.h"
#include "base/hash_table.h"
#include "suite.h"

enum { SIDE = 12, SEARCHES = 2000, VALUES = 3 };

typedef uint32_t grid_t[SIDE][SIDE];

static rect_t random_area(uint64_t *random) {
  uint32_t x = random_below(random, SIDE), y = random_below(random, SIDE), most = 1 + random_below(random, SIDE);
  size_t width = 1 + random_below(random, MIN(most, SIDE - x)), height = 1 + random_below(random, MIN(most, SIDE - y));
  return (rect_t){x, x + width, y, y + height};
}

/* Returns how many elements had a value other than NONE. */
static int paint(grid_t grid, rect_t area, uint32_t value) {
  int painted_over = 0;
  for (size_t y = area.y0; y < area.y1; y++)
    for (size_t x = area.x0; x < area.x1; x++) {
      painted_over += grid[y][x] != NONE;
      grid[y][x] = value;
    }
  return painted_over;
}

static bool agrees(patch_maps_t *maps, grid_t expected, rect_t area) {
  grid_t found;
  memset(found, 0xff, sizeof found);
  patch_map_find(maps, 0, area);
  FOR_EACH (patch, maps->found)
    if (patch->value == NONE || !rect_contains(area, patch->area) || paint(found, patch->area, patch->value))
      return false;
  for (size_t y = area.y0; y < area.y1; y++)
    if (memcmp(&found[y][area.x0], &expected[y][area.x0], rect_width(area) * sizeof(uint32_t)) != 0) return false;
  return true;
}

Test(patch_map, agrees_with_a_grid) {
  trap_t trap = {0};
  verifier_t verifier = {.arena = {.trap = &trap}};
  patch_maps_t maps;
  patch_maps_init(&maps, &verifier, 1);
  grid_t grid;
  memset(grid, 0xff, sizeof grid);
  uint64_t random = 1;
  for (int search = 0; search < SEARCHES; search++) {
    for (uint32_t changes = random_below(&random, 40); changes; changes--) {
      rect_t area = random_area(&random);
      uint32_t value = random_below(&random, VALUES) - 1; /* 0 wraps around to NONE */
      patch_map_set(&maps, 0, area, value);
      paint(grid, area, value);
    }
    cr_assert(agrees(&maps, grid, random_area(&random)), "search %d", search);
  }
  patch_map_clear(&maps, 0);
  patch_map_find(&maps, 0, (rect_t){0, SIDE, 0, SIDE});
  cr_expect_eq(maps.found.count, 0);
  arena_clear(&verifier.arena);
}

/* The rows of a triangle are set, and then its columns are set and reset, as when they are written and sent home. */
static uint64_t work_for_triangle(size_t side) {
  trap_t trap = {0};
  verifier_t verifier = {.arena = {.trap = &trap}};
  patch_maps_t maps;
  patch_maps_init(&maps, &verifier, 1);
  for (size_t y = 0; y < side; y++) patch_map_set(&maps, 0, (rect_t){0, y + 1, y, y + 1}, 1);
  patch_map_find(&maps, 0, (rect_t){0, side, 0, side});
  cr_expect_eq(maps.found.count, side);
  for (size_t x = 0; x < side; x++) {
    patch_map_set(&maps, 0, (rect_t){x, x + 1, x, side}, 1);
    patch_map_set(&maps, 0, (rect_t){x, x + 1, x, side}, NONE);
  }
  patch_map_find(&maps, 0, (rect_t){0, side, 0, side});
  cr_expect_eq(maps.found.count, 0);
  arena_clear(&verifier.arena);
  return verifier.work;
}

/* If each column cut each row, the work would grow a hundredfold. */
Test(patch_map, columns_do_not_cut_the_rows_that_they_hide) {
  uint64_t small = work_for_triangle(500), large = work_for_triangle(5000);
  cr_expect_leq(large, 25 * small, "the work grows %.1f times", (double)large / (double)small);
}
