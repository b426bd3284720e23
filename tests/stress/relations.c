/* Order and data flow between a recipe's nodes, by brute force. */
#include "interpret.h"

static int moment_of(int node, use_t part) { return reduces(part) ? MOST_NODES + node : node; }

static void find_feeders(const recipe_t *recipe, relations_t *found) {
  uint64_t writer[MOST_BUFFERS][MOST_CELLS] = {0};
  FOR_RANGE (node, recipe->node_count) {
    const use_t *uses = recipe->nodes[node].uses;
    for (const use_t *part = uses; part < uses + USES; part++)
      FOR_RANGE (i, reads(*part) ? size_of(*part) : 0) {
        uint64_t last = writer[part->buffer][cell_of(recipe, *part, i)];
        found->feeders[moment_of(node, *part)] |= last;
        found->reads_unwritten |= !last && recipe->buffers[part->buffer].kind == SCRATCH;
      }
    for (const use_t *part = uses; part < uses + USES; part++)
      FOR_RANGE (i, writes(*part) ? size_of(*part) : 0) writer[part->buffer][cell_of(recipe, *part, i)] = BIT(node);
  }
}

static void order_conflicts(const recipe_t *recipe, relations_t *found, int first, int second) {
  FOR_RANGE (i, USES)
    FOR_RANGE (j, USES) {
      use_t a = recipe->nodes[first].uses[i], b = recipe->nodes[second].uses[j];
      if (conflict(a, b)) found->earlier[moment_of(second, b)] |= BIT(moment_of(first, a));
    }
}

relations_t relations_of(const recipe_t *recipe) {
  relations_t found = {0};
  find_feeders(recipe, &found);
  FOR_RANGE (node, recipe->node_count) {
    found.earlier[MOST_NODES + node] = BIT(node);
    FOR_RANGE (before, node) order_conflicts(recipe, &found, before, node);
  }
  for (const edge_recipe_t *edge = recipe->edges; edge < recipe->edges + recipe->edge_count; edge++) {
    found.earlier[edge->after] |= BIT(MOST_NODES + edge->before);
    found.feeders[edge->after] |= BIT(edge->before);
  }
  FOR_RANGE (through, 2 * MOST_NODES)
    FOR_RANGE (moment, 2 * MOST_NODES)
      if (found.earlier[moment] & BIT(through)) found.earlier[moment] |= found.earlier[through];
  FOR_RANGE (moment, 2 * MOST_NODES) found.cyclic |= (found.earlier[moment] & BIT(moment)) != 0;
  return found;
}
