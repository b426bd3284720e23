/* A graph: a declaration, and the checks that need no machine. */
#ifndef KEDGE_GRAPH_GRAPH_H
#define KEDGE_GRAPH_GRAPH_H

#include "base/desc.h"
#include "base/hash_table.h"
#include "model/declaration.h"

struct kedge_graph {
  trap_t trap;             /* keeps the graph's first error */
  declaration_t *declared; /* shared with the plans that were made since the graph last grew */

  /* The rest only serves to find what the declaration already has. */
  arena_t arena;
  ARRAY(struct image_source) sources;
  hash_table_t kernel_table, image_table, source_table, store_table;
};

/* Calls `add(graph, given)` under the graph's trap. False if the graph has failed, now or before. */
bool graph_extend(kedge_graph *, void (*add)(kedge_graph *, const void *), const void *given);

void graph_read_desc(kedge_graph *, void *ours, const void *theirs, desc_type_t);
uint32_t graph_add_name(kedge_graph *, const char *);

/* The node being added is the last one. */
static inline node_decl_t *graph_node(kedge_graph *graph) {
  return &graph->declared->nodes.items[graph->declared->nodes.count - 1];
}

#define GRAPH_REFUSE_AS(graph, status, ...) \
  node_refuse(&(graph)->trap, (graph)->declared, (graph)->declared->nodes.count - 1, status, __VA_ARGS__)
#define GRAPH_REFUSE(graph, ...) GRAPH_REFUSE_AS(graph, KEDGE_ERROR_INVALID, __VA_ARGS__)

/* buffers.c. `what` and `number` name the view in a refusal: "argument" 2, or with 0, just "`from`". */
use_decl_t graph_check_view(kedge_graph *, kedge_view, const char *what, size_t number);

/* kernels.c: gives its index among the graph's kernels. */
uint32_t graph_add_kernel(kedge_graph *, kedge_kernel);

/* arguments.c: gives them to the node being added. */
void graph_add_arguments(kedge_graph *, kedge_args);

#endif
