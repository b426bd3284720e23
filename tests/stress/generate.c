/* Recipes from seeds. */
#include "generator.h"

static int any_device(generator_t *generator) {
  if (generator->only_device != ANYWHERE) return generator->only_device;
  return one_in(generator, 3) ? ANYWHERE : below(generator, generator->recipe.devices);
}

/* A plan that only just fits its memory limit may refuse a binding that is not aligned. */
static void draw_offsets(generator_t *generator, buffer_recipe_t *buffer) {
  if (buffer->external && (generator->recipe.memory_limit || generator->recipe.host_memory_limit)) return;
  FOR_RANGE (home, HOMES) {
    if (home && one_in(generator, 3)) buffer->offsets[home] = buffer->offsets[0];
    else if (!one_in(generator, 3)) buffer->offsets[home] = below(generator, ALIGNED_CELLS);
  }
}

static void add_buffer(generator_t *generator, buffer_kind_t kind) {
  buffer_recipe_t *buffer = &generator->recipe.buffers[generator->recipe.buffer_count++];
  *buffer = (buffer_recipe_t){.kind = kind, .columns = 1, .rows = 1};
  if (kind == TOKEN) return;
  buffer->columns += below(generator, MOST_COLUMNS);
  if (!one_in(generator, 4)) buffer->rows += below(generator, MOST_ROWS);
  if (kind == ON_DEVICE) buffer->device = below(generator, generator->recipe.devices);
  if (kind == SCRATCH) buffer->device = any_device(generator);
  if (kind <= ON_DEVICE) {
    buffer->external = one_in(generator, 3);
    buffer->constant = !buffer->external && generator->recipe.buffer_count > 1 && one_in(generator, 3);
    buffer->gap = below(generator, MOST_GAP + 1);
    draw_offsets(generator, buffer);
  }
  if (is_store(buffer)) {
    int all = (1 << generator->recipe.devices) - 1;
    buffer->devices = one_in(generator, 3) ? 1 + below(generator, all) : all;
    buffer->halo = kind == SHARDED ? below(generator, 3) : 0;
  }
}

static use_t whole(const generator_t *generator, int buffer, use_mode_t mode) {
  return (use_t){mode, buffer, 0, generator->recipe.buffers[buffer].columns, 0, generator->recipe.buffers[buffer].rows};
}

static void narrow_side(generator_t *generator, int *first, int *count) {
  if (one_in(generator, 3) || !*count) return;
  int kept = one_in(generator, 60) ? 0 : 1 + below(generator, *count);
  *first += below(generator, *count - kept + 1);
  *count = kept;
}

use_t any_part(generator_t *generator, int buffer, use_mode_t mode) {
  use_t use = whole(generator, buffer, mode);
  narrow_side(generator, &use.column, &use.columns);
  narrow_side(generator, &use.row, &use.rows);
  return use;
}

/* A body that uses such a buffer may have work on a second device. */
static bool lies_elsewhere(const buffer_recipe_t *buffer, int device) {
  if (is_store(buffer)) return buffer->devices != 1 << device;
  return (buffer->kind == ON_DEVICE || buffer->kind == SCRATCH) && buffer->device != ANYWHERE &&
         buffer->device != device;
}

/* Draws a buffer, and returns the rectangle of it within which a use in this mode may lie. The mode is UNUSED if the
 * buffer cannot serve. Rarely it allows a read of unwritten scratch, which planning must refuse. */
static use_t any_bounds(generator_t *generator, use_mode_t mode) {
  int buffer = below(generator, generator->recipe.buffer_count);
  use_t bounds = whole(generator, buffer, mode);
  if (generator->recipe.buffers[buffer].kind == TOKEN) return (use_t){0};
  if (generator->only_device != ANYWHERE &&
      lies_elsewhere(&generator->recipe.buffers[buffer], generator->only_device) && !one_in(generator, 50))
    return (use_t){0};
  if (generator->recipe.buffers[buffer].constant && mode != READ) return (use_t){0};
  if (generator->recipe.buffers[buffer].kind != SCRATCH || !reads(bounds) || one_in(generator, 400)) return bounds;
  bounds = generator->written[buffer];
  if (bounds.mode) bounds.mode = mode;
  return bounds;
}

