/* Views that overlap in one memory usually share one replica. Slabs with halos then all share one, which is as large as
 * their buffer. That will not do if the buffer must stream through a smaller memory, or if a node clobbers its halo. So
 * such views get tiles instead. A tile is a replica for the overlapping views of one operation, and may itself overlap
 * other tiles. The move pass copies between them as it does between devices.
 *
 *   Operation   Reads       Writes      Shared replica   Tile
 *   A           [0, 101)                [0, 300)         [0, 101)
 *   B           [99, 201)               [0, 300)         [99, 201)
 *   C           [199, 300)              [0, 300)         [199, 300)
 *   D                       [100, 200)  [0, 300)         [99, 201)
 *
 * D uses the tile of B, since that has its view and is not much larger. */
#ifndef KEDGE_PLAN_MEMORY_TILES_H
#define KEDGE_PLAN_MEMORY_TILES_H

#include "plan/memory/aliases.h"
#include "plan/planner.h"

/* `group_of` has each use's group, or NONE. Moves the uses that need a tile to new groups, one for each tile. */
void tiles_regroup(planner_t *, aliases_t *, uint32_t *group_of);

#endif
