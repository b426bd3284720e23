/* Shrinking: each simplification changes the nth thing of its kind, and says whether there was anything to change. */
#include "script.h"

#include <string.h>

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

static void remove_node(recipe_t *recipe, int index) {
  recipe->nodes[index] = (node_recipe_t){REMOVED};
  for (int i = recipe->edge_count - 1; i >= 0; i--)
    if (recipe->edges[i].before == index || recipe->edges[i].after == index) drop_edge(recipe, i);
}

static bool drop_node(recipe_t *recipe, int nth) {
  if (nth >= recipe->node_count || !recipe->nodes[nth].kind) return false;
  for (int i = recipe->node_count - 1; i > nth; i--)
    if (is_inside(recipe, i, nth)) remove_node(recipe, i);
  remove_node(recipe, nth);
  return true;
}

/* Takes a control away, and keeps the nodes of its bodies. */
static bool unwrap_control(recipe_t *recipe, int nth) {
  if (nth >= recipe->node_count || !is_control(&recipe->nodes[nth])) return false;
  FOR_RANGE (i, recipe->node_count)
    if (control_of(recipe->nodes[i].body) == nth) recipe->nodes[i].body = recipe->nodes[nth].body;
  remove_node(recipe, nth);
  return true;
}

static bool drop_condition(recipe_t *recipe, int nth) {
  if (nth >= recipe->node_count) return false;
  node_recipe_t *node = &recipe->nodes[nth];
  if (node->kind != LOOP || !node->condition.size.source) return false;
  node->condition = (condition_recipe_t){0};
  node->must_converge = false;
  return true;
}

static bool lower_count(recipe_t *recipe, int nth) {
  if (nth >= recipe->node_count) return false;
  node_recipe_t *node = &recipe->nodes[nth];
  if (node->kind != LOOP || node->count == 1) return false;
  node->count = node->count ? node->count - 1 : MOST_ITERATIONS;
  node->run_count = (size_recipe_t){0};
  return true;
}

/* Takes away a node's late size, or also its windows and its run_grid. */
static bool drop_sizes(recipe_t *recipe, int nth) {
  if (nth / 2 >= recipe->node_count) return false;
  node_recipe_t *node = &recipe->nodes[nth / 2];
  bool changes = node->late.source || (nth % 2 && (has_window(node) || node->has_run_grid));
  node->late = (size_recipe_t){0};
  node->blocks = greater(node->blocks, 1);
  if (nth % 2) {
    FOR_RANGE (position, OPERANDS) node->uses[position].window = NO_WINDOW;
    node->has_run_grid = false;
  }
  return changes;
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
      drop_run,       drop_node,      drop_edge,   drop_use,     remove_failures_or_cancel,
      plain_node,     plain_buffer,   plain_plan,  drop_prepare, drop_origin_or_halo,
      unwrap_control, drop_condition, lower_count, drop_sizes};
  for (bool shrunk = true; shrunk;) {
    shrunk = false;
    FOR_RANGE (kind, sizeof SIMPLIFICATIONS / sizeof *SIMPLIFICATIONS)
      for (int nth = MOST_NODES * USES - 1; nth >= 0; nth--) {
        recipe_t simpler = *smallest;
        if (!SIMPLIFICATIONS[kind](&simpler, nth) || !recipe_is_sound(&simpler) || !fails(&simpler, context)) continue;
        *smallest = simpler;
        shrunk = true;
      }
  }
}

/* Scripts ---------------------------------------------------------------------------------------------------------- */

typedef struct {
  script_t candidate;
  bool (*fails)(const script_t *, void *context);
  void *context;
} script_search_t;

static bool fails_with_recipe(const recipe_t *recipe, void *context) {
  script_search_t *search = context;
  search->candidate.recipe = *recipe;
  return search->fails(&search->candidate, search->context);
}

/* Takes out stretches of steps, long ones first. */
static void drop_steps(script_t *smallest, script_search_t *search) {
  for (int length = smallest->step_count; length; length /= 2)
    for (int first = smallest->step_count - length; first >= 0; first -= length) {
      script_t *shorter = &search->candidate;
      *shorter = *smallest;
      shorter->step_count -= length;
      memmove(&shorter->steps[first], &shorter->steps[first + length], (shorter->step_count - first) * sizeof(step_t));
      if (search->fails(shorter, search->context)) *smallest = *shorter;
    }
}

void script_shrink(script_t *smallest, bool (*fails)(const script_t *, void *context), void *context) {
  script_search_t search = {.fails = fails, .context = context};
  drop_steps(smallest, &search);
  search.candidate = *smallest;
  recipe_shrink(&smallest->recipe, fails_with_recipe, &search);
  drop_steps(smallest, &search);
}
