/* Order and data flow between a recipe's nodes, by brute force. */
#include "interpret.h"

typedef struct {
  int phase;
  use_t use;
} access_t;

/* The accesses of the nodes of one body, in the order of the nodes. */
typedef struct {
  access_t items[MOST_NODES * (USES + 1)];
  int count;
} accesses_t;

static void add_access(accesses_t *accesses, int node, stage_t stage, use_t use) {
  if (size_of(use)) accesses->items[accesses->count++] = (access_t){phase_of(node, stage), use};
}

/* A control has all the accesses of the nodes inside it, and each of their writes is an update. */
static void list_accesses(const recipe_t *recipe, int body, accesses_t *accesses) {
  accesses->count = 0;
  FOR_RANGE (i, recipe->node_count) {
    const node_recipe_t *node = &recipe->nodes[i];
    int owner = stand_in(recipe, i, body);
    if (owner == NEVER) continue;
    add_access(accesses, owner, owner == i ? SIZES : WORK, node->late.element);
    add_access(accesses, owner, WORK, node->run_count.element);
    add_access(accesses, owner, WORK, node->condition.size.element);
    FOR_RANGE (position, USES) {
      use_t use = node->uses[position];
      if (owner != i && writes(use)) use.mode = UPDATE;
      add_access(accesses, owner, reduces(use) ? FOLD : WORK, use);
    }
  }
}

static void find_skip_sources(const recipe_t *recipe, const accesses_t *accesses, relations_t *found) {
  uint64_t writer[MOST_BUFFERS][MOST_CELLS] = {0};
  const access_t *all = accesses->items;
  for (int first = 0, end = 0; first < accesses->count; first = end) {
    int node = all[first].phase / STAGES;
    while (end < accesses->count && all[end].phase / STAGES == node) end++;
    for (const access_t *access = all + first; access < all + end; access++)
      FOR_RANGE (i, depends_on_contents(access->use) ? size_of(access->use) : 0)
        found->skip_sources[access->phase] |= writer[access->use.buffer][cell_of(recipe, access->use, i)];
    for (const access_t *access = all + first; access < all + end; access++)
      FOR_RANGE (i, writes(access->use) ? size_of(access->use) : 0)
        writer[access->use.buffer][cell_of(recipe, access->use, i)] = BIT(node);
  }
}

static void order_conflicts(const accesses_t *accesses, relations_t *found) {
  FOR_RANGE (i, accesses->count)
    FOR_RANGE (j, i) {
      const access_t *first = &accesses->items[j], *second = &accesses->items[i];
      if (first->phase / STAGES != second->phase / STAGES && conflict(first->use, second->use))
        found->earlier[second->phase] |= only_phase(first->phase);
    }
}

/* Unwritten scratch ------------------------------------------------------------------------------------------------ */

typedef struct {
  bool cells[MOST_BUFFERS][MOST_CELLS];
} written_t;

static bool is_unwritten(const recipe_t *recipe, const written_t *written, use_t use) {
  FOR_RANGE (i, reads(use) && recipe->buffers[use.buffer].kind == SCRATCH ? size_of(use) : 0)
    if (!written->cells[use.buffer][cell_of(recipe, use, i)]) return true;
  return false;
}

/* Returns whether the body may read unwritten scratch, and adds what it is sure to write to `written`. */
static bool reads_unwritten(const recipe_t *, int body, written_t *written);

/* NOLINTNEXTLINE(misc-no-recursion): as deep as bodies nest */
static bool control_reads_unwritten(const recipe_t *recipe, int index, written_t *written) {
  const node_recipe_t *node = &recipe->nodes[index];
  written_t by_first = *written;
  if (is_unwritten(recipe, written, node->run_count.element) ||
      reads_unwritten(recipe, body_of(index, false), &by_first) ||
      is_unwritten(recipe, node->at_least_once ? &by_first : written, node->condition.size.element) ||
      reads_unwritten(recipe, body_of(index, true), written))
    return true;
  if (node->at_least_once || (node->count && !node->condition.size.source)) *written = by_first;
  FOR_RANGE (buffer, MOST_BUFFERS)
    FOR_RANGE (i, MOST_CELLS) written->cells[buffer][i] &= by_first.cells[buffer][i];
  return false;
}

static bool reads_unwritten(const recipe_t *recipe, int body, written_t *written) { /* NOLINT(misc-no-recursion) */
  FOR_RANGE (index, recipe->node_count) {
    const node_recipe_t *node = &recipe->nodes[index];
    if (node->body != body) continue;
    if (is_control(node) && control_reads_unwritten(recipe, index, written)) return true;
    if (is_unwritten(recipe, written, node->late.element)) return true;
    FOR_RANGE (position, USES)
      if (is_unwritten(recipe, written, node->uses[position])) return true;
    for (const use_t *use = node->uses; use < node->uses + USES; use++)
      FOR_RANGE (i, writes(*use) ? size_of(*use) : 0) written->cells[use->buffer][cell_of(recipe, *use, i)] = true;
  }
  return false;
}

/* The whole -------------------------------------------------------------------------------------------------------- */

/* The relation is transitive by now, so a phase follows more phases than any that it follows does. */
static void sort_phases(relations_t *found, int count) {
  int ranks[PHASES];
  FOR_RANGE (phase, count) {
    phase_set_t earlier = found->earlier[phase];
    ranks[phase] = __builtin_popcountll((uint64_t)earlier) + __builtin_popcountll((uint64_t)(earlier >> 64));
    int place = phase;
    for (; place && ranks[found->order[place - 1]] > ranks[phase]; place--)
      found->order[place] = found->order[place - 1];
    found->order[place] = phase;
  }
}

relations_t relations_of(const recipe_t *recipe) {
  written_t written = {0};
  relations_t found = {.reads_unwritten = reads_unwritten(recipe, ROOT, &written)};
  const int count = recipe->node_count * STAGES;
  accesses_t accesses;
  FOR_RANGE (body, BODIES) {
    if (body != ROOT && !is_control(&recipe->nodes[control_of(body)])) continue;
    list_accesses(recipe, body, &accesses);
    find_skip_sources(recipe, &accesses, &found);
    order_conflicts(&accesses, &found);
  }
  FOR_RANGE (phase, count)
    if (phase % STAGES != SIZES) found.earlier[phase] |= only_phase(phase - 1);
  for (const edge_recipe_t *edge = recipe->edges; edge < recipe->edges + recipe->edge_count; edge++) {
    found.earlier[phase_of(edge->after, WORK)] |= only_phase(phase_of(edge->before, FOLD));
    found.skip_sources[phase_of(edge->after, WORK)] |= BIT(edge->before);
  }
  FOR_RANGE (through, count)
    FOR_RANGE (phase, count)
      if (found.earlier[phase] & only_phase(through)) found.earlier[phase] |= found.earlier[through];
  FOR_RANGE (phase, count) {
    if (!(found.earlier[phase] & only_phase(phase))) continue;
    found.cyclic = true;
    found.has_cycle_in_root |= recipe->nodes[phase / STAGES].body == ROOT;
  }
  sort_phases(&found, count);
  return found;
}
