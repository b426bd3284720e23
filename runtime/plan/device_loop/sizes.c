/* Writes the instructions that compute and check late sizes, test conditions, and complete records. */
#include "plan/device_loop/loop_planner.h"

static const program_t *program_of(const evaluation_t *evaluation) {
  return evaluation->planner->loop->bodies.items[evaluation->body].program;
}

static const size_decl_t *size_at(const evaluation_t *evaluation, uint32_t index) {
  return &program_of(evaluation)->declared->sizes.items[index];
}

static value_t limit(const evaluation_t *evaluation, uint64_t number) {
  return value_input(evaluation->planner, (cell_t){.kind = CELL_CONSTANT, .number = number});
}

static void refuse_if(evaluation_t *evaluation, value_t truth) {
  evaluation->is_bad = either(evaluation->planner, evaluation->is_bad, truth);
}

static value_t is_safe(const evaluation_t *evaluation) {
  return both(evaluation->planner, evaluation->is_wanted, is_zero(evaluation->planner, evaluation->is_bad));
}

/* Sizes ------------------------------------------------------------------------------------------------------------ */

/* A size that is none of the late sizes at hand is a constant, an iteration, or known to the host. */
static value_t size_value(const evaluation_t *evaluation, uint32_t index) {
  loop_planner_t *planner = evaluation->planner;
  const range_t late = evaluation->late->sizes;
  if (index - late.first < late.count) return evaluation->values[index - late.first];
  if (size_at(evaluation, index)->kind == SIZE_CONSTANT) return limit(evaluation, size_at(evaluation, index)->most);
  for (uint32_t i = evaluation->body; i != NONE; i = planner->loop->bodies.items[i].around) {
    const device_body_t *body = &planner->loop->bodies.items[i];
    if (device_body_control(body)->iteration != index) continue;
    bool begins_now = planner->iterations[i] != NONE && planner->iterations[i] >= planner->first_value;
    return begins_now ? planner->iterations[i] : value_load(planner, body->iteration);
  }
  return value_input(planner, (cell_t){.kind = CELL_SIZE, .index = index});
}

static value_t size_or_zero(const evaluation_t *evaluation, uint32_t index) {
  return index == NONE ? value_constant(evaluation->planner, 0) : size_value(evaluation, index);
}

/* A divisor is a constant. It is part of the code, since a device divides by an unknown number slowly. */
static value_t combine(const evaluation_t *evaluation, const size_decl_t *size) {
  loop_planner_t *planner = evaluation->planner;
  value_t left = size_value(evaluation, size->left);
  bool divides = size->kind == KEDGE_SIZE_DIVIDE_UP || size->kind == KEDGE_SIZE_MODULO;
  value_t right =
      divides ? value_constant(planner, size_at(evaluation, size->right)->most) : size_value(evaluation, size->right);
  switch (size->kind) {
  case KEDGE_SIZE_PLUS: return value_of(planner, left, DO_ADD, right);
  case KEDGE_SIZE_MINUS: return value_of(planner, left, DO_SUBTRACT, value_of(planner, left, DO_MIN, right));
  case KEDGE_SIZE_TIMES: return value_of(planner, left, DO_MULTIPLY, right);
  case KEDGE_SIZE_MODULO: return value_of(planner, left, DO_REMAINDER, right);
  case KEDGE_SIZE_MIN: return value_of(planner, left, DO_MIN, right);
  default: break;
  }
  value_t has_rest = is_zero(planner, is_zero(planner, value_of(planner, left, DO_REMAINDER, right)));
  return value_of(planner, value_of(planner, left, DO_DIVIDE, right), DO_ADD, has_rest);
}

/* Windows ---------------------------------------------------------------------------------------------------------- */

static size_t most_or_zero(const evaluation_t *evaluation, uint32_t index) {
  return index == NONE ? 0 : size_at(evaluation, index)->most;
}

static void check_axis(evaluation_t *evaluation, window_axis_t axis, size_t extent) {
  loop_planner_t *planner = evaluation->planner;
  size_t most_first = most_or_zero(evaluation, axis.first);
  if (most_first <= extent && most_or_zero(evaluation, axis.count) <= extent - most_first) return;
  value_t all = limit(evaluation, extent), first = size_or_zero(evaluation, axis.first);
  refuse_if(evaluation, is_less(planner, all, first));
  refuse_if(evaluation,
            is_less(planner, value_of(planner, all, DO_SUBTRACT, first), size_or_zero(evaluation, axis.count)));
}

