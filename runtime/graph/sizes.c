/* Sizes, their arithmetic, and the launches that follow them. Windows are views, and so are in buffers.c. */
#include "graph/graph.h"

#include "base/element.h"

#include <limits.h>

uint32_t graph_check_size(kedge_graph *graph, kedge_size size, const char *subject, const char *what) {
  if (!size.graph && !size.index) return NONE;
  const handle_t handle = {size.graph, size.index};
  uint32_t index = handle_find(graph, HANDLE_SIZE, handle);
  if (index != NONE) return index;
  const char *fact = handle_is_stale(graph, HANDLE_SIZE, handle)
                         ? "a size that has expired, or that follows what is dropped or closed: make it again"
                         : "a size from another graph: add it to this one";
  if (!subject) GRAPH_REFUSE(graph, ": %s is %s", what, fact);
  trap_fail(&graph->trap, KEDGE_ERROR_INVALID, "%s: %s is %s", subject, what, fact);
}

kedge_size graph_name_size(kedge_graph *graph, uint32_t index) {
  const handle_t handle = handle_new(graph, HANDLE_SIZE, index);
  return (kedge_size){handle.graph, handle.number};
}

uint32_t graph_push_size(kedge_graph *graph, size_decl_t size) {
  if (graph->declared->sizes.count == MAX_SIZES)
    trap_fail(&graph->trap, KEDGE_ERROR_LIMIT, "a graph has at most %d sizes", MAX_SIZES);
  if (size.kind == SIZE_PARAM)
    graph->declared->params_size = MAX(graph->declared->params_size, size.offset + size.bytes);
  if (size.is_late) graph->declared->has_late_sizes = true;
  return ARRAY_PUSH(&graph->declared->arena, graph->declared->sizes, size);
}

static void push_named_size(kedge_graph *graph, size_decl_t size) {
  graph->new_size = graph_name_size(graph, graph_push_size(graph, size));
}

static kedge_size add_size(kedge_graph *graph, void (*add)(kedge_graph *, const void *), const void *given) {
  return graph_extend(graph, add, given) ? graph->new_size : (kedge_size){0};
}

static void take_element(kedge_graph *graph, kedge_view view, const char *subject, size_decl_t *size) {
  declaration_t *declared = graph->declared;
  const use_decl_t use = graph_check_element(graph, view, subject, "its `from`");
  const element_type_t *type = element_type(declared->buffers.items[use.buffer].type);
  if (type->is_float)
    trap_fail(&graph->trap, KEDGE_ERROR_INVALID, "%s: its `from` is in %s, which holds %s: read an integer", subject,
              buffer_label(declared, use.buffer).text, type->name);
  size->kind = SIZE_ELEMENT;
  size->is_late = true;
  size->element = ARRAY_PUSH(&declared->arena, declared->elements, use);
}

static void add_given(kedge_graph *graph, const void *given) {
  kedge_size_desc desc;
  graph_read_desc(graph, &desc, given, DESC_TYPE(kedge_size_desc));
  size_decl_t size = {.name = graph_add_name(graph, desc.name), .kind = SIZE_PARAM, .most = desc.most};
  const label_t subject = label_of("size", desc.name, graph->declared->sizes.count);
  kedge_view element;
  if (graph_read_view(desc.from, &element)) take_element(graph, element, subject.text, &size);
  else if (!graph_read_integer_param(desc.from, &size))
    trap_fail(&graph->trap, KEDGE_ERROR_INVALID,
              "%s: its `from` must be a KEDGE_PARAM of an integer type, or a kedge_read of one element", subject.text);
  if (graph->live && size.kind == SIZE_PARAM)
    trap_fail(&graph->trap, KEDGE_ERROR_INVALID,
              "%s is a run parameter, but a live graph has no runs: use kedge_constant_size", subject.text);
  push_named_size(graph, size);
}

kedge_size kedge_add_size(kedge_graph *graph, const kedge_size_desc *desc) { return add_size(graph, add_given, desc); }

static void add_constant(kedge_graph *graph, const void *value) {
  push_named_size(graph, (size_decl_t){.kind = SIZE_CONSTANT, .most = *(const size_t *)value});
}

kedge_size kedge_constant_size(kedge_graph *graph, size_t value) { return add_size(graph, add_constant, &value); }

/* Arithmetic ------------------------------------------------------------------------------------------------------- */

typedef struct {
  kedge_size left, right;
  kedge_size_operator op;
} combination_t;

static bool may_overflow(kedge_size_operator op, size_t left, size_t right) {
  size_t result;
  if (op == KEDGE_SIZE_PLUS) return __builtin_add_overflow(left, right, &result);
  return op == KEDGE_SIZE_TIMES && __builtin_mul_overflow(left, right, &result);
}

