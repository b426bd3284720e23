/* Which replicas hold the current value of each part of a buffer, as `move` walks the program. */
#ifndef KEDGE_PLAN_HOLDERS_H
#define KEDGE_PLAN_HOLDERS_H

#include "base/rect_map.h"
#include "plan/memory/memory.h"

/* A rectangle that one operation wrote, and the replica to take it from. */
typedef struct {
  rect_t area;
  uint32_t producer; /* NONE for what the run began with */
  uint32_t source;
} supply_t;
typedef ARRAY(supply_t) supplies_t;

/* In the maps, a piece's owner is its producer, and its list the replicas that hold it, latest first. */
typedef struct {
  planner_t *planner;
  rect_maps_t maps;
  list_cells_t cells;
} holders_t;

void holders_init(holders_t *, planner_t *);
void holders_add(holders_t *, uint32_t replica, rect_t area);
void holders_replace(holders_t *, uint32_t replica, rect_t area, uint32_t producer);

/* Finds the nearest holder of each part of `area` that `target` lacks. No part has two producers. */
void holders_find_missing(holders_t *, rect_t area, uint32_t target, supplies_t *);
/* Finds the holder nearest to `target` of each part of a copy node's source. */
void holders_find_source(holders_t *, uint32_t buffer, rect_t area, uint32_t target, supplies_t *);

#endif
