/* Arguments: what a kedge_arg value_kind, and how a node's become `arguments` and `uses`. */
#include "graph/graph.h"

enum { ARG_MADE = 0x6b };
enum { IS_FIELD = 1, IS_IMPLICIT = 2, IS_REDUCED = 4, IS_HELD = 8 };

typedef struct {
  uint8_t made, kind, flags, mode, value_kind;
  kedge_reduction reduction;
  uint32_t field_offset, field_size;
  union {
    kedge_view view;
    struct {
      size_t size;
      union {
        const void *bytes;
        size_t offset;
        char held[32];
      };
    };
  };
} arg_t;

typedef union {
  kedge_arg opaque;
  arg_t open;
} arg_bytes_t;
_Static_assert(sizeof(arg_bytes_t) == sizeof(kedge_arg), "an arg fits a kedge_arg");

static arg_t unpack(kedge_arg opaque) { return (arg_bytes_t){.opaque = opaque}.open; }

static kedge_arg pack(arg_t open) {
  arg_bytes_t bytes = {0};
  bytes.open = open;
  return bytes.opaque;
}

static kedge_arg of_view(argument_kind_t kind, uint8_t mode, kedge_view view) {
  return pack((arg_t){.made = ARG_MADE, .kind = kind, .mode = mode, .view = view});
}

kedge_arg kedge_read(kedge_view view) { return of_view(ARGUMENT_VIEW, MODE_READ, view); }
kedge_arg kedge_write(kedge_view view) { return of_view(ARGUMENT_VIEW, MODE_WRITE, view); }
kedge_arg kedge_update(kedge_view view) { return of_view(ARGUMENT_VIEW, MODE_UPDATE, view); }
kedge_arg kedge_pitch(kedge_view view) { return of_view(ARGUMENT_PITCH, 0, view); }
kedge_arg kedge_stride(kedge_view view) { return of_view(ARGUMENT_STRIDE, 0, view); }

kedge_arg kedge_reduce(kedge_view view, kedge_reduction reduction) {
  arg_t open = unpack(kedge_update(view));
  open.flags = IS_REDUCED;
  open.reduction = reduction;
  return pack(open);
}

kedge_arg kedge_value(const void *bytes, size_t size) {
  return pack((arg_t){.made = ARG_MADE, .kind = ARGUMENT_VALUE, .size = size, .bytes = bytes});
}

kedge_arg kedge_param(size_t offset, size_t size) {
  return pack((arg_t){.made = ARG_MADE, .kind = ARGUMENT_PARAM, .size = size, .offset = offset});
}

kedge_arg kedge_field(kedge_arg given, size_t offset, size_t size) {
  arg_t open = unpack(given);
  open.flags |= IS_FIELD;
  open.field_offset = (uint32_t)MIN(offset, UINT32_MAX);
  open.field_size = (uint32_t)MIN(size, UINT32_MAX);
  return pack(open);
}

kedge_arg kedge_implicit(kedge_arg given) {
  arg_t open = unpack(given);
  open.flags |= IS_IMPLICIT;
  return pack(open);
}

kedge_arg kedge_typed(kedge_arg given, kedge_kind value_kind) {
  arg_t open = unpack(given);
  open.value_kind = (unsigned)value_kind <= KEDGE_KIND_POINTER ? (uint8_t)value_kind : KEDGE_KIND_UNKNOWN;
  if (open.kind == ARGUMENT_VALUE && !(open.flags & IS_HELD) && open.bytes && open.size <= sizeof open.held) {
    memcpy(open.held, unpack(given).bytes, open.size);
    open.flags |= IS_HELD;
  }
  return pack(open);
}

/* Messages count a node's arguments from 1. */

static void add_use(kedge_graph *graph, const arg_t *given, size_t number, argument_t *made) {
  declaration_t *declared = graph->declared;
  use_decl_t use = graph_check_view(graph, given->view, "argument", number);
  const buffer_decl_t *buffer = &declared->buffers.items[use.buffer];
  use.mode = given->mode;
  use.implicit = given->flags & IS_IMPLICIT;
  if (given->flags & IS_REDUCED) {
    if (given->reduction < KEDGE_REDUCE_SUM || given->reduction > KEDGE_REDUCE_MAX)
      GRAPH_REFUSE(graph, ": argument %zu: %d is no kedge_reduction", number, (int)given->reduction);
    if (!buffer->type)
      GRAPH_REFUSE(graph, " reduces into %s, which has no element type: give it a `type`",
                   buffer_label(declared, use.buffer).text);
    use.reduction = (uint8_t)given->reduction;
  }
  if (use.implicit && (use.reduction || buffer->kind == BUFFER_SCRATCH))
    GRAPH_REFUSE(graph, ": argument %zu is implicit, but a reduction or scratch has no home to run at: pass %s", number,
                 buffer_label(declared, use.buffer).text);
  if (use.implicit || buffer->kind == BUFFER_TOKEN) made->role = ROLE_SILENT;
  made->size = sizeof(void *);
  made->source = ARRAY_PUSH(&declared->arena, declared->uses, use);
  graph_node(graph)->uses.count++;
}

static void add_bytes(kedge_graph *graph, const arg_t *given, size_t number, argument_t *made) {
  enum { MOST_BYTES = 1 << 30 };
  declaration_t *declared = graph->declared;
  if (!given->size) GRAPH_REFUSE(graph, ": argument %zu has no bytes", number);
  if (given->size > MOST_BYTES || (given->kind == ARGUMENT_PARAM && given->offset > MOST_BYTES))
    GRAPH_REFUSE_AS(graph, KEDGE_ERROR_LIMIT, ": argument %zu reaches past %d bytes: make it a buffer", number,
                    MOST_BYTES);
  made->size = (uint32_t)given->size;
  made->source = given->kind == ARGUMENT_PARAM ? (uint32_t)given->offset : declared->values.count;
  if (given->kind == ARGUMENT_PARAM) return;

  const void *bytes = given->flags & IS_HELD ? given->held : given->bytes;
  if (!bytes) GRAPH_REFUSE(graph, ": argument %zu is a value at NULL", number);
  ARRAY_RESERVE(&declared->arena, declared->values, given->size);
  memcpy(declared->values.items + made->source, bytes, given->size);
  declared->values.count += made->size;
}

