/* Makes each kind of kedge_arg, and turns a node's kedge_args into the declaration's `arguments` and `uses`. */
#include "graph/arg.h"
#include "graph/graph.h"

static kedge_arg pack(arg_t arg) {
  arg_bytes_t bytes = {0};
  bytes.arg = arg;
  return bytes.opaque;
}

static kedge_arg of_view(argument_kind_t kind, uint8_t mode, kedge_view view) {
  return pack((arg_t){.magic = ARG_MAGIC, .kind = kind, .mode = mode, .view = view});
}

kedge_arg kedge_read(kedge_view view) { return of_view(ARGUMENT_VIEW, MODE_READ, view); }
kedge_arg kedge_write(kedge_view view) { return of_view(ARGUMENT_VIEW, MODE_WRITE, view); }
kedge_arg kedge_update(kedge_view view) { return of_view(ARGUMENT_VIEW, MODE_UPDATE, view); }
kedge_arg kedge_clobber(kedge_view view) { return of_view(ARGUMENT_VIEW, MODE_CLOBBER, view); }
kedge_arg kedge_pitch(kedge_view view) { return of_view(ARGUMENT_PITCH, 0, view); }
kedge_arg kedge_stride(kedge_view view) { return of_view(ARGUMENT_STRIDE, 0, view); }

kedge_arg kedge_reduce(kedge_view view, kedge_reduction reduction) {
  arg_t arg = unpack(kedge_update(view));
  arg.flags = IS_REDUCED;
  arg.reduction = reduction >= KEDGE_REDUCE_SUM && reduction <= KEDGE_REDUCE_MAX ? reduction : 0;
  return pack(arg);
}

kedge_arg kedge_workspace(size_t bytes) {
  arg_t arg = unpack(kedge_write((kedge_view){.count = bytes}));
  arg.flags = IS_WORKSPACE;
  return pack(arg);
}

kedge_arg kedge_value(const void *bytes, size_t size) {
  return pack((arg_t){.magic = ARG_MAGIC, .kind = ARGUMENT_VALUE, .size = size, .bytes = bytes});
}

kedge_arg kedge_param(size_t offset, size_t size) {
  return pack((arg_t){.magic = ARG_MAGIC, .kind = ARGUMENT_PARAM, .size = size, .offset = offset});
}

kedge_arg kedge_size_value(kedge_size size) {
  return pack((arg_t){.magic = ARG_MAGIC, .kind = ARGUMENT_SIZE, .run_size = size});
}

kedge_arg kedge_field(kedge_arg arg, size_t offset, size_t size) {
  arg_t contents = unpack(arg);
  contents.flags |= IS_FIELD;
  contents.field_offset = (uint32_t)MIN(offset, UINT32_MAX);
  contents.field_size = (uint32_t)MIN(size, UINT32_MAX);
  return pack(contents);
}

kedge_arg kedge_implicit(kedge_arg arg) {
  arg_t contents = unpack(arg);
  contents.flags |= IS_IMPLICIT;
  return pack(contents);
}

kedge_arg kedge_based(kedge_arg access, kedge_view origin) {
  arg_t arg = unpack(access);
  arg.origin = ORIGIN_GIVEN;
  arg.elements_from_origin = arg.view.first - origin.first;
  if (__builtin_sub_overflow(arg.view.first_row, origin.first_row, &arg.rows_from_origin)) arg.origin = ORIGIN_TOO_FAR;
  if (origin.graph != arg.view.graph || origin.buffer != arg.view.buffer) arg.origin = ORIGIN_ELSEWHERE;
  return pack(arg);
}

/* This also copies a small value into the argument, so that the argument may outlive the value. */
kedge_arg kedge_typed(kedge_arg arg, kedge_kind kind) {
  arg_t contents = unpack(arg);
  contents.value_kind = (unsigned)kind <= KEDGE_KIND_POINTER ? (uint8_t)kind : KEDGE_KIND_UNKNOWN;
  if (contents.kind == ARGUMENT_VALUE && !(contents.flags & IS_INLINE) && contents.bytes &&
      contents.size <= sizeof contents.inline_bytes) {
    memcpy(contents.inline_bytes, unpack(arg).bytes, contents.size);
    contents.flags |= IS_INLINE;
  }
  return pack(contents);
}

