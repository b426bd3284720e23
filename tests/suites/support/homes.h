/* Buffers of ints whose homes a test sets and reads through their views, in whichever memory they lie. */
#ifndef HOMES_H
#define HOMES_H

#include "fixture.h"

enum { COUNT = 100, GAP = -1 /* what lies between a home's rows */ };

typedef struct {
  const char *name;
  kedge_place at;             /* default: pageable */
  size_t count, rows, stride; /* default: one row of COUNT, with no gap */
  int value;                  /* the initial value of each element */
  const void *home;           /* default: newly allocated and set */
  bool constant;
} ints_t;

#define INTS(...) add_ints((ints_t){.name = __VA_ARGS__})
#define SCRATCH(...) add_scratch((ints_t){.name = __VA_ARGS__})
#define EXTERNAL(...) add_external((ints_t){.name = __VA_ARGS__})
#define SPARE(...) spare_home((ints_t){.name = "spare", __VA_ARGS__})

kedge_view add_ints(ints_t);
kedge_view add_scratch(ints_t);
kedge_view add_external(ints_t);
kedge_view spare_home(ints_t);    /* a home outside the graph under test, to bind to an external buffer */
kedge_view add_again(kedge_view); /* declares the view's home again, in the current graph */
kedge_binding binding(kedge_view external, kedge_view home);
kedge_view area(kedge_view, size_t first, size_t count, size_t first_row, size_t rows);
int *address_of(kedge_view); /* of its first element in the home */

/* Arrays hold a view's elements row after row, with no gap. A device home is reached by running a graph. */
void set_ints(kedge_view, const int *values);
void set_all(kedge_view, int value);
int *get_ints(kedge_view);
void expect_ints(kedge_view, const int *values); /* also checks that the gaps between rows are untouched */
void expect_all(kedge_view, int value);
int *ramp(int first, size_t count); /* first, first + 1, and so on */
int *repeat(int value, size_t count);

void *allocate(kedge_place, size_t bytes); /* zeroed if pageable */
void *map_pages(size_t bytes);             /* zeroed pages that the test may protect or unmap */
void copy_bytes(void *to, const void *from, size_t bytes);

#endif