static void make_field(kedge_graph *graph, const arg_t *given, size_t number, const argument_t *host,
                       argument_t *made) {
  if (made->role == ROLE_SILENT)
    GRAPH_REFUSE(graph, ": argument %zu is a token or implicit, so it cannot be a field", number);
  if (host->kind != ARGUMENT_VALUE && host->kind != ARGUMENT_PARAM)
    GRAPH_REFUSE(graph, ": argument %zu is a field, but no struct value comes before it", number);
  if ((size_t)given->field_offset + given->field_size > host->size)
    GRAPH_REFUSE(graph, ": argument %zu is a field of %u bytes at %u, outside its struct of %u", number,
                 given->field_size, given->field_offset, host->size);
  bool any_integer = made->kind == ARGUMENT_PITCH || made->kind == ARGUMENT_STRIDE;
  if (any_integer ? given->field_size - 1 >= made->size : given->field_size != made->size)
    GRAPH_REFUSE(graph, ": argument %zu is %u bytes, but its field takes %u", number, made->size, given->field_size);
  made->role = ROLE_FIELD;
  made->field_offset = given->field_offset;
  made->size = given->field_size;
}

/* Finds the use that a pitch speaks of: the nearest that shares bytes with its view, and so a replica. */
static uint32_t find_pitched_use(kedge_graph *graph, kedge_view view, uint32_t position) {
  const declaration_t *declared = graph->declared;
  use_decl_t wanted = graph_check_view(graph, view, "argument", position + 1);
  range_t all = graph_node(graph)->arguments;
  for (uint32_t hop = 2; hop < 2 * all.count; hop++) {
    uint32_t at = hop % 2 ? position + hop / 2 : position - hop / 2;
    if (at >= all.count || declared->arguments.items[all.first + at].kind != ARGUMENT_VIEW) continue;
    uint32_t index = declared->arguments.items[all.first + at].source;
    const use_decl_t *use = &declared->uses.items[index];
    if (use->buffer != wanted.buffer || declared->buffers.items[use->buffer].kind == BUFFER_TOKEN) continue;
    if (rect_overlaps(use->area, wanted.area) || rect_equal(use->area, wanted.area)) return index;
  }
  GRAPH_REFUSE(graph, ": argument %u is the pitch of %s %s, which the node is not given: pass the view too",
               position + 1, buffer_label(declared, wanted.buffer).text, rect_label(wanted.area).text);
}

static void check_reductions(kedge_graph *graph) {
  const declaration_t *declared = graph->declared;
  range_t uses = graph_node(graph)->uses;
  FOR_RANGE (i, uses) {
    const use_decl_t *reduced = &declared->uses.items[i];
    if (!reduced->reduction) continue;
    FOR_RANGE (j, uses) {
      const use_decl_t *other = &declared->uses.items[j];
      if (i != j && other->buffer == reduced->buffer && rect_overlaps(other->area, reduced->area))
        GRAPH_REFUSE(graph, " reduces into %s %s, which overlaps another of its arguments: split the node",
                     buffer_label(declared, reduced->buffer).text, rect_label(reduced->area).text);
    }
  }
}

void graph_add_arguments(kedge_graph *graph, kedge_args args) {
  declaration_t *declared = graph->declared;
  if (args.count > MAX_ARGUMENTS)
    GRAPH_REFUSE_AS(graph, KEDGE_ERROR_LIMIT, " has %zu arguments, and the limit is %d", args.count, MAX_ARGUMENTS);
  if (args.count && !args.items) GRAPH_REFUSE(graph, ": its %zu arguments are at NULL", args.count);
  range_t all = graph_node(graph)->arguments = (range_t){declared->arguments.count, (uint32_t)args.count};

  argument_t last_parameter = {.kind = ARGUMENT_VIEW};
  for (size_t number = 1; number <= args.count; number++) {
    arg_t given = unpack(args.items[number - 1]);
    if (given.made != ARG_MADE || given.kind > ARGUMENT_PARAM)
      GRAPH_REFUSE(graph, ": argument %zu is no kedge_arg: make it with kedge_read, KEDGE_VALUE or the like", number);
    if ((given.flags & IS_IMPLICIT) && given.kind != ARGUMENT_VIEW)
      GRAPH_REFUSE(graph, ": argument %zu is implicit, which only a view can be", number);
    argument_t made = {.kind = given.kind, .value_kind = given.value_kind, .size = sizeof(size_t)};
    if (given.kind == ARGUMENT_VIEW) add_use(graph, &given, number, &made);
    if (given.kind >= ARGUMENT_VALUE) add_bytes(graph, &given, number, &made);
    if (given.flags & IS_FIELD) make_field(graph, &given, number, &last_parameter, &made);
    if (made.role == ROLE_PARAMETER) last_parameter = made;
    ARRAY_PUSH(&declared->arena, declared->arguments, made);
  }

  for (uint32_t i = 0; i < all.count; i++) {
    argument_t *made = &declared->arguments.items[all.first + i];
    if (made->kind == ARGUMENT_PITCH || made->kind == ARGUMENT_STRIDE)
      made->source = find_pitched_use(graph, unpack(args.items[i]).view, i);
  }
  check_reductions(graph);
}
