#include "recipe.h"

static void shrink_buffer(buffer_recipe_t *buffer, int shift) {
  if (buffer->loses_rows) buffer->rows -= lesser(shift, buffer->rows);
  if (!buffer->loses_columns) return;
  int lost = lesser(shift, buffer->columns);
  if (buffer->gap && !has_run_pitch(buffer)) buffer->gap += lost;
  buffer->columns -= lost;
}

recipe_t recipe_in_run(const recipe_t *declared, int shift) {
  recipe_t recipe = *declared;
  FOR_RANGE (i, recipe.buffer_count) shrink_buffer(&recipe.buffers[i], shift);
  return recipe;
}

use_t use_in_turn(const recipe_t *recipe, use_t use, int shift) {
  use = shifted(use, shift);
  use.columns = greater(lesser(use.columns, recipe->buffers[use.buffer].columns - use.column), 0);
  use.rows = greater(lesser(use.rows, recipe->buffers[use.buffer].rows - use.row), 0);
  return use;
}

node_recipe_t node_in_turn(const recipe_t *recipe, int index, int shift) {
  node_recipe_t node = recipe->nodes[index];
  FOR_RANGE (i, OPERANDS) node.uses[i] = use_in_turn(recipe, node.uses[i], shift);
  return node;
}

bool ends_are_alike(const node_recipe_t *copy) {
  use_t from = copy->uses[INPUT], to = copy->uses[OUTPUT];
  return (!size_of(from) && !size_of(to)) || (from.columns == to.columns && from.rows == to.rows);
}
