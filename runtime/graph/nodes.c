/* Nodes and explicit edges. */
#include "graph/graph.h"

#include "base/element.h"

#include <math.h>

static uint32_t index_of(const kedge_graph *graph, kedge_node node) {
  return node.index - graph->declared->first_number;
}

static bool has_node(const kedge_graph *graph, kedge_node node, uint32_t count) {
  return node.graph == graph->declared->id && index_of(graph, node) < count;
}

/* Whether a live graph has taken the node. Its numbers wrap round, so any other that it has given out is earlier. */
static bool was_taken(const kedge_graph *graph, kedge_node node) {
  return graph->live && node.graph == graph->declared->id && !has_node(graph, node, graph->declared->nodes.count);
}

/* A zeroed handle stands for no node, and an edge to it or from it is ignored. */
static bool is_no_node(kedge_node node) { return !node.graph && !node.index; }

/* The message names the control node of the body that begins later, which is a body that the edge crosses. */
static void check_same_body(kedge_graph *graph, uint32_t before, uint32_t after) {
  const declaration_t *declared = graph->declared;
  uint32_t from = declared_body_of(declared, before), to = declared_body_of(declared, after);
  if (from == to) return;
  uint32_t crossed = from == NONE || to == NONE ? MIN(from, to) : MAX(from, to);
  node_refuse(&graph->trap, declared, after, KEDGE_ERROR_INVALID,
              " cannot come after %s, since the edge would cross into or out of a body of %s: use its `after`, or the "
              "node that kedge_end gives",
              node_label(declared, before).text,
              node_label(declared, declared->controls.items[declared->bodies.items[crossed].control].node).text);
}

static void push_edge(kedge_graph *graph, uint32_t before, uint32_t after) {
  check_same_body(graph, before, after);
  if (graph->declared->edges.count == MAX_EDGES)
    trap_fail(&graph->trap, KEDGE_ERROR_LIMIT, "a graph has at most %d edges", MAX_EDGES);
  ARRAY_PUSH(&graph->declared->arena, graph->declared->edges, (node_edge_t){before, after});
}

void graph_begin_node(kedge_graph *graph, node_kind_t kind, const char *name, kedge_nodes after) {
  declaration_t *declared = graph->declared;
  if (declared->nodes.count == MAX_NODES)
    trap_fail(&graph->trap, KEDGE_ERROR_LIMIT, "a graph has at most %d nodes: split it", MAX_NODES);
  node_decl_t node = {.name = graph_add_name(graph, name), .kind = kind, .uses = {declared->uses.count, 0}};
  uint32_t index = ARRAY_PUSH(&declared->arena, declared->nodes, node);

  if (after.count > MAX_EDGES)
    GRAPH_REFUSE_AS(graph, KEDGE_ERROR_LIMIT, " comes after %zu nodes, and a graph has at most %d edges", after.count,
                    MAX_EDGES);
  if (after.count && !after.items) GRAPH_REFUSE(graph, ": the %zu nodes of its `after` are at NULL", after.count);
  for (size_t i = 0; i < after.count; i++) {
    if (is_no_node(after.items[i])) continue;
    if (was_taken(graph, after.items[i])) {
      if (index)
        GRAPH_REFUSE(graph, " cannot come after a node outside its body: use the `after` of its loop or branch");
      ARRAY_PUSH(&graph->arena, graph->earlier_nodes, after.items[i].index);
      continue;
    }
    if (!has_node(graph, after.items[i], index)) GRAPH_REFUSE(graph, " comes after a node from another graph");
    push_edge(graph, index_of(graph, after.items[i]), index);
  }
}

static void set_cost(kedge_graph *graph, double cost_us) {
  const double longest = 1e15; /* keeps the cost, and sums of costs, finite in a float */
  if (!isfinite(cost_us) || cost_us < 0) GRAPH_REFUSE(graph, ": its cost_us is %g: give microseconds, or 0", cost_us);
  graph_node(graph)->cost_us = (float)MIN(cost_us, longest);
}

