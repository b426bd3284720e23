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
 * If m operations write slices of a view and n read all of it, that would take m * n edges. So many operations that are
 * followed together meet in a join. Such a join has only operations that its followers would have followed anyway, so
 * it changes neither the order nor what is skipped.
 *
 * - Many writers meet in a join when a second read covers them all. The join is their summary, as in rect_gather.h.
 * - The readers of one rectangle form a group, and a large group gets a join when a second writer follows it.
 * - A read of many pieces is wide. Its group is not listed in each piece, but in a set of rectangles. A write gathers
 *   the groups that it overlaps from that set, so many groups meet in a join too. */
#ifndef KEDGE_PLAN_ORDER_HAZARDS_H
#define KEDGE_PLAN_ORDER_HAZARDS_H

#include "base/rect_map.h"
#include "plan/planner.h"

/* To find the edges between two runs, report all accesses as EARLIER_RUN, and then all again as LATER_RUN. */
typedef enum {
  WITHIN_RUN,
  EARLIER_RUN, /* Accesses get no edges. */
  LATER_RUN    /* Accesses get edges only from the earlier run. */
} hazard_scope_t;

typedef struct {
  planner_t *planner;
  edge_list_t *edges; /* where new edges go; those into a join always go to the program's own */
  hazard_scope_t scope;
  bool may_add_joins;
  rect_maps_t maps; /* A piece's `owner` is its last writer, and its `list` is of the groups that have read it since. */
  rect_maps_t wide_reads; /* For each map, a set of rectangles. A piece's `owner` is a group. */
  ARRAY(struct reader_group) groups;
  ARRAY(struct group_cell) group_cells; /* for the pieces' lists */
  list_cells_t reader_cells;
  rect_t unwritten; /* the last part that was read without having a writer */

  /* The clock ticks at each wide read. A write is after the wide reads up to its time. */
  uint32_t clock;
  indices_t write_times;     /* for each operation; 0 past the end */
  indices_t wide_read_times; /* for each map, of the latest; 0 past the end */

  uint32_t op; /* the access that is being reported */
  const view_use_t *use;
  bool is_summarizing; /* What would get an edge to `op` is listed in `joined` instead. */
  indices_t joined;
  uint32_t visit; /* counts the writes and the summaries, so that each follows a group only once */
} hazards_t;

void hazards_init(hazards_t *, planner_t *, edge_list_t *, bool may_add_joins);

/* Report all of an operation's reads first, and then its writes. Accesses conflict only if they have the same `map`,
 * which is any small number. A read returns false if some part of it has no writer. */
bool hazards_read(hazards_t *, uint32_t op, uint32_t map, const view_use_t *, bool propagates_skip);
void hazards_write(hazards_t *, uint32_t op, uint32_t map, const view_use_t *);

#endif