/* Most operators give their largest result for their largest operands. */
static size_t largest_result(kedge_size_operator op, const size_decl_t *left, const size_decl_t *right) {
  if (op == KEDGE_SIZE_MINUS && right->kind != SIZE_CONSTANT) return left->most;
  if (op == KEDGE_SIZE_MODULO && left->kind != SIZE_CONSTANT) return MIN(left->most, right->most - 1);
  return size_apply(op, left->most, right->most);
}

static void add_combination(kedge_graph *graph, const void *given) {
  static const char SUBJECT[] = "kedge_combine_sizes";
  const declaration_t *declared = graph->declared;
  const combination_t *wanted = given;
  kedge_size_operator op = wanted->op;
  size_decl_t size = {.left = graph_check_size(graph, wanted->left, SUBJECT, "its left operand"),
                      .right = graph_check_size(graph, wanted->right, SUBJECT, "its right operand")};
  if (size.left == NONE || size.right == NONE)
    trap_fail(&graph->trap, KEDGE_ERROR_INVALID, "%s: its %s operand is no size: take one from kedge_constant_size",
              SUBJECT, size.left == NONE ? "left" : "right");
  if (op < KEDGE_SIZE_PLUS || op > KEDGE_SIZE_MIN)
    trap_fail(&graph->trap, KEDGE_ERROR_INVALID, "%s: %d is no kedge_size_operator", SUBJECT, (int)op);
  const size_decl_t *left = &declared->sizes.items[size.left], *right = &declared->sizes.items[size.right];
  if ((op == KEDGE_SIZE_DIVIDE_UP || op == KEDGE_SIZE_MODULO) && (right->kind != SIZE_CONSTANT || !right->most))
    trap_fail(&graph->trap, KEDGE_ERROR_INVALID, "%s: %s is divided by %s, which must be a constant above 0", SUBJECT,
              size_label(declared, size.left).text, size_label(declared, size.right).text);
  if (may_overflow(op, left->most, right->most))
    trap_fail(&graph->trap, KEDGE_ERROR_INVALID, "%s: %s of up to %zu and %s of up to %zu may overflow: lower a `most`",
              SUBJECT, size_label(declared, size.left).text, left->most, size_label(declared, size.right).text,
              right->most);
  size.kind = left->kind == SIZE_CONSTANT && right->kind == SIZE_CONSTANT ? SIZE_CONSTANT : (uint8_t)op;
  size.most = largest_result(op, left, right);
  size.name = left->name ? left->name : right->name; /* Messages then name what it derives from. */
  size.is_late = left->is_late || right->is_late;
  push_named_size(graph, size);
}

kedge_size kedge_combine_sizes(kedge_graph *graph, kedge_size left, kedge_size_operator op, kedge_size right) {
  return add_size(graph, add_combination, &(combination_t){left, right, op});
}

/* Nodes ------------------------------------------------------------------------------------------------------------ */

void graph_note_sized_node(kedge_graph *graph) {
  indices_t *nodes = &graph->declared->sized_nodes;
  uint32_t node = graph->declared->nodes.count - 1;
  if (!nodes->count || nodes->items[nodes->count - 1] != node) ARRAY_PUSH(&graph->declared->arena, *nodes, node);
}

/* Gives a field of the node the size's largest value, if there is a size. One past 32 bits is past every device's
 * limit, which planning reports. */
static uint32_t take_size(kedge_graph *graph, kedge_size given, const char *what, unsigned *field) {
  uint32_t size = graph_check_size(graph, given, NULL, what);
  if (size != NONE) *field = (unsigned)MIN(graph->declared->sizes.items[size].most, UINT_MAX);
  return size;
}

void graph_size_launch(kedge_graph *graph, kedge_run_dim grid, kedge_size shared_bytes) {
  declaration_t *declared = graph->declared;
  node_decl_t *node = graph_node(graph);
  const sized_launch_t sized = {{take_size(graph, grid.x, "`run_grid.x`", &node->grid.x),
                                 take_size(graph, grid.y, "`run_grid.y`", &node->grid.y),
                                 take_size(graph, grid.z, "`run_grid.z`", &node->grid.z)},
                                take_size(graph, shared_bytes, "`run_shared_bytes`", &node->shared_bytes)};
  if (sized.grid[0] == NONE && sized.grid[1] == NONE && sized.grid[2] == NONE && sized.shared_bytes == NONE) return;
  /* Only x may be 0 in a node, and that makes it empty in every run. */
  if (!node->grid.y || !node->grid.z) node->grid = (kedge_dim){0, 1, 1};
  node->sized_launch = ARRAY_PUSH(&declared->arena, declared->sized_launches, sized) + 1;
  graph_note_sized_node(graph);
}
