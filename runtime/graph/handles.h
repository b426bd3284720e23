/* The handles of buffers, windows and sizes, and how a live graph stays small.
 *
 * In an ordinary graph a handle is the graph's id and an index into the declaration. A live graph goes on for ever, so
 * its declaration keeps only the node being added, and now and then is *compacted*: what no handle can reach is
 * removed, and the rest moves up. Its handles name entries of a table, which have the indices. An entry that is used
 * again gets a new generation, which is added to the id, so a stale handle is known for what it is. */
#ifndef KEDGE_GRAPH_HANDLES_H
#define KEDGE_GRAPH_HANDLES_H

#include "model/declaration.h"

/* No call drops a size or a window. So in a live graph, one expires once this many others have been made since it was
 * last named. */
enum { HANDLE_LIFETIME = 1 << 16 };

typedef enum { HANDLE_BUFFER, HANDLE_WINDOW, HANDLE_SIZE, HANDLE_KINDS } handle_kind_t;

typedef struct {
  uint32_t graph, number;
} handle_t;

typedef struct {
  uint32_t index; /* NONE if the entry is free */
  uint32_t generation;
  uint64_t named_at; /* by the `clock` */
} handle_entry_t;

typedef struct {
  struct {
    ARRAY(handle_entry_t) entries;
    indices_t free;
  } tables[HANDLE_KINDS];
  ARRAY(struct live_buffer *) buffers; /* for each declared buffer; NULL for a workspace, and once it is dropped */
  uint64_t clock;                      /* how many sizes and windows have been made */
  size_t compacted_bytes;              /* of the declaration, after it was last compacted */
} handles_t;

/* It runs under the graph's trap. */
handle_t handle_new(kedge_graph *, handle_kind_t, uint32_t index);
/* Returns the index in the declaration, or NONE. */
uint32_t handle_find(const kedge_graph *, handle_kind_t, handle_t);
/* For a handle that was not found: whether it is one that this graph gave out. */
bool handle_is_stale(const kedge_graph *, handle_kind_t, handle_t);
/* Returns the handle that a buffer has. It looks at them all. */
handle_t handle_of_buffer(const kedge_graph *, uint32_t index);

/* These two are for a live graph with no open body. The first makes all views of a buffer stale. */
void graph_drop_buffer(kedge_graph *, kedge_view);
/* Forgets the nodes, which have been taken, and compacts the declaration if that pays. */
void graph_forget_nodes(kedge_graph *);

#endif
