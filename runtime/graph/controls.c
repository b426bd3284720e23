/* Loops and branches. A control node comes just before the nodes of its bodies. */
#include "graph/graph.h"

#include "base/element.h"

static bool is_zero(const void *bytes, size_t size) {
  static const kedge_condition NOTHING;
  return memcmp(bytes, &NOTHING, size) == 0;
}

/* Conditions ------------------------------------------------------------------------------------------------------- */

static void check_number_for_size(kedge_graph *graph, const argument_t *than) {
  if (than->value_kind > KEDGE_KIND_INTEGER || than->size > sizeof(size_t))
    GRAPH_REFUSE(graph, ": its condition compares a size, so its `than` must be an integer: cast it");
}

/* C11 has no float of 16 bits, so a float may stand for one, and so may an integer with its bits. */
static void check_number_for_element(kedge_graph *graph, const argument_t *than, uint32_t buffer) {
  const element_type_t *type = element_type(graph->declared->buffers.items[buffer].type);
  kedge_kind wanted = type->is_float ? KEDGE_KIND_FLOAT : KEDGE_KIND_INTEGER;
  bool has_kind = !than->value_kind || than->value_kind == wanted;
  bool fits_half = type->half && (than->size == type->size || (has_kind && than->size == sizeof(float)));
  if (fits_half || (has_kind && than->size == type->size)) return;
  const char *given = than->value_kind == KEDGE_KIND_FLOAT ? "a float" : "an integer";
  GRAPH_REFUSE(graph, ": its condition's `than` is %s of %u bytes, but %s holds %s: cast it",
               than->value_kind && than->value_kind != KEDGE_KIND_POINTER ? given : "a value", than->size,
               buffer_label(graph->declared, buffer).text, type->name);
}

static condition_t add_condition(kedge_graph *graph, const kedge_condition *given) {
  bool has_view = !is_zero(&given->view, sizeof given->view), has_number = !is_zero(&given->than, sizeof given->than);
  condition_t condition = {.size = graph_check_size(graph, given->size, NULL, "its condition's `size`")};
  condition.is_given = has_view || condition.size != NONE || given->is || has_number;
  if (!condition.is_given) return condition;
  if (has_view == (condition.size != NONE))
    GRAPH_REFUSE(graph, ": its condition must have either a `view` or a `size`, and has %s",
                 has_view ? "both" : "neither");
  if ((unsigned)given->is > KEDGE_GREATER)
    GRAPH_REFUSE(graph, ": its condition's `is` is %d, which is no kedge_comparison", (int)given->is);
  condition.comparison = (uint8_t)given->is;
  if (has_number) condition.than = graph_add_number(graph, given->than);
  if (!has_view) {
    check_number_for_size(graph, &condition.than);
    condition.late = graph_copy_late_value(graph, &condition.size, NULL);
    return condition;
  }
  const label_t subject = node_label(graph->declared, graph->declared->nodes.count - 1);
  const use_decl_t element = graph_check_element(graph, given->view, subject.text, "its condition's `view`");
  if (has_number) check_number_for_element(graph, &condition.than, element.buffer);
  condition.late = graph_copy_late_value(graph, &condition.size, &element);
  return condition;
}

/* Bodies ----------------------------------------------------------------------------------------------------------- */

/* An open body has all the nodes from its first on. */
static uint32_t open_body(kedge_graph *graph, uint32_t control) {
  declaration_t *declared = graph->declared;
  const body_decl_t body = {control, graph->open_body, {declared->nodes.count, MAX_NODES}};
  graph->open_body = ARRAY_PUSH(&declared->arena, declared->bodies, body);
  graph->depth++;
  return graph->open_body;
}

static control_decl_t *open_control(const kedge_graph *graph) {
  return &graph->declared->controls.items[graph->declared->bodies.items[graph->open_body].control];
}

static void close_body(kedge_graph *graph) {
  body_decl_t *body = &graph->declared->bodies.items[graph->open_body];
  body->nodes.count = graph->declared->nodes.count - body->nodes.first;
  graph->open_body = body->parent;
  graph->depth--;
}

static control_decl_t begin_control(kedge_graph *graph, node_kind_t kind, const char *name, kedge_nodes after) {
  const declaration_t *declared = graph->declared;
  graph_begin_node(graph, kind, name, after);
  if (graph->depth == MAX_NESTING)
    GRAPH_REFUSE_AS(graph, KEDGE_ERROR_LIMIT, " would nest loops and branches past the limit of %d deep", MAX_NESTING);
  if (declared->controls.count == MAX_CONTROLS)
    GRAPH_REFUSE_AS(graph, KEDGE_ERROR_LIMIT, " is past the limit of %d loops and branches in a graph", MAX_CONTROLS);
  graph_node(graph)->control = declared->controls.count;
  graph_node(graph)->arguments.first = declared->arguments.count;
  return (control_decl_t){
      .node = declared->nodes.count - 1, .bodies = {declared->bodies.count, NONE}, .count = NONE, .iteration = NONE};
}

