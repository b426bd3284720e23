/* Derives edges from a sequence of reads and writes of rectangles. */
#ifndef KEDGE_PLAN_HAZARDS_H
#define KEDGE_PLAN_HAZARDS_H

#include "base/rect_map.h"
#include "plan/order/order.h"

/* In the maps, a piece's owner is its last writer, and its list the readings since. */
typedef struct {
  planner_t *planner;
  edge_list_t *edges;
  bool joins; /* may add joins, so that many writers and many readers need not meet pair by pair */
  rect_maps_t maps;
  list_cells_t cells;
  ARRAY(struct reading) readings;
  rect_t unwritten; /* the last part that was read with no writer */
} hazards_t;

void hazards_init(hazards_t *, planner_t *, edge_list_t *, bool joins);

/* Give all of an operation's reads, then its writes. A read returns false if a part of it has no writer. */
bool hazards_read(hazards_t *, uint32_t op, uint32_t map, const view_use_t *, bool propagates_skip);
void hazards_write(hazards_t *, uint32_t op, uint32_t map, const view_use_t *);

#endif
