#include "model/declaration.h"

#include "base/element.h"

declaration_t *declaration_create(trap_t *trap) {
  declaration_t *declared = calloc(1, sizeof *declared);
  if (!declared) return NULL;
  declared->arena.trap = trap;
  atomic_init(&declared->references, 1);
  return declared;
}

/* Makes the kernels point at names and images in the declaration's own arena. */
static void copy_names_and_images(declaration_t *declared) {
  FOR_EACH (image, declared->images) image->bytes = arena_copy(&declared->arena, image->bytes, image->size + 1, 1);
  for (uint32_t i = 0; i < declared->kernels.count; i++) {
    kedge_kernel *kernel = &declared->kernels.items[i];
    uint32_t image = declared->image_of.items[i];
    kernel->name = arena_copy(&declared->arena, kernel->name, strlen(kernel->name) + 1, 1);
    if (image != NONE) kernel->image = declared->images.items[image].bytes;
  }
}

void declaration_copy(declaration_t *to, const declaration_t *from) {
#define COPY(array)                                                                                               \
  do {                                                                                                            \
    to->array.items = arena_copy(&to->arena, from->array.items, from->array.count, ARRAY_ITEM_SIZE(from->array)); \
    to->array.count = from->array.count;                                                                          \
    to->array.capacity = from->array.count;                                                                       \
  } while (0)
  to->id = from->id;
  to->has_clobbers = from->has_clobbers;
  to->has_late_sizes = from->has_late_sizes;
  to->params_size = from->params_size;
  COPY(names);
  COPY(values);
  COPY(nodes);
  COPY(uses);
  COPY(arguments);
  COPY(origins);
  COPY(sizes);
  COPY(windows);
  COPY(run_shapes);
  COPY(shaped_buffers);
  COPY(sized_launches);
  COPY(sized_nodes);
  COPY(elements);
  COPY(late_nodes);
  COPY(controls);
  COPY(bodies);
  COPY(edges);
  COPY(kernels);
  COPY(image_of);
  COPY(images);
  COPY(states);
  COPY(tickets);
  copy_names_and_images(to);
  /* The buffers come last, so that a copy that runs out of memory has no stores to release. */
  COPY(buffers);
#undef COPY
  FOR_EACH (buffer, to->buffers)
    if (buffer->kind == BUFFER_STORE) store_retain(buffer->store);
  to->finalizers = from->finalizers;
  finalizers_retain(to->finalizers);
}

void declaration_retain(const declaration_t *declared) {
  atomic_fetch_add(&((declaration_t *)declared)->references, 1);
}

void declaration_release(const declaration_t *shared) {
  declaration_t *declared = (declaration_t *)shared;
  if (!declared || atomic_fetch_sub(&declared->references, 1) > 1) return;
  FOR_EACH (buffer, declared->buffers)
    if (buffer->kind == BUFFER_STORE) store_release(buffer->store);
  finalizers_release(declared->finalizers);
  arena_clear(&declared->arena);
  free(declared);
}

kedge_status shape_check(buffer_decl_t *buffer, kedge_type type, const char *subject, kedge_error *error) {
  const kedge_status invalid = KEDGE_ERROR_INVALID;
  if (type && !element_type(type)) return error_set(error, invalid, "%s: %d is no kedge_type", subject, (int)type);
  if (!type && !buffer->element_size)
    return error_set(error, invalid, "%s has no element type: give `type` or `element_size`", subject);
  if (type && buffer->element_size)
    return error_set(error, invalid, "%s has both `type` and `element_size`: give one", subject);
  buffer->type = (uint8_t)type;
  if (type) buffer->element_size = element_type(type)->size;
  if (!buffer->rows) buffer->rows = 1;

  size_t row, all;
  bool overflows = __builtin_mul_overflow(buffer->count, buffer->element_size, &row);
  if (!buffer->pitch) buffer->pitch = row;
  if (overflows || __builtin_mul_overflow(MAX(buffer->pitch, 1), buffer->rows, &all) || all > PTRDIFF_MAX)
    return error_set(error, invalid, "%s: the size of %zu rows of %zu elements of %zu bytes overflows", subject,
                     buffer->rows, buffer->count, buffer->element_size);
  if (buffer->pitch < row)
    return error_set(error, invalid, "%s: its pitch of %zu is less than a row of %zu bytes; a pitch counts bytes",
                     subject, buffer->pitch, row);
  if (type && buffer->pitch % buffer->element_size)
    return error_set(error, invalid, "%s: its pitch of %zu bytes would misalign elements of %zu bytes", subject,
                     buffer->pitch, buffer->element_size);
  return KEDGE_OK;
}

