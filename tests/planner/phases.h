/* Graphs on one buffer whose views overlap very many others, although their dependencies can be stated in linear size.
 * The planner's tests count what they cost, and the benchmark times them, so this is both C and C++. */
#ifndef KEDGE_TESTS_PHASES_H
#define KEDGE_TESTS_PHASES_H

#include <kedge.h>

/* What step i of n uses. A cell is a slice of a single row. */
enum phase_view { NO_VIEW, WHOLE, CELL, PREFIX, SUFFIX, SHRINKING_PREFIX, HALF_WINDOW, ROW, COLUMN, LOWER_COLUMN };

/* A node for each step. */
struct phase {
  enum phase_view view;
  kedge_arg (*use)(kedge_view);
};

enum { MOST_PHASES = 4 };

struct phased_shape {
  const char *name;
  bool is_square;                   /* The buffer has n rows, and not just one. */
  bool is_interleaved;              /* Each step does all phases. Otherwise each phase does all steps. */
  struct phase phases[MOST_PHASES]; /* The first writes all that the others read. */
};

static const struct phased_shape PHASED_SHAPES[] = {
    {"cache", false, true, {{CELL, kedge_write}, {PREFIX, kedge_read}}},
    {"gather", false, false, {{CELL, kedge_write}, {WHOLE, kedge_read}}},
    {"gathers", false, false, {{CELL, kedge_write}, {WHOLE, kedge_read}, {CELL, kedge_update}, {WHOLE, kedge_read}}},
    {"suffixes", false, false, {{CELL, kedge_write}, {SUFFIX, kedge_read}, {CELL, kedge_write}}},
    {"windows", false, false, {{CELL, kedge_write}, {HALF_WINDOW, kedge_read}, {CELL, kedge_write}}},
    {"scatter", false, false, {{WHOLE, kedge_write}, {SHRINKING_PREFIX, kedge_read}, {CELL, kedge_update}}},
    {"transpose", true, false, {{ROW, kedge_write}, {COLUMN, kedge_update}}},
    {"transposes",
     true,
     false,
     {{ROW, kedge_write}, {COLUMN, kedge_update}, {ROW, kedge_update}, {COLUMN, kedge_update}}},
    {"read-columns", true, false, {{ROW, kedge_write}, {COLUMN, kedge_read}, {ROW, kedge_write}}},
    {"write-columns", true, false, {{ROW, kedge_write}, {COLUMN, kedge_write}, {ROW, kedge_read}}},
    {"triangle", true, false, {{ROW, kedge_write}, {LOWER_COLUMN, kedge_update}}}};

static inline size_t phase_count(const struct phased_shape *shape) {
  size_t count = 1;
  while (count < MOST_PHASES && shape->phases[count].view != NO_VIEW) count++;
  return count;
}

/* The phase that a node is in, if there are so many steps. */
static inline size_t phase_of(const struct phased_shape *shape, size_t node, size_t steps) {
  return shape->is_interleaved ? node % phase_count(shape) : node / steps;
}

/* The node's only view. The buffer has a column for each step. */
static inline kedge_view view_in_phase(const struct phased_shape *shape, size_t node, kedge_view buffer) {
  size_t n = buffer.count, i = shape->is_interleaved ? node / phase_count(shape) : node % n;
  switch (shape->phases[phase_of(shape, node, n)].view) {
  case CELL:
  case COLUMN: return kedge_slice(buffer, i, 1);
  case PREFIX: return kedge_slice(buffer, 0, i + 1);
  case SUFFIX: return kedge_slice(buffer, i, n - i);
  case SHRINKING_PREFIX: return kedge_slice(buffer, 0, n - i);
  case HALF_WINDOW: return kedge_slice(buffer, i / 2, n / 2);
  case ROW: return kedge_rows(buffer, i, 1);
  case LOWER_COLUMN: return kedge_rows(kedge_slice(buffer, i, 1), i, n - i);
  default: return buffer;
  }
}

#endif
