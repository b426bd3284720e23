/* What the files of the move pass share. move.c describes the pass. */
#ifndef KEDGE_PLAN_MEMORY_MOVEMENT_H
#define KEDGE_PLAN_MEMORY_MOVEMENT_H

#include "plan/memory/hubs.h"
#include "plan/memory/valid_copies.h"

/* The bytes of a dormant transfer that has not been added yet. */
typedef struct {
  rect_t area;
  uint32_t source, target; /* replicas */
} dormant_t;

typedef struct {
  planner_t *planner;
  valid_copies_t valid;
  hubs_t hubs;
  fetches_t fetches;     /* the result of the latest search of `valid` */
  bool *needs_transfers; /* for each buffer; the pass ignores the other buffers */
  indices_t sequence;    /* the operations so far, in an order in which each finds the right data */
  uint32_t *write_backs; /* for each lowered operation, a list of the transfers that take its results home */
  list_cells_t cells;
  uint32_t evicted;          /* how many of the program's evictions have been performed */
  ARRAY(dormant_t) dormant;  /* the dormant transfers that must follow the current operation */
  ARRAY(view_use_t) targets; /* of the copy or fill that is being split, one for each replica that it writes */
  fetches_t results;         /* what the replica that is being dropped must save */
  fetches_t overwritten;     /* where the old value of the latest write's area lies */
} movement_t;

static inline view_use_t use_of(const planner_t *planner, uint32_t replica, rect_t area, uint8_t mode) {
  return (view_use_t){
      .area = area, .buffer = planner_replica(planner, replica)->buffer, .replica = replica, .mode = mode};
}

static inline memory_id_t memory_of(const planner_t *planner, const view_use_t *use) {
  return planner_replica(planner, use->replica)->memory;
}

/* transfers.c ------------------------------------------------------------------------------------------------------ */

/* Returns the device that performs a copy, or a host memory if a worker does. Between peers, the target pulls if it
 * can. */
memory_id_t copy_performer(const machine_t *machine, memory_id_t from, memory_id_t to);
/* Adds an operation that is like `prototype`, but has these uses. */
void move_emit(movement_t *, operation_t prototype, const view_use_t *uses, uint32_t count);
/* Adds a copy. Between devices that are not connected, the bytes go through a pinned replica. Later copies can read
 * that too. */
void move_emit_copy(movement_t *, operation_t prototype, view_use_t from, view_use_t to);
/* Fetches the parts of an area that a replica lacks. */
void move_fetch_area(movement_t *, uint32_t target, rect_t area);
/* Brings a view to the hubs that will serve a memory. Returns false if there are none. */
bool move_fill_hubs(movement_t *, const view_use_t *use, memory_id_t memory);
/* Fetches what a view lacks, through hubs if it crosses many slivers. The use is passed by value, since a fetch adds
 * uses, which may move the array. What comes from a hub is not noted as a valid copy, since it follows all its
 * producers. */
void move_fetch_view(movement_t *, view_use_t use);
/* Adds a fetch that will be sorted to right after its producer, so that the source's space is free early. */
void move_write_back(movement_t *, uint32_t target, fetch_t fetch);
/* Makes an area of a replica invalid, except for what the operation `kept` wrote. */
void move_drop(movement_t *, uint32_t replica, rect_t area, bool saves, uint32_t kept);

/* dormant.c -------------------------------------------------------------------------------------------------------- */

/* A write over many slivers would need a dormant transfer for each. So their pieces go home before it, whole. */
void move_save_slivers(movement_t *, view_use_t use);
/* Notes that the operation writes a view, and which dormant transfers that needs. An update needs none, since its
 * replica has the old value already. */
void move_note_write(movement_t *, uint32_t index, const view_use_t *use);
/* Adds the dormant transfers that have been noted, after their writer. */
void move_emit_dormant(movement_t *, uint32_t writer);

/* split.c ---------------------------------------------------------------------------------------------------------- */

/* A copy's source may lie in several replicas. A fill that writes homes may span several shards. */
bool op_needs_split(const operation_t *op);
/* Adds the parts of such a node, and notes what they write. */
void move_split(movement_t *, uint32_t index);

#endif