static const char *node_noun(node_kind_t kind) {
  static const char NOUNS[][12] = {"kernel", "copy", "fill", "callback", "enqueue", "loop", "branch"};
  return NOUNS[kind];
}

buffer_decl_t declared_workspace(const declaration_t *declared, uint32_t node, size_t bytes) {
  return (buffer_decl_t){.name = declared->nodes.items[node].name,
                         .kind = BUFFER_SCRATCH,
                         .is_workspace = true,
                         .element_size = 1,
                         .count = bytes,
                         .rows = 1,
                         .pitch = bytes,
                         .node = node};
}

static int compare_use_to_origin(const void *use, const void *origin) {
  uint32_t wanted = *(const uint32_t *)use, found = ((const origin_t *)origin)->use;
  return (wanted > found) - (wanted < found);
}

const origin_t *declared_origin(const declaration_t *declared, uint32_t use) {
  return bsearch(&use, declared->origins.items, declared->origins.count, sizeof(origin_t), compare_use_to_origin);
}

static int compare_node_to_late_sizes(const void *node, const void *late) {
  uint32_t wanted = *(const uint32_t *)node, found = ((const late_sizes_t *)late)->node;
  return (wanted > found) - (wanted < found);
}

const late_sizes_t *declared_late_sizes(const declaration_t *declared, uint32_t node) {
  if (!declared->late_nodes.count) return NULL;
  return bsearch(&node, declared->late_nodes.items, declared->late_nodes.count, sizeof(late_sizes_t),
                 compare_node_to_late_sizes);
}

/* The node is in the last body that begins at or before it, or else in one around that. */
uint32_t declared_body_of(const declaration_t *declared, uint32_t node) {
  uint32_t low = 0, high = declared->bodies.count;
  while (low < high) {
    uint32_t middle = low + (high - low) / 2;
    if (declared->bodies.items[middle].nodes.first <= node) low = middle + 1;
    else high = middle;
  }
  uint32_t body = low ? low - 1 : NONE;
  while (body != NONE && node - declared->bodies.items[body].nodes.first >= declared->bodies.items[body].nodes.count)
    body = declared->bodies.items[body].parent;
  return body;
}

label_t size_label(const declaration_t *declared, uint32_t index) {
  return label_of("size", declared->names.items + declared->sizes.items[index].name, index);
}

label_t node_label(const declaration_t *declared, uint32_t index) {
  const node_decl_t *node = &declared_whole(declared)->nodes.items[node_number(declared, index)];
  return label_of(node_noun(node->kind), declared->names.items + node->name, node_handle(declared, index).index);
}

label_t buffer_decl_label(const declaration_t *declared, const buffer_decl_t *buffer, uint32_t index) {
  static const char NOUNS[][12] = {"buffer", "external", "store", "scratch", "token"};
  const char *name = declared->names.items + buffer->name;
  if (buffer->is_workspace) return label_of("workspace of", name, buffer->node);
  if (buffer->kind == BUFFER_EXTERNAL && declared_whole(declared)->is_chunk)
    return label_of("buffer", name, buffer->number);
  return label_of(NOUNS[buffer->kind], name, buffer_number(declared, index));
}

label_t buffer_label(const declaration_t *declared, uint32_t index) {
  return buffer_decl_label(declared, &declared->buffers.items[index], index);
}

void node_refuse(trap_t *trap, const declaration_t *declared, uint32_t node, kedge_status status, const char *format,
                 ...) {
  kedge_error rest;
  va_list arguments;
  va_start(arguments, format);
  error_vset(&rest, status, format, arguments);
  va_end(arguments);
  error_set(&trap->error, status, "%s%s", node_label(declared, node).text, rest.message);
  trap->error.node = node_handle(declared, node);
  trap_spring(trap);
}
