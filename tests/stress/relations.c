/* Order and data flow between a recipe's nodes, by brute force. */
#include "interpret.h"

static int phase_of(int node, use_t use) { return reduces(use) ? MOST_NODES + node : node; }

static void find_skip_sources(const recipe_t *recipe, relations_t *found) {
  uint64_t writer[MOST_BUFFERS][MOST_CELLS] = {0};
  FOR_RANGE (node, recipe->node_count) {
    const use_t *uses = recipe->nodes[node].uses;
    for (const use_t *use = uses; use < uses + USES; use++)
      FOR_RANGE (i, depends_on_contents(*use) ? size_of(*use) : 0) {
        uint64_t last = writer[use->buffer][cell_of(recipe, *use, i)];
        found->skip_sources[phase_of(node, *use)] |= last;
        found->reads_unwritten |= !last && reads(*use) && recipe->buffers[use->buffer].kind == SCRATCH;
      }
    for (const use_t *use = uses; use < uses + USES; use++)
      FOR_RANGE (i, writes(*use) ? size_of(*use) : 0) writer[use->buffer][cell_of(recipe, *use, i)] = BIT(node);
  }
}

static void order_conflicts(const recipe_t *recipe, relations_t *found, int first, int second) {
  FOR_RANGE (i, USES)
    FOR_RANGE (j, USES) {
      use_t a = recipe->nodes[first].uses[i], b = recipe->nodes[second].uses[j];
      if (conflict(a, b)) found->earlier[phase_of(second, b)] |= BIT(phase_of(first, a));
    }
}

relations_t relations_of(const recipe_t *recipe) {
  relations_t found = {0};
  find_skip_sources(recipe, &found);
  FOR_RANGE (node, recipe->node_count) {
    found.earlier[MOST_NODES + node] = BIT(node);
    FOR_RANGE (before, node) order_conflicts(recipe, &found, before, node);
  }
  for (const edge_recipe_t *edge = recipe->edges; edge < recipe->edges + recipe->edge_count; edge++) {
    found.earlier[edge->after] |= BIT(MOST_NODES + edge->before);
    found.skip_sources[edge->after] |= BIT(edge->before);
  }
  FOR_RANGE (through, 2 * MOST_NODES)
    FOR_RANGE (phase, 2 * MOST_NODES)
      if (found.earlier[phase] & BIT(through)) found.earlier[phase] |= found.earlier[through];
  FOR_RANGE (phase, 2 * MOST_NODES) found.cyclic |= (found.earlier[phase] & BIT(phase)) != 0;
  return found;
}