enum { MAX_BYTES = 1 << 30 };

bool graph_read_integer_param(kedge_arg opaque, size_decl_t *size) {
  arg_t arg = unpack(opaque);
  if (arg.magic != ARG_MAGIC || arg.kind != ARGUMENT_PARAM || arg.flags || arg.offset > MAX_BYTES) return false;
  size->offset = (uint32_t)arg.offset;
  size->bytes = (uint32_t)arg.size;
  return arg.value_kind <= KEDGE_KIND_INTEGER && arg.size >= 1 && arg.size <= sizeof(size_t);
}

bool graph_read_view(kedge_arg opaque, kedge_view *view) {
  arg_t arg = unpack(opaque);
  *view = arg.view;
  return arg.magic == ARG_MAGIC && arg.kind == ARGUMENT_VIEW && arg.mode == MODE_READ && !arg.flags && !arg.origin;
}

kedge_status graph_check_access(kedge_graph *graph, kedge_arg opaque, const char *subject, use_decl_t *use,
                                kedge_error *error) {
  arg_t arg = unpack(opaque);
  if (arg.magic != ARG_MAGIC || arg.kind != ARGUMENT_VIEW || !(arg.mode & MODE_UPDATE) || arg.flags || arg.origin)
    return error_set(error, KEDGE_ERROR_INVALID, "%s takes a plain kedge_read, kedge_write or kedge_update", subject);
  kedge_status status = graph_find_view(graph, arg.view, subject, use, error);
  use->mode = arg.mode;
  return status;
}

/* Adding arguments to a node --------------------------------------------------------------------------------------- */

/* In all that follows, `number` counts a node's arguments from 1, as messages do. */

static kedge_view add_workspace(kedge_graph *graph, const arg_t *given, size_t number) {
  size_t bytes = given->view.count;
  if (given->flags & IS_IMPLICIT)
    GRAPH_REFUSE(graph, ": argument %zu is an implicit workspace, which the node could not find: pass it", number);
  if (bytes > PTRDIFF_MAX)
    GRAPH_REFUSE(graph, ": argument %zu is a workspace of %zu bytes, which no memory holds: its size may be negative",
                 number, bytes);
  return graph_add_workspace(graph, bytes);
}

static void add_use(kedge_graph *graph, const arg_t *given, size_t number, argument_t *argument) {
  declaration_t *declared = graph->declared;
  use_decl_t use = graph_check_view(graph, given->view, "argument", number);
  const buffer_decl_t *buffer = &declared->buffers.items[use.buffer];
  use.mode = given->mode;
  use.implicit = given->flags & IS_IMPLICIT;
  if (given->flags & IS_REDUCED) {
    if (!given->reduction) GRAPH_REFUSE(graph, ": argument %zu: its operation is no kedge_reduction", number);
    if (!buffer->type)
      GRAPH_REFUSE(graph, " reduces into %s, which has no element type: give it a `type`",
                   buffer_label(declared, use.buffer).text);
    use.reduction = (uint8_t)given->reduction;
  }
  if (use.implicit && (use.reduction || buffer->kind == BUFFER_SCRATCH))
    GRAPH_REFUSE(graph, ": argument %zu is implicit, but a reduction or scratch has no home to run at: pass %s", number,
                 buffer_label(declared, use.buffer).text);
  if (use.mode == MODE_CLOBBER) {
    if (buffer->kind == BUFFER_TOKEN)
      GRAPH_REFUSE(graph, " clobbers %s, which has no bytes: leave it out", buffer_label(declared, use.buffer).text);
    declared->has_clobbers = true;
  }
  if (use.implicit || use.mode == MODE_CLOBBER || buffer->kind == BUFFER_TOKEN) argument->role = ROLE_SILENT;
  argument->size = sizeof(void *);
  argument->source = declared->uses.count;
  graph_add_use(graph, use);
}

