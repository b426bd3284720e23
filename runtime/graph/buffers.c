/* Buffers, tokens, stores, workspaces, and views of them. */
#include "graph/graph.h"

/* Set in the `buffer` of a view that reaches outside the view it was taken from. Its first use is refused. */
enum { VIEW_OUT_OF_BOUNDS = 1 << 30 };

static void push_buffer(kedge_graph *graph, buffer_decl_t buffer, const char *name) {
  if (graph->declared->buffers.count == MAX_BUFFERS)
    trap_fail(&graph->trap, KEDGE_ERROR_LIMIT, "a graph has at most %d buffers: use views of fewer", MAX_BUFFERS);
  buffer.name = graph_add_name(graph, name);
  ARRAY_PUSH(&graph->declared->arena, graph->declared->buffers, buffer);
}

static kedge_view whole_view(const kedge_graph *graph, uint32_t index) {
  const buffer_decl_t *buffer = &graph->declared->buffers.items[index];
  return (kedge_view){.graph = graph->declared->id, .buffer = index, .count = buffer->count, .rows = buffer->rows};
}

static kedge_view add_view(kedge_graph *graph, void (*add)(kedge_graph *, const void *), const void *given) {
  if (!graph || !graph_extend(graph, add, given)) return (kedge_view){0};
  return whole_view(graph, graph->declared->buffers.count - 1);
}

static kedge_status check_buffer(buffer_decl_t *buffer, const kedge_buffer_desc *desc, const char *subject,
                                 kedge_error *error) {
  const kedge_status invalid = KEDGE_ERROR_INVALID;
  int kinds = (desc->home != NULL) + desc->scratch + desc->external;
  if (kinds == 0 && desc->count)
    return error_set(error, invalid, "%s has a NULL home: give one, or set `scratch` or `external`", subject);
  if (kinds > 1) return error_set(error, invalid, "%s: give exactly one of `home`, `scratch` and `external`", subject);
  if (desc->constant && (desc->scratch || desc->external))
    return error_set(error, invalid, "%s is %s, so it cannot be `constant`: only a `home` can", subject,
                     desc->scratch ? "scratch" : "external");
  if (desc->scratch && desc->pitch)
    return error_set(error, invalid, "%s is scratch, whose pitch kedge chooses: pass kedge_pitch to the node", subject);
  if (place_check(desc->place, MAX_DEVICES, subject, error) || shape_check(buffer, desc->type, subject, error))
    return invalid;
  if (desc->type && (uintptr_t)desc->home % buffer->element_size)
    return error_set(error, invalid, "%s: its home is not aligned to its elements of %zu bytes", subject,
                     buffer->element_size);
  return KEDGE_OK;
}

static buffer_kind_t kind_of(const kedge_buffer_desc *desc) {
  if (desc->scratch) return BUFFER_SCRATCH;
  return desc->external ? BUFFER_EXTERNAL : BUFFER_HOME;
}

static void add_buffer(kedge_graph *graph, const void *given) {
  kedge_buffer_desc desc;
  graph_read_desc(graph, &desc, given, DESC_TYPE(kedge_buffer_desc));
  const buffer_decl_t asked = {
      .kind = kind_of(&desc),
      .constant = desc.constant,
      .place = desc.place,
      .element_size = desc.element_size,
      .count = desc.count,
      .rows = desc.rows,
      .pitch = desc.pitch,
      .home = (char *)desc.home,
  };
  buffer_decl_t buffer = asked;
  /* Making a label costs more than the check, so a refusal repeats the check with one. */
  if (check_buffer(&buffer, &desc, "", NULL)) {
    buffer = asked;
    check_buffer(&buffer, &desc, label_of("buffer", desc.name, graph->declared->buffers.count).text,
                 &graph->trap.error);
    trap_spring(&graph->trap);
  }
  push_buffer(graph, buffer, desc.name);
}

kedge_view kedge_add_buffer(kedge_graph *graph, const kedge_buffer_desc *desc) {
  return add_view(graph, add_buffer, desc);
}

static void add_token(kedge_graph *graph, const void *name) {
  push_buffer(graph, (buffer_decl_t){.kind = BUFFER_TOKEN, .count = 1, .rows = 1}, name);
}

kedge_view kedge_add_token(kedge_graph *graph, const char *name) { return add_view(graph, add_token, name); }

static void add_store(kedge_graph *graph, const void *given) {
  kedge_store *store = (kedge_store *)given;
  if (!store) trap_fail(&graph->trap, KEDGE_ERROR_INVALID, "the store is NULL");
  buffer_decl_t buffer = {
      .kind = BUFFER_STORE,
      .type = (uint8_t)store->type,
      .element_size = store->element_size,
      .count = store->count,
      .rows = store->rows,
      .pitch = store->count * store->element_size,
      .store = store,
  };
  push_buffer(graph, buffer, store->name);
  store_retain(store);
  hash_table_add(&graph->store_table, &graph->arena, hash_mix(0, (uintptr_t)store), graph->declared->buffers.count - 1);
}

