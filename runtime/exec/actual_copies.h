/* The planner assumes that every node runs. In a run that skips some, this tracks which replicas really have the last
 * value that a node wrote to each part of a buffer with a home. It has no lock, and fails by springing its arena's
 * trap.
 *
 * Each piece of a buffer has a version, which is the last operation that succeeded in writing it. Each piece of a
 * replica has the version that it last received, and is up to date if the two are equal. Bytes that no node has written
 * have no version, since the homes still have them. For example, on x with its home on the host:
 *
 *   Operation                           Outcome   x   Device   Home
 *   A writes x on the device            done      A   A        none
 *   B updates x on the device           skipped   A   A        none
 *   a transfer takes B's result home    skipped   A   A        A       It has rescued the result of A. */
#ifndef KEDGE_EXEC_ACTUAL_COPIES_H
#define KEDGE_EXEC_ACTUAL_COPIES_H

#include "base/rect_map.h"
#include "model/program.h"

typedef struct {
  rect_t area;
  uint32_t version;
} versioned_area_t;
typedef ARRAY(versioned_area_t) versioned_areas_t;

/* An entry in the stack of a depth-first search, which goes against the edges. */
typedef struct {
  uint32_t op;
  range_t edges_left;
} ancestor_frame_t;

typedef struct {
  const program_t *program;
  const uint8_t *outcomes;
  rect_maps_t maps; /* one for each buffer, and then one for each replica; a piece's `owner` is its version */
  bool *applied;    /* for each operation: the maps show its effect, or it is on the stack */
  ARRAY(ancestor_frame_t) stack;
  versioned_areas_t found, candidates;
} actual_copies_t;

void actual_copies_init(actual_copies_t *, arena_t *, const program_t *, const uint8_t *outcomes);

/* Lists the parts of a transfer's area that are up to date in its source and not in its target. The caller must copy
 * those. All that the transfer follows must have its final outcome. The list is valid until the next call. */
versioned_areas_t actual_copies_find_stranded(actual_copies_t *, uint32_t transfer);

#endif
