/* Buffers, tokens, stores, workspaces, and views and windows of them. */
#include "graph/graph.h"

/* Set in the `buffer` of a view that reaches outside the view it was taken from. Its first use is refused. */
enum { VIEW_OUT_OF_BOUNDS = 1 << 30 };
/* Set in the `buffer` of a window, whose other bits are then an index into `windows`. Its extents are its bounds'. */
enum { VIEW_IS_WINDOW = 1 << 29 };

static kedge_view view_of(handle_t handle, rect_t area) {
  return (kedge_view){
      .graph = handle.graph, .buffer = handle.number, .count = rect_width(area), .rows = rect_height(area)};
}

/* Returns the view of all of it. */
static kedge_view push_buffer(kedge_graph *graph, buffer_decl_t buffer, const char *name) {
  if (graph->declared->buffers.count == MAX_BUFFERS)
    trap_fail(&graph->trap, KEDGE_ERROR_LIMIT, "a graph has at most %d buffers: use views of fewer", MAX_BUFFERS);
  if (name) buffer.name = graph_add_name(graph, name);
  handle_t handle = handle_new(graph, HANDLE_BUFFER, graph->declared->buffers.count);
  ARRAY_PUSH(&graph->declared->arena, graph->declared->buffers, buffer);
  graph->new_view = view_of(handle, buffer_area(&buffer));
  return graph->new_view;
}