static void set_device(kedge_graph *graph, kedge_place place) {
  if (place && !place_is_device(place))
    GRAPH_REFUSE(graph, ": its place %d is no device: write KEDGE_DEVICE(index), or 0 to let kedge choose", place);
  graph_node(graph)->place = place;
}

static void finish_node(kedge_graph *graph, const void *unused) {
  (void)unused;
  graph_copy_late_sizes(graph);
}

kedge_node graph_complete_node(kedge_graph *graph, uint32_t index) {
  const kedge_node node = node_handle(graph->declared, index);
  if (graph->live && !graph->depth) graph->live_ops->take_node(graph);
  return graph->trap.error.status ? (kedge_node){0} : node;
}

static kedge_node add_node(kedge_graph *graph, void (*add)(kedge_graph *, const void *), const void *desc) {
  if (!graph || !graph_extend(graph, add, desc)) return (kedge_node){0};
  if (graph->declared->has_late_sizes && !graph_extend(graph, finish_node, NULL)) return (kedge_node){0};
  return graph_complete_node(graph, graph->declared->nodes.count - 1);
}

/* Kernels ---------------------------------------------------------------------------------------------------------- */

static kedge_dim with_defaults(kedge_dim dim) { return (kedge_dim){dim.x, MAX(dim.y, 1), MAX(dim.z, 1)}; }

static void set_cluster(kedge_graph *graph, kedge_dim given) {
  if (!given.x && !given.y && !given.z) return;
  node_decl_t *node = graph_node(graph);
  kedge_dim cluster = {MAX(given.x, 1), MAX(given.y, 1), MAX(given.z, 1)};
  if (MAX(cluster.x, MAX(cluster.y, cluster.z)) > MAX_CLUSTER_BLOCKS || dim_volume(cluster) > MAX_CLUSTER_BLOCKS)
    GRAPH_REFUSE_AS(graph, KEDGE_ERROR_LIMIT, ": its cluster of %u x %u x %u is past the limit of %d blocks", cluster.x,
                    cluster.y, cluster.z, MAX_CLUSTER_BLOCKS);
  if (!node->sized_launch && !dim_divides(cluster, node->grid)) /* Otherwise each submit checks that. */
    GRAPH_REFUSE(graph, ": its cluster of %u x %u x %u does not divide its grid of %u x %u x %u, which counts blocks",
                 cluster.x, cluster.y, cluster.z, node->grid.x, node->grid.y, node->grid.z);
  node->cluster[0] = (uint8_t)cluster.x;
  node->cluster[1] = (uint8_t)cluster.y;
  node->cluster[2] = (uint8_t)cluster.z;
}

/* A node knows the pitch of a view if it is passed that, or if the view is based and so has the home's. */
static bool has_pitch_for(const declaration_t *declared, const node_decl_t *node, const use_decl_t *use) {
  FOR_RANGE (i, node->arguments) {
    const argument_t *argument = &declared->arguments.items[i];
    if (!argument_is_pitch(argument) && !argument->is_based) continue;
    const use_decl_t *pitched = &declared->uses.items[argument->source];
    if (pitched->buffer == use->buffer && rect_overlaps(pitched->area, use->area)) return true;
  }
  return false;
}

/* Whether the view can have several rows, with gaps between them. */
static bool may_have_gaps(const declaration_t *declared, const use_decl_t *use) {
  const buffer_decl_t *buffer = &declared->buffers.items[use->buffer];
  size_t rows = rect_height(use->area);
  bool is_narrow = rect_width(use->area) * buffer->element_size != buffer->pitch;
  if (buffer->run_shape) {
    const run_shape_t *shape = &declared->run_shapes.items[buffer->run_shape - 1];
    if (!shape->is_packed && (shape->count != NONE || shape->pitch != NONE)) is_narrow = true;
  }
  if (use->window) {
    const window_decl_t *window = &declared->windows.items[use->window - 1];
    if (window->rows.count != NONE) rows = MIN(rows, declared->sizes.items[window->rows.count].most);
    if (window->columns.first != NONE || window->columns.count != NONE) is_narrow = true;
  }
  return rows > 1 && is_narrow;
}

