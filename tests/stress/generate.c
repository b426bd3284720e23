/* Recipes from seeds. No expression draws twice, so a seed means the same under every compiler. */
#include "recipe.h"

typedef struct {
  uint64_t state;
  recipe_t recipe;
  use_t written[MOST_BUFFERS]; /* for each scratch buffer, a rectangle that has been written, and so may be read */
} generator_t;

/* SplitMix64. */
static uint32_t draw(generator_t *generator) {
  generator->state += 0x9e3779b97f4a7c15;
  uint64_t bits = generator->state;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return (uint32_t)((bits ^ bits >> 31) >> 32);
}

static int below(generator_t *generator, int end) { return end > 0 ? (int)(draw(generator) % (uint32_t)end) : 0; }
static bool one_in(generator_t *generator, int count) { return !below(generator, count); }
static int any_device(generator_t *generator) {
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

/* Draws a buffer, and returns the rectangle of it within which a use in this mode may lie. The mode is UNUSED if the
 * buffer cannot serve. Rarely it allows a read of unwritten scratch, which planning must refuse. */
static use_t any_bounds(generator_t *generator, use_mode_t mode) {
  int buffer = below(generator, generator->recipe.buffer_count);
  use_t bounds = whole(generator, buffer, mode);
  if (generator->recipe.buffers[buffer].kind == TOKEN) return (use_t){0};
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

static node_recipe_t any_node(generator_t *generator, bool host_work) {
  static const node_kind_t KINDS[] = {KERNEL, KERNEL,        KERNEL,        KERNEL, KERNEL,   KERNEL,   COPY,    COPY,
                                      FILL,   ENQUEUED_COPY, ENQUEUED_FILL, JOIN,   CALLBACK, CALLBACK, CALLBACK};
  enum { CALLBACKS = 3, ALL = sizeof KINDS / sizeof *KINDS };
  node_recipe_t node = {.kind = KINDS[below(generator, host_work ? ALL : ALL - CALLBACKS)]};
  if ((node.kind == COPY || node.kind == ENQUEUED_COPY) && !draw_copy(generator, &node)) node.kind = KERNEL;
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

static void add_edges(generator_t *generator) {
  recipe_t *recipe = &generator->recipe;
  recipe->edge_count = one_in(generator, 2) ? below(generator, MOST_EDGES + 1) : 0;
  FOR_RANGE (i, recipe->edge_count) {
    int first = below(generator, recipe->node_count - 1);
    bool backward = one_in(generator, 5);
    int reach = recipe->node_count - 1 - first,
        second = first + 1 + below(generator, backward && reach > 3 ? 3 : reach);
    recipe->edges[i] = backward ? (edge_recipe_t){second, first} : (edge_recipe_t){first, second};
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
  if (!one_in(generator, 4)) return;
  run->cancel = below(generator, generator->recipe.node_count);
  while (run->cancel >= 0 && generator->recipe.nodes[run->cancel].kind != CALLBACK) run->cancel--;
  if (run->cancel < 0) run->cancel = AT_ONCE;
}

static void add_runs(generator_t *generator) {
  bool may_fail = one_in(generator, 3);
  generator->recipe.run_count = 1 + below(generator, MOST_RUNS);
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
    if (node->kind != COPY && node->kind != FILL && one_in(generator, 2))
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

/* The two ends of a copy keep equal shapes. */
static void add_windows(generator_t *generator, node_recipe_t *node) {
  bool is_copy = node->kind == COPY || node->kind == ENQUEUED_COPY, loses_rows = one_in(generator, 2);
  FOR_RANGE (position, OPERANDS) {
    use_t *use = &node->uses[position];
    if (!size_of(*use) || (!is_copy && one_in(generator, 2))) continue;
    use->origin = NO_ORIGIN;
    if (!is_copy) loses_rows = one_in(generator, 2);
    if (loses_rows || use->columns < MOST_SHIFT) use->window = LOSES_ROWS;
    else use->window = one_in(generator, 2) ? SLIDES_RIGHT : SLIDES_LEFT;
  }
}

/* A kernel's sizes follow either a window or a shape. Origins and halos need fixed shapes, and a copy needs ends that
 * stay alike. */
static bool node_allows_shapes(const recipe_t *recipe, int index) {
  const node_recipe_t *node = &recipe->nodes[index];
  FOR_RANGE (position, OPERANDS) {
    use_t use = node->uses[position];
    bool needs_fixed = use.origin || node->halo || (use.window && node->kind == KERNEL);
    if (use.mode && needs_fixed && is_shaped(&recipe->buffers[use.buffer])) return false;
  }
  for (int shift = 0; shift <= MOST_SHIFT && (node->kind == COPY || node->kind == ENQUEUED_COPY); shift++) {
    const recipe_t actual = recipe_in_run(recipe, shift);
    use_t from = actual.nodes[index].uses[INPUT], to = actual.nodes[index].uses[OUTPUT];
    if ((size_of(from) || size_of(to)) && (from.columns != to.columns || from.rows != to.rows)) return false;
  }
  return true;
}

static void add_shape(generator_t *generator, buffer_recipe_t *buffer) {
  if (buffer->kind > SCRATCH || buffer->constant) return;
  buffer->loses_columns = one_in(generator, 2);
  buffer->loses_rows = one_in(generator, 2);
  FOR_RANGE (i, generator->recipe.node_count) {
    if (node_allows_shapes(&generator->recipe, i)) continue;
    buffer->loses_columns = false;
    buffer->loses_rows = false;
  }
}

static void add_sizes(generator_t *generator) {
  recipe_t *recipe = &generator->recipe;
  recipe->has_sizes = one_in(generator, 3);
  if (!recipe->has_sizes) return;
  FOR_RANGE (i, recipe->run_count) recipe->runs[i].shift = (short)below(generator, MOST_SHIFT + 1);
  int window_rarity = 2 + below(generator, 12);
  FOR_RANGE (i, recipe->node_count) {
    node_recipe_t *node = &recipe->nodes[i];
    node->has_run_grid = node->kind == KERNEL && one_in(generator, 3);
    if (!node->halo && one_in(generator, window_rarity)) add_windows(generator, node);
  }
  FOR_RANGE (i, recipe->buffer_count) add_shape(generator, &recipe->buffers[i]);
}

recipe_t recipe_generate(uint64_t seed) {
  generator_t generator = {.state = seed};
  generator.state = (uint64_t)draw(&generator) << 32 ^ seed;
  recipe_t *recipe = &generator.recipe;
  recipe->devices = 1 + below(&generator, MOST_DEVICES);
  recipe->shuffled = one_in(&generator, 2);
  recipe->max_in_flight = 1 + below(&generator, 3);
  recipe->no_replay = one_in(&generator, 8);
  if (one_in(&generator, 3)) recipe->memory_limit = 256 * recipe->max_in_flight * (2 + below(&generator, 4));
  if (one_in(&generator, 8)) recipe->host_memory_limit = 256 * recipe->max_in_flight * (2 + below(&generator, 12));

  buffer_kind_t first = below(&generator, TOKEN);
  add_buffer(&generator, first == SCRATCH ? PINNED : first);
  for (int more = below(&generator, MOST_BUFFERS - 1); more; more--)
    add_buffer(&generator, one_in(&generator, 6) ? SCRATCH : below(&generator, TOKEN));
  if (one_in(&generator, 3)) add_buffer(&generator, TOKEN);

  bool host_work = !one_in(&generator, 4);
  for (int wanted = 3 + below(&generator, MOST_NODES - 2); recipe->node_count < wanted;)
    if (one_in(&generator, 12)) add_bands(&generator);
    else add_node(&generator, any_node(&generator, host_work));
  add_edges(&generator);
  add_runs(&generator);
  add_preparing(&generator);
  add_workspaces(&generator);
  add_origins_and_halos(&generator);
  add_sizes(&generator);
  return *recipe;
}