static kedge_view add_view(kedge_graph *graph, void (*add)(kedge_graph *, const void *), const void *given) {
  if (!graph || !graph_extend(graph, add, given)) return (kedge_view){0};
  if (graph->live) graph->live_ops->take_buffer(graph);
  return graph->trap.error.status ? (kedge_view){0} : graph->new_view;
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

/* Gives the buffer the sizes of its shape, if it has any. Its capacity has not been checked yet. */
static void add_run_shape(kedge_graph *graph, const kedge_buffer_desc *desc, buffer_decl_t *buffer) {
  declaration_t *declared = graph->declared;
  const kedge_size none[3] = {0}, given[] = {desc->run_count, desc->run_rows, desc->run_pitch};
  if (memcmp(given, none, sizeof none) == 0) return;
  const label_t subject = label_of("buffer", desc->name, declared->buffers.count);
  const run_shape_t shape = {graph_check_size(graph, desc->run_count, subject.text, "`run_count`"),
                             graph_check_size(graph, desc->run_rows, subject.text, "`run_rows`"),
                             graph_check_size(graph, desc->run_pitch, subject.text, "`run_pitch`"),
                             .is_packed = !desc->pitch && !desc->run_pitch.graph};
  const uint32_t sizes[] = {shape.count, shape.rows, shape.pitch};
  for (size_t i = 0; i < COUNT_OF(sizes); i++)
    if (sizes[i] != NONE && declared->sizes.items[sizes[i]].is_late)
      trap_fail(&graph->trap, KEDGE_ERROR_INVALID,
                "%s: its shape follows %s, but may follow only params: give nodes a window instead", subject.text,
                size_label(declared, sizes[i]).text);
  if (desc->constant)
    trap_fail(&graph->trap, KEDGE_ERROR_INVALID, "%s is constant, so its shape cannot change: read a window of it",
              subject.text);
  if (shape.pitch != NONE && (desc->pitch || !desc->external))
    trap_fail(&graph->trap, KEDGE_ERROR_INVALID, "%s: `run_pitch` is for an external buffer that has no `pitch`",
              subject.text);
  if (shape.pitch != NONE) buffer->pitch = declared->sizes.items[shape.pitch].most;
  buffer->run_shape = ARRAY_PUSH(&declared->arena, declared->run_shapes, shape) + 1;
  ARRAY_PUSH(&declared->arena, declared->shaped_buffers, declared->buffers.count);
}

static void add_buffer(kedge_graph *graph, const void *given) {
  kedge_buffer_desc desc;
  graph_read_desc(graph, &desc, given, DESC_TYPE(kedge_buffer_desc));
  buffer_decl_t asked = {
      .kind = kind_of(&desc),
      .constant = desc.constant,
      .place = desc.place,
      .element_size = desc.element_size,
      .count = desc.count,
      .rows = desc.rows,
      .pitch = desc.pitch,
      .home = (char *)desc.home,
  };
  add_run_shape(graph, &desc, &asked);
  if (graph->live && (desc.external || asked.run_shape))
    trap_fail(&graph->trap, KEDGE_ERROR_INVALID,
              "%s %s, but a live graph has no runs: add a buffer with the home and the shape at hand",
              label_of("buffer", desc.name, graph->declared->buffers.count).text,
              desc.external ? "is external" : "has a run shape");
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
  if (graph->live) return; /* Its buffers move. */
  hash_table_add(&graph->store_table, &graph->arena, hash_mix(0, (uintptr_t)store), graph->declared->buffers.count - 1);
}

static uint32_t find_store(const kedge_graph *graph, const kedge_store *store) {
  const declaration_t *declared = graph->declared;
  for (uint32_t i = 0; graph->live && i < declared->buffers.count; i++)
    if (declared->buffers.items[i].kind == BUFFER_STORE && declared->buffers.items[i].store == store) return i;
  FOR_CANDIDATES (i, &graph->store_table, hash_mix(0, (uintptr_t)store))
    if (declared->buffers.items[i].store == store) return i;
  return NONE;
}

kedge_view kedge_add_store(kedge_graph *graph, kedge_store *store) {
  uint32_t index = graph && !(graph->live && graph->trap.error.status) ? find_store(graph, store) : NONE;
  if (index == NONE) return add_view(graph, add_store, store);
  return view_of(handle_of_buffer(graph, index), buffer_area(&graph->declared->buffers.items[index]));
}

kedge_view graph_add_workspace(kedge_graph *graph, size_t bytes) {
  return push_buffer(graph, declared_workspace(graph->declared, graph->declared->nodes.count - 1, bytes), NULL);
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

/* Windows ---------------------------------------------------------------------------------------------------------- */

static rect_t area_of(kedge_view view) {
  return (rect_t){view.first, view.first + view.count, view.first_row, view.first_row + view.rows};
}

static bool lies_in(kedge_view view, const buffer_decl_t *buffer) {
  return within(view.first, view.count, buffer->count) && within(view.first_row, view.rows, buffer->rows);
}

static handle_t handle_in(kedge_view view) {
  return (handle_t){view.graph, view.buffer & ~(uint32_t)(VIEW_OUT_OF_BOUNDS | VIEW_IS_WINDOW)};
}

/* These two return the index of the buffer or the window that a view was made from, or NONE. */
static uint32_t buffer_of(const kedge_graph *graph, kedge_view view) {
  return view.buffer & VIEW_IS_WINDOW ? NONE : handle_find(graph, HANDLE_BUFFER, handle_in(view));
}

static uint32_t window_of(const kedge_graph *graph, kedge_view view) {
  return view.buffer & VIEW_IS_WINDOW ? handle_find(graph, HANDLE_WINDOW, handle_in(view)) : NONE;
}

static bool is_whole_window(kedge_view view, const window_decl_t *window) {
  const rect_t whole = {0, rect_width(window->bounds), 0, rect_height(window->bounds)};
  return !(view.buffer & VIEW_OUT_OF_BOUNDS) && rect_equal(area_of(view), whole);
}

/* Says what a view is that neither of those finds. */
static const char *describe_unknown(const kedge_graph *graph, kedge_view view) {
  if (!view.graph) return "no view: take one from kedge_add_buffer";
  if (!handle_is_stale(graph, view.buffer & VIEW_IS_WINDOW ? HANDLE_WINDOW : HANDLE_BUFFER, handle_in(view)))
    return "a view from another graph: add its buffer to this one";
  if (view.buffer & VIEW_IS_WINDOW)
    return "a window that has expired, or that follows what is dropped or closed: make it again";
  return "a view of a buffer that was dropped: add the buffer again";
}

uint32_t graph_push_window(kedge_graph *graph, window_decl_t window) {
  if (graph->declared->windows.count == MAX_SIZES)
    trap_fail(&graph->trap, KEDGE_ERROR_LIMIT, "a graph has at most %d windows", MAX_SIZES);
  return ARRAY_PUSH(&graph->declared->arena, graph->declared->windows, window);
}

static void add_window(kedge_graph *graph, const void *given) {
  static const char SUBJECT[] = "a window";
  declaration_t *declared = graph->declared;
  kedge_window_desc desc;
  graph_read_desc(graph, &desc, given, DESC_TYPE(kedge_window_desc));
  uint32_t index = buffer_of(graph, desc.bounds);
  if (index == NONE || declared->buffers.items[index].is_workspace)
    trap_fail(&graph->trap, KEDGE_ERROR_INVALID, "%s: its `bounds` must be a view of this graph, and no window",
              SUBJECT);
  if ((desc.bounds.buffer & VIEW_OUT_OF_BOUNDS) || !lies_in(desc.bounds, &declared->buffers.items[index]))
    trap_fail(&graph->trap, KEDGE_ERROR_INVALID,
              "%s: its `bounds` are %s %s, outside the view that they were taken from", SUBJECT,
              buffer_label(declared, index).text, rect_label(area_of(desc.bounds)).text);
  if (declared->buffers.items[index].kind == BUFFER_TOKEN)
    trap_fail(&graph->trap, KEDGE_ERROR_INVALID, "%s: its `bounds` are %s, which has no bytes", SUBJECT,
              buffer_label(declared, index).text);
  const window_decl_t window = {area_of(desc.bounds),
                                index,
                                {graph_check_size(graph, desc.first, SUBJECT, "`first`"),
                                 graph_check_size(graph, desc.count, SUBJECT, "`count`")},
                                {graph_check_size(graph, desc.first_row, SUBJECT, "`first_row`"),
                                 graph_check_size(graph, desc.rows, SUBJECT, "`rows`")}};
  graph->new_view = view_of(handle_new(graph, HANDLE_WINDOW, graph_push_window(graph, window)), window.bounds);
  graph->new_view.buffer |= VIEW_IS_WINDOW;
}

kedge_view kedge_add_window(kedge_graph *graph, const kedge_window_desc *desc) {
  return graph_extend(graph, add_window, desc) ? graph->new_view : (kedge_view){0};
}

/* Using views ------------------------------------------------------------------------------------------------------ */

kedge_status kedge_buffer_describe(const kedge_graph *graph, kedge_view view, kedge_buffer_info *info,
                                   kedge_error *error) {
  kedge_status status = kedge_graph_status(graph, error);
  if (status) return status;
  uint32_t window = window_of(graph, view);
  uint32_t index = window == NONE ? buffer_of(graph, view) : graph->declared->windows.items[window].buffer;
  if (index == NONE && handle_is_stale(graph, HANDLE_BUFFER, handle_in(view)))
    return error_set(error, KEDGE_ERROR_INVALID, "the view is %s", describe_unknown(graph, view));
  if (index == NONE)
    return error_set(error, KEDGE_ERROR_INVALID, "the view is not of this graph: take one from kedge_add_buffer");
  const buffer_decl_t *buffer = &graph->declared->buffers.items[index];
  kedge_buffer_info facts = {
      .type = buffer->type, .element_size = buffer->element_size, .varies = window != NONE || buffer->run_shape};
  (void)snprintf(facts.label, sizeof facts.label, "%s", buffer_label(graph->declared, index).text);
  return desc_write(info, &facts, DESC_TYPE(kedge_buffer_info), error);
}

use_decl_t graph_check_view(kedge_graph *graph, kedge_view view, const char *what, size_t number) {
  const declaration_t *declared = graph->declared;
  /* "%.0zu" prints nothing for 0. */
  const char *space = number ? " " : "";
  uint32_t index = buffer_of(graph, view), number_of_window = window_of(graph, view);
  if (number_of_window != NONE) {
    const window_decl_t *window = &declared->windows.items[number_of_window];
    if (!is_whole_window(view, window))
      GRAPH_REFUSE(graph, ": %s%s%.0zu is a part of a window in %s: make a window of the part", what, space, number,
                   buffer_label(declared, window->buffer).text);
    return (use_decl_t){.area = window->bounds, .buffer = window->buffer, .window = number_of_window + 1};
  }
  if (index == NONE) GRAPH_REFUSE(graph, ": %s%s%.0zu is %s", what, space, number, describe_unknown(graph, view));

  const buffer_decl_t *buffer = &declared->buffers.items[index];
  if (buffer->is_workspace && buffer->node != declared->nodes.count - 1)
    GRAPH_REFUSE(graph, ": %s%s%.0zu names the %s, which only that node can use: take a view from kedge_add_buffer",
                 what, space, number, buffer_label(declared, index).text);
  rect_t area = area_of(view);
  if (!lies_in(view, buffer))
    GRAPH_REFUSE(graph, ": %s%s%.0zu is the view %s, outside %s, which is %s", what, space, number,
                 rect_label(area).text, buffer_label(declared, index).text, rect_label(buffer_area(buffer)).text);
  if (view.buffer & VIEW_OUT_OF_BOUNDS)
    GRAPH_REFUSE(graph, ": %s%s%.0zu is %s %s, outside the view that it was taken from", what, space, number,
                 buffer_label(declared, index).text, rect_label(area).text);
  return (use_decl_t){.area = area, .buffer = index};
}

uint32_t graph_buffer_of_plain_view(const kedge_graph *graph, const kedge_view *view) {
  if (view->buffer & (VIEW_OUT_OF_BOUNDS | VIEW_IS_WINDOW)) return NONE;
  uint32_t index = handle_find(graph, HANDLE_BUFFER, (handle_t){view->graph, view->buffer});
  if (index == NONE) return NONE;
  const buffer_decl_t *buffer = &graph->declared->buffers.items[index];
  return !buffer->is_workspace && lies_in(*view, buffer) ? index : NONE;
}

kedge_status graph_find_view(kedge_graph *graph, kedge_view view, const char *subject, use_decl_t *use,
                             kedge_error *error) {
  const declaration_t *declared = graph->declared;
  uint32_t index = buffer_of(graph, view);
  if (window_of(graph, view) != NONE)
    return error_set(error, KEDGE_ERROR_INVALID, "%s takes no window: give a plain view", subject);
  if (index == NONE)
    return error_set(error, KEDGE_ERROR_INVALID, "%s was given %s", subject, describe_unknown(graph, view));
  if ((view.buffer & VIEW_OUT_OF_BOUNDS) || !lies_in(view, &declared->buffers.items[index]))
    return error_set(error, KEDGE_ERROR_INVALID, "%s was given %s %s, outside the view that it was taken from", subject,
                     buffer_label(declared, index).text, rect_label(area_of(view)).text);
  *use = (use_decl_t){.area = area_of(view), .buffer = index};
  return KEDGE_OK;
}

/* An extent that is not given is all of the bounds, or what is left of them. */
static size_t largest_extent(const declaration_t *declared, window_axis_t axis, size_t bounds) {
  return axis.count == NONE ? bounds : declared->sizes.items[axis.count].most;
}

use_decl_t graph_check_element(kedge_graph *graph, kedge_view view, const char *subject, const char *what) {
  const declaration_t *declared = graph->declared;
  use_decl_t use = {.area = area_of(view), .mode = MODE_READ, .memory = MEMORY_PAGEABLE};
  uint32_t buffer = view.buffer & VIEW_OUT_OF_BOUNDS ? NONE : buffer_of(graph, view);
  uint32_t number_of_window = window_of(graph, view);
  if (number_of_window != NONE && is_whole_window(view, &declared->windows.items[number_of_window])) {
    const window_decl_t *window = &declared->windows.items[number_of_window];
    buffer = window->buffer;
    use.area = window->bounds;
    use.window = number_of_window + 1;
    view.count = largest_extent(declared, window->columns, view.count);
    view.rows = largest_extent(declared, window->rows, view.rows);
  }
  if (buffer == NONE || declared->buffers.items[buffer].is_workspace ||
      !rect_contains(buffer_area(&declared->buffers.items[buffer]), use.area) || rect_empty(use.area))
    trap_fail(&graph->trap, KEDGE_ERROR_INVALID, "%s: %s is no element of a buffer of this graph", subject, what);
  if (view.count != 1 || view.rows != 1)
    trap_fail(&graph->trap, KEDGE_ERROR_INVALID, "%s: %s has %zu rows of %zu elements of %s: give a view of one",
              subject, what, view.rows, view.count, buffer_label(declared, buffer).text);
  if (!declared->buffers.items[buffer].type)
    trap_fail(&graph->trap, KEDGE_ERROR_INVALID, "%s: %s is in %s, which has no element type: give it a `type`",
              subject, what, buffer_label(declared, buffer).text);
  use.buffer = buffer;
  return use;
}

void graph_add_use(kedge_graph *graph, use_decl_t use) {
  declaration_t *declared = graph->declared;
  if ((use.mode & MODE_WRITE) && declared->buffers.items[use.buffer].constant)
    GRAPH_REFUSE(graph, " writes %s, which is constant: only read it, or clear `constant`",
                 buffer_label(declared, use.buffer).text);
  if (use.window || declared->buffers.items[use.buffer].run_shape) graph_note_sized_node(graph);
  ARRAY_PUSH(&declared->arena, declared->uses, use);
  graph_node(graph)->uses.count++;
}
