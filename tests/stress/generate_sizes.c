/* Draws sizes, and the windows, grids and shapes that follow them. */
#include "generator.h"

/* Returns one of the loops around a node, or NEVER if there is none. */
static int any_loop_around(generator_t *generator, int node) {
  int found = NEVER;
  FOR_RANGE (i, node)
    if (generator->recipe.nodes[i].kind == LOOP && is_inside(&generator->recipe, node, i) &&
        (found == NEVER || one_in(generator, 2)))
      found = i;
  return found;
}

/* Most values are digests, so a `most` that is a little too low is passed now and then. */
size_recipe_t any_element(generator_t *generator, int node, use_t within) {
  size_recipe_t size = {FROM_ELEMENT, NEVER, {READ, within.buffer, within.column, 1, within.row, 1}};
  size.most = one_in(generator, 12) ? UINT32_MAX - UINT32_MAX / 8 : UINT32_MAX;
  int loop = any_loop_around(generator, node);
  if (within.columns > MOST_SHIFT && (loop != NEVER || generator->recipe.has_sizes) && one_in(generator, 3)) {
    size.loop = loop;
    size.element.columns += MOST_SHIFT;
    size.element.window = one_in(generator, 2) ? SLIDES_RIGHT : SLIDES_LEFT;
    size.period = MOST_SHIFT + 1 + one_in(generator, 6);
  }
  size.element.column += below(generator, within.columns - size.element.columns + 1);
  size.element.row += below(generator, within.rows);
  return size;
}

/* A size that can pass MOST_SHIFT may take a window out of its bounds. */
size_recipe_t any_size(generator_t *generator, int node, use_t within) {
  size_recipe_t size = {FROM_ITERATION, any_loop_around(generator, node)};
  if (size.loop == NEVER || one_in(generator, 2)) size = any_element(generator, node, within);
  if (one_in(generator, 5)) size.divisor = 2 + below(generator, 2);
  size.modulus = MOST_SHIFT + 1 + one_in(generator, 10);
  if (size.source == FROM_ITERATION && one_in(generator, 4)) size.modulus = 0;
  return size;
}

/* The two ends of a copy keep equal shapes. */
static void add_windows(generator_t *generator, node_recipe_t *node) {
  bool loses_rows = one_in(generator, 2);
  FOR_RANGE (position, OPERANDS) {
    use_t *use = &node->uses[position];
    if (!size_of(*use) || (!is_copy(node) && one_in(generator, 2))) continue;
    use->origin = NO_ORIGIN;
    if (!is_copy(node)) loses_rows = one_in(generator, 2);
    if (loses_rows || use->columns < MOST_SHIFT) use->window = LOSES_ROWS;
    else use->window = one_in(generator, 2) ? SLIDES_RIGHT : SLIDES_LEFT;
  }
}

/* Nodes may share a size, and then find different values in it. */
static size_recipe_t any_late_size(generator_t *generator, int index) {
  const recipe_t *recipe = &generator->recipe;
  FOR_RANGE (i, index)
    if (recipe->nodes[i].late.source && recipe->nodes[i].body == recipe->nodes[index].body && one_in(generator, 4))
      return recipe->nodes[i].late;
  return any_size(generator, index, generator->readable[index]);
}

/* An empty grid fails a kernel that was to write something. */
static void add_late_size(generator_t *generator, int index) {
  node_recipe_t *node = &generator->recipe.nodes[index];
  if (!node->halo && !one_in(generator, 3)) add_windows(generator, node);
  if ((node->kind == COPY || node->kind == FILL) && !has_window(node)) return;
  node->late = any_late_size(generator, index);
  bool writes_whole = node->uses[OUTPUT].mode == WRITE || node->uses[OUTPUT + 1].mode == WRITE;
  if (node->has_run_grid && may_exceed_0(&generator->recipe, &node->late) && one_in(generator, writes_whole ? 12 : 2))
    node->blocks = 0;
  if (node->kind == COPY && node->uses[INPUT].window == LOSES_ROWS && one_in(generator, 8))
    node->uses[INPUT].window = NO_WINDOW;
}

static void add_shape(generator_t *generator, buffer_recipe_t *buffer) {
  if (buffer->kind > SCRATCH || buffer->constant) return;
  buffer->loses_columns = one_in(generator, 2);
  buffer->loses_rows = one_in(generator, 2);
  if (!is_shaped(buffer) || recipe_is_sound(&generator->recipe)) return;
  buffer->loses_columns = false;
  buffer->loses_rows = false;
}

void add_sizes(generator_t *generator) {
  recipe_t *recipe = &generator->recipe;
  if (!recipe->has_sizes) return;
  FOR_RANGE (i, recipe->run_count) recipe->runs[i].shift = (short)below(generator, MOST_SHIFT + 1);
  int window_rarity = 2 + below(generator, 12);
  int late_rarity = one_in(generator, 4) ? 0 : 1 + below(generator, 5);
  FOR_RANGE (i, recipe->node_count) {
    node_recipe_t *node = &recipe->nodes[i];
    if (is_control(node)) continue;
    node->has_run_grid = node->kind == KERNEL && one_in(generator, 3);
    if (late_rarity && one_in(generator, node->body == ROOT ? late_rarity + 1 : late_rarity))
      add_late_size(generator, i);
    else if (!node->halo && one_in(generator, window_rarity)) add_windows(generator, node);
  }
  /* A shape often leaves an element or a copy's end out, which would fail too many runs. */
  if (!late_rarity || one_in(generator, 2))
    FOR_RANGE (i, recipe->buffer_count) add_shape(generator, &recipe->buffers[i]);
}
