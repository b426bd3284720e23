#include "model/declaration.h"

#include "base/element.h"

void declaration_copy(declaration_t *to, arena_t *arena, const declaration_t *from) {
  *to = *from;
  ARRAY_COPY(arena, to->names);
  ARRAY_COPY(arena, to->values);
  ARRAY_COPY(arena, to->buffers);
  ARRAY_COPY(arena, to->nodes);
  ARRAY_COPY(arena, to->uses);
  ARRAY_COPY(arena, to->arguments);
  ARRAY_COPY(arena, to->states);
  ARRAY_COPY(arena, to->tickets);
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

const char *node_noun(node_kind_t kind) {
  static const char NOUNS[][12] = {"kernel", "copy", "fill", "callback", "enqueue"};
  return NOUNS[kind];
}

label_t node_label(const declaration_t *declared, uint32_t index) {
  const node_decl_t *node = &declared->nodes.items[index];
  return label_of(node_noun(node->kind), declared->names.items + node->name, index);
}

label_t buffer_label(const declaration_t *declared, uint32_t index) {
  static const char NOUNS[][12] = {"buffer", "external", "store", "scratch", "token"};
  const buffer_decl_t *buffer = &declared->buffers.items[index];
  return label_of(NOUNS[buffer->kind], declared->names.items + buffer->name, index);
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
