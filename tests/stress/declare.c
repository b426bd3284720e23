/* A recipe as a kedge_graph. */
#include "trial.h"
#include "work.h"

#include <string.h>

static kedge_place place_of(int device) { return device == ANYWHERE ? 0 : KEDGE_DEVICE(device); }

static kedge_size constant(const trial_t *trial, int value) { return kedge_constant_size(trial->graph, value); }

static kedge_size combine(const trial_t *trial, int value, kedge_size_operator op, kedge_size size) {
  return kedge_combine_sizes(trial->graph, constant(trial, value), op, size);
}

/* An operand of 0 leaves the size as it is. */
static kedge_size apply(const trial_t *trial, kedge_size size, kedge_size_operator op, int operand) {
  return operand ? kedge_combine_sizes(trial->graph, size, op, constant(trial, operand)) : size;
}

/* How many of the elements [first, first + count) lie below an end that is `shift` less than `capacity`, if it shrinks.
 */
static kedge_size clipped_count(const trial_t *trial, int first, int count, int capacity, bool shrinks) {
  if (!shrinks) return constant(trial, count);
  return kedge_combine_sizes(trial->graph, combine(trial, capacity - first, KEDGE_SIZE_MINUS, trial->shift),
                             KEDGE_SIZE_MIN, constant(trial, count));
}

static void declare_shape(const trial_t *trial, const buffer_recipe_t *buffer, kedge_buffer_desc *desc) {
  if (buffer->loses_columns) desc->run_count = combine(trial, buffer->columns, KEDGE_SIZE_MINUS, trial->shift);
  if (buffer->loses_rows) desc->run_rows = combine(trial, buffer->rows, KEDGE_SIZE_MINUS, trial->shift);
  if (!has_run_pitch(buffer)) return;
  kedge_size stride = kedge_combine_sizes(trial->graph, desc->run_count, KEDGE_SIZE_PLUS, constant(trial, buffer->gap));
  desc->run_pitch = kedge_combine_sizes(trial->graph, stride, KEDGE_SIZE_TIMES, constant(trial, sizeof(uint32_t)));
  desc->pitch = 0;
}

/* With a `home` of NEVER, each run binds the buffer. */
static kedge_view declare_buffer(trial_t *trial, kedge_graph *graph, int index, int home) {
  const buffer_recipe_t *buffer = &trial->recipe->buffers[index];
  char name[16];
  snprintf(name, sizeof name, "b%d", index);
  if (buffer->kind == TOKEN) return kedge_add_token(graph, name);
  if (is_store(buffer)) return kedge_add_store(graph, trial->stores[index]);
  kedge_buffer_desc desc = {sizeof desc,
                            name,
                            .type = KEDGE_U32,
                            .scratch = buffer->kind == SCRATCH,
                            .rows = buffer->rows,
                            .external = home == NEVER,
                            .count = buffer->columns,
                            .constant = buffer->constant};
  if (buffer->gap) desc.pitch = stride_of(buffer) * sizeof(uint32_t);
  if (!desc.scratch && !desc.external) desc.home = trial_home(trial, index, home);
  else if (buffer->kind != PAGEABLE) desc.place = buffer->kind == PINNED ? KEDGE_PINNED : place_of(buffer->device);
  declare_shape(trial, buffer, &desc);
  return kedge_add_buffer(graph, &desc);
}

static kedge_view view_of(const trial_t *trial, use_t use, kedge_size shift) {
  kedge_view all = trial->views[use.buffer];
  if (trial->recipe->buffers[use.buffer].kind == TOKEN) return all;
  kedge_view view = kedge_slice(kedge_rows(all, use.row, use.rows), use.column, use.columns);
  if (!use.window) return view;
  if (use.window == LOSES_ROWS)
    return KEDGE_ADD_WINDOW(trial->graph, .bounds = view, .first_row = combine(trial, use.rows, KEDGE_SIZE_MIN, shift));
  kedge_size first = use.window == SLIDES_RIGHT ? shift : combine(trial, MOST_SHIFT, KEDGE_SIZE_MINUS, shift);
  return KEDGE_ADD_WINDOW(trial->graph, .bounds = view, .first = first,
                          .count = constant(trial, use.columns - MOST_SHIFT));
}

static kedge_view element_of(const trial_t *trial, const size_recipe_t *size) {
  if (size->loop == NEVER) return view_of(trial, size->element, trial->shift);
  return view_of(trial, size->element, apply(trial, trial->iterations[size->loop], KEDGE_SIZE_MODULO, size->period));
}

