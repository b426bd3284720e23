/* A balanced search tree whose nodes lie inside its user's objects, so that no operation allocates. Each takes
 * logarithmic time. It is also an interval tree: it finds the nodes whose range [begin, end) overlaps a given one. */
#ifndef KEDGE_BASE_TREE_H
#define KEDGE_BASE_TREE_H

#include <stdint.h>

/* Keys are compared field by field, in this order, and may be equal. Fields that a user does not need stay 0. */
typedef struct {
  uint64_t begin, end, variant, serial;
} tree_key_t;

typedef struct tree_node {
  tree_key_t key; /* must not change while the node is in a tree */
  struct tree_node *parent, *left, *right;
  uint64_t greatest_end, least_serial; /* of the node and all below it */
} tree_node_t;

/* All zero is empty. */
typedef struct {
  tree_node_t *root;
} tree_t;

void tree_insert(tree_t *, tree_node_t *);
void tree_remove(tree_t *, tree_node_t *);

/* Each of these returns NULL if there is no such node. */
tree_node_t *tree_first_from(const tree_t *, tree_key_t); /* the first whose key is not below this one */
tree_node_t *tree_last_below(const tree_t *, tree_key_t);
tree_node_t *tree_previous(const tree_node_t *);

typedef struct {
  uint64_t begin, end;   /* a node's range must overlap this one */
  uint64_t serial_below; /* its serial must be below this */
  tree_key_t from;       /* and its key must not be below this */
} tree_query_t;

tree_node_t *tree_first_overlapping(const tree_t *, const tree_query_t *);
/* Finds the same node, and moves the query past it. No two nodes of the tree may have the same key. */
tree_node_t *tree_next_overlapping(const tree_t *, tree_query_t *);

#endif
