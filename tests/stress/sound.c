/* The rules that a recipe must keep, whether it has been generated or shrunk. */
#include "recipe.h"

/* A kernel's sizes follow either a window or a shape. Origins and halos need fixed shapes. */
static bool allows_shapes(const recipe_t *recipe, const node_recipe_t *node) {
  FOR_RANGE (position, OPERANDS) {
    use_t use = node->uses[position];
    bool needs_fixed = use.origin || node->halo || (use.window && node->kind == KERNEL);
    if (use.mode && needs_fixed && is_shaped(&recipe->buffers[use.buffer])) return false;
  }
  return true;
}

/* A copy node with a late size fails in its turn if its ends differ. The ends of any other copy must stay alike. */
static bool keeps_ends_alike(const recipe_t *in_run, int index, int shift) {
  const node_recipe_t *node = &in_run->nodes[index];
  if (!is_copy(node) || (node->kind == COPY && node->late.source)) return true;
  FOR_RANGE (late, node->late.source ? MOST_ITERATIONS : 1) {
    const node_recipe_t actual = node_in_turn(in_run, index, node->late.source ? late : shift);
    if (!ends_are_alike(&actual)) return false;
  }
  return true;
}

static bool can_have_size(const recipe_t *recipe, int node, const size_recipe_t *size) {
  return !size->source || size->loop == NEVER || is_inside(recipe, node, size->loop);
}

static bool node_is_sound(const recipe_t *recipe, int index) {
  const node_recipe_t *node = &recipe->nodes[index];
  if (node->late.source && (node->kind == COPY || node->kind == FILL) && !has_window(node)) return false;
  if (!node->blocks && node->kind == KERNEL && !(node->has_run_grid && may_exceed_0(recipe, &node->late))) return false;
  return allows_shapes(recipe, node) && can_have_size(recipe, index, &node->late) &&
         can_have_size(recipe, index, &node->run_count) && can_have_size(recipe, index, &node->condition.size);
}

bool recipe_is_sound(const recipe_t *recipe) {
  FOR_RANGE (i, recipe->node_count)
    if (!node_is_sound(recipe, i)) return false;
  FOR_RANGE (shift, MOST_SHIFT + 1) {
    const recipe_t in_run = recipe_in_run(recipe, shift);
    FOR_RANGE (i, recipe->node_count)
      if (!keeps_ends_alike(&in_run, i, shift)) return false;
  }
  return true;
}
