/* A rectangle of elements: columns [x0, x1) of rows [y0, y1). */
#ifndef KEDGE_BASE_RECT_H
#define KEDGE_BASE_RECT_H

#include "base/arena.h"

typedef struct {
  size_t x0, x1, y0, y1;
} rect_t;

static inline size_t rect_width(rect_t r) { return r.x1 - r.x0; }
static inline size_t rect_height(rect_t r) { return r.y1 - r.y0; }
static inline size_t rect_size(rect_t r) { return rect_width(r) * rect_height(r); }
static inline bool rect_empty(rect_t r) { return r.x0 >= r.x1 || r.y0 >= r.y1; }
static inline bool rect_equal(rect_t a, rect_t b) {
  return a.x0 == b.x0 && a.x1 == b.x1 && a.y0 == b.y0 && a.y1 == b.y1;
}

static inline bool rect_contains(rect_t outer, rect_t inner) {
  return outer.x0 <= inner.x0 && inner.x1 <= outer.x1 && outer.y0 <= inner.y0 && inner.y1 <= outer.y1;
}

/* Empty where they do not overlap. */
static inline rect_t rect_common(rect_t a, rect_t b) {
  return (rect_t){MAX(a.x0, b.x0), MIN(a.x1, b.x1), MAX(a.y0, b.y0), MIN(a.y1, b.y1)};
}

static inline bool rect_overlaps(rect_t a, rect_t b) { return !rect_empty(rect_common(a, b)); }

static inline rect_t rect_around(rect_t a, rect_t b) {
  return (rect_t){MIN(a.x0, b.x0), MAX(a.x1, b.x1), MIN(a.y0, b.y0), MAX(a.y1, b.y1)};
}

/* The part of `to` that lies as `part` lies in `from`. */
static inline rect_t rect_translate(rect_t part, rect_t from, rect_t to) {
  size_t x = to.x0 + (part.x0 - from.x0), y = to.y0 + (part.y0 - from.y0);
  return (rect_t){x, x + rect_width(part), y, y + rect_height(part)};
}

/* As messages show it: "[2, 5)", or "[2, 5) of rows [0, 3)". */
static inline label_t rect_label(rect_t r) {
  label_t result;
  const char *format = r.y0 == 0 && r.y1 == 1 ? "[%zu, %zu)" : "[%zu, %zu) of rows [%zu, %zu)";
  (void)snprintf(result.text, sizeof result.text, format, r.x0, r.x1, r.y0, r.y1);
  return result;
}

#endif