/* The first buffer is never scratch, a constant or a token, so the search ends. */
static use_t any_use(generator_t *generator, use_mode_t mode) {
  use_t use;
  do use = any_bounds(generator, mode);
  while (!use.mode);
  narrow_side(generator, &use.column, &use.columns);
  narrow_side(generator, &use.row, &use.rows);
  return use;
}

use_t any_readable(generator_t *generator) {
  use_t use;
  do use = any_use(generator, READ);
  while (!size_of(use));
  return use;
}

static void draw_operands(generator_t *generator, node_recipe_t *node) {
  int inputs = below(generator, 3);
  FOR_RANGE (i, inputs) node->uses[INPUT + i] = any_use(generator, READ);
  if (node->kind == JOIN || one_in(generator, 8)) return;
  if (one_in(generator, 6)) {
    node->uses[OUTPUT] = any_use(generator, SUM + below(generator, 3));
    if (has_aliases(node)) node->uses[OUTPUT].mode = UPDATE;
    return;
  }
  int outputs = one_in(generator, 4) ? 2 : 1;
  FOR_RANGE (i, outputs) node->uses[OUTPUT + i] = any_use(generator, one_in(generator, 2) ? WRITE : UPDATE);
}

static bool draw_copy(generator_t *generator, node_recipe_t *node) {
  FOR_RANGE (attempt, 8) {
    use_t source = any_use(generator, READ), target = any_bounds(generator, WRITE);
    if (!target.mode || target.columns < source.columns || target.rows < source.rows) continue;
    target.column = below(generator, target.columns - source.columns + 1);
    target.row = below(generator, target.rows - source.rows + 1);
    target.columns = source.columns;
    target.rows = source.rows;
    if (overlap(source, target)) continue;
    node->uses[INPUT] = source;
    node->uses[OUTPUT] = target;
    return true;
  }
  return false;
}

static void draw_token(generator_t *generator, node_recipe_t *node) {
  int buffer = generator->recipe.buffer_count - 1;
  if (generator->recipe.buffers[buffer].kind != TOKEN || node->kind == COPY || node->kind == FILL ||
      one_in(generator, 2))
    return;
  node->uses[TOKEN_USE] = whole(generator, buffer, reduces(node->uses[OUTPUT]) ? READ : READ + below(generator, 3));
}

static node_recipe_t any_node(generator_t *generator) {
  static const node_kind_t KINDS[] = {KERNEL, KERNEL,        KERNEL,        KERNEL, KERNEL,   KERNEL,   COPY,    COPY,
                                      FILL,   ENQUEUED_COPY, ENQUEUED_FILL, JOIN,   CALLBACK, CALLBACK, CALLBACK};
  enum { CALLBACKS = 3, ALL = sizeof KINDS / sizeof *KINDS };
  bool on_one_device = generator->only_device != ANYWHERE, host_work = generator->host_work && !on_one_device;
  node_recipe_t node = {.kind = KINDS[below(generator, host_work ? ALL : ALL - CALLBACKS)]};
  if (on_one_device && node.kind > FILL && !one_in(generator, 8)) node.kind = KERNEL;
  if (is_copy(&node) && !draw_copy(generator, &node)) node.kind = KERNEL;
  if (node.kind == FILL || node.kind == ENQUEUED_FILL) node.uses[OUTPUT] = any_use(generator, WRITE);
  if (node.kind == KERNEL || node.kind == CALLBACK || node.kind == JOIN) draw_operands(generator, &node);
  draw_token(generator, &node);
  node.device = node.kind == KERNEL || node.kind >= ENQUEUED_COPY ? any_device(generator) : ANYWHERE;
  node.blocks = 1 + below(generator, 3);
  node.salt = node.kind == FILL && one_in(generator, 4) ? 0 : draw(generator);
  node.takes_param = one_in(generator, 3);
  node.pending = node.kind == CALLBACK && one_in(generator, 3);
  node.has_on_skip = node.kind == CALLBACK && one_in(generator, 4);
  node.replayable = node.kind >= ENQUEUED_COPY && (!host_work || one_in(generator, 2));
  return node;
}

static void add_node(generator_t *generator, node_recipe_t node) {
  if (generator->recipe.node_count == MOST_NODES) return;
  node.body = generator->body;
  generator->readable[generator->recipe.node_count] = any_readable(generator);
  generator->recipe.nodes[generator->recipe.node_count++] = node;
  FOR_RANGE (i, OPERANDS) {
    use_t use = node.uses[i];
    if (writes(use) && size_of(use) >= size_of(generator->written[use.buffer])) generator->written[use.buffer] = use;
  }
}

