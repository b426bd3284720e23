#include "inspect/words.h"

static size_t most_along(const declaration_t *declared, window_axis_t axis, size_t of_bounds) {
  return axis.count == NONE ? of_bounds : MIN(declared->sizes.items[axis.count].most, of_bounds);
}

size_t copied_bytes(const program_t *program, const operation_t *copy) {
  const declaration_t *declared = program->declared;
  size_t bytes = use_bytes(program, op_use(program, copy, 0));
  if (!op_moves_window(program, copy)) return bytes;
  FOR_RANGE (i, op_node(program, copy)->uses) {
    const view_use_t *use = &program->uses.items[i];
    if (!use->window) continue;
    const window_decl_t *window = &declared->windows.items[use->window - 1];
    size_t elements = most_along(declared, window->columns, rect_width(window->bounds)) *
                      most_along(declared, window->rows, rect_height(window->bounds));
    bytes = MIN(bytes, elements * use_buffer(program, use)->element_size);
  }
  return bytes;
}

route_t copy_route(const program_t *program, const operation_t *copy) {
  const view_use_t *from = op_use(program, copy, 0), *to = op_use(program, copy, 1);
  return (route_t){use_replica(program, from)->memory, use_replica(program, to)->memory, copied_bytes(program, copy)};
}

label_t copied_label(const program_t *program, const operation_t *copy) {
  const declaration_t *declared = program->declared;
  uint32_t end = memory_is_device(copy_route(program, copy).from) ? 1 : 0;
  uint32_t buffer = op_use(program, copy, end)->buffer;
  return label_of("", declared->names.items + program->buffers.items[buffer].name, buffer_number(declared, buffer));
}

label_t words_label(const char *format, ...) {
  label_t result;
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(result.text, sizeof result.text, format, arguments);
  va_end(arguments);
  return result;
}

label_t bytes_label(size_t bytes) {
  static const char UNITS[][4] = {"KiB", "MiB", "GiB", "TiB"};
  if (bytes < 1024) return words_label("%zu byte%s", bytes, plural(bytes));
  size_t unit = 0;
  while (unit + 1 < COUNT_OF(UNITS) && bytes >> 20) {
    bytes >>= 10;
    unit++;
  }
  return words_label("%zu.%zu %s", bytes >> 10, bytes % 1024 * 10 / 1024, UNITS[unit]);
}

label_t time_label(uint64_t ns) {
  static const char UNITS[][4] = {"us", "ms", "s"};
  size_t unit = 0, tenths = ns / 100;
  while (unit + 1 < COUNT_OF(UNITS) && tenths >= 10000) {
    tenths /= 1000;
    unit++;
  }
  return words_label("%zu.%zu %s", tenths / 10, tenths % 10, UNITS[unit]);
}

label_t site_label(memory_id_t memory) {
  return memory_is_device(memory) ? memory_label(memory) : words_label("the host");
}

const char *lane_kind_name(lane_kind_t kind) {
  static const char NAMES[LANE_KINDS][12] = {"compute", "copy in", "copy out", "library", "origin"};
  return NAMES[kind];
}

const char *variant_name(variant_t variant) {
  static const char NAMES[VARIANT_COUNT][12] = {"plain", "early", "indirect"};
  return NAMES[variant];
}

label_t op_title(const program_t *program, uint32_t index) {
  const operation_t *op = &program->ops.items[index];
  const char *part = "";
  if (op->kind == OP_FILL && op_node(program, op)->kind != NODE_FILL) part = " (its fill)";
  if (op->kind == OP_FOLD) part = " (its fold)";
  if (op->kind == OP_SIZES) part = " (its sizes)";
  if (op_is_loop_test(program, op)) part = " (its test)";
  if (op_info(op)->is_check) part = " (its check)";
  return words_label("%s%s", op_label(program, index).text, part);
}
