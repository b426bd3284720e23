/* The part of the channel that one process computes. alone.cpp gives it all the rows, and ranks.cpp shares them out. */
#ifndef STRIP_H
#define STRIP_H

#include <kedge.h>

/* A strip's state has a halo row, the strip's rows, and another halo row. The leader's strip comes first in the
 * channel, and its state has room for all the channel's rows, so that it can gather them for output. */
struct strip {
  kedge_runtime *runtime;
  int side;        /* The channel has this many rows, of as many cells. */
  int first, rows; /* of the channel */

  bool leads() const { return first == 0; }
  bool is_last() const { return first + rows == side; }
  int held_rows() const { return (leads() ? side : rows) + 2; }

  /* Row 0 of the state is the first halo row. */
  kedge_view rows_of(kedge_view state, size_t from, size_t count) const {
    return kedge_slice(state, from * side, count * side);
  }
};

strip strip_open(int side);
void strip_close(const strip &own);

/* Fills the halo rows that face another strip. */
void add_halo_exchange(kedge_graph *graph, const strip &own, kedge_view state);

/* Brings the other strips' rows into the leader's state. */
void add_gathering(kedge_graph *graph, const strip &own, kedge_view state);

#endif
