/* Cuts a graph with loops or branches into scopes: one for the nodes that are in no body, and one for each body. A
 * scope is a declaration of its own, so the passes plan it like any graph, and need not know of iterations.
 *
 * Data that a body shares with the scope around it is *lent*. The control node uses a replica, and the body has that
 * replica as a home. A program begins and ends with its homes valid, so each iteration finds the data where the last
 * one left it. The scope around uploads before the loop, and takes the results home after it. For example:
 *
 *   loop                             Root: the loop updates x on the device, and reads a there.
 *     kernel: reads a, x; writes t   Body: a and x are homes on the device, and t is its own scratch.
 *     callback: reads t                    Only t is transferred in each iteration.
 *     kernel: reads t; updates x
 *
 * Where a loan should lie depends on where the body's nodes run. So all nodes are placed first, as if the graph had no
 * loops, and the scopes then have those places. A scope's uses include the loans of the bodies within it, so the
 * innermost are made first. */
#ifndef KEDGE_PLAN_SCOPES_SCOPES_H
#define KEDGE_PLAN_SCOPES_SCOPES_H

#include "plan/memory/aliases.h"
#include "plan/planner.h"

/* How the whole graph uses one buffer. */
typedef struct {
  uint32_t first_node, last_node;
  bool has_written_window; /* What an iteration leaves around the window may be read by the next. */
  /* These three are set only by nodes in bodies. */
  bool is_strided, is_based, is_clobbered;
} buffer_traits_t;

typedef ARRAY(use_decl_t) use_list_t;

/* The two bodies of a branch borrow the same loans. Otherwise the one that runs would leave the other's loans stale. */
typedef struct {
  uint64_t devices; /* on which its bodies' nodes run or have asked for their data, with those of the bodies within */
  bool needs_host, has_rendezvous;
  memory_id_t main_memory; /* for data that only copies and fills use */
  memory_id_t reads_in;    /* for the elements of sizes and conditions in its bodies */
  unsigned depth;          /* 1 for a loop or a branch of the root */
  ARRAY(declaration_t *) scopes;
  use_list_t borrowed; /* what its node must use for the bodies; the first are one for each loan */
} control_plan_t;

typedef struct {
  planner_t *planner; /* has the whole declaration; its scratch arena lasts to the end */
  lending_t lending;
  ARRAY(buffer_decl_t) buffers; /* the declared ones, and then the workspaces of control nodes */
  ARRAY(buffer_traits_t) traits;
  control_plan_t *controls;
  size_t ample_bytes; /* So much memory on one device is enough for the whole graph, with its workspaces. */

  /* For loans.c. Each call leaves them empty. */
  aliases_t aliases;
  indices_t group_of_buffer;
} splitter_t;

/* The bytes that one slot of a scope at this depth may take on a device, unless everything is lent. */
static inline size_t scope_limit(const splitter_t *splitter, memory_id_t device, unsigned depth) {
  const machine_t *machine = splitter->planner->machine;
  size_t limit = machine->devices[device].memory_limit - machine->devices[device].headroom;
  limit = MIN(limit / (size_t)machine->max_in_flight, splitter->ample_bytes);
  if (splitter->lending == LENDING_SOME) limit >>= depth;
  return limit - limit % REPLICA_ALIGNMENT;
}

/* The index of the first node that is neither this one nor in its bodies. */
static inline uint32_t node_after(const declaration_t *declared, uint32_t index) {
  const node_decl_t *node = &declared->nodes.items[index];
  if (!node_is_control(node)) return index + 1;
  const uint32_t *bodies = declared->controls.items[node->control].bodies;
  range_t last = declared->bodies.items[bodies[bodies[1] == NONE ? 0 : 1]].nodes;
  return last.first + last.count;
}

/* Refuses a read of scratch that only a body which may not run has written. */
void check_sure_writes(planner_t *);

/* Chooses the loans of a loop or a branch, and gives its scopes buffers of their own. Before this, their uses name the
 * splitter's buffers, and each has the memory in which its node finds it, or MEMORY_NONE if any will do. */
void lend_to_bodies(splitter_t *, uint32_t control);

/* Replaces the uses from `first` on with fewer that cover just the same elements, in the same memories and modes. */
void merge_uses(use_list_t *, uint32_t first);

#endif
