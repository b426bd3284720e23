/* The intrusive tree, against a search of all nodes. */
#include "base/tree.h"

#include "base/hash_table.h"
#include "suite.h"

enum { NODES = 200, STEPS = 4000, SPAN = 60 };

static tree_node_t nodes[NODES];
static bool in_tree[NODES];

/* Small fields, so that equal keys are common, and so that one number can stand for a key. */
static tree_key_t random_key(uint64_t *seed) {
  uint64_t begin = random_below(seed, SPAN);
  return (tree_key_t){begin, begin + 1 + random_below(seed, 8), random_below(seed, 2), random_below(seed, 10)};
}

static int rank_of(tree_key_t key) { return (int)(((key.begin * 100 + key.end) * 2 + key.variant) * 10 + key.serial); }
static int rank_of_node(const tree_node_t *node) { return node ? rank_of(node->key) : -1; }

static void keep_least(int *least, int rank) {
  if (*least < 0 || rank < *least) *least = rank;
}

static void compare_searches(const tree_t *all, const tree_query_t *query) {
  int first_from = -1, last_below = -1, first_overlapping = -1, count_below = 0;
  for (int i = 0; i < NODES; i++) {
    if (!in_tree[i]) continue;
    tree_key_t key = nodes[i].key;
    if (rank_of(key) < rank_of(query->from)) {
      last_below = MAX(last_below, rank_of(key));
      count_below++;
      continue;
    }
    keep_least(&first_from, rank_of(key));
    if (key.begin < query->end && key.end > query->begin && key.serial < query->serial_below)
      keep_least(&first_overlapping, rank_of(key));
  }
  const tree_node_t *node = tree_last_below(all, query->from);
  bool agrees = rank_of_node(tree_first_from(all, query->from)) == first_from && rank_of_node(node) == last_below &&
                rank_of_node(tree_first_overlapping(all, query)) == first_overlapping;
  for (; node; node = tree_previous(node), count_below--)
    agrees &= rank_of_node(tree_previous(node)) <= rank_of_node(node);
  if (!agrees || count_below) cr_assert_fail("the tree and the search of all nodes disagree");
}

Test(tree, finds_what_a_search_of_all_nodes_finds) {
  tree_t all = {0};
  uint64_t seed = 1;
  for (int step = 0; step < STEPS; step++) {
    uint32_t chosen = random_below(&seed, NODES);
    if (in_tree[chosen]) {
      tree_remove(&all, &nodes[chosen]);
    } else {
      nodes[chosen].key = random_key(&seed);
      tree_insert(&all, &nodes[chosen]);
    }
    in_tree[chosen] = !in_tree[chosen];
    tree_key_t range = random_key(&seed);
    compare_searches(&all, &(tree_query_t){range.begin, range.end, range.serial, random_key(&seed)});
  }
}

Test(tree, stays_shallow_when_keys_come_in_order) {
  enum { MANY = 100000, DEEPEST = 100 };
  static tree_node_t ascending[MANY];
  tree_t all = {0};
  for (int i = 0; i < MANY; i++) {
    ascending[i].key.serial = (uint64_t)i;
    tree_insert(&all, &ascending[i]);
  }
  int deepest = 0;
  for (int i = 0; i < MANY; i++) {
    int depth = 0;
    for (const tree_node_t *node = &ascending[i]; node; node = node->parent) depth++;
    deepest = MAX(deepest, depth);
  }
  cr_assert_lt(deepest, DEEPEST);
}