static kedge_size declare_size(const trial_t *trial, const size_recipe_t *size) {
  if (!size->source) return (kedge_size){0};
  kedge_size result = size->source == FROM_ITERATION ? trial->iterations[size->loop] : trial->shift;
  if (size->source == FROM_ELEMENT)
    result = KEDGE_ADD_SIZE(trial->graph, .from = kedge_read(element_of(trial, size)), .most = size->most);
  result = apply(trial, result, KEDGE_SIZE_DIVIDE_UP, size->divisor);
  result = apply(trial, result, KEDGE_SIZE_MODULO, size->modulus);
  return apply(trial, result, KEDGE_SIZE_PLUS, size->plus);
}

/* Nodes with the same recipe for a size share one. */
static kedge_size declare_late_size(const trial_t *trial, int index) {
  const node_recipe_t *nodes = trial->recipe->nodes;
  FOR_RANGE (i, index)
    if ((trial->shared_sizes & BIT(i)) && memcmp(&nodes[i].late, &nodes[index].late, sizeof nodes[i].late) == 0)
      return trial->late_sizes[i];
  return declare_size(trial, &nodes[index].late);
}

/* What a node's windows and grid follow. */
static kedge_size shift_of(const trial_t *trial, const node_recipe_t *node) {
  return node->late.source ? trial->late_sizes[node - trial->recipe->nodes] : trial->shift;
}

static kedge_arg plain_access_to(const trial_t *trial, use_t use, kedge_size shift) {
  kedge_view view = view_of(trial, use, shift);
  if (reduces(use)) return kedge_reduce(view, KEDGE_REDUCE_SUM + (use.mode - SUM));
  if (use.mode == READ) return kedge_read(view);
  return use.mode == WRITE ? kedge_write(view) : kedge_update(view);
}

static kedge_arg access_to(const trial_t *trial, use_t use, kedge_size shift) {
  if (!use.origin) return plain_access_to(trial, use, shift);
  const buffer_recipe_t *buffer = &trial->recipe->buffers[use.buffer];
  use_t origin = {READ, use.buffer, 0, 1, 0, 1};
  if (use.origin == LAST_ELEMENT) origin = (use_t){READ, use.buffer, buffer->columns - 1, 1, buffer->rows - 1, 1};
  return kedge_based(plain_access_to(trial, use, shift), view_of(trial, origin, shift));
}

enum { MOST_CLOBBERS = 2 };

/* Returns how many arguments it wrote. */
static size_t declare_clobbers(const trial_t *trial, const node_recipe_t *node, kedge_arg *args) {
  use_t output = node->uses[OUTPUT], all = with_halo(trial->recipe, node);
  if (!all.mode) return 0;
  kedge_view view = view_of(trial, all, trial->shift);
  if (node->clobbers_sides) {
    args[0] = kedge_clobber(view);
    return 1;
  }
  int above = output.row - all.row;
  args[0] = kedge_clobber(kedge_rows(view, 0, above));
  args[1] = kedge_clobber(kedge_rows(view, above + output.rows, all.rows - above - output.rows));
  return 2;
}

static kedge_arg param_of(const trial_t *trial) {
  return trial->addition ? KEDGE_VALUE(trial->addition->run->param) : KEDGE_PARAM(run_recipe_t, param);
}

static kedge_arg salt_of(const trial_t *trial, const node_recipe_t *node) {
  return node->takes_param ? param_of(trial) : KEDGE_VALUE(node->salt);
}

static void *user_of(const trial_t *trial, const node_recipe_t *node) {
  return trial->addition ? trial->addition->contexts[node - trial->recipe->nodes] : (void *)node;
}

static kedge_nodes after_of(const trial_t *trial, const node_recipe_t *node) {
  return trial->addition && node->body == ROOT ? trial->addition->after : (kedge_nodes){0};
}

static kedge_arg workspace_of(const node_recipe_t *node) {
  return kedge_workspace(node->workspace_cells * sizeof(uint32_t));
}

