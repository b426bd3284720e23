/* Recipes from seeds. No expression draws twice, so a seed means the same under every compiler. */
#include "recipe.h"

typedef struct {
  uint64_t state;
  recipe_t made;
  use_t written[MOST_BUFFERS]; /* of scratch: a rectangle that may be read */
} generator_t;

/* SplitMix64. */
static uint32_t draw(generator_t *from) {
  uint64_t bits = from->state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return (uint32_t)((bits ^ bits >> 31) >> 32);
}

static int below(generator_t *from, int end) { return end > 0 ? (int)(draw(from) % (uint32_t)end) : 0; }
static bool one_in(generator_t *from, int count) { return !below(from, count); }
static int any_device(generator_t *from) { return one_in(from, 3) ? ANYWHERE : below(from, from->made.devices); }

/* A plan that only just fits its memory limit may refuse a binding that is not aligned. */
static void draw_offsets(generator_t *from, buffer_recipe_t *buffer) {
  if (buffer->external && from->made.memory_limit) return;
  FOR_RANGE (home, HOMES) {
    if (home && one_in(from, 3)) buffer->offsets[home] = buffer->offsets[0];
    else if (!one_in(from, 3)) buffer->offsets[home] = below(from, ALIGNED_CELLS);
  }
}

static void add_buffer(generator_t *from, buffer_kind_t kind) {
  buffer_recipe_t *buffer = &from->made.buffers[from->made.buffer_count++];
  *buffer = (buffer_recipe_t){.kind = kind, .columns = 1, .rows = 1};
  if (kind == TOKEN) return;
  buffer->columns += below(from, MOST_COLUMNS);
  if (!one_in(from, 4)) buffer->rows += below(from, MOST_ROWS);
  if (kind == ON_DEVICE) buffer->device = below(from, from->made.devices);
  if (kind == SCRATCH) buffer->device = any_device(from);
  if (kind <= ON_DEVICE) {
    buffer->external = one_in(from, 3);
    buffer->gap = below(from, MOST_GAP + 1);
    draw_offsets(from, buffer);
  }
  if (is_store(buffer)) {
    int all = (1 << from->made.devices) - 1;
    buffer->devices = one_in(from, 3) ? 1 + below(from, all) : all;
    buffer->halo = kind == SHARDED ? below(from, 3) : 0;
  }
}

static use_t whole(const generator_t *from, int buffer, use_mode_t mode) {
  return (use_t){mode, buffer, 0, from->made.buffers[buffer].columns, 0, from->made.buffers[buffer].rows};
}

static void narrow_side(generator_t *from, int *first, int *count) {
  if (one_in(from, 3) || !*count) return;
  int kept = one_in(from, 60) ? 0 : 1 + below(from, *count);
  *first += below(from, *count - kept + 1);
  *count = kept;
}

/* Where a use in this mode may lie; UNUSED if the buffer drawn cannot serve. A rare one reads unwritten scratch. */
static use_t any_room(generator_t *from, use_mode_t mode) {
  int buffer = below(from, from->made.buffer_count);
  use_t room = whole(from, buffer, mode);
  if (from->made.buffers[buffer].kind == TOKEN) return (use_t){0};
  if (from->made.buffers[buffer].kind != SCRATCH || !reads(room) || one_in(from, 400)) return room;
  room = from->written[buffer];
  if (room.mode) room.mode = mode;
  return room;
}

/* The first buffer is never scratch or a token, so the search ends. */
static use_t any_use(generator_t *from, use_mode_t mode) {
  use_t part;
  do part = any_room(from, mode);
  while (!part.mode);
  narrow_side(from, &part.column, &part.columns);
  narrow_side(from, &part.row, &part.rows);
  return part;
}

static void draw_operands(generator_t *from, node_recipe_t *node) {
  int inputs = below(from, 3);
  FOR_RANGE (i, inputs) node->uses[INPUT + i] = any_use(from, READ);
  if (node->kind == JOIN || one_in(from, 8)) return;
  if (one_in(from, 6)) {
    node->uses[OUTPUT] = any_use(from, SUM + below(from, 3));
    if (has_aliases(node)) node->uses[OUTPUT].mode = UPDATE;
    return;
  }
  int outputs = one_in(from, 4) ? 2 : 1;
  FOR_RANGE (i, outputs) node->uses[OUTPUT + i] = any_use(from, one_in(from, 2) ? WRITE : UPDATE);
}

static bool draw_copy(generator_t *from, node_recipe_t *node) {
  FOR_RANGE (attempt, 8) {
    use_t source = any_use(from, READ), target = any_room(from, WRITE);
    if (!target.mode || target.columns < source.columns || target.rows < source.rows) continue;
    target.column = below(from, target.columns - source.columns + 1);
    target.row = below(from, target.rows - source.rows + 1);
    target.columns = source.columns;
    target.rows = source.rows;
    if (overlap(source, target)) continue;
    node->uses[INPUT] = source;
    node->uses[OUTPUT] = target;
    return true;
  }
  return false;
}

static void draw_token(generator_t *from, node_recipe_t *node) {
  int buffer = from->made.buffer_count - 1;
  if (from->made.buffers[buffer].kind != TOKEN || node->kind == COPY || node->kind == FILL || one_in(from, 2)) return;
  node->uses[TOKEN_USE] = whole(from, buffer, reduces(node->uses[OUTPUT]) ? READ : READ + below(from, 3));
}

