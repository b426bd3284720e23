/* Makes fewer uses of the same elements. A control node has the uses of all the nodes in its bodies, and the passes
 * take quadratic time for one operation whose many uses overlap each other.
 *
 * Two uses become one if together they form a rectangle. One sweep goes along the rows, and a second down the columns:
 *
 *   a b c        a a a        a a a
 *   d e f   ->   d d d   ->   a a a
 *   g            g            g */
#include "plan/scopes/scopes.h"

#include <stdlib.h>

static bool are_alike(const use_decl_t *a, const use_decl_t *b) {
  return a->buffer == b->buffer && a->memory == b->memory && a->mode == b->mode;
}

/* Among uses with the same top row, those with the same bottom row come together, from left to right. */
static int compare_uses(const void *first, const void *second) {
  const use_decl_t *a = first, *b = second;
  const size_t keys[][2] = {{a->buffer, b->buffer},   {a->memory, b->memory},   {a->mode, b->mode},
                            {a->area.y0, b->area.y0}, {b->area.y1, a->area.y1}, {a->area.x0, b->area.x0},
                            {b->area.x1, a->area.x1}};
  for (size_t i = 0; i < COUNT_OF(keys); i++)
    if (keys[i][0] != keys[i][1]) return keys[i][0] < keys[i][1] ? -1 : 1;
  return 0;
}

/* `later` does not come before `earlier` in the order of compare_uses. */
static bool form_rectangle(rect_t earlier, rect_t later) {
  bool extends_rows =
      earlier.y0 == later.y0 && earlier.y1 == later.y1 && earlier.x0 <= later.x0 && later.x0 <= earlier.x1;
  return extends_rows || rect_contains(earlier, later);
}

/* Returns how many uses are left. */
static uint32_t merge_along_rows(use_decl_t *uses, uint32_t count) {
  qsort(uses, count, sizeof *uses, compare_uses);
  uint32_t last = 0;
  for (uint32_t i = 1; i < count; i++) {
    if (are_alike(&uses[last], &uses[i]) && form_rectangle(uses[last].area, uses[i].area))
      uses[last].area = rect_around(uses[last].area, uses[i].area);
    else uses[++last] = uses[i];
  }
  return last + 1;
}

static void transpose(use_decl_t *uses, uint32_t count) {
  for (uint32_t i = 0; i < count; i++) {
    const rect_t area = uses[i].area;
    uses[i].area = (rect_t){area.y0, area.y1, area.x0, area.x1};
  }
}

void merge_uses(use_list_t *list, uint32_t first) {
  if (list->count == first) return;
  use_decl_t *uses = list->items + first;
  uint32_t count = merge_along_rows(uses, list->count - first);
  transpose(uses, count);
  count = merge_along_rows(uses, count);
  transpose(uses, count);
  list->count = first + count;
}
