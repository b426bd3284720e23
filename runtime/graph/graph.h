/* A graph builds a declaration, and makes the checks that need no machine. A refusal springs the graph's trap, and the
 * graph then ignores all further calls. */
#ifndef KEDGE_GRAPH_GRAPH_H
#define KEDGE_GRAPH_GRAPH_H

#include "base/desc.h"
#include "base/hash_table.h"
#include "graph/handles.h"
#include "graph/summary.h"
#include "model/sizes.h"

/* What graph/ calls in a live graph. The last three may fail the graph, but do not spring its trap. */
typedef struct {
  /* Whether the calling thread is in the user's code on behalf of this graph, and holds its lock. */
  bool (*is_reentered)(const kedge_graph *);
  bool (*destroy)(kedge_graph *);     /* Returns false if it cannot be done here, and the graph must stay. */
  void (*take_buffer)(kedge_graph *); /* the last one */
  void (*take_node)(kedge_graph *);   /* the only one, with those of its bodies */
  /* Adds the kernel in the graph's `summary` without its being built, if it can. Returns false if it did nothing. */
  bool (*repeat_kernel)(kedge_graph *);
} live_ops_t;

struct kedge_graph {
  trap_t trap;             /* keeps the graph's first error */
  declaration_t *declared; /* shared with the plans that were made since the graph last grew */

  kedge_view new_view; /* the last that was made, and likewise for sizes */
  kedge_size new_size;
  uint32_t open_body, depth; /* the innermost body that is open, or NONE, and how many are */

  /* The rest only serves to find what the declaration already has. */
  arena_t arena;
  ARRAY(struct image_source) sources;
  hash_table_t kernel_table, image_table, source_table, store_table;
  indices_t size_copies, needed_sizes; /* see late_sizes.c */

  /* The rest is only for a live graph. */
  const live_ops_t *live_ops;
  struct live_graph *live;
  handles_t handles;
  indices_t earlier_nodes;         /* the numbers of those that the node being added comes after */
  const kernel_summary_t *summary; /* of that node, or NULL */
};

/* Every change to a graph goes through this. It calls `add(graph, given)` under the graph's trap, after making sure
 * that no plan shares the declaration. Returns false if the graph has failed, now or before. */
bool graph_extend(kedge_graph *, void (*add)(kedge_graph *, const void *), const void *given);

/* Copies the user's descriptor, which may come from another version of the header, into a whole one. */
void graph_read_desc(kedge_graph *, void *ours, const void *theirs, desc_type_t);
/* Returns the name's offset in the declaration's `names`. NULL gives the empty name. */
uint32_t graph_add_name(kedge_graph *, const char *);

/* The node being added is the last one. */
static inline node_decl_t *graph_node(kedge_graph *graph) {
  return &graph->declared->nodes.items[graph->declared->nodes.count - 1];
}

/* These refuse the node being added. The message follows the node's label. */
#define GRAPH_REFUSE_AS(graph, status, ...) \
  node_refuse(&(graph)->trap, (graph)->declared, (graph)->declared->nodes.count - 1, status, __VA_ARGS__)
#define GRAPH_REFUSE(graph, ...) GRAPH_REFUSE_AS(graph, KEDGE_ERROR_INVALID, __VA_ARGS__)

/* Adds a node with no uses or arguments, and the edges to it. It becomes the node being added. */
void graph_begin_node(kedge_graph *, node_kind_t, const char *name, kedge_nodes after);
/* Is called when a node is complete, or a loop or a branch is closed. Returns its handle, or no node if the graph has
 * failed. */
kedge_node graph_complete_node(kedge_graph *, uint32_t index);
/* Refuses a graph that has a body open. */
kedge_status graph_check_closed(const kedge_graph *, kedge_error *);

/* Refuses a view that is not of this graph, or is out of bounds. The message names it by `what` and `number`, as in
 * "argument 2". A `number` of 0 is left out. */
use_decl_t graph_check_view(kedge_graph *, kedge_view, const char *what, size_t number);

/* Returns the index of the buffer, if that would accept the view and it is no window. Otherwise returns NONE. */
uint32_t graph_buffer_of_plain_view(const kedge_graph *, const kedge_view *);

/* Returns the index of a size. Refuses one that is not of this graph, in a message that starts with `subject`, or with
 * the label of the node being added if that is NULL. An all-zero size gives NONE. */
uint32_t graph_check_size(kedge_graph *, kedge_size, const char *subject, const char *what);
/* Returns the handle of a size that the user is to get. */
kedge_size graph_name_size(kedge_graph *, uint32_t index);
/* Returns the new size's index. */
uint32_t graph_push_size(kedge_graph *, size_decl_t);
/* Gives the kernel node being added the sizes of its launch. */
void graph_size_launch(kedge_graph *, kedge_run_dim grid, kedge_size shared_bytes);
/* Notes that each submit must check the sizes of the node being added. */
void graph_note_sized_node(kedge_graph *);
/* Gives the node being added its own copies of its late sizes, once it is otherwise complete. */
void graph_copy_late_sizes(kedge_graph *);
/* The same for one size, or else for one element, of the control node being added. It changes `*size` to the copy. */
late_sizes_t graph_copy_late_value(kedge_graph *, uint32_t *size, const use_decl_t *element);
/* Sets `*view`, or returns false if the argument is no plain kedge_read. */
bool graph_read_view(kedge_arg, kedge_view *view);
/* Gives the use of a plain read, write or update of a view that is no window, outside any node. A refusal starts with
 * `subject`, and leaves the graph as it was. */
kedge_status graph_check_access(kedge_graph *, kedge_arg, const char *subject, use_decl_t *, kedge_error *);
/* The same for a view alone. */
kedge_status graph_find_view(kedge_graph *, kedge_view, const char *subject, use_decl_t *, kedge_error *);
/* Returns the use that reads a view of one element. Refuses any other view, in a message that starts with `subject`. */
use_decl_t graph_check_element(kedge_graph *, kedge_view, const char *subject, const char *what);
/* Returns a condition's `than`, for the node being added. */
argument_t graph_add_number(kedge_graph *, kedge_arg);
/* Sets a size's place in the run's params. Returns false if the argument is no param that can be an integer. */
bool graph_read_integer_param(kedge_arg, size_decl_t *);

/* Returns the new window's index. */
uint32_t graph_push_window(kedge_graph *, window_decl_t);
/* Adds the scratch buffer behind a workspace of the node being added, and returns the view of all of it. */
kedge_view graph_add_workspace(kedge_graph *, size_t bytes);

/* Gives the node being added a use, which becomes the declaration's last. Refuses a write to a constant. */
void graph_add_use(kedge_graph *, use_decl_t);

/* Returns the kernel's index in the declaration, and adds it if it is new. */
uint32_t graph_add_kernel(kedge_graph *, kedge_kernel);

/* Checks the arguments, and gives them to the node being added. */
void graph_add_arguments(kedge_graph *, kedge_args);

#endif