/* Adds a kernel for each band of a buffer's rows, which reads the same band of another buffer with one more row on each
 * side. Such kernels get batched, and use halos. If the bands cover scratch, a later view can read from several
 * writers. */
static void add_bands(generator_t *generator) {
  use_t target = any_bounds(generator, WRITE), source = any_bounds(generator, READ);
  if (!target.mode) return;
  int height = (target.rows + generator->recipe.devices) / (generator->recipe.devices + 1),
      device = any_device(generator), row = 0;
  for (; row < target.rows && generator->recipe.node_count < MOST_NODES; row += height) {
    node_recipe_t node = {.kind = KERNEL, .device = device, .blocks = 1 + row % 2, .salt = draw(generator)};
    use_t *band = &node.uses[OUTPUT], *around = &node.uses[INPUT];
    *band = target;
    band->row = row;
    band->rows = row + height < target.rows ? height : target.rows - row;
    if (source.mode && source.buffer != target.buffer && row < source.rows) {
      int first = row ? row - 1 : 0, end = row + height < source.rows ? row + height + 1 : source.rows;
      *around = source;
      around->row += first;
      around->rows = end - first;
    }
    add_node(generator, node);
  }
  if (row >= target.rows) generator->written[target.buffer] = target;
}

void add_nodes(generator_t *generator, int wanted) { /* NOLINT(misc-no-recursion): as deep as bodies nest */
  enum { MOST_DEPTH = 4 };
  while (generator->recipe.node_count < wanted) {
    bool may_nest = generator->control_rarity && generator->depth < MOST_DEPTH;
    if (may_nest && one_in(generator, generator->control_rarity))
      add_control(generator, wanted - generator->recipe.node_count);
    else if (one_in(generator, 12)) add_bands(generator);
    else add_node(generator, any_node(generator));
  }
}

/* An edge cannot cross the border of a body, so it goes to the control instead. */
static void add_edges(generator_t *generator) {
  recipe_t *recipe = &generator->recipe;
  int wanted = one_in(generator, 2) ? below(generator, MOST_EDGES + 1) : 0;
  FOR_RANGE (i, wanted) {
    int first = below(generator, recipe->node_count - 1);
    bool backward = one_in(generator, 5);
    int reach = recipe->node_count - 1 - first,
        second = first + 1 + below(generator, backward && reach > 3 ? 3 : reach);
    int body = common_body(recipe, first, second);
    first = stand_in(recipe, first, body);
    second = stand_in(recipe, second, body);
    if (first == second) continue;
    recipe->edges[recipe->edge_count++] = backward ? (edge_recipe_t){second, first} : (edge_recipe_t){first, second};
  }
}

/* A reducing node is called before its view's old contents are known to be good, so it is never told to fail. */
static void add_failures_and_cancel(generator_t *generator, run_recipe_t *run) {
  FOR_RANGE (i, generator->recipe.node_count) {
    const node_recipe_t *node = &generator->recipe.nodes[i];
    if (reduces(node->uses[OUTPUT])) continue;
    if (node->kind == CALLBACK && one_in(generator, 3)) {
      if (one_in(generator, 2)) run->failing |= BIT(i);
      else run->skipping |= BIT(i);
    }
    if (node->kind >= ENQUEUED_COPY && !node->replayable && one_in(generator, 6)) run->failing |= BIT(i);
  }
  run->fault_turn = below(generator, 3);
  if (!one_in(generator, 4)) return;
  run->cancel = below(generator, generator->recipe.node_count);
  while (run->cancel >= 0 && generator->recipe.nodes[run->cancel].kind != CALLBACK) run->cancel--;
  if (run->cancel < 0) run->cancel = AT_ONCE;
}

static void add_runs(generator_t *generator) {
  bool may_fail = below(generator, 3) < (generator->recipe.memory_limit ? 2 : 1);
  generator->recipe.run_count = 1 + below(generator, MOST_RUNS);
  if (generator->has_device_bodies) generator->recipe.run_count = greater(generator->recipe.run_count, 3);
  FOR_RANGE (i, generator->recipe.run_count) {
    run_recipe_t *run = &generator->recipe.runs[i];
    run->param = i && one_in(generator, 3) ? generator->recipe.runs[below(generator, i)].param : draw(generator);
    run->second_homes = draw(generator) % BIT(MOST_BUFFERS);
    run->awaited = one_in(generator, 5);
    run->cancel = NEVER;
    if (may_fail && one_in(generator, 2)) add_failures_and_cancel(generator, run);
  }
}

