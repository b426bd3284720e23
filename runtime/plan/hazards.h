/* Derives edges from a sequence of reads and writes of rectangles. */
#ifndef KEDGE_PLAN_HAZARDS_H
#define KEDGE_PLAN_HAZARDS_H

#include "base/rect_map.h"
#include "plan/planner.h"

/* In the maps, a piece's owner is its last writer, and its list the readings since. */
typedef struct {
  planner *planner;
  edge_list *edges;
  bool joins; /* may add joins, so that many writers and many readers need not meet pair by pair */
  rect_maps maps;
  list_cells cells;
  ARRAY(struct reading) readings;
  rect unwritten; /* the last part that was read with no writer */
} hazards;

void hazards_init(hazards *, planner *, edge_list *, bool joins);

/* Give all of an operation's reads, then its writes. A read returns false if a part of it has no writer. */
bool hazards_read(hazards *, uint32_t op, uint32_t map, const view_use *, bool feeds);
void hazards_write(hazards *, uint32_t op, uint32_t map, const view_use *);

#endif
