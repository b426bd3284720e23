/* A balanced search tree whose nodes lie inside its user's objects, so that no operation allocates. Each takes
 * logarithmic time. It is also an interval tree: it finds the nodes whose range [begin, end) overlaps a given one. */
#ifndef KEDGE_BASE_TREE_H
#define KEDGE_BASE_TREE_H

#include <stdint.h>

/* Keys are compared field by field, in this order, and may be equal. Fields that a user does not need stay 0. */
typedef struct {
  uint64_t begin, end, variant, serial;
} tree_key;

typedef struct tree_node {
  tree_key key; /* must not change while the node is in a tree */
  struct tree_node *parent, *left, *right;
  uint64_t greatest_end, least_serial; /* of the node and all below it */
} tree_node;

/* All zero is empty. */
typedef struct {
  tree_node *root;
} tree;

void tree_insert(tree *, tree_node *);
void tree_remove(tree *, tree_node *);

/* Each of these returns NULL if there is no such node. */
tree_node *tree_first_from(const tree *, tree_key); /* the first whose key is not below this one */
tree_node *tree_last_below(const tree *, tree_key);
tree_node *tree_previous(const tree_node *);

typedef struct {
  uint64_t begin, end;   /* a node's range must overlap this one */
  uint64_t serial_below; /* its serial must be below this */
  tree_key from;         /* and its key must not be below this */
} tree_query;

tree_node *tree_first_overlapping(const tree *, const tree_query *);

#endif