static void push_control(kedge_graph *graph, control_decl_t control) {
  open_body(graph, ARRAY_PUSH(&graph->declared->arena, graph->declared->controls, control));
}

kedge_status graph_check_closed(const kedge_graph *graph, kedge_error *error) {
  if (!graph->depth) return KEDGE_OK;
  uint32_t node = open_control(graph)->node;
  error_set(error, KEDGE_ERROR_INVALID, "%s is still open: close it with kedge_end",
            node_label(graph->declared, node).text);
  if (error) error->node = node_handle(graph->declared, node);
  return KEDGE_ERROR_INVALID;
}

/* The public calls ------------------------------------------------------------------------------------------------- */

static void begin_loop(kedge_graph *graph, const void *given) {
  const declaration_t *declared = graph->declared;
  kedge_loop_desc desc;
  graph_read_desc(graph, &desc, given, DESC_TYPE(kedge_loop_desc));
  control_decl_t loop = begin_control(graph, NODE_LOOP, desc.name, desc.after);
  loop.count = graph_check_size(graph, desc.run_count, NULL, "its `run_count`");
  if (loop.count == NONE && !desc.count) GRAPH_REFUSE(graph, " has no bound: give it a `count` or a `run_count`");
  if (loop.count != NONE && desc.count) GRAPH_REFUSE(graph, " has both a `count` and a `run_count`: give one");
  if (desc.count) loop.count = graph_push_size(graph, (size_decl_t){.kind = SIZE_CONSTANT, .most = desc.count});
  loop.late_count = graph_copy_late_value(graph, &loop.count, NULL);
  loop.condition = add_condition(graph, &desc.condition);
  if (desc.must_converge && !loop.condition.is_given)
    GRAPH_REFUSE(graph, " has `must_converge`, but no `condition` that could stop holding: give it one");
  loop.at_least_once = desc.at_least_once;
  loop.must_converge = desc.must_converge;
  loop.iteration = graph_push_size(graph, (size_decl_t){.name = graph_node(graph)->name,
                                                        .kind = SIZE_ITERATION,
                                                        .is_late = true,
                                                        .most = MAX(declared->sizes.items[loop.count].most, 1) - 1,
                                                        .loop = declared->controls.count});
  graph->new_size = graph_name_size(graph, loop.iteration);
  push_control(graph, loop);
}

kedge_size kedge_begin_loop(kedge_graph *graph, const kedge_loop_desc *desc) {
  return graph_extend(graph, begin_loop, desc) ? graph->new_size : (kedge_size){0};
}

static void begin_if(kedge_graph *graph, const void *given) {
  kedge_if_desc desc;
  graph_read_desc(graph, &desc, given, DESC_TYPE(kedge_if_desc));
  control_decl_t branch = begin_control(graph, NODE_BRANCH, desc.name, desc.after);
  branch.condition = add_condition(graph, &desc.condition);
  if (!branch.condition.is_given) GRAPH_REFUSE(graph, " has no `condition`: give it a `view` or a `size` to test");
  push_control(graph, branch);
}

void kedge_begin_if(kedge_graph *graph, const kedge_if_desc *desc) { graph_extend(graph, begin_if, desc); }

static void begin_else(kedge_graph *graph, const void *unused) {
  (void)unused;
  const declaration_t *declared = graph->declared;
  if (!graph->depth) trap_fail(&graph->trap, KEDGE_ERROR_INVALID, "kedge_begin_else has no open branch to belong to");
  control_decl_t *branch = open_control(graph);
  if (declared->nodes.items[branch->node].kind == NODE_LOOP)
    node_refuse(&graph->trap, declared, branch->node, KEDGE_ERROR_INVALID,
                " is open at a kedge_begin_else, which only a branch can have: close it with kedge_end");
  if (branch->bodies[1] != NONE)
    node_refuse(&graph->trap, declared, branch->node, KEDGE_ERROR_INVALID,
                " has a second kedge_begin_else: begin another branch in the first");
  close_body(graph);
  branch->bodies[1] = open_body(graph, declared->nodes.items[branch->node].control);
}

void kedge_begin_else(kedge_graph *graph) { graph_extend(graph, begin_else, NULL); }

static void end_control(kedge_graph *graph, const void *unused) {
  (void)unused;
  if (!graph->depth) trap_fail(&graph->trap, KEDGE_ERROR_INVALID, "kedge_end has no open loop or branch to close");
  close_body(graph);
}

kedge_node kedge_end(kedge_graph *graph) {
  uint32_t node = graph && graph->depth ? open_control(graph)->node : NONE;
  return graph_extend(graph, end_control, NULL) ? graph_complete_node(graph, node) : (kedge_node){0};
}
