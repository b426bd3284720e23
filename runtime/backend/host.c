#include "backend/host.h"

#include "base/element.h"

void regions_flatten(region_t *a, region_t *b) {
  if (a->rows > 1 && (a->pitch != a->row_bytes || b->pitch != b->row_bytes)) return;
  size_t bytes = a->row_bytes * a->rows;
  *a = region_of_bytes(a->data, bytes, a->memory);
  *b = region_of_bytes(b->data, bytes, b->memory);
}

/* A part is whole rows, or a piece of one row if that is too long. */
typedef struct {
  size_t width, height, across;
} part_grid_t;

static part_grid_t part_grid(region_t whole, size_t most_bytes) {
  size_t width = MIN(whole.row_bytes, most_bytes);
  return (part_grid_t){width, MIN(whole.rows, most_bytes / width), (whole.row_bytes + width - 1) / width};
}

size_t region_part_count(region_t whole, size_t most_bytes) {
  part_grid_t grid = part_grid(whole, most_bytes);
  return grid.across * ((whole.rows + grid.height - 1) / grid.height);
}

region_t region_part(region_t whole, size_t most_bytes, size_t index) {
  part_grid_t grid = part_grid(whole, most_bytes);
  size_t x = index % grid.across * grid.width, y = index / grid.across * grid.height;
  return (region_t){whole.data + y * whole.pitch + x, MIN(grid.width, whole.row_bytes - x),
                    MIN(grid.height, whole.rows - y), whole.pitch, whole.memory};
}

void data_work_describe(data_work_t *work, const program_t *program, const operation_t *op,
                        const run_inputs_t *inputs) {
  const view_use_t *target = op_use(program, op, op->uses.count - 1);
  work->kind = op->kind;
  work->type = program->buffers.items[target->buffer].type;
  work->reduction = target->reduction;
  op_regions(program, op, inputs, &work->to, &work->from);
  work->pattern_size = op->kind == OP_FILL ? fill_pattern(program, op, inputs, work->pattern) : 0;
  regions_flatten(&work->to, &work->from);
}

void host_copy(region_t to, region_t from) {
  for (size_t y = 0; y < to.rows; y++) memcpy(to.data + y * to.pitch, from.data + y * from.pitch, to.row_bytes);
}

/* Each copy doubles the filled part, so a long row takes few calls. */
static void fill_row(char *row, size_t size, const char *pattern, size_t pattern_size) {
  if (pattern_size == 1) {
    memset(row, *pattern, size);
    return;
  }
  memcpy(row, pattern, pattern_size);
  for (size_t done = pattern_size; done < size; done *= 2) memcpy(row + done, row, MIN(done, size - done));
}

void host_do(const data_work_t *work) {
  if (work->kind == OP_COPY) {
    host_copy(work->to, work->from);
    return;
  }
  for (size_t y = 0; y < work->to.rows; y++) {
    char *row = work->to.data + y * work->to.pitch;
    if (work->kind == OP_FILL) fill_row(row, work->to.row_bytes, work->pattern, work->pattern_size);
    else element_fold(work->type, work->reduction, row, work->from.data + y * work->from.pitch, work->to.row_bytes);
  }
}
