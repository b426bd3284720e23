/* Derives edges from a sequence of reads and writes of rectangles. There are three hazards:
 *
 *   RAW  read after write    A reader follows the last writer of each element that it reads.
 *   WAR  write after read    A writer follows all who have read its elements since they were last written.
 *   WAW  write after write   A writer follows the last writer, unless a reader already lies between the two.
 *
 * A rectangle map cuts the buffer into pieces, and keeps each piece's last writer and its readers since. For example:
 *
 *   Access           New edges               Pieces afterwards, as writer {readers}
 *   A writes [0, 8)                          [0, 8) A {}
 *   B reads  [0, 4)  A -> B RAW              [0, 4) A {B}   [4, 8) A {}
 *   C writes [2, 6)  B -> C WAR, A -> C WAW  [0, 2) A {B}   [2, 6) C {}    [6, 8) A {}
 *   D reads  [4, 8)  C -> D RAW, A -> D RAW  [0, 2) A {B}   [2, 4) C {}    [4, 6) C {D}   [6, 8) A {D}
 *
 * If m operations write slices of a view and n read all of it, that would take m * n edges. So the readers of one
 * rectangle form a group, and a large group gets one join after its writers and one before the next writers. */
#ifndef KEDGE_PLAN_ORDER_HAZARDS_H
#define KEDGE_PLAN_ORDER_HAZARDS_H

#include "base/rect_map.h"
#include "plan/planner.h"

typedef struct {
  planner_t *planner;
  edge_list_t *edges; /* where new edges go */
  bool may_add_joins;
  rect_maps_t maps; /* A piece's `owner` is its last writer, and its `list` is of the groups that have read it since. */
  list_cells_t cells;
  ARRAY(struct reader_group) groups;
  rect_t unwritten; /* the last part that was read without having a writer */
} hazards_t;

void hazards_init(hazards_t *, planner_t *, edge_list_t *, bool may_add_joins);

/* Report all of an operation's reads first, and then its writes. Accesses conflict only if they have the same `map`,
 * which is any small number. A read returns false if some part of it has no writer. */
bool hazards_read(hazards_t *, uint32_t op, uint32_t map, const view_use_t *, bool propagates_skip);
void hazards_write(hazards_t *, uint32_t op, uint32_t map, const view_use_t *);

#endif
