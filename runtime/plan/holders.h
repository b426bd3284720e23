/* Which replicas hold the current value of each part of a buffer, as `move` walks the program. */
#ifndef KEDGE_PLAN_HOLDERS_H
#define KEDGE_PLAN_HOLDERS_H

#include "base/rect_map.h"
#include "plan/planner.h"

/* A rectangle that one operation wrote, and the replica to take it from. */
typedef struct {
  rect area;
  uint32_t producer; /* NONE for what the run began with */
  uint32_t source;
} supply;
typedef ARRAY(supply) supplies;

/* In the maps, a piece's owner is its producer, and its list the replicas that hold it, latest first. */
typedef struct {
  planner *planner;
  rect_maps maps;
  list_cells cells;
} holders;

void holders_init(holders *, planner *);
void holders_add(holders *, uint32_t replica, rect area);
void holders_replace(holders *, uint32_t replica, rect area, uint32_t producer);

/* Finds the nearest holder of each part of `area` that `target` lacks. No part has two producers. */
void holders_find_missing(holders *, rect area, uint32_t target, supplies *);
/* Finds the holder nearest to `target` of each part of a copy node's source. */
void holders_find_source(holders *, uint32_t buffer, rect area, uint32_t target, supplies *);

#endif
