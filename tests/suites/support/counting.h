/* What the tests of loops, branches and late sizes share. */
#ifndef COUNTING_H
#define COUNTING_H

#include "homes.h"

/* A device runs a loop by itself only in a plan that has run before, and takes sizes from elements only in a prepared
 * one. So most of these tests try each of these. */
enum { PREPARATIONS = 2 };
kedge_plan *plan_prepared_if(bool prepares);

/* A buffer of one int, at a pageable home. */
kedge_view add_number(const char *name, int value);
/* A node that adds `amount` to a view of one int. KEDGE_HOST makes a callback, and any other place a kernel. */
kedge_node add_increment(kedge_place, kedge_view, int amount);
/* The size that an int holds. */
kedge_size size_in(kedge_view, size_t most);
/* A window of `count` elements from `first` on. */
kedge_view elements_at(kedge_view bounds, kedge_size first, size_t count);

void expect_iterations(const kedge_run *, kedge_node control, size_t count);

#endif