static value_t axis_is_empty(const evaluation_t *evaluation, window_axis_t axis, size_t extent) {
  loop_planner_t *planner = evaluation->planner;
  if (axis.count != NONE && size_at(evaluation, axis.count)->kind == SIZE_CONSTANT)
    return value_constant(planner, !size_at(evaluation, axis.count)->most);
  if (axis.count != NONE) return is_zero(planner, size_value(evaluation, axis.count));
  if (most_or_zero(evaluation, axis.first) < extent) return value_constant(planner, false);
  return is_zero(planner, is_less(planner, size_or_zero(evaluation, axis.first), limit(evaluation, extent)));
}

/* A view that is no window is taken as one that has all of its bounds. */
static window_decl_t window_of(const evaluation_t *evaluation, uint32_t window) {
  if (window) return program_of(evaluation)->declared->windows.items[window - 1];
  return (window_decl_t){.columns = {NONE, NONE}, .rows = {NONE, NONE}};
}

static void check_view(evaluation_t *evaluation, const use_decl_t *use) {
  const window_decl_t window = window_of(evaluation, use->window);
  check_axis(evaluation, window.columns, rect_width(use->area));
  check_axis(evaluation, window.rows, rect_height(use->area));
}

static value_t view_is_empty(const evaluation_t *evaluation, const use_decl_t *use) {
  const window_decl_t window = window_of(evaluation, use->window);
  value_t has_no_columns = axis_is_empty(evaluation, window.columns, rect_width(use->area));
  return either(evaluation->planner, has_no_columns, axis_is_empty(evaluation, window.rows, rect_height(use->area)));
}

static value_t view_address(const evaluation_t *evaluation, uint32_t index) {
  loop_planner_t *planner = evaluation->planner;
  const program_t *program = program_of(evaluation);
  const view_use_t *use = &program->uses.items[index];
  const window_decl_t window = window_of(evaluation, use->window);
  value_t element_size = value_constant(planner, use_buffer(program, use)->element_size);
  value_t offset = value_of(planner, size_or_zero(evaluation, window.columns.first), DO_MULTIPLY, element_size);
  value_t address =
      value_of(planner, value_input(planner, (cell_t){CELL_ADDRESS, evaluation->body, index}), DO_ADD, offset);
  if (window.rows.first == NONE) return address;
  value_t pitch = value_input(planner, (cell_t){CELL_PITCH, evaluation->body, index});
  return value_of(planner, address, DO_ADD,
                  value_of(planner, size_value(evaluation, window.rows.first), DO_MULTIPLY, pitch));
}

/* Elements --------------------------------------------------------------------------------------------------------- */

/* `size` gives the buffer's extent in this run, or is NONE. */
static void check_within_shape(evaluation_t *evaluation, size_t corner, uint32_t first, uint32_t size) {
  loop_planner_t *planner = evaluation->planner;
  if (size == NONE) return;
  value_t position = value_of(planner, size_or_zero(evaluation, first), DO_ADD, limit(evaluation, corner));
  refuse_if(evaluation, is_zero(planner, is_less(planner, position, size_value(evaluation, size))));
}

static kedge_type type_of_read(const evaluation_t *evaluation, uint32_t read) {
  const program_t *program = program_of(evaluation);
  return use_buffer(program, &program->uses.items[evaluation->first_read + read])->type;
}

