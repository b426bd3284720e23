#include "model/sizes.h"

size_t size_apply(kedge_size_operator op, size_t left, size_t right) {
  switch (op) {
  case KEDGE_SIZE_PLUS: return left + right;
  case KEDGE_SIZE_MINUS: return left - MIN(left, right);
  case KEDGE_SIZE_TIMES: return left * right;
  case KEDGE_SIZE_DIVIDE_UP: return left / right + (left % right ? 1 : 0);
  case KEDGE_SIZE_MODULO: return left % right;
  default: return MIN(left, right);
  }
}

static size_t value_or(const size_t *values, uint32_t size, size_t otherwise) {
  return values && size != NONE ? values[size] : otherwise;
}

rect_t window_area(const window_decl_t *window, rect_t bounds, const size_t *values) {
  size_t x = bounds.x0 + value_or(values, window->columns.first, 0);
  size_t y = bounds.y0 + value_or(values, window->rows.first, 0);
  return (rect_t){x, x + value_or(values, window->columns.count, bounds.x1 - x), y,
                  y + value_or(values, window->rows.count, bounds.y1 - y)};
}

static const run_shape_t *run_shape_of(const declaration_t *declared, const buffer_decl_t *buffer) {
  return &declared->run_shapes.items[buffer->run_shape - 1];
}

buffer_decl_t buffer_in_run(const declaration_t *declared, const buffer_decl_t *buffer, const size_t *values) {
  buffer_decl_t result = *buffer;
  if (!buffer->run_shape) return result;
  const run_shape_t *shape = run_shape_of(declared, buffer);
  result.count = value_or(values, shape->count, buffer->count);
  result.rows = value_or(values, shape->rows, buffer->rows);
  result.pitch = shape->is_packed ? result.count * buffer->element_size : value_or(values, shape->pitch, buffer->pitch);
  return result;
}

rect_t area_in_run(const declaration_t *declared, const buffer_decl_t *buffer, rect_t area, const size_t *values) {
  if (!buffer->run_shape) return area;
  const run_shape_t *shape = run_shape_of(declared, buffer);
  const size_t count = value_or(values, shape->count, buffer->count),
               rows = value_or(values, shape->rows, buffer->rows);
  return (rect_t){area.x0, MAX(area.x0, MIN(area.x1, count)), area.y0, MAX(area.y0, MIN(area.y1, rows))};
}

bool buffer_count_varies(const declaration_t *declared, const buffer_decl_t *buffer) {
  return buffer->run_shape && run_shape_of(declared, buffer)->count != NONE;
}

bool buffer_pitch_varies(const declaration_t *declared, const buffer_decl_t *buffer) {
  if (!buffer->run_shape || buffer->rows == 1) return false;
  const run_shape_t *shape = run_shape_of(declared, buffer);
  return shape->pitch != NONE || (shape->is_packed && shape->count != NONE);
}

wide_element_t condition_number(const declaration_t *declared, const condition_t *condition, kedge_type tested,
                                const char *params) {
  const argument_t *than = &condition->than;
  uint64_t bytes = 0;
  if (than->size)
    memcpy(&bytes, (than->kind == ARGUMENT_PARAM ? params : declared->values.items) + than->source, than->size);
  return element_widen(element_type(tested)->half && than->size == sizeof(float) ? KEDGE_F32 : tested, &bytes);
}

launch_shape_t node_launch_shape(const declaration_t *declared, const node_decl_t *node, const size_t *values) {
  if (!node->sized_launch) return (launch_shape_t){node->grid, node->shared_bytes};
  const sized_launch_t *sized = &declared->sized_launches.items[node->sized_launch - 1];
  kedge_dim grid = {(unsigned)value_or(values, sized->grid[0], node->grid.x),
                    (unsigned)value_or(values, sized->grid[1], node->grid.y),
                    (unsigned)value_or(values, sized->grid[2], node->grid.z)};
  return (launch_shape_t){grid, (uint32_t)value_or(values, sized->shared_bytes, node->shared_bytes)};
}

/* The bytes written so far. */
typedef struct {
  const size_t *values;
  char *to;
  size_t size;
} size_writer_t;

/* SIZE_MAX stands for the capacity, which so differs from the value of any run. */
static void write_size(size_writer_t *writer, uint32_t size) {
  if (size == NONE) return;
  size_t value = value_or(writer->values, size, SIZE_MAX);
  if (writer->to) memcpy(writer->to + writer->size, &value, sizeof value);
  writer->size += sizeof value;
}

size_t node_write_sizes(const declaration_t *declared, const node_decl_t *node, const size_t *values, char *to) {
  if (!declared->sizes.count) return 0;
  size_writer_t writer = {values, to, 0};
  FOR_RANGE (i, node->uses) {
    if (!declared->uses.items[i].window) continue;
    const window_decl_t *window = &declared->windows.items[declared->uses.items[i].window - 1];
    const uint32_t sizes[] = {window->columns.first, window->columns.count, window->rows.first, window->rows.count};
    for (size_t j = 0; j < COUNT_OF(sizes); j++) write_size(&writer, sizes[j]);
  }
  FOR_RANGE (i, node->arguments)
    if (declared->arguments.items[i].kind == ARGUMENT_SIZE) write_size(&writer, declared->arguments.items[i].source);
  if (node->kind == NODE_KERNEL && node->sized_launch) {
    const sized_launch_t *sized = &declared->sized_launches.items[node->sized_launch - 1];
    for (size_t j = 0; j < COUNT_OF(sized->grid); j++) write_size(&writer, sized->grid[j]);
    write_size(&writer, sized->shared_bytes);
  }
  return writer.size;
}

size_t buffer_write_sizes(const declaration_t *declared, const buffer_decl_t *buffer, const size_t *values, char *to) {
  if (!buffer->run_shape) return 0;
  size_writer_t writer = {values, to, 0};
  write_size(&writer, run_shape_of(declared, buffer)->count);
  write_size(&writer, run_shape_of(declared, buffer)->rows);
  write_size(&writer, run_shape_of(declared, buffer)->pitch);
  return writer.size;
}
