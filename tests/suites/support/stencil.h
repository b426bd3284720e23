/* A stencil over rows, whose nodes read one row past what they write, and what it should move. */
#ifndef STENCIL_H
#define STENCIL_H

#include "fixture.h"

void add_stencil(kedge_view from, kedge_view to, size_t first_row, size_t rows, kedge_place on);
int *stencil_of(const int *field, size_t count, size_t rows); /* one step, done by the host */

/* Exactly these bytes reach a device in each run, all from another: directly, or through the host. */
void expect_moved_between_devices(const kedge_plan *, size_t bytes);

#endif