static kedge_node declare_kernel(const trial_t *trial, kedge_graph *graph, const node_recipe_t *node,
                                 const char *name) {
  operands_t shapes = {.workspace_cells = node->workspace_cells};
  kedge_arg args[4 * USES + 3 + MOST_CLOBBERS] = {kedge_value(&shapes, sizeof shapes)};
  size_t count = 1;
  kedge_size shift = shift_of(trial, node);
  if (node->late.source) args[count++] = KEDGE_FIELD(kedge_size_value(shift), operands_t, late_size);
  FOR_RANGE (position, OPERANDS) {
    use_t use = node->uses[position];
    if (!use.mode) continue;
    size_t offset = position * sizeof(operand_t);
    const buffer_recipe_t *buffer = &trial->recipe->buffers[use.buffer];
    bool offset_known =
        !use.window && !is_shaped(buffer) && (!buffer->external || buffer->offsets[0] == buffer->offsets[1]);
    shapes.items[position] = (operand_t){.columns = shifted(use, 0).columns,
                                         .size = size_of(shifted(use, 0)),
                                         .mode = use.mode,
                                         .home_offset = offset_of(trial->recipe, use, 0),
                                         .home_stride = offset_known ? stride_of(buffer) : 0,
                                         .stride = stride_of(buffer),
                                         .from_origin = cells_from_origin(trial->recipe, use)};
    args[count++] = kedge_field(access_to(trial, use, shift), offset + offsetof(operand_t, data), sizeof(void *));
    if (use.window == LOSES_ROWS) {
      kedge_size size = kedge_combine_sizes(graph, combine(trial, use.rows, KEDGE_SIZE_MINUS, shift), KEDGE_SIZE_TIMES,
                                            constant(trial, use.columns));
      args[count++] = kedge_field(kedge_size_value(size), offset + offsetof(operand_t, size), sizeof(int));
    }
    if (is_shaped(buffer)) {
      kedge_size columns = clipped_count(trial, use.column, use.columns, buffer->columns, buffer->loses_columns);
      kedge_size rows = clipped_count(trial, use.row, use.rows, buffer->rows, buffer->loses_rows);
      kedge_size size = kedge_combine_sizes(graph, columns, KEDGE_SIZE_TIMES, rows);
      args[count++] = kedge_field(kedge_size_value(columns), offset + offsetof(operand_t, columns), sizeof(int));
      args[count++] = kedge_field(kedge_size_value(size), offset + offsetof(operand_t, size), sizeof(int));
    }
    if (use.origin) continue; /* Its rows lie as they do at home. */
    args[count++] =
        kedge_field(kedge_stride(view_of(trial, use, shift)), offset + offsetof(operand_t, stride), sizeof(int));
  }
  if (node->workspace_cells) args[count++] = KEDGE_FIELD(workspace_of(node), operands_t, workspace);
  args[count++] = salt_of(trial, node);
  if (node->uses[TOKEN_USE].mode) args[count++] = access_to(trial, node->uses[TOKEN_USE], shift);
  count += declare_clobbers(trial, node, args + count);
  set_halo(&shapes, trial->recipe, node);
  bool one_thread = has_one_thread(trial->recipe, node);
  kedge_size blocks =
      node->has_run_grid && !one_thread ? combine(trial, node->blocks, KEDGE_SIZE_PLUS, shift) : (kedge_size){0};
  return KEDGE_ADD_KERNEL(graph, .run_grid = {blocks}, .name = name, .after = after_of(trial, node),
                          .kernel = node->unmodified ? trial->rig->unmodified : trial->rig->kernel,
                          .grid = {one_thread ? 1 : node->blocks}, .block = {one_thread ? 1 : 2}, .args = {args, count},
                          .place = place_of(node->device));
}

/* The function gets the salt, any late size, the node's views in order, what it clobbers, and last its workspace. */
static kedge_node declare_function(const trial_t *trial, kedge_graph *graph, const node_recipe_t *node,
                                   const char *name) {
  kedge_arg items[USES + 3 + MOST_CLOBBERS] = {salt_of(trial, node)};
  kedge_args args = {items, 1};
  kedge_size shift = shift_of(trial, node);
  if (node->late.source) items[args.count++] = kedge_size_value(shift);
  FOR_RANGE (position, USES)
    if (node->uses[position].mode) items[args.count++] = access_to(trial, node->uses[position], shift);
  args.count += declare_clobbers(trial, node, items + args.count);
  if (node->workspace_cells) items[args.count++] = workspace_of(node);
  if (node->kind >= ENQUEUED_COPY)
    return KEDGE_ADD_ENQUEUE(graph, .name = name, .call = task_enqueue, .cpu_call = task_enqueue,
                             .after = after_of(trial, node), .user = user_of(trial, node), .args = args,
                             .place = place_of(node->device), .replayable = node->replayable);
  return KEDGE_ADD_CALLBACK(graph, .name = name, .call = node->kind == CALLBACK ? task_call : NULL,
                            .on_skip = node->has_on_skip ? task_on_skip : NULL, .after = after_of(trial, node),
                            .user = user_of(trial, node), .args = args);
}

static void declare_body(trial_t *, int body);

/* Adds the edges in the bodies of one node of the root, or with NEVER all edges. */
static void declare_edges(const trial_t *trial, int control) {
  const recipe_t *recipe = trial->recipe;
  for (const edge_recipe_t *edge = recipe->edges; edge < recipe->edges + recipe->edge_count; edge++)
    if (control == NEVER || is_inside(recipe, edge->before, control))
      kedge_add_edge(trial->graph, trial->nodes[edge->before], trial->nodes[edge->after]);
}

