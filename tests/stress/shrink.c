/* Shrinking: each simplification changes the nth thing of its kind, and says whether there was anything to change. */
#include "recipe.h"

static bool drop_run(recipe_t *recipe, int nth) {
  if (nth >= recipe->run_count || recipe->run_count == 1) return false;
  recipe->run_count--;
  for (int i = nth; i < recipe->run_count; i++) recipe->runs[i] = recipe->runs[i + 1];
  return true;
}

static bool drop_edge(recipe_t *recipe, int nth) {
  if (nth >= recipe->edge_count) return false;
  recipe->edges[nth] = recipe->edges[--recipe->edge_count];
  return true;
}

static bool drop_node(recipe_t *recipe, int nth) {
  if (nth >= recipe->node_count || !recipe->nodes[nth].kind) return false;
  recipe->nodes[nth] = (node_recipe_t){REMOVED};
  for (int i = recipe->edge_count - 1; i >= 0; i--)
    if (recipe->edges[i].before == nth || recipe->edges[i].after == nth) drop_edge(recipe, i);
  return true;
}

static bool drop_use(recipe_t *recipe, int nth) {
  node_recipe_t *node = &recipe->nodes[nth / USES];
  bool optional = node->kind == KERNEL || node->kind == CALLBACK || node->kind == JOIN || nth % USES == TOKEN_USE;
  if (!optional || !node->uses[nth % USES].mode) return false;
  node->uses[nth % USES] = (use_t){UNUSED};
  return true;
}

static bool plain_node(recipe_t *recipe, int nth) {
  if (nth >= recipe->node_count) return false;
  node_recipe_t *node = &recipe->nodes[nth];
  bool changes = node->takes_param || node->pending || node->has_on_skip || node->unmodified || node->workspace_cells;
  node->workspace_cells = 0;
  node->unmodified = false;
  node->takes_param = false;
  node->pending = false;
  node->has_on_skip = false;
  return changes;
}

static bool drop_origin_or_halo(recipe_t *recipe, int nth) {
  node_recipe_t *node = &recipe->nodes[nth / USES];
  bool changes = nth % USES == TOKEN_USE ? node->halo != 0 : node->uses[nth % USES].origin != NO_ORIGIN;
  if (nth % USES == TOKEN_USE) node->halo = 0;
  else node->uses[nth % USES].origin = NO_ORIGIN;
  return changes;
}

static bool plain_buffer(recipe_t *recipe, int nth) {
  if (nth >= recipe->buffer_count) return false;
  buffer_recipe_t *buffer = &recipe->buffers[nth];
  if (!has_home(buffer) || (buffer->kind == PINNED && !buffer->external && !buffer->gap)) return false;
  *buffer = (buffer_recipe_t){PINNED, .columns = buffer->columns, .rows = buffer->rows};
  return true;
}

static bool remove_failures_or_cancel(recipe_t *recipe, int nth) {
  if (nth / 2 >= recipe->run_count) return false;
  run_recipe_t *run = &recipe->runs[nth / 2];
  bool changes = nth % 2 ? run->cancel != NEVER : run->failing || run->skipping;
  if (nth % 2) {
    run->cancel = NEVER;
  } else {
    run->failing = 0;
    run->skipping = 0;
  }
  return changes;
}

static bool drop_prepare(recipe_t *recipe, int nth) {
  if (nth >= recipe->run_count || !recipe->runs[nth].prepares) return false;
  recipe->runs[nth].prepares = false;
  return true;
}

static bool plain_plan(recipe_t *recipe, int nth) {
  if (nth == 0 && recipe->memory_limit) recipe->memory_limit = 0;
  else if (nth == 1 && recipe->max_in_flight > 1) recipe->max_in_flight = 1;
  else if (nth == 2 && recipe->no_replay) recipe->no_replay = false;
  else if (nth == 3 && recipe->host_memory_limit) recipe->host_memory_limit = 0;
  else return false;
  return true;
}

void recipe_shrink(recipe_t *smallest, bool (*fails)(const recipe_t *, void *context), void *context) {
  static bool (*const SIMPLIFICATIONS[])(recipe_t *, int) = {
      drop_run,   drop_node,    drop_edge,  drop_use,     remove_failures_or_cancel,
      plain_node, plain_buffer, plain_plan, drop_prepare, drop_origin_or_halo};
  for (bool shrunk = true; shrunk;) {
    shrunk = false;
    FOR_RANGE (kind, sizeof SIMPLIFICATIONS / sizeof *SIMPLIFICATIONS)
      for (int nth = MOST_NODES * USES - 1; nth >= 0; nth--) {
        recipe_t simpler = *smallest;
        if (!SIMPLIFICATIONS[kind](&simpler, nth) || !fails(&simpler, context)) continue;
        *smallest = simpler;
        shrunk = true;
      }
  }
}