static void check_kernel_views(kedge_graph *graph) {
  const declaration_t *declared = graph->declared;
  const node_decl_t *node = graph_node(graph);
  FOR_RANGE (i, node->uses) {
    const use_decl_t *use = &declared->uses.items[i];
    const buffer_decl_t *buffer = &declared->buffers.items[use->buffer];
    if (!declared_use_has_bytes(declared, use) || buffer->is_workspace || use->mode == MODE_CLOBBER) continue;
    if (use->mode == MODE_WRITE && (!node->block.x || (!node->grid.x && !use->window && !buffer->run_shape)))
      GRAPH_REFUSE(graph, " writes %s, but launches no thread: give it a `grid` and a `block`",
                   buffer_label(declared, use->buffer).text);
    /* A private copy has no gaps, but a window in one may. */
    bool is_packed = use->reduction && !use->window;
    if (may_have_gaps(declared, use) && !use->implicit && !is_packed && !has_pitch_for(declared, node, use))
      GRAPH_REFUSE(graph, " takes %s %s, which has gaps between its rows: pass its kedge_pitch or kedge_stride too",
                   buffer_label(declared, use->buffer).text, rect_label(use->area).text);
  }
}

static void add_kernel(kedge_graph *graph, const void *given) {
  kedge_kernel_desc desc;
  kedge_kernel kernel = {0};
  graph_read_desc(graph, &desc, given, DESC_TYPE(kedge_kernel_desc));
  if (desc.kernel) graph_read_desc(graph, &kernel, desc.kernel, DESC_TYPE(kedge_kernel));
  graph_begin_node(graph, NODE_KERNEL, desc.name ? desc.name : kernel.name, desc.after);
  if (!desc.kernel) GRAPH_REFUSE(graph, ": its `kernel` is NULL: give KEDGE_KERNEL(name) or KEDGE_GLOBAL(function)");
  set_device(graph, desc.place);
  set_cost(graph, desc.cost_us);
  node_decl_t *node = graph_node(graph);
  node->kernel = graph_add_kernel(graph, kernel);
  node->grid = with_defaults(desc.grid);
  node->block = with_defaults(desc.block);
  node->shared_bytes = (uint32_t)MIN(desc.shared_bytes, UINT32_MAX);
  node->cooperative = desc.cooperative;
  node->allows_races = desc.allow_races;
  graph_size_launch(graph, desc.run_grid, desc.run_shared_bytes);
  set_cluster(graph, desc.cluster);
  graph_add_arguments(graph, desc.args);
  check_kernel_views(graph);
}

static kedge_node count_repeated_kernel(kedge_graph *graph) {
  const kedge_node node = node_handle(graph->declared, 0);
  graph->declared->first_number++;
  graph_forget_nodes(graph); /* There is none, but there may be sizes and windows to compact. */
  return graph->trap.error.status ? (kedge_node){0} : node;
}

kedge_node kedge_add_kernel(kedge_graph *graph, const kedge_kernel_desc *desc) {
  kernel_summary_t summary;
  if (!graph || !graph->live || graph->trap.error.status || graph->live_ops->is_reentered(graph) || graph->depth ||
      !graph_summarize_kernel(graph, desc, &summary))
    return add_node(graph, add_kernel, desc);
  graph->summary = &summary;
  const kedge_node node =
      graph->live_ops->repeat_kernel(graph) ? count_repeated_kernel(graph) : add_node(graph, add_kernel, desc);
  graph->summary = NULL;
  return node;
}

/* Copies and fills ------------------------------------------------------------------------------------------------- */

static use_decl_t add_data_use(kedge_graph *graph, kedge_view view, const char *what, uint8_t mode) {
  use_decl_t use = graph_check_view(graph, view, what, 0);
  if (graph->declared->buffers.items[use.buffer].kind == BUFFER_TOKEN)
    GRAPH_REFUSE(graph, ": %s is %s, which has no bytes", what, buffer_label(graph->declared, use.buffer).text);
  use.mode = mode;
  graph_add_use(graph, use);
  return use;
}