kedge_view kedge_add_store(kedge_graph *graph, kedge_store *store) {
  if (!graph) return (kedge_view){0};
  uint64_t hash = hash_mix(0, (uintptr_t)store);
  FOR_CANDIDATES (i, &graph->store_table, hash)
    if (graph->declared->buffers.items[i].store == store) return whole_view(graph, i);
  return add_view(graph, add_store, store);
}

kedge_view graph_add_workspace(kedge_graph *graph, size_t bytes) {
  declaration_t *declared = graph->declared;
  const buffer_decl_t workspace = {.kind = BUFFER_SCRATCH,
                                   .is_workspace = true,
                                   .element_size = 1,
                                   .count = bytes,
                                   .rows = 1,
                                   .pitch = bytes,
                                   .node = declared->nodes.count - 1};
  push_buffer(graph, workspace, NULL);
  uint32_t index = declared->buffers.count - 1;
  declared->buffers.items[index].name = graph_node(graph)->name;
  return whole_view(graph, index);
}

static bool within(size_t first, size_t count, size_t limit) { return first <= limit && count <= limit - first; }

kedge_view kedge_slice(kedge_view view, size_t first, size_t count) {
  if (!within(first, count, view.count)) view.buffer |= VIEW_OUT_OF_BOUNDS;
  view.first += first;
  view.count = count;
  return view;
}

kedge_view kedge_rows(kedge_view view, size_t first, size_t count) {
  if (!within(first, count, view.rows)) view.buffer |= VIEW_OUT_OF_BOUNDS;
  view.first_row += first;
  view.rows = count;
  return view;
}

kedge_status kedge_buffer_describe(const kedge_graph *graph, kedge_view view, kedge_buffer_info *info,
                                   kedge_error *error) {
  kedge_status status = kedge_graph_status(graph, error);
  if (status) return status;
  uint32_t index = view.buffer & ~(uint32_t)VIEW_OUT_OF_BOUNDS;
  if (view.graph != graph->declared->id || index >= graph->declared->buffers.count)
    return error_set(error, KEDGE_ERROR_INVALID, "the view is not of this graph: take one from kedge_add_buffer");
  const buffer_decl_t *buffer = &graph->declared->buffers.items[index];
  kedge_buffer_info facts = {.type = buffer->type, .element_size = buffer->element_size};
  (void)snprintf(facts.label, sizeof facts.label, "%s", buffer_label(graph->declared, index).text);
  return desc_write(info, &facts, DESC_TYPE(kedge_buffer_info), error);
}

use_decl_t graph_check_view(kedge_graph *graph, kedge_view view, const char *what, size_t number) {
  const declaration_t *declared = graph->declared;
  /* "%.0zu" prints nothing for 0. */
  const char *space = number ? " " : "";
  uint32_t index = view.buffer & ~(uint32_t)VIEW_OUT_OF_BOUNDS;
  if (!view.graph) GRAPH_REFUSE(graph, ": %s%s%.0zu is no view: take one from kedge_add_buffer", what, space, number);
  if (view.graph != declared->id || index >= declared->buffers.count)
    GRAPH_REFUSE(graph, ": %s%s%.0zu is a view from another graph: add its buffer to this one", what, space, number);

  const buffer_decl_t *buffer = &declared->buffers.items[index];
  if (buffer->is_workspace && buffer->node != declared->nodes.count - 1)
    GRAPH_REFUSE(graph, ": %s%s%.0zu names the %s, which only that node can use: take a view from kedge_add_buffer",
                 what, space, number, buffer_label(declared, index).text);
  rect_t area = {view.first, view.first + view.count, view.first_row, view.first_row + view.rows};
  if (!within(view.first, view.count, buffer->count) || !within(view.first_row, view.rows, buffer->rows))
    GRAPH_REFUSE(graph, ": %s%s%.0zu is the view %s, outside %s, which is %s", what, space, number,
                 rect_label(area).text, buffer_label(declared, index).text, rect_label(buffer_area(buffer)).text);
  if (view.buffer != index)
    GRAPH_REFUSE(graph, ": %s%s%.0zu is %s %s, outside the view that it was taken from", what, space, number,
                 buffer_label(declared, index).text, rect_label(area).text);
  return (use_decl_t){.area = area, .buffer = index};
}

void graph_add_use(kedge_graph *graph, use_decl_t use) {
  declaration_t *declared = graph->declared;
  if ((use.mode & MODE_WRITE) && declared->buffers.items[use.buffer].constant)
    GRAPH_REFUSE(graph, " writes %s, which is constant: only read it, or clear `constant`",
                 buffer_label(declared, use.buffer).text);
  ARRAY_PUSH(&declared->arena, declared->uses, use);
  graph_node(graph)->uses.count++;
}
