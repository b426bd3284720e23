/* A history keeps the earlier reads and writes of some planes, and shows that a new access follows each one that it
 * conflicts with. A plane is anything that has rectangles in it, such as a buffer, a replica or a block.
 *
 * If n operations write slices of a view and n read all of it, there are n * n conflicts. So the first reader leaves a
 * witness of those writes, as witness.h explains, and a later reader that follows the witness is done. If it does not
 * follow it, the writes are looked at in smaller groups, and at last one by one. So the answer is exact. */
#ifndef KEDGE_VERIFY_HISTORY_H
#define KEDGE_VERIFY_HISTORY_H

#include "base/hash_table.h"
#include "verify/box_tree.h"
#include "verify/happens_before.h"

typedef struct {
  rect_t area; /* is never empty */
  uint32_t plane;
  uint32_t op; /* The second run's operations are numbered after the first's. */
  bool writes;
} access_t;

/* What the history has learned about an access that it keeps. */
typedef struct {
  uint32_t op;
  uint32_t view;    /* for a read, the index of its rectangle in `views`; otherwise NONE */
  bool follows_any; /* It was shown to follow an earlier access. */
  bool is_followed; /* A later access was shown to follow it. */
} past_access_t;

typedef struct {
  happens_before_t *order;
  box_trees_t trees;    /* A box's value is its index in `past`, and its note is the list of its subtree's witnesses. */
  uint32_t (*roots)[2]; /* for each plane, the trees of its reads and of its writes */
  ARRAY(past_access_t) past;
  ARRAY(struct read_view) views;
  hash_table_t view_table;
  list_cells_t witnesses;
  indices_t visited; /* the boxes of one tree that a check has looked at one by one */
} history_t;

typedef struct {
  uint32_t unordered;  /* an operation that conflicts with the access and may not have ended before it, or NONE */
  uint32_t follows_to; /* one more than the index of the latest access that it conflicts with, or 0 */
  uint32_t view;       /* as in past_access_t */
} verdict_t;

void history_init(history_t *, happens_before_t *, uint32_t plane_count);

/* Check all of an operation's accesses before adding any. Checking a write may drop what it overwrites from the
 * history, since whatever must follow that must follow the write too. So a write that is checked must also be added. */
verdict_t history_check(history_t *, const access_t *);
/* Takes the verdict of the access's check. Returns its index in `past`. */
uint32_t history_add(history_t *, const access_t *, verdict_t);

#endif
