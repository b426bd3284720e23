#include "graph/graph.h"

#include <stdlib.h>

/* Handles ---------------------------------------------------------------------------------------------------------- */

/* An id is odd, and so stays apart from 0, which means no handle. */
static handle_t handle_at(const kedge_graph *graph, handle_kind_t kind, uint32_t number) {
  return (handle_t){graph->declared->id + 2 * graph->handles.tables[kind].entries.items[number].generation, number};
}

handle_t handle_new(kedge_graph *graph, handle_kind_t kind, uint32_t index) {
  if (!graph->live) return (handle_t){graph->declared->id, index};
  handles_t *handles = &graph->handles;
  indices_t *free_entries = &handles->tables[kind].free;
  if (kind == HANDLE_BUFFER) ARRAY_PUSH(&graph->arena, handles->buffers, NULL);
  else handles->clock++;
  if (!free_entries->count) {
    ARRAY_RESERVE(&graph->arena, *free_entries,
                  handles->tables[kind].entries.count + 1); /* so that freeing cannot fail */
    free_entries->items[0] = ARRAY_PUSH(&graph->arena, handles->tables[kind].entries, (handle_entry_t){NONE});
    free_entries->count = 1;
  }
  free_entries->count--;
  uint32_t number = free_entries->items[free_entries->count];
  handles->tables[kind].entries.items[number].index = index;
  handles->tables[kind].entries.items[number].named_at = handles->clock;
  return handle_at(graph, kind, number);
}

static void free_entry(kedge_graph *graph, handle_kind_t kind, uint32_t number) {
  indices_t *free_entries = &graph->handles.tables[kind].free;
  graph->handles.tables[kind].entries.items[number].index = NONE;
  graph->handles.tables[kind].entries.items[number].generation++;
  free_entries->items[free_entries->count] = number;
  free_entries->count++;
}

static bool has_expired(const kedge_graph *graph, handle_kind_t kind, const handle_entry_t *entry) {
  return kind != HANDLE_BUFFER && graph->handles.clock - entry->named_at > HANDLE_LIFETIME;
}

static uint32_t declared_count(const declaration_t *declared, handle_kind_t kind) {
  if (kind == HANDLE_BUFFER) return declared->buffers.count;
  return kind == HANDLE_WINDOW ? declared->windows.count : declared->sizes.count;
}

uint32_t handle_find(const kedge_graph *graph, handle_kind_t kind, handle_t handle) {
  if (!graph->live)
    return handle.graph == graph->declared->id && handle.number < declared_count(graph->declared, kind) ? handle.number
                                                                                                        : NONE;
  if (handle.number >= graph->handles.tables[kind].entries.count) return NONE;
  handle_entry_t *entry = &graph->handles.tables[kind].entries.items[handle.number];
  if (handle.graph != handle_at(graph, kind, handle.number).graph || has_expired(graph, kind, entry)) return NONE;
  entry->named_at = graph->handles.clock;
  return entry->index;
}

bool handle_is_stale(const kedge_graph *graph, handle_kind_t kind, handle_t handle) {
  return graph->live && (handle.graph & 1) && handle.number < graph->handles.tables[kind].entries.count &&
         (handle.graph - graph->declared->id) / 2 <=
             graph->handles.tables[kind].entries.items[handle.number].generation;
}

handle_t handle_of_buffer(const kedge_graph *graph, uint32_t index) {
  if (!graph->live) return (handle_t){graph->declared->id, index};
  uint32_t number = 0;
  while (graph->handles.tables[HANDLE_BUFFER].entries.items[number].index != index) number++;
  return handle_at(graph, HANDLE_BUFFER, number);
}

/* A window or a size may still lead to the buffer, so it keeps its place, as scratch, until the next compaction. */
void graph_drop_buffer(kedge_graph *graph, kedge_view view) {
  uint32_t index = handle_find(graph, HANDLE_BUFFER, (handle_t){view.graph, view.buffer});
  buffer_decl_t *buffer = &graph->declared->buffers.items[index];
  if (buffer->kind == BUFFER_STORE) store_release(buffer->store);
  buffer->kind = BUFFER_SCRATCH;
  graph->handles.buffers.items[index] = NULL;
  free_entry(graph, HANDLE_BUFFER, view.buffer);
}

/* Compacting ------------------------------------------------------------------------------------------------------- */

/* A mark starts as NONE, for an item that nothing has reached. */
static const uint32_t DEAD = NONE - 1, REACHED = 0;

/* Each array has a mark for each item, and later the item's new index. */
typedef struct {
  kedge_graph *graph;
  declaration_t *declared;
  uint32_t *marks[HANDLE_KINDS];
  char *old_names;
} compactor_t;