static value_t read_element(evaluation_t *evaluation, uint32_t read) {
  const program_t *program = program_of(evaluation);
  const declaration_t *scope = program->declared;
  const uint32_t index = evaluation->first_read + read;
  const use_decl_t *use = &scope->uses.items[index];
  if (use_replica(program, &program->uses.items[index])->memory != evaluation->planner->loop->device)
    HOST_DRIVES(evaluation->planner, "an element that it reads is not on the device that does its work");
  check_view(evaluation, use);
  refuse_if(evaluation, view_is_empty(evaluation, use));
  uint32_t shape = scope->buffers.items[use->buffer].run_shape;
  if (shape) {
    const window_decl_t window = window_of(evaluation, use->window);
    check_within_shape(evaluation, use->area.x0, window.columns.first, scope->run_shapes.items[shape - 1].count);
    check_within_shape(evaluation, use->area.y0, window.rows.first, scope->run_shapes.items[shape - 1].rows);
  }
  value_t address = view_address(evaluation, index);
  bool stays_in_bounds = !use->window && !shape; /* An unguarded read is shared by all that want the element. */
  value_t guard = stays_in_bounds ? value_constant(evaluation->planner, true) : is_safe(evaluation);
  return value_read(evaluation->planner, type_of_read(evaluation, read), address, guard);
}

/* A negative element is widened to a number with its top bit set. */
static value_t read_size(evaluation_t *evaluation, const size_decl_t *size) {
  value_t value = read_element(evaluation, size->element);
  bool is_signed = element_type(type_of_read(evaluation, size->element))->is_signed;
  value_t most = limit(evaluation, is_signed ? MIN(size->most, INT64_MAX) : size->most);
  refuse_if(evaluation, is_less(evaluation->planner, most, value));
  return value;
}

static void compute_sizes(evaluation_t *evaluation, const late_sizes_t *late, uint32_t op, uint32_t first_read) {
  evaluation->late = late;
  evaluation->first_read = op == NONE ? NONE : program_of(evaluation)->ops.items[op].uses.first + first_read;
  evaluation->values = ARENA_NEW(&evaluation->planner->scratch, value_t, late->sizes.count);
  FOR_RANGE (i, late->sizes) {
    const size_decl_t *size = size_at(evaluation, i);
    evaluation->values[i - late->sizes.first] =
        size->kind == SIZE_ELEMENT ? read_size(evaluation, size) : combine(evaluation, size);
  }
}

value_t evaluate_size(evaluation_t *evaluation, const late_sizes_t *late, uint32_t size, uint32_t op) {
  compute_sizes(evaluation, late, op, 0);
  return size_value(evaluation, size);
}

value_t evaluate_condition(evaluation_t *evaluation, uint32_t control, uint32_t op, uint32_t first_read) {
  const condition_t *condition = &program_of(evaluation)->declared->controls.items[control].condition;
  if (!condition->is_given) return value_constant(evaluation->planner, true);
  compute_sizes(evaluation, &condition->late, op, first_read);
  uint32_t last = condition->late.reads.count - 1;
  kedge_type type = condition->size == NONE ? type_of_read(evaluation, last) : KEDGE_U64;
  value_t tested = condition->size == NONE ? read_element(evaluation, last) : size_value(evaluation, condition->size);
  value_t than = value_input(evaluation->planner, (cell_t){.kind = CELL_THAN, .index = control, .number = type});
  return value_compare(evaluation->planner, type, tested, condition->comparison, than);
}

/* Kernels ---------------------------------------------------------------------------------------------------------- */

static void check_kernel(evaluation_t *evaluation, const node_decl_t *node) {
  loop_planner_t *planner = evaluation->planner;
  const declaration_t *scope = program_of(evaluation)->declared;
  value_t has_no_block = value_constant(planner, false);
  for (size_t axis = 0; node->sized_launch && axis < 3; axis++) {
    uint32_t size = scope->sized_launches.items[node->sized_launch - 1].grid[axis];
    if (size != NONE) has_no_block = either(planner, has_no_block, is_zero(planner, size_value(evaluation, size)));
  }
  FOR_RANGE (i, node->uses) {
    const use_decl_t *use = &scope->uses.items[i];
    check_view(evaluation, use);
    if (use->mode == MODE_WRITE && declared_use_has_bytes(scope, use) &&
        !scope->buffers.items[use->buffer].is_workspace)
      refuse_if(evaluation, both(planner, has_no_block, is_zero(planner, view_is_empty(evaluation, use))));
  }
}

static bool is_late(const evaluation_t *evaluation, uint32_t size) {
  return size != NONE && size_at(evaluation, size)->is_late;
}