static void add_copy(kedge_graph *graph, const void *given) {
  const declaration_t *declared = graph->declared;
  kedge_copy_desc desc;
  graph_read_desc(graph, &desc, given, DESC_TYPE(kedge_copy_desc));
  graph_begin_node(graph, NODE_COPY, desc.name, desc.after);
  use_decl_t from = add_data_use(graph, desc.from, "`from`", MODE_READ);
  use_decl_t to = add_data_use(graph, desc.to, "`to`", MODE_WRITE);
  size_t from_size = declared->buffers.items[from.buffer].element_size;
  size_t to_size = declared->buffers.items[to.buffer].element_size;
  /* Each submit compares the shapes of windows, and sees that they do not overlap. */
  bool is_fixed = !from.window && !to.window;
  if ((is_fixed && (desc.from.count != desc.to.count || desc.from.rows != desc.to.rows)) || from_size != to_size)
    GRAPH_REFUSE(graph,
                 ": the shapes differ: %s gives %zu rows of %zu elements of %zu bytes, and %s takes %zu of %zu of %zu",
                 buffer_label(declared, from.buffer).text, desc.from.rows, desc.from.count, from_size,
                 buffer_label(declared, to.buffer).text, desc.to.rows, desc.to.count, to_size);
  if (is_fixed && from.buffer == to.buffer && rect_overlaps(from.area, to.area))
    GRAPH_REFUSE(graph, " copies %s %s onto itself: where views overlap, go through scratch",
                 buffer_label(declared, to.buffer).text, rect_label(rect_common(from.area, to.area)).text);
}

kedge_node kedge_add_copy(kedge_graph *graph, const kedge_copy_desc *desc) { return add_node(graph, add_copy, desc); }

static void check_fill_value(kedge_graph *graph, uint32_t target) {
  const declaration_t *declared = graph->declared;
  const buffer_decl_t *buffer = &declared->buffers.items[target];
  argument_t *value = &declared->arguments.items[graph_node(graph)->arguments.first];
  if (value->kind == ARGUMENT_SIZE) value->size = (uint32_t)MIN(value->size, buffer->element_size);
  else if (!argument_is_value(value))
    GRAPH_REFUSE(graph, ": its `value` must be a KEDGE_VALUE or a KEDGE_PARAM, or a kedge_size_value");
  if (value->size != buffer->element_size)
    GRAPH_REFUSE(graph, ": its value is %u bytes, but an element of %s is %zu", value->size,
                 buffer_label(declared, target).text, buffer->element_size);
  if (value->size > MAX_FILL_BYTES)
    GRAPH_REFUSE_AS(graph, KEDGE_ERROR_LIMIT, ": a value has at most %d bytes: use a kernel", MAX_FILL_BYTES);
  /* C11 has no float of 16 bits, so an integer may stand for the bits of one. */
  if (!buffer->type || element_type(buffer->type)->half) return;
  bool wants_float = element_type(buffer->type)->is_float;
  if (value->value_kind == (wants_float ? KEDGE_KIND_INTEGER : KEDGE_KIND_FLOAT))
    GRAPH_REFUSE(graph, ": its value is %s, but %s holds %s: cast it", wants_float ? "an integer" : "a float",
                 buffer_label(declared, target).text, wants_float ? "floats" : "integers");
}

static void add_fill(kedge_graph *graph, const void *given) {
  kedge_fill_desc desc;
  graph_read_desc(graph, &desc, given, DESC_TYPE(kedge_fill_desc));
  graph_begin_node(graph, NODE_FILL, desc.name, desc.after);
  use_decl_t to = add_data_use(graph, desc.to, "`to`", MODE_WRITE);
  bool fills_with_zeros = memcmp(&desc.value, &(kedge_arg){0}, sizeof(kedge_arg)) == 0;
  if (fills_with_zeros) return;
  graph_add_arguments(graph, (kedge_args){&desc.value, 1});
  check_fill_value(graph, to.buffer);
}

kedge_node kedge_add_fill(kedge_graph *graph, const kedge_fill_desc *desc) { return add_node(graph, add_fill, desc); }

/* Callbacks and enqueue nodes -------------------------------------------------------------------------------------- */