static bool is_kept(uint32_t mark) { return mark < DEAD; }

/* Gives the four sizes of a window. Any may be NONE. */
static uint32_t *window_size(window_decl_t *window, int which) {
  window_axis_t *axis = which < 2 ? &window->columns : &window->rows;
  return which % 2 ? &axis->count : &axis->first;
}

static bool window_is_dead(const compactor_t *compactor, uint32_t index) {
  window_decl_t *window = &compactor->declared->windows.items[index];
  for (int i = 0; i < 4; i++)
    if (*window_size(window, i) != NONE && compactor->marks[HANDLE_SIZE][*window_size(window, i)] == DEAD) return true;
  return !is_kept(compactor->marks[HANDLE_BUFFER][window->buffer]);
}

/* A node's own copy of an element has an `element` that means something else. No handle reaches such a copy, so it does
 * not matter what becomes of it here. */
static bool size_is_dead(const compactor_t *compactor, const size_decl_t *size) {
  const uint32_t *marks = compactor->marks[HANDLE_SIZE];
  if (size->kind == SIZE_CONSTANT) return false;
  if (size->kind == SIZE_ITERATION) return true;
  if (size->kind != SIZE_ELEMENT) return marks[size->left] == DEAD || marks[size->right] == DEAD;
  if (size->element >= compactor->declared->elements.count) return true;
  const use_decl_t *element = &compactor->declared->elements.items[size->element];
  return element->window ? window_is_dead(compactor, element->window - 1)
                         : !is_kept(compactor->marks[HANDLE_BUFFER][element->buffer]);
}

static void reach_size(compactor_t *compactor, uint32_t index) {
  if (index != NONE && compactor->marks[HANDLE_SIZE][index] != DEAD) compactor->marks[HANDLE_SIZE][index] = REACHED;
}

static void reach_window(compactor_t *compactor, uint32_t index) {
  if (window_is_dead(compactor, index)) return;
  compactor->marks[HANDLE_WINDOW][index] = REACHED;
  for (int i = 0; i < 4; i++) reach_size(compactor, *window_size(&compactor->declared->windows.items[index], i));
}

/* A size follows only earlier sizes, even through a window. So one pass forwards finds the dead, and one backwards the
 * reached. */
static void mark(compactor_t *compactor) {
  const declaration_t *declared = compactor->declared;
  const handles_t *handles = &compactor->graph->handles;
  for (uint32_t i = 0; i < declared->buffers.count; i++)
    if (handles->buffers.items[i]) compactor->marks[HANDLE_BUFFER][i] = REACHED;
  for (uint32_t i = 0; i < declared->sizes.count; i++)
    if (size_is_dead(compactor, &declared->sizes.items[i])) compactor->marks[HANDLE_SIZE][i] = DEAD;
  for (handle_kind_t kind = HANDLE_WINDOW; kind <= HANDLE_SIZE; kind++)
    FOR_EACH (entry, handles->tables[kind].entries)
      if (entry->index != NONE && !has_expired(compactor->graph, kind, entry))
        (kind == HANDLE_SIZE ? reach_size : reach_window)(compactor, entry->index);
  for (uint32_t i = declared->sizes.count; i--;) {
    const size_decl_t *size = &declared->sizes.items[i];
    if (!is_kept(compactor->marks[HANDLE_SIZE][i]) || size->kind == SIZE_CONSTANT) continue;
    if (size->kind != SIZE_ELEMENT) {
      reach_size(compactor, size->left);
      reach_size(compactor, size->right);
    } else if (declared->elements.items[size->element].window) {
      reach_window(compactor, declared->elements.items[size->element].window - 1);
    }
  }
}

static void number_kept(compactor_t *compactor, handle_kind_t kind) {
  uint32_t *marks = compactor->marks[kind], kept = 0;
  for (uint32_t i = 0; i < declared_count(compactor->declared, kind); i++)
    if (is_kept(marks[i])) marks[i] = kept++;
  for (uint32_t number = 0; number < compactor->graph->handles.tables[kind].entries.count; number++) {
    handle_entry_t *entry = &compactor->graph->handles.tables[kind].entries.items[number];
    if (entry->index == NONE) continue;
    if (is_kept(marks[entry->index]) && !has_expired(compactor->graph, kind, entry)) entry->index = marks[entry->index];
    else free_entry(compactor->graph, kind, number);
  }
}

static void keep_name(const compactor_t *compactor, uint32_t *name) {
  *name = graph_add_name(compactor->graph, compactor->old_names + *name);
}

