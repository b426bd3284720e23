#include "live/assemble.h"

#include "live/draft.h"
#include "live/outlines.h"

/* How many items the declaration had before a member's. Only a solo has late sizes or bodies, so their indices stay. */
typedef struct {
  uint32_t names, values, buffers, nodes, uses, arguments, sizes, windows, sized_launches, params;
} offsets_t;

static uint32_t moved(uint32_t index, uint32_t offset) { return index == NONE ? NONE : index + offset; }

/* The planner keeps a store's shards alike, so it must see all the uses of one as uses of the same buffer. */
static uint32_t first_buffer_like(const declaration_t *to, uint32_t index) {
  const buffer_decl_t *buffer = &to->buffers.items[index];
  if (buffer->kind != BUFFER_STORE) return index;
  uint32_t first = 0;
  while (to->buffers.items[first].kind != BUFFER_STORE || to->buffers.items[first].store != buffer->store) first++;
  return first;
}

static void append_buffers(declaration_t *to, const declaration_t *from, const offsets_t *at,
                           const uint32_t *memories) {
  for (uint32_t i = 0; i < from->buffers.count; i++) {
    buffer_decl_t buffer = from->buffers.items[i];
    buffer.name += at->names;
    if (buffer.is_workspace) buffer.node += at->nodes;
    if (buffer.kind == BUFFER_EXTERNAL) buffer.place = place_of_memory((memory_id_t)memories[i]);
    ARRAY_PUSH(&to->arena, to->buffers, buffer);
    if (buffer.kind == BUFFER_STORE) store_retain(buffer.store);
  }
  FOR_EACH (old, from->uses) {
    use_decl_t use = *old;
    use.buffer = first_buffer_like(to, use.buffer + at->buffers);
    if (use.window) use.window += at->windows;
    ARRAY_PUSH(&to->arena, to->uses, use);
  }
  FOR_EACH (old, from->origins) ARRAY_PUSH(&to->arena, to->origins, (origin_t){old->use + at->uses, old->distance});
  for (uint32_t i = at->buffers; i < to->buffers.count; i++) {
    if (first_buffer_like(to, i) == i) continue;
    store_release(to->buffers.items[i].store);
    to->buffers.items[i].kind = BUFFER_SCRATCH;
  }
}

static void append_sizes(declaration_t *to, const declaration_t *from, const offsets_t *at) {
  FOR_EACH (old, from->sizes) {
    size_decl_t size = *old;
    size.name += at->names;
    if (size.kind == SIZE_PARAM) {
      size.offset += at->params;
    } else if (size.kind != SIZE_CONSTANT && !size.is_late) {
      size.left += at->sizes;
      size.right += at->sizes;
    }
    ARRAY_PUSH(&to->arena, to->sizes, size);
  }
  for (uint32_t i = at->uses; i < to->uses.count; i++) {
    const use_decl_t *use = &to->uses.items[i];
    if (!use->window) continue;
    const window_decl_t *old = &from->windows.items[use->window - 1 - at->windows];
    ARRAY_PUSH(&to->arena, to->windows,
               (window_decl_t){old->bounds,
                               use->buffer,
                               {moved(old->columns.first, at->sizes), moved(old->columns.count, at->sizes)},
                               {moved(old->rows.first, at->sizes), moved(old->rows.count, at->sizes)}});
  }
  FOR_EACH (old, from->sized_launches)
    ARRAY_PUSH(&to->arena, to->sized_launches,
               (sized_launch_t){
                   {moved(old->grid[0], at->sizes), moved(old->grid[1], at->sizes), moved(old->grid[2], at->sizes)},
                   moved(old->shared_bytes, at->sizes)});
  FOR_EACH (node, from->sized_nodes) ARRAY_PUSH(&to->arena, to->sized_nodes, *node + at->nodes);
}

static uint32_t source_offset(const argument_t *argument, const offsets_t *at) {
  switch (argument->kind) {
  case ARGUMENT_VALUE: return at->values;
  case ARGUMENT_PARAM: return at->params;
  case ARGUMENT_SIZE: return at->sizes;
  default: return at->uses;
  }
}

static void append_nodes(declaration_t *to, const declaration_t *from, const offsets_t *at) {
  FOR_EACH (old, from->arguments) {
    argument_t argument = *old;
    argument.source += source_offset(old, at);
    ARRAY_PUSH(&to->arena, to->arguments, argument);
  }
  FOR_EACH (old, from->nodes) {
    node_decl_t node = *old;
    node.name += at->names;
    node.uses.first += at->uses;
    node.arguments.first += at->arguments;
    if (node.kind == NODE_KERNEL && node.sized_launch) node.sized_launch += at->sized_launches;
    ARRAY_PUSH(&to->arena, to->nodes, node);
  }
}

static void append_member(declaration_t *to, const declaration_t *from, const uint32_t *key) {
  const offsets_t at = {to->names.count,          to->values.count,    to->buffers.count, to->nodes.count,
                        to->uses.count,           to->arguments.count, to->sizes.count,   to->windows.count,
                        to->sized_launches.count, to->params_size};
#define APPEND(array) ARRAY_APPEND(&to->arena, to->array, from->array.items, from->array.count)
  APPEND(names);
  APPEND(values);
  APPEND(late_nodes);
  APPEND(controls);
  APPEND(bodies);
  APPEND(edges);
  APPEND(tickets);
#undef APPEND
  append_buffers(to, from, &at, key + KEY_MEMORIES);
  append_sizes(to, from, &at);
  append_nodes(to, from, &at);
  to->params_size += from->params_size;
  to->has_clobbers |= from->has_clobbers;
  to->has_late_sizes |= from->has_late_sizes;

  node_decl_t *node = &to->nodes.items[at.nodes];
  if (node->kind == NODE_KERNEL || node->kind == NODE_ENQUEUE) node->place = KEDGE_DEVICE(key[KEY_DEVICE]);
  const uint32_t *edges = key + KEY_MEMORIES + from->buffers.count;
  for (uint32_t i = 0; i < key[KEY_EDGE_COUNT]; i++)
    ARRAY_PUSH(&to->arena, to->edges, (node_edge_t){edges[i] / 2, at.nodes, edges[i] % 2});
}

void assemble_lend_code(const live_t *live, declaration_t *declared) {
  declared->kernels.items = live->kernel_codes.items;
  declared->kernels.count = live->kernel_codes.count;
  declared->states.items = live->states.items;
  declared->states.count = live->states.count;
}

static bool uses_states(const declaration_t *declared) {
  FOR_EACH (node, declared->nodes)
    if (node->kind == NODE_ENQUEUE && node->state != NONE) return true;
  return false;
}

void assemble_chunk(live_t *live, const chunk_t *chunk) {
  declaration_t *declared = live_new_declaration(live);
  declared->id = live->id;
  declared->is_chunk = true;
  declared->finalizers = live->plans_gone;
  finalizers_retain(live->plans_gone);
  FOR_EACH (member, chunk->members) append_member(declared, member->outline->declared, chunk->key.items + member->key);
  assemble_lend_code(live, declared);
  if (!uses_states(declared)) declared->states.count = 0;
  ARRAY_COPY(&declared->arena, declared->kernels);
  ARRAY_COPY(&declared->arena, declared->states);
}
