#include "exec/homes.h"

home_span_t home_span_of_shape(const buffer_decl_t *buffer, uint32_t index, uintptr_t begin, bool written) {
  size_t extent = MIN(buffer_extent(buffer), UINTPTR_MAX - begin), row_bytes = buffer->count * buffer->element_size;
  bool has_gaps = buffer->rows > 1 && buffer->pitch != row_bytes;
  return (home_span_t){.begin = begin,
                       .end = begin + extent,
                       .row_bytes = has_gaps ? row_bytes : extent,
                       .pitch = has_gaps ? buffer->pitch : extent,
                       .buffer = index,
                       .written = written};
}

home_span_t home_span_of(const declaration_t *declared, uint32_t index, const void *base, bool written) {
  return home_span_of_shape(&declared->buffers.items[index], index, (uintptr_t)base, written);
}

home_span_t home_span_of_area(const declaration_t *declared, const home_span_t *whole, rect_t area) {
  buffer_decl_t shape = declared->buffers.items[whole->buffer];
  shape.count = rect_width(area);
  shape.rows = rect_height(area);
  uintptr_t begin = whole->begin + area.y0 * shape.pitch + area.x0 * shape.element_size;
  return home_span_of_shape(&shape, whole->buffer, begin, whole->written);
}

/* This is a Shell sort, since qsort may allocate, and a submit should not. */
void homes_sort(home_set_t homes) {
  for (uint32_t gap = homes.count; gap > 1;) {
    gap = gap / 3 + 1;
    for (uint32_t i = gap; i < homes.count; i++) {
      home_span_t moved = homes.items[i];
      uint32_t at = i;
      for (; at >= gap && homes.items[at - gap].begin > moved.begin; at -= gap) homes.items[at] = homes.items[at - gap];
      homes.items[at] = moved;
    }
  }
  uintptr_t reach = 0;
  FOR_EACH (home, homes) {
    reach = MAX(reach, home->end);
    home->reach = reach;
  }
}

/* Whether the bytes [begin, end) include one of the home's, and do not just lie in a gap between its rows. */
static bool meets_row(const home_span_t *home, uintptr_t begin, uintptr_t end) {
  if (begin >= home->end || end <= home->begin) return false;
  if (begin <= home->begin) return true;
  size_t into_row = (begin - home->begin) % home->pitch;
  return into_row < home->row_bytes || end - begin > home->pitch - into_row;
}

/* Rows may interleave, as those of two columns of one matrix do. If the pitches are equal, the first row decides. */
bool homes_share_a_byte(const home_span_t *a, const home_span_t *b) {
  if (a->begin < b->begin) return homes_share_a_byte(b, a);
  for (uintptr_t row = a->begin; row < a->end && row < b->end; row += a->pitch) {
    if (meets_row(b, row, row + a->row_bytes)) return true;
    if (a->pitch == b->pitch) break;
  }
  return false;
}

/* Looks each home of the smaller set up in the larger. A binary search finds the last home that begins before it ends,
 * and `reach` tells how far back from there an overlap can be. */
static bool find_conflict(home_set_t few, home_set_t many, const home_span_t **first, const home_span_t **second) {
  if (few.count > many.count) return find_conflict(many, few, second, first);
  FOR_EACH (home, few) {
    uint32_t low = 0, high = few.items == many.items ? (uint32_t)(home - few.items) : many.count;
    while (low < high) {
      uint32_t middle = low + (high - low) / 2;
      if (many.items[middle].begin < home->end) low = middle + 1;
      else high = middle;
    }
    for (uint32_t i = low; i > 0 && many.items[i - 1].reach > home->begin; i--) {
      *first = &many.items[i - 1];
      *second = home;
      if ((home->written || (*first)->written) && homes_share_a_byte(home, *first)) return true;
    }
  }
  return false;
}

kedge_status homes_refuse_conflict(const declaration_t *declared, home_set_t a, home_set_t b, kedge_error *error) {
  const home_span_t *first, *second;
  if (!find_conflict(a, b, &first, &second)) return KEDGE_OK;
  return error_set(error, KEDGE_ERROR_INVALID,
                   "the homes of %s and %s overlap, and a node writes %s: use views of one buffer",
                   buffer_label(declared, first->buffer).text, buffer_label(declared, second->buffer).text,
                   buffer_label(declared, (first->written ? first : second)->buffer).text);
}