static kedge_condition declare_condition(const trial_t *trial, const condition_recipe_t *given) {
  static const kedge_comparison COMPARISON_OF[] = {KEDGE_UNEQUAL, KEDGE_EQUAL, KEDGE_LESS, KEDGE_GREATER};
  kedge_condition condition = {.is = COMPARISON_OF[given->is]};
  if (given->is_on_view) condition.view = element_of(trial, &given->size);
  else condition.size = declare_size(trial, &given->size);
  if (given->takes_param) condition.than = param_of(trial);
  else if (given->than) condition.than = KEDGE_VALUE(given->than);
  return condition;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as bodies nest */
static kedge_node declare_control(trial_t *trial, int index, const char *name) {
  const node_recipe_t *node = &trial->recipe->nodes[index];
  const kedge_condition condition = declare_condition(trial, &node->condition);
  if (node->kind == BRANCH)
    kedge_begin_if(trial->graph,
                   KEDGE_DESC(kedge_if_desc, .name = name, .after = after_of(trial, node), .condition = condition));
  else
    trial->iterations[index] = kedge_begin_loop(
        trial->graph, KEDGE_DESC(kedge_loop_desc, .name = name, .after = after_of(trial, node), .count = node->count,
                                 .run_count = declare_size(trial, &node->run_count), .condition = condition,
                                 .at_least_once = node->at_least_once, .must_converge = node->must_converge));
  declare_body(trial, body_of(index, false));
  if (node->has_else) kedge_begin_else(trial->graph);
  declare_body(trial, body_of(index, true));
  if (trial->addition && node->body == ROOT) declare_edges(trial, index);
  return kedge_end(trial->graph);
}

static kedge_node declare_node(trial_t *trial, int index) { /* NOLINT(misc-no-recursion): likewise */
  const kedge_arg zero = {0};
  const node_recipe_t *node = &trial->recipe->nodes[index];
  kedge_graph *graph = trial->graph;
  char name[16];
  snprintf(name, sizeof name, "n%d", index);
  trial->late_sizes[index] = declare_late_size(trial, index);
  trial->shared_sizes |= BIT(index);
  kedge_size shift = shift_of(trial, node);
  switch (node->kind) {
  case LOOP:
  case BRANCH: return declare_control(trial, index, name);
  case KERNEL: return declare_kernel(trial, graph, node, name);
  case COPY:
    return KEDGE_ADD_COPY(graph, .name = name, .after = after_of(trial, node),
                          .from = view_of(trial, node->uses[INPUT], shift),
                          .to = view_of(trial, node->uses[OUTPUT], shift));
  case FILL:
    return KEDGE_ADD_FILL(graph, .name = name, .after = after_of(trial, node),
                          .to = view_of(trial, node->uses[OUTPUT], shift),
                          .value = node->salt || node->takes_param ? salt_of(trial, node) : zero);
  default: return declare_function(trial, graph, node, name);
  }
}

static void declare_body(trial_t *trial, int body) { /* NOLINT(misc-no-recursion): likewise */
  FOR_RANGE (i, trial->recipe->node_count)
    if (trial->recipe->nodes[i].kind && trial->recipe->nodes[i].body == body) trial->nodes[i] = declare_node(trial, i);
}

kedge_graph *trial_declare(trial_t *trial) {
  const recipe_t *recipe = trial->recipe;
  kedge_graph *graph = kedge_graph_create();
  trial->graph = graph;
  if (recipe->has_sizes)
    trial->shift = KEDGE_ADD_SIZE(graph, .name = "shift", .from = KEDGE_PARAM(run_recipe_t, shift), .most = MOST_SHIFT);
  FOR_RANGE (i, recipe->buffer_count)
    trial->views[i] = declare_buffer(trial, graph, i, recipe->buffers[i].external ? NEVER : 0);
  declare_body(trial, ROOT);
  declare_edges(trial, NEVER);
  return graph;
}

/* Any size may have read the buffer that this one replaces. */
void trial_add_buffer(trial_t *trial, int index, int home) {
  trial->views[index] = declare_buffer(trial, trial->graph, index, home);
  trial->shared_sizes = 0;
}

void trial_add_node(trial_t *trial, int index, const addition_t *addition) {
  trial->addition = addition;
  if (trial->recipe->has_sizes) trial->shift = constant(trial, addition->run->shift);
  trial->nodes[index] = declare_node(trial, index);
  trial->addition = NULL;
}