static node_recipe_t any_node(generator_t *from, bool host_work) {
  static const node_kind_t KINDS[] = {KERNEL, KERNEL,        KERNEL,        KERNEL, KERNEL,   KERNEL,   COPY,    COPY,
                                      FILL,   ENQUEUED_COPY, ENQUEUED_FILL, JOIN,   CALLBACK, CALLBACK, CALLBACK};
  enum { CALLBACKS = 3, ALL = sizeof KINDS / sizeof *KINDS };
  node_recipe_t node = {.kind = KINDS[below(from, host_work ? ALL : ALL - CALLBACKS)]};
  if ((node.kind == COPY || node.kind == ENQUEUED_COPY) && !draw_copy(from, &node)) node.kind = KERNEL;
  if (node.kind == FILL || node.kind == ENQUEUED_FILL) node.uses[OUTPUT] = any_use(from, WRITE);
  if (node.kind == KERNEL || node.kind == CALLBACK || node.kind == JOIN) draw_operands(from, &node);
  draw_token(from, &node);
  node.device = node.kind == KERNEL || node.kind >= ENQUEUED_COPY ? any_device(from) : ANYWHERE;
  node.blocks = 1 + below(from, 3);
  node.salt = node.kind == FILL && one_in(from, 4) ? 0 : draw(from);
  node.takes_param = one_in(from, 3);
  node.pending = node.kind == CALLBACK && one_in(from, 3);
  node.has_on_skip = node.kind == CALLBACK && one_in(from, 4);
  node.replayable = node.kind >= ENQUEUED_COPY && (!host_work || one_in(from, 2));
  return node;
}

static void add_node(generator_t *from, node_recipe_t node) {
  if (from->made.node_count == MOST_NODES) return;
  from->made.nodes[from->made.node_count++] = node;
  FOR_RANGE (i, OPERANDS) {
    use_t part = node.uses[i];
    if (writes(part) && size_of(part) >= size_of(from->written[part.buffer])) from->written[part.buffer] = part;
  }
}

/* A kernel for each band of a buffer's rows, which reads a row more on each side of another: these batch, and use
 * halos. Bands that together cover scratch let a later view read from several writers. */
static void add_bands(generator_t *from) {
  use_t target = any_room(from, WRITE), source = any_room(from, READ);
  if (!target.mode) return;
  int height = (target.rows + from->made.devices) / (from->made.devices + 1), device = any_device(from), row = 0;
  for (; row < target.rows && from->made.node_count < MOST_NODES; row += height) {
    node_recipe_t node = {.kind = KERNEL, .device = device, .blocks = 1 + row % 2, .salt = draw(from)};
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
    add_node(from, node);
  }
  if (row >= target.rows) from->written[target.buffer] = target;
}

static void add_edges(generator_t *from) {
  recipe_t *made = &from->made;
  made->edge_count = one_in(from, 2) ? below(from, MOST_EDGES + 1) : 0;
  FOR_RANGE (i, made->edge_count) {
    int first = below(from, made->node_count - 1);
    bool backward = one_in(from, 5);
    int reach = made->node_count - 1 - first, second = first + 1 + below(from, backward && reach > 3 ? 3 : reach);
    made->edges[i] = backward ? (edge_recipe_t){second, first} : (edge_recipe_t){first, second};
  }
}

/* A reducing node is called before its view's old contents are known to be good, so it is never told to fail. */
static void add_trouble(generator_t *from, run_recipe_t *run) {
  FOR_RANGE (i, from->made.node_count) {
    const node_recipe_t *node = &from->made.nodes[i];
    if (reduces(node->uses[OUTPUT])) continue;
    if (node->kind == CALLBACK && one_in(from, 3)) *(one_in(from, 2) ? &run->failing : &run->skipping) |= BIT(i);
    if (node->kind >= ENQUEUED_COPY && !node->replayable && one_in(from, 6)) run->failing |= BIT(i);
  }
  if (!one_in(from, 4)) return;
  run->cancel = below(from, from->made.node_count);
  while (run->cancel >= 0 && from->made.nodes[run->cancel].kind != CALLBACK) run->cancel--;
  if (run->cancel < 0) run->cancel = AT_ONCE;
}

static void add_runs(generator_t *from) {
  bool has_skips = one_in(from, 3);
  from->made.run_count = 1 + below(from, MOST_RUNS);
  FOR_RANGE (i, from->made.run_count) {
    run_recipe_t *run = &from->made.runs[i];
    run->param = i && one_in(from, 3) ? from->made.runs[below(from, i)].param : draw(from);
    run->second_homes = draw(from) % BIT(MOST_BUFFERS);
    run->awaited = one_in(from, 5);
    run->cancel = NEVER;
    if (has_skips && one_in(from, 2)) add_trouble(from, run);
  }
}

recipe_t recipe_generate(uint64_t seed) {
  generator_t from = {.state = seed};
  from.state = (uint64_t)draw(&from) << 32 ^ seed;
  recipe_t *made = &from.made;
  made->devices = 1 + below(&from, MOST_DEVICES);
  made->shuffled = one_in(&from, 2);
  made->max_in_flight = 1 + below(&from, 3);
  made->no_replay = one_in(&from, 8);
  if (one_in(&from, 4)) made->memory_limit = 256 * made->max_in_flight * (2 + below(&from, 6));

  buffer_kind_t first = below(&from, TOKEN);
  add_buffer(&from, first == SCRATCH ? PINNED : first);
  for (int more = below(&from, MOST_BUFFERS - 1); more; more--)
    add_buffer(&from, one_in(&from, 6) ? SCRATCH : below(&from, TOKEN));
  if (one_in(&from, 3)) add_buffer(&from, TOKEN);

  bool host_work = !one_in(&from, 4);
  for (int wanted = 3 + below(&from, MOST_NODES - 2); made->node_count < wanted;)
    if (one_in(&from, 12)) add_bands(&from);
    else add_node(&from, any_node(&from, host_work));
  add_edges(&from);
  add_runs(&from);
  return *made;
}