static void add_origin(kedge_graph *graph, const arg_t *given, size_t number, argument_t *argument) {
  declaration_t *declared = graph->declared;
  if (given->kind != ARGUMENT_VIEW || argument->role == ROLE_SILENT || (given->flags & IS_WORKSPACE))
    GRAPH_REFUSE(graph, ": argument %zu is based on an origin, which only a view that is passed can be", number);
  if (declared->uses.items[argument->source].window)
    GRAPH_REFUSE(graph, ": argument %zu is a based window: base its bounds, and pass its start by kedge_size_value",
                 number);
  uint32_t index = declared->uses.items[argument->source].buffer;
  if (given->origin == ORIGIN_ELSEWHERE)
    GRAPH_REFUSE(graph, ": argument %zu has an origin that is not in %s: give a view of the same buffer", number,
                 buffer_label(declared, index).text);
  if (given->origin == ORIGIN_TOO_FAR)
    GRAPH_REFUSE_AS(graph, KEDGE_ERROR_LIMIT, ": argument %zu lies more than %d rows from its origin", number,
                    INT32_MAX);
  const buffer_decl_t *buffer = &declared->buffers.items[index];
  if (buffer_pitch_varies(declared, buffer))
    GRAPH_REFUSE(graph, ": argument %zu is based, but the pitch of %s changes from run to run: give it a `pitch`",
                 number, buffer_label(declared, index).text);
  ARRAY_PUSH(&declared->arena, declared->origins, (origin_t){argument->source, bytes_from_origin(given, buffer)});
  argument->is_based = true;
}

static void add_size(kedge_graph *graph, const arg_t *given, size_t number, argument_t *argument) {
  argument->source = graph_check_size(graph, given->run_size, NULL, "an argument");
  argument->value_kind = KEDGE_KIND_INTEGER;
  if (argument->source == NONE) GRAPH_REFUSE(graph, ": argument %zu is no size: take one from kedge_add_size", number);
}

static void add_bytes(kedge_graph *graph, const arg_t *given, size_t number, argument_t *argument) {
  declaration_t *declared = graph->declared;
  if (!given->size) GRAPH_REFUSE(graph, ": argument %zu has no bytes", number);
  if (given->size > MAX_BYTES || (given->kind == ARGUMENT_PARAM && given->offset > MAX_BYTES))
    GRAPH_REFUSE_AS(graph, KEDGE_ERROR_LIMIT, ": argument %zu reaches past %d bytes: make it a buffer", number,
                    MAX_BYTES);
  argument->size = (uint32_t)given->size;
  argument->source = given->kind == ARGUMENT_PARAM ? (uint32_t)given->offset : declared->values.count;
  if (given->kind == ARGUMENT_PARAM) {
    if (graph->live)
      GRAPH_REFUSE(graph, ": argument %zu is a run parameter, but a live graph has no runs: pass a KEDGE_VALUE",
                   number);
    declared->params_size = MAX(declared->params_size, argument->source + argument->size);
    return;
  }

  const void *bytes = given->flags & IS_INLINE ? given->inline_bytes : given->bytes;
  if (!bytes) GRAPH_REFUSE(graph, ": argument %zu is a value at NULL", number);
  ARRAY_RESERVE(&declared->arena, declared->values, given->size);
  memcpy(declared->values.items + argument->source, bytes, given->size);
  declared->values.count += argument->size;
}

argument_t graph_add_number(kedge_graph *graph, kedge_arg opaque) {
  arg_t given = unpack(opaque);
  argument_t argument = {.kind = given.kind, .value_kind = given.value_kind};
  if (given.magic != ARG_MAGIC || !argument_is_value(&argument) || (given.flags & ~IS_INLINE))
    GRAPH_REFUSE(graph, ": its condition's `than` must be a KEDGE_VALUE or a KEDGE_PARAM");
  add_bytes(graph, &given, 1, &argument);
  return argument;
}

static void make_field(kedge_graph *graph, const arg_t *given, size_t number, const argument_t *parent,
                       argument_t *argument) {
  if (argument->role == ROLE_SILENT)
    GRAPH_REFUSE(graph, ": argument %zu is a token, implicit or clobbered, so it cannot be a field", number);
  if (!argument_is_value(parent))
    GRAPH_REFUSE(graph, ": argument %zu is a field, but no struct value comes before it", number);
  if ((size_t)given->field_offset + given->field_size > parent->size)
    GRAPH_REFUSE(graph, ": argument %zu is a field of %u bytes at %u, outside its struct of %u", number,
                 given->field_size, given->field_offset, parent->size);
  /* A pitch or a size can be stored in any integer up to a size_t. */
  bool fits = argument_may_narrow(argument) ? given->field_size > 0 && given->field_size <= argument->size
                                            : given->field_size == argument->size;
  if (!fits)
    GRAPH_REFUSE(graph, ": argument %zu is %u bytes, but its field takes %u", number, argument->size,
                 given->field_size);
  argument->role = ROLE_FIELD;
  argument->field_offset = given->field_offset;
  argument->size = given->field_size;
}