static void set_tickets(kedge_graph *graph, uint64_t *tickets) {
  if (!tickets) return;
  if (graph->depth)
    GRAPH_REFUSE(graph, " draws `tickets`, as MPI's and NCCL's nodes do, so it cannot be in a loop or a branch: submit "
                        "a run for each iteration");
  graph_node(graph)->ticket = ARRAY_PUSH(&graph->declared->arena, graph->declared->tickets, tickets) + 1;
}

static void add_callback(kedge_graph *graph, const void *given) {
  kedge_callback_desc desc;
  graph_read_desc(graph, &desc, given, DESC_TYPE(kedge_callback_desc));
  graph_begin_node(graph, NODE_CALLBACK, desc.name, desc.after);
  set_cost(graph, desc.cost_us);
  node_decl_t *node = graph_node(graph);
  node->call = desc.call;
  node->on_skip = desc.on_skip;
  node->on_cancel = desc.on_cancel;
  node->on_loop = desc.on_loop;
  node->rendezvous = desc.rendezvous;
  node->user = desc.user;
  set_tickets(graph, desc.tickets);
  graph_add_arguments(graph, desc.args);
}

kedge_node kedge_add_callback(kedge_graph *graph, const kedge_callback_desc *desc) {
  return add_node(graph, add_callback, desc);
}

static uint32_t intern_state(kedge_graph *graph, const kedge_stream_state *state) {
  declaration_t *declared = graph->declared;
  if (!state) return NONE;
  if (!state->open) GRAPH_REFUSE(graph, ": its `state` has no `open`");
  for (uint32_t i = 0; i < declared->states.count; i++)
    if (memcmp(&declared->states.items[i], state, sizeof *state) == 0) return i;
  return ARRAY_PUSH(&declared->arena, declared->states, *state);
}

static void add_enqueue(kedge_graph *graph, const void *given) {
  kedge_enqueue_desc desc;
  graph_read_desc(graph, &desc, given, DESC_TYPE(kedge_enqueue_desc));
  graph_begin_node(graph, NODE_ENQUEUE, desc.name, desc.after);
  if (!desc.call && !desc.cpu_call) GRAPH_REFUSE(graph, " has neither a `call` nor a `cpu_call`");
  set_device(graph, desc.place);
  set_cost(graph, desc.cost_us);
  node_decl_t *node = graph_node(graph);
  node->call = desc.call;
  node->cpu_call = desc.cpu_call;
  node->user = desc.user;
  node->replayable = desc.replayable;
  node->state = intern_state(graph, desc.state);
  node->shares_state = desc.shares_state && desc.state;
  node->rendezvous = desc.rendezvous;
  node->on_skip = desc.on_skip;
  if (desc.tickets && desc.replayable)
    GRAPH_REFUSE(graph, " draws `tickets`, but a replay makes no call that could see them: clear its `replayable`");
  set_tickets(graph, desc.tickets);
  graph_add_arguments(graph, desc.args);
}

kedge_node kedge_add_enqueue(kedge_graph *graph, const kedge_enqueue_desc *desc) {
  return add_node(graph, add_enqueue, desc);
}

/* Edges ------------------------------------------------------------------------------------------------------------ */

static void add_edge(kedge_graph *graph, const void *given) {
  const kedge_node *ends = given;
  if (!is_no_node(ends[0]) && !is_no_node(ends[1]) && (was_taken(graph, ends[0]) || was_taken(graph, ends[1])))
    trap_fail(
        &graph->trap, KEDGE_ERROR_INVALID,
        "an edge names a node of a live graph that may have started: give the later node an `after` when it is added");
  for (int i = 0; i < 2; i++)
    if (!is_no_node(ends[i]) && !was_taken(graph, ends[i]) && !has_node(graph, ends[i], graph->declared->nodes.count))
      trap_fail(&graph->trap, KEDGE_ERROR_INVALID, "an edge's `%s` is a node from another graph",
                i ? "after" : "before");
  if (!is_no_node(ends[0]) && !is_no_node(ends[1]))
    push_edge(graph, index_of(graph, ends[0]), index_of(graph, ends[1]));
}

void kedge_add_edge(kedge_graph *graph, kedge_node before, kedge_node after) {
  graph_extend(graph, add_edge, (kedge_node[]){before, after});
}
