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
  FOR_RANGE (i, recipe.node_count * OPERANDS) {
    use_t *use = &recipe.nodes[i / OPERANDS].uses[i % OPERANDS];
    *use = in_run(*use, shift);
    use->columns = greater(lesser(use->columns, recipe.buffers[use->buffer].columns - use->column), 0);
    use->rows = greater(lesser(use->rows, recipe.buffers[use->buffer].rows - use->row), 0);
  }
  return recipe;
}
