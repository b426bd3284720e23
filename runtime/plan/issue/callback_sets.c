/* A set is a binary tree over the callbacks' numbers, and each leaf has a bit for 64 callbacks. Each distinct subtree
 * is stored once (hash consing), so sets share what they have in common, and a union visits only where they differ. */
#include "plan/issue/callback_sets.h"

enum { LEAF_BITS = 64 };
typedef enum { SET_LEAF, SET_HALVES, SET_UNCOMPUTED_UNION } node_form_t;

typedef struct set_node {
  node_form_t form;
  uint64_t content; /* a leaf's bits, or else two sets */
} set_node_t;

static uint64_t pair(callback_set_t first, callback_set_t second) { return (uint64_t)second << 32 | first; }
static callback_set_t first_of(set_node_t node) { return (callback_set_t)node.content; }
static callback_set_t second_of(set_node_t node) { return (callback_set_t)(node.content >> 32); }

static callback_set_t intern(callback_sets_t *sets, node_form_t form, uint64_t content) {
  uint64_t hash = hash_mix(form, content);
  FOR_CANDIDATES (i, &sets->table, hash)
    if (sets->nodes.items[i].form == form && sets->nodes.items[i].content == content) return i;
  hash_table_add(&sets->table, sets->arena, hash, sets->nodes.count);
  return ARRAY_PUSH(sets->arena, sets->nodes, (set_node_t){form, content});
}

void callback_sets_init(callback_sets_t *sets, arena_t *arena, uint32_t callback_count, size_t step_budget) {
  *sets = (callback_sets_t){.arena = arena, .steps_left = step_budget};
  while ((uint64_t)LEAF_BITS << sets->height < callback_count) sets->height++;
  /* NO_CALLBACKS reads both as an empty leaf and as two empty halves. */
  ARRAY_PUSH(arena, sets->nodes, (set_node_t){0});
}

/* This recurses no deeper than the height of a tree. */
callback_set_t callback_sets_unite(callback_sets_t *sets, callback_set_t a, callback_set_t b) {
  if (a == b || b == NO_CALLBACKS) return a;
  if (a == NO_CALLBACKS) return b;
  set_node_t x = sets->nodes.items[a], y = sets->nodes.items[b];
  if (x.form == SET_LEAF && y.form == SET_LEAF) return intern(sets, SET_LEAF, x.content | y.content);
  if (x.form != SET_HALVES || y.form != SET_HALVES || !sets->steps_left)
    return intern(sets, SET_UNCOMPUTED_UNION, pair(MIN(a, b), MAX(a, b)));
  sets->steps_left--;
  callback_set_t low = callback_sets_unite(sets, first_of(x), first_of(y));
  callback_set_t high = callback_sets_unite(sets, second_of(x), second_of(y));
  return intern(sets, SET_HALVES, pair(low, high));
}

/* Adds a callback to a subtree of the given height. */
static callback_set_t add_below(callback_sets_t *sets, callback_set_t set, uint32_t callback, unsigned height) {
  set_node_t node = sets->nodes.items[set];
  if (node.form == SET_UNCOMPUTED_UNION)
    return callback_sets_unite(sets, set, add_below(sets, NO_CALLBACKS, callback, height));
  if (!height) return intern(sets, SET_LEAF, node.content | bit(callback % LEAF_BITS));
  callback_set_t low = first_of(node), high = second_of(node);
  if ((callback / LEAF_BITS) & bit(height - 1)) high = add_below(sets, high, callback, height - 1);
  else low = add_below(sets, low, callback, height - 1);
  return intern(sets, SET_HALVES, pair(low, high));
}

callback_set_t callback_sets_add(callback_sets_t *sets, callback_set_t set, uint32_t callback) {
  return add_below(sets, set, callback, sets->height);
}
