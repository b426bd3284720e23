/* A three-point stencil over rows. Each node reads one more row on each side than it writes, which makes halos move. */
#ifndef STENCIL_H
#define STENCIL_H

#include "fixture.h"

void add_stencil(kedge_view from, kedge_view to, size_t first_row, size_t rows, kedge_place on);
int *stencil_of(const int *field, size_t count, size_t rows); /* the reference: one step, computed on the host */

/* Checks that each run moves exactly so many bytes from one device to another, directly or through the host. */
void expect_moved_between_devices(const kedge_plan *, size_t bytes);

#endif