static void move_buffers(const compactor_t *compactor) {
  declaration_t *declared = compactor->declared;
  handles_t *handles = &compactor->graph->handles;
  uint32_t kept = 0;
  for (uint32_t i = 0; i < declared->buffers.count; i++) {
    if (!is_kept(compactor->marks[HANDLE_BUFFER][i])) continue;
    declared->buffers.items[kept] = declared->buffers.items[i];
    handles->buffers.items[kept] = handles->buffers.items[i];
    kept++;
  }
  declared->buffers.count = kept;
  handles->buffers.count = kept;
}

static void move_windows(const compactor_t *compactor) {
  declaration_t *declared = compactor->declared;
  uint32_t kept = 0;
  for (uint32_t i = 0; i < declared->windows.count; i++) {
    if (!is_kept(compactor->marks[HANDLE_WINDOW][i])) continue;
    window_decl_t window = declared->windows.items[i];
    window.buffer = compactor->marks[HANDLE_BUFFER][window.buffer];
    for (int j = 0; j < 4; j++)
      if (*window_size(&window, j) != NONE)
        *window_size(&window, j) = compactor->marks[HANDLE_SIZE][*window_size(&window, j)];
    declared->windows.items[kept++] = window;
  }
  declared->windows.count = kept;
}

/* The elements are in the order of their sizes, so they can move up with those. */
static void move_sizes(const compactor_t *compactor) {
  declaration_t *declared = compactor->declared;
  uint32_t kept = 0, kept_elements = 0;
  for (uint32_t i = 0; i < declared->sizes.count; i++) {
    if (!is_kept(compactor->marks[HANDLE_SIZE][i])) continue;
    size_decl_t size = declared->sizes.items[i];
    if (size.kind == SIZE_ELEMENT) {
      use_decl_t element = declared->elements.items[size.element];
      element.buffer = compactor->marks[HANDLE_BUFFER][element.buffer];
      if (element.window) element.window = compactor->marks[HANDLE_WINDOW][element.window - 1] + 1;
      size.element = kept_elements;
      declared->elements.items[kept_elements++] = element;
    } else if (size.kind != SIZE_CONSTANT) {
      size.left = compactor->marks[HANDLE_SIZE][size.left];
      size.right = compactor->marks[HANDLE_SIZE][size.right];
    }
    declared->sizes.items[kept++] = size;
  }
  declared->sizes.count = kept;
  declared->elements.count = kept_elements;
}

/* The names come last, since only they may need more room, as sizes that shared one each get their own. */
static void compact(kedge_graph *graph, const void *scratch) {
  arena_t *arena = *(arena_t *const *)scratch;
  declaration_t *declared = graph->declared;
  compactor_t compactor = {graph, declared,
                           .old_names = arena_copy(arena, declared->names.items, declared->names.count, 1)};
  for (handle_kind_t kind = 0; kind < HANDLE_KINDS; kind++)
    compactor.marks[kind] = arena_indices(arena, declared_count(declared, kind));
  mark(&compactor);
  for (handle_kind_t kind = 0; kind < HANDLE_KINDS; kind++) number_kept(&compactor, kind);
  move_buffers(&compactor);
  move_windows(&compactor);
  move_sizes(&compactor);
  declared->names.count = 1;
  FOR_EACH (buffer, declared->buffers) keep_name(&compactor, &buffer->name);
  FOR_EACH (size, declared->sizes) keep_name(&compactor, &size->name);
}

static size_t lasting_bytes(const declaration_t *declared) {
  return declared->names.count + declared->buffers.count * sizeof(buffer_decl_t) +
         declared->sizes.count * sizeof(size_decl_t) + declared->windows.count * sizeof(window_decl_t);
}

void graph_forget_nodes(kedge_graph *graph) {
  enum { LEAST_GARBAGE_BYTES = 1 << 16 };
  declaration_t *declared = graph->declared;
  FOR_EACH (control, declared->controls)
    if (control->iteration != NONE) declared->sizes.items[control->iteration].loop = NONE;
  declared->first_number += declared->nodes.count;
  uint32_t *counts[] = {&declared->nodes.count,          &declared->uses.count,        &declared->arguments.count,
                        &declared->values.count,         &declared->origins.count,     &declared->edges.count,
                        &declared->sized_launches.count, &declared->sized_nodes.count, &declared->late_nodes.count,
                        &declared->controls.count,       &declared->bodies.count,      &declared->tickets.count,
                        &graph->earlier_nodes.count};
  for (size_t i = 0; i < COUNT_OF(counts); i++) *counts[i] = 0;
  declared->has_clobbers = false;
  if (lasting_bytes(declared) < 2 * graph->handles.compacted_bytes + LEAST_GARBAGE_BYTES) return;
  arena_t scratch = {.trap = &graph->trap}, *pointer = &scratch;
  graph_extend(graph, compact, &pointer);
  arena_clear(&scratch);
  graph->handles.compacted_bytes = lasting_bytes(declared);
}
