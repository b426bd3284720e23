/* Gives a node its own copies of the late sizes that it uses, which are those that follow an element or an iteration.
 *
 * Take `blocks = count / 256`, where `count` is an element. A kernel with that grid gets a new size for each of the
 * two, and a read of the element. The executor computes the copies just before the kernel, while a later node's copies
 * may have other values.
 *
 * The graph's `needed_sizes` lists the late sizes of the node at hand, and `size_copies` has each one's copy. */
#include "graph/graph.h"

/* Each of these is applied to every place in which a node names a size. */
typedef void size_visitor_t(kedge_graph *, uint32_t *size);

static bool is_late(const declaration_t *declared, uint32_t size) {
  return size != NONE && declared->sizes.items[size].is_late;
}

static void note_needed(kedge_graph *graph, uint32_t *size) { /* NOLINT(readability-non-const-parameter): a visitor */
  if (!is_late(graph->declared, *size)) return;
  while (graph->size_copies.count <= *size) ARRAY_PUSH(&graph->arena, graph->size_copies, NONE);
  if (graph->size_copies.items[*size] != NONE) return;
  graph->size_copies.items[*size] = *size;
  ARRAY_PUSH(&graph->arena, graph->needed_sizes, *size);
}

static void take_copy(kedge_graph *graph, uint32_t *size) {
  if (is_late(graph->declared, *size)) *size = graph->size_copies.items[*size];
}

/* Other nodes may have the same window, so the use gets a new one if the visitor changes any of its sizes. */
static void visit_window(kedge_graph *graph, use_decl_t *use, size_visitor_t *visit) {
  if (!use->window) return;
  const window_decl_t old = graph->declared->windows.items[use->window - 1];
  window_axis_t axes[] = {old.columns, old.rows};
  for (size_t i = 0; i < COUNT_OF(axes); i++) {
    visit(graph, &axes[i].first);
    visit(graph, &axes[i].count);
  }
  if (memcmp(axes, (window_axis_t[]){old.columns, old.rows}, sizeof axes) != 0)
    use->window = graph_push_window(graph, (window_decl_t){old.bounds, old.buffer, axes[0], axes[1]}) + 1;
}

static void visit_node(kedge_graph *graph, size_visitor_t *visit) {
  declaration_t *declared = graph->declared;
  const node_decl_t *node = graph_node(graph);
  FOR_RANGE (i, node->uses) visit_window(graph, &declared->uses.items[i], visit);
  FOR_RANGE (i, node->arguments)
    if (declared->arguments.items[i].kind == ARGUMENT_SIZE) visit(graph, &declared->arguments.items[i].source);
  if (node->kind != NODE_KERNEL || !node->sized_launch) return;
  sized_launch_t *sized = &declared->sized_launches.items[node->sized_launch - 1];
  for (size_t i = 0; i < COUNT_OF(sized->grid); i++) visit(graph, &sized->grid[i]);
  visit(graph, &sized->shared_bytes);
}

static void check_in_loop(kedge_graph *graph, uint32_t loop) {
  const declaration_t *declared = graph->declared;
  for (uint32_t body = graph->open_body; body != NONE; body = declared->bodies.items[body].parent)
    if (declared->bodies.items[body].control == loop) return;
  if (loop == NONE)
    GRAPH_REFUSE(graph, " uses the iteration of a loop that is closed: have the body write the number to a buffer");
  GRAPH_REFUSE(graph, " uses the iteration of %s, but is not in that loop: have the body write the number to a buffer",
               node_label(declared, declared->controls.items[loop].node).text);
}

/* Adds all that the needed sizes follow. Sorting then puts each after those that it follows. */
static void complete_needed(kedge_graph *graph) {
  for (uint32_t i = 0; i < graph->needed_sizes.count; i++) {
    size_decl_t size = graph->declared->sizes.items[graph->needed_sizes.items[i]];
    if (size.kind == SIZE_ITERATION) {
      check_in_loop(graph, size.loop);
    } else if (size.kind == SIZE_ELEMENT) {
      visit_window(graph, &graph->declared->elements.items[size.element], note_needed);
    } else {
      note_needed(graph, &size.left);
      note_needed(graph, &size.right);
    }
  }
  indices_sort_unique(&graph->needed_sizes);
}

/* Returns the read's position among the others. */
static uint32_t add_read(kedge_graph *graph, late_sizes_t *late, use_decl_t element) {
  visit_window(graph, &element, take_copy);
  ARRAY_PUSH(&graph->declared->arena, graph->declared->uses, element);
  return late->reads.count++;
}

static late_sizes_t copy_needed(kedge_graph *graph) {
  declaration_t *declared = graph->declared;
  late_sizes_t late = {declared->nodes.count - 1, {declared->sizes.count, 0}, {declared->uses.count, 0}};
  complete_needed(graph);
  FOR_EACH (index, graph->needed_sizes) {
    size_decl_t copy = declared->sizes.items[*index];
    if (copy.kind == SIZE_ITERATION) continue;
    if (copy.kind == SIZE_ELEMENT) {
      copy.element = add_read(graph, &late, declared->elements.items[copy.element]);
    } else {
      take_copy(graph, &copy.left);
      take_copy(graph, &copy.right);
    }
    graph->size_copies.items[*index] = graph_push_size(graph, copy);
    late.sizes.count++;
  }
  return late;
}

static void forget_copies(kedge_graph *graph) {
  FOR_EACH (index, graph->needed_sizes) graph->size_copies.items[*index] = NONE;
  graph->needed_sizes.count = 0;
}

void graph_copy_late_sizes(kedge_graph *graph) {
  declaration_t *declared = graph->declared;
  visit_node(graph, note_needed);
  if (!graph->needed_sizes.count) return;
  const late_sizes_t late = copy_needed(graph);
  visit_node(graph, take_copy);
  forget_copies(graph);
  ARRAY_PUSH(&declared->arena, declared->late_nodes, late);
  indices_t *checked_by_submit = &declared->sized_nodes;
  if (checked_by_submit->count && checked_by_submit->items[checked_by_submit->count - 1] == late.node)
    checked_by_submit->count--;
}

late_sizes_t graph_copy_late_value(kedge_graph *graph, uint32_t *size, const use_decl_t *element) {
  use_decl_t read = element ? *element : (use_decl_t){0};
  note_needed(graph, size);
  visit_window(graph, &read, note_needed);
  late_sizes_t late = copy_needed(graph);
  take_copy(graph, size);
  if (element) add_read(graph, &late, read);
  forget_copies(graph);
  graph_node(graph)->uses.count += late.reads.count;
  return late;
}