/* A pitch is that of a replica, so it must belong to one of the node's uses. This returns the use nearest to it among
 * the arguments that overlaps its view, since overlapping uses share a replica. */
static uint32_t find_pitched_use(kedge_graph *graph, kedge_view view, uint32_t position) {
  const declaration_t *declared = graph->declared;
  use_decl_t wanted = graph_check_view(graph, view, "argument", position + 1);
  range_t all = graph_node(graph)->arguments;
  /* Look one before, one after, two before, and so on. A position before the first wraps round, and is skipped. */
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

/* A node reaches what it clobbers from its other views of the buffer. An implicit view must stay in the home, and a
 * reduction's private copy has nothing around it, so neither can have garbage next to it. */
static void check_clobbers(kedge_graph *graph) {
  const declaration_t *declared = graph->declared;
  range_t uses = graph_node(graph)->uses;
  FOR_RANGE (i, uses) {
    const use_decl_t *clobbered = &declared->uses.items[i];
    if (clobbered->mode != MODE_CLOBBER) continue;
    FOR_RANGE (j, uses) {
      const use_decl_t *other = &declared->uses.items[j];
      if (other->buffer == clobbered->buffer && (other->implicit || other->reduction))
        GRAPH_REFUSE(graph, " clobbers %s, of which it has %s view: pass a plain read, write or update",
                     buffer_label(declared, other->buffer).text, other->implicit ? "an implicit" : "a reduced");
    }
  }
}

void graph_add_arguments(kedge_graph *graph, kedge_args args) {
  declaration_t *declared = graph->declared;
  if (args.count > MAX_ARGUMENTS)
    GRAPH_REFUSE_AS(graph, KEDGE_ERROR_LIMIT, " has %zu arguments, and the limit is %d", args.count, MAX_ARGUMENTS);
  if (args.count && !args.items) GRAPH_REFUSE(graph, ": its %zu arguments are at NULL", args.count);
  const range_t all = {declared->arguments.count, (uint32_t)args.count};
  graph_node(graph)->arguments = all;

  argument_t last_parameter = {.kind = ARGUMENT_VIEW};
  for (size_t number = 1; number <= args.count; number++) {
    arg_t given = unpack(args.items[number - 1]);
    if (given.magic != ARG_MAGIC || given.kind > ARGUMENT_PARAM)
      GRAPH_REFUSE(graph, ": argument %zu is no kedge_arg: make it with kedge_read, KEDGE_VALUE or the like", number);
    if ((given.flags & IS_IMPLICIT) && given.kind != ARGUMENT_VIEW)
      GRAPH_REFUSE(graph, ": argument %zu is implicit, which only a view can be", number);
    argument_t argument = {.kind = given.kind, .value_kind = given.value_kind, .size = sizeof(size_t)};
    if (given.flags & IS_WORKSPACE) given.view = add_workspace(graph, &given, number);
    if (given.kind == ARGUMENT_VIEW) add_use(graph, &given, number, &argument);
    if (given.origin != ORIGIN_NONE) add_origin(graph, &given, number, &argument);
    if (given.kind == ARGUMENT_SIZE) add_size(graph, &given, number, &argument);
    if (argument_is_value(&argument)) add_bytes(graph, &given, number, &argument);
    if (given.flags & IS_FIELD) make_field(graph, &given, number, &last_parameter, &argument);
    if (argument.role == ROLE_PARAMETER) last_parameter = argument;
    ARRAY_PUSH(&declared->arena, declared->arguments, argument);
  }

  for (uint32_t i = 0; i < all.count; i++) {
    argument_t *argument = &declared->arguments.items[all.first + i];
    if (argument_is_pitch(argument)) argument->source = find_pitched_use(graph, unpack(args.items[i]).view, i);
  }
  check_reductions(graph);
  check_clobbers(graph);
}
