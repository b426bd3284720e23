/* A treap: a search tree by key, and a heap by a hash of each node's address. That gives it the shape of a tree that
 * was filled in random order, whatever the real order was. */
#include "base/tree.h"

#include "base/hash_table.h"

static bool is_below(const tree_key_t *a, const tree_key_t *b) {
  if (a->begin != b->begin) return a->begin < b->begin;
  if (a->end != b->end) return a->end < b->end;
  if (a->variant != b->variant) return a->variant < b->variant;
  return a->serial < b->serial;
}

static uint64_t priority_of(const tree_node_t *node) { return hash_mix((uintptr_t)node, 0); }

static void include_subtree(tree_node_t *node, const tree_node_t *below) {
  if (!below) return;
  node->greatest_end = MAX(node->greatest_end, below->greatest_end);
  node->least_serial = MIN(node->least_serial, below->least_serial);
}

/* Sets what the node knows of its subtree, from its children. Returns whether that changed. */
static bool summarize(tree_node_t *node) {
  uint64_t old_end = node->greatest_end, old_serial = node->least_serial;
  node->greatest_end = node->key.end;
  node->least_serial = node->key.serial;
  include_subtree(node, node->left);
  include_subtree(node, node->right);
  return node->greatest_end != old_end || node->least_serial != old_serial;
}

static tree_node_t **link_to(tree_t *tree, const tree_node_t *node) {
  if (!node->parent) return &tree->root;
  return node->parent->left == node ? &node->parent->left : &node->parent->right;
}

/* Makes the node's parent its child, and keeps the order of the keys. */
static void rotate_up(tree_t *tree, tree_node_t *node) {
  tree_node_t *parent = node->parent;
  bool is_left = parent->left == node;
  tree_node_t **inner = is_left ? &node->right : &node->left;
  *link_to(tree, parent) = node;
  node->parent = parent->parent;
  if (is_left) parent->left = *inner;
  else parent->right = *inner;
  if (*inner) (*inner)->parent = parent;
  *inner = parent;
  parent->parent = node;
  summarize(parent);
  summarize(node);
}

void tree_insert(tree_t *tree, tree_node_t *node) {
  *node = (tree_node_t){.key = node->key, .greatest_end = node->key.end, .least_serial = node->key.serial};
  tree_node_t **link = &tree->root;
  while (*link) {
    node->parent = *link;
    include_subtree(node->parent, node);
    link = is_below(&node->key, &node->parent->key) ? &node->parent->left : &node->parent->right;
  }
  *link = node;
  while (node->parent && priority_of(node) > priority_of(node->parent)) rotate_up(tree, node);
}

void tree_remove(tree_t *tree, tree_node_t *node) {
  while (node->left && node->right)
    rotate_up(tree, priority_of(node->left) > priority_of(node->right) ? node->left : node->right);
  tree_node_t *child = node->left ? node->left : node->right;
  *link_to(tree, node) = child;
  if (child) child->parent = node->parent;
  tree_node_t *above = node->parent;
  while (above && summarize(above)) above = above->parent;
}

tree_node_t *tree_first_from(const tree_t *tree, tree_key_t key) {
  tree_node_t *found = NULL;
  for (tree_node_t *node = tree->root; node;) {
    bool is_too_low = is_below(&node->key, &key);
    if (!is_too_low) found = node;
    node = is_too_low ? node->right : node->left;
  }
  return found;
}

tree_node_t *tree_last_below(const tree_t *tree, tree_key_t key) {
  tree_node_t *found = NULL;
  for (tree_node_t *node = tree->root; node;) {
    bool is_low_enough = is_below(&node->key, &key);
    if (is_low_enough) found = node;
    node = is_low_enough ? node->right : node->left;
  }
  return found;
}

tree_node_t *tree_previous(const tree_node_t *node) {
  tree_node_t *found = node->left;
  if (found) {
    while (found->right) found = found->right;
    return found;
  }
  while (node->parent && node->parent->left == node) node = node->parent;
  return node->parent;
}

static tree_node_t *find_overlapping(tree_node_t *node, const tree_query_t *query) {
  for (; node && node->greatest_end > query->begin && node->least_serial < query->serial_below; node = node->right) {
    if (is_below(&node->key, &query->from)) continue;
    tree_node_t *found = find_overlapping(node->left, query);
    if (found || node->key.begin >= query->end) return found;
    if (node->key.end > query->begin && node->key.serial < query->serial_below) return node;
  }
  return NULL;
}

tree_node_t *tree_first_overlapping(const tree_t *tree, const tree_query_t *query) {
  return find_overlapping(tree->root, query);
}

tree_node_t *tree_next_overlapping(const tree_t *tree, tree_query_t *query) {
  tree_node_t *node = find_overlapping(tree->root, query);
  if (!node) return NULL;
  query->from = node->key;
  query->from.serial++;
  return node;
}