/* Returns NONE if the host has written the argument's value already. */
static value_t late_argument(const evaluation_t *evaluation, const argument_t *argument) {
  if (argument->kind == ARGUMENT_SIZE)
    return is_late(evaluation, argument->source) ? size_value(evaluation, argument->source) : NONE;
  if (argument->kind != ARGUMENT_VIEW) return NONE;
  const view_use_t *use = &program_of(evaluation)->uses.items[argument->source];
  const window_decl_t window = window_of(evaluation, use->window);
  bool moves = is_late(evaluation, window.columns.first) || is_late(evaluation, window.rows.first);
  return moves && use->replica != NONE ? view_address(evaluation, argument->source) : NONE;
}

static void write_grid(const evaluation_t *evaluation, uint32_t kernel, size_t axis, value_t blocks, value_t guard) {
  loop_planner_t *planner = evaluation->planner;
  const cell_t head = {
      .kind = CELL_RECORD, .body = evaluation->body, .number = planner->record_of_op[evaluation->body][kernel]};
  emit_write(planner, value_input(planner, head), axis * sizeof(unsigned), sizeof(unsigned), blocks, guard);
}

/* Returns NONE for a dimension that is fixed. */
static uint32_t grid_size(const program_t *program, const node_decl_t *node, size_t axis) {
  return node->sized_launch ? program->declared->sized_launches.items[node->sized_launch - 1].grid[axis] : NONE;
}

void switch_kernels(evaluation_t *evaluation, value_t runs) {
  static const late_sizes_t NO_LATE_SIZES;
  loop_planner_t *planner = evaluation->planner;
  const program_t *program = program_of(evaluation);
  evaluation->late = &NO_LATE_SIZES;
  for (uint32_t op = 0; op < program->ops.count; op++) {
    if (program->ops.items[op].kind != OP_KERNEL) continue;
    const node_decl_t *node = op_node(program, &program->ops.items[op]);
    const uint32_t size = grid_size(program, node, 0);
    if (is_late(evaluation, size)) {
      write_grid(evaluation, op, 0, value_constant(planner, 0), is_zero(planner, runs));
      continue;
    }
    value_t blocks = size == NONE ? limit(evaluation, node->grid.x) : size_value(evaluation, size);
    write_grid(evaluation, op, 0, value_of(planner, blocks, DO_MULTIPLY, runs), value_constant(planner, true));
  }
}

static void complete_record(const evaluation_t *evaluation, uint32_t op) {
  loop_planner_t *planner = evaluation->planner;
  const program_t *program = program_of(evaluation);
  const node_decl_t *node = op_node(program, &program->ops.items[op]);
  const uint32_t record = planner->record_of_op[evaluation->body][op];
  for (size_t axis = 0; axis < 3; axis++) {
    uint32_t size = grid_size(program, node, axis);
    if (is_late(evaluation, size))
      write_grid(evaluation, op, axis, size_value(evaluation, size), evaluation->is_wanted);
  }
  FOR_RANGE (i, node->arguments) {
    if (program->arguments[i].offset == NONE) continue;
    value_t value = late_argument(evaluation, &program->declared->arguments.items[i]);
    if (value == NONE) continue;
    value_t address = value_input(planner, (cell_t){CELL_ARGUMENT, evaluation->body, op, i, record});
    emit_write(planner, address, 0, program->arguments[i].size, value, evaluation->is_wanted);
  }
}

/* If the kernel is in a later stage, the host may come to launch it, and then needs the sizes. */
void evaluate_node(evaluation_t *evaluation, uint32_t op) {
  loop_planner_t *planner = evaluation->planner;
  const program_t *program = program_of(evaluation);
  const operation_t *sizes = &program->ops.items[op];
  compute_sizes(evaluation, declared_late_sizes(program->declared, sizes->node), op, 0);
  check_kernel(evaluation, op_node(program, sizes));
  uint32_t kernel = op;
  while (program->ops.items[kernel].kind != OP_KERNEL) kernel++;
  complete_record(evaluation, kernel);

  const uint32_t *stage_of_step = planner->loop->bodies.items[evaluation->body].stage_of_step;
  if (stage_of_step[program->ops.items[kernel].segment] == stage_of_step[sizes->step]) return;
  FOR_RANGE (i, evaluation->late->sizes)
    emit_store(planner, cell_find(planner, (cell_t){.kind = CELL_LATE_SIZE, .index = i}), size_value(evaluation, i),
               evaluation->is_wanted);
}