static void add_preparing(generator_t *generator) {
  recipe_t *recipe = &generator->recipe;
  if (one_in(generator, 3)) return;
  recipe->runs[one_in(generator, 2) ? 0 : below(generator, recipe->run_count)].prepares = true;
  if (one_in(generator, 8)) recipe->runs[below(generator, recipe->run_count)].prepares = true;
  int unmodified_quarters = below(generator, 5);
  FOR_RANGE (i, recipe->node_count)
    recipe->nodes[i].unmodified = recipe->nodes[i].kind == KERNEL && below(generator, 4) < unmodified_quarters;
}

static void add_workspaces(generator_t *generator) {
  if (!one_in(generator, 3)) return;
  FOR_RANGE (i, generator->recipe.node_count) {
    node_recipe_t *node = &generator->recipe.nodes[i];
    if (!is_control(node) && node->kind != COPY && node->kind != FILL && one_in(generator, 2))
      node->workspace_cells = 1 + below(generator, MOST_CELLS);
  }
}

static void add_origins_and_halos(generator_t *generator) {
  if (!one_in(generator, 3)) return;
  FOR_RANGE (i, generator->recipe.node_count) {
    node_recipe_t *node = &generator->recipe.nodes[i];
    if (node->kind == COPY || node->kind == FILL) continue;
    FOR_RANGE (position, OPERANDS)
      if (node->uses[position].mode && one_in(generator, 4))
        node->uses[position].origin = one_in(generator, 3) ? LAST_ELEMENT : FIRST_ELEMENT;
    bool may_clobber = (node->kind == KERNEL || node->kind == CALLBACK) && !reduces(node->uses[OUTPUT]) &&
                       !node->uses[OUTPUT + 1].mode;
    if (!may_clobber || one_in(generator, 2)) continue;
    node->halo = 1 + below(generator, 2);
    node->clobbers_sides = one_in(generator, 2);
  }
}

/* Such a graph mostly has a plan that can be replayed. */
static void favour_replays(generator_t *generator) {
  recipe_t *recipe = &generator->recipe;
  if (one_in(generator, 2)) recipe->devices = 1;
  if (one_in(generator, 4)) return;
  recipe->no_replay = false;
  recipe->memory_limit = 0;
  recipe->host_memory_limit = 0;
}

recipe_t recipe_generate(uint64_t seed) {
  generator_t generator = generator_from(seed);
  recipe_t *recipe = &generator.recipe;
  recipe->devices = 1 + below(&generator, MOST_DEVICES);
  recipe->shuffled = one_in(&generator, 2);
  recipe->max_in_flight = 1 + below(&generator, 3);
  recipe->no_replay = one_in(&generator, 8);
  if (one_in(&generator, 2)) recipe->memory_limit = 256 * recipe->max_in_flight * (2 + below(&generator, 4));
  if (one_in(&generator, 8)) recipe->host_memory_limit = 256 * recipe->max_in_flight * (2 + below(&generator, 12));
  if (!one_in(&generator, 3)) generator.control_rarity = 3 + below(&generator, 6);
  generator.has_device_bodies = generator.control_rarity && one_in(&generator, 2);
  /* A body that must stream gets only a part of the limit, unless it borrows nothing on the devices. */
  if (generator.control_rarity) recipe->memory_limit *= 1 + below(&generator, 3);
  if (generator.has_device_bodies) favour_replays(&generator);

  buffer_kind_t first = below(&generator, TOKEN);
  add_buffer(&generator, first == SCRATCH ? PINNED : first);
  for (int more = below(&generator, MOST_BUFFERS - 1); more; more--)
    add_buffer(&generator, one_in(&generator, 6) ? SCRATCH : below(&generator, TOKEN));
  if (one_in(&generator, 3)) add_buffer(&generator, TOKEN);

  generator.host_work = !one_in(&generator, 4);
  recipe->has_sizes = one_in(&generator, 2);
  add_nodes(&generator, 3 + below(&generator, MOST_NODES - 2));
  add_edges(&generator);
  add_runs(&generator);
  add_preparing(&generator);
  add_workspaces(&generator);
  add_origins_and_halos(&generator);
  add_sizes(&generator);
  return *recipe;
}
