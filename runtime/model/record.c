/* What an operation gets in one run: the addresses of its views, and the record of its node's arguments. */
#include "model/program.h"

#include "base/element.h"

/* A partial result is clipped as the view is that it will be folded into. */
static rect_t clip(const program_t *program, const view_use_t *use, rect_t area, const size_t *sizes) {
  const buffer_decl_t *buffer = use_buffer(program, use);
  if (!use_is_shaped_partial(program, use)) return area_in_run(program->declared, buffer, area, sizes);
  const view_use_t *reduced = &program->uses.items[buffer->reduced_use];
  const rect_t whole = buffer_area(buffer);
  rect_t clipped = clip(program, reduced, rect_translate(area, whole, reduced->area), sizes);
  return rect_translate(clipped, reduced->area, whole);
}

rect_t use_bounds(const program_t *program, const view_use_t *use, const size_t *sizes) {
  return clip(program, use, use->area, sizes);
}

rect_t use_area(const program_t *program, const view_use_t *use, const size_t *sizes) {
  if (!sizes || !program->declared->sizes.count) return use->area;
  rect_t area = use->area;
  if (use->window) area = window_area(&program->declared->windows.items[use->window - 1], area, sizes);
  return clip(program, use, area, sizes);
}

/* Where the pitch varies, a partial result has no gaps, and any other replica has its home's pitch. */
size_t use_pitch(const program_t *program, const view_use_t *use, const size_t *sizes) {
  const buffer_decl_t *buffer = use_buffer(program, use);
  if (use->replica == NONE) return rect_width(use->area) * buffer->element_size;
  const replica_t *replica = use_replica(program, use);
  if (!replica->pitch_varies || !sizes) return replica->pitch;
  if (!use_is_shaped_partial(program, use)) return buffer_in_run(program->declared, buffer, sizes).pitch;
  return rect_width(clip(program, use, replica->area, sizes)) * buffer->element_size;
}

/* `area` lies within the use's. */
static region_t region_within(const program_t *program, const view_use_t *use, rect_t area,
                              const run_inputs_t *inputs) {
  size_t element = use_buffer(program, use)->element_size;
  region_t result = {NULL, rect_width(area) * element, rect_height(area), use_pitch(program, use, inputs->sizes),
                     MEMORY_NONE};
  if (use->replica == NONE) return result;
  const replica_t *replica = use_replica(program, use);
  char *moved = inputs->moved ? inputs->moved[use - program->uses.items] : NULL;
  rect_t from = moved ? use->area : replica->area;
  result.memory = replica->memory;
  result.data = (moved ? moved : inputs->bases[use->replica]) + (area.y0 - from.y0) * result.pitch +
                (area.x0 - from.x0) * element;
  return result;
}

region_t use_region(const program_t *program, const view_use_t *use, const run_inputs_t *inputs) {
  return region_within(program, use, use_area(program, use, inputs->sizes), inputs);
}

static bool is_window_part(const program_t *program, const operation_t *op) {
  return op->whole != NONE && op_moves_window(program, op);
}

/* A part of a node that has a window does what falls within its own two areas in this run. Returns false if nothing
 * does. */
static bool find_window_part(const program_t *program, const operation_t *part, const size_t *sizes, rect_t *to,
                             rect_t *from) {
  const operation_t *whole = &program->ops.items[part->whole];
  uint32_t last = part->uses.count - 1;
  rect_t source = use_area(program, op_use(program, whole, 0), sizes);
  rect_t target = use_area(program, op_use(program, whole, last), sizes);
  rect_t available = rect_common(source, op_use(program, part, 0)->area);
  if (rect_empty(available)) return false;
  *to = rect_common(rect_translate(available, source, target), op_use(program, part, last)->area);
  *from = rect_translate(*to, target, source);
  return !rect_empty(*to);
}

void op_regions(const program_t *program, const operation_t *op, const run_inputs_t *inputs, region_t *to,
                region_t *from) {
  const view_use_t *source = op_use(program, op, 0), *target = op_use(program, op, op->uses.count - 1);
  if (!is_window_part(program, op)) {
    *to = use_region(program, target, inputs);
    *from = use_region(program, source, inputs);
    return;
  }
  rect_t written, read;
  bool has_bytes = find_window_part(program, op, inputs->sizes, &written, &read);
  *to = has_bytes ? region_within(program, target, written, inputs) : (region_t){0};
  *from = has_bytes ? region_within(program, source, read, inputs) : (region_t){0};
}

bool op_is_empty(const program_t *program, const operation_t *op, const run_inputs_t *inputs) {
  if (!program->declared->sizes.count) return false;
  if (op->kind == OP_KERNEL)
    return !dim_volume(node_launch_shape(program->declared, op_node(program, op), inputs->sizes).grid);
  if (op->kind != OP_COPY && op->kind != OP_FILL && op->kind != OP_FOLD) return false;
  rect_t to, from;
  if (is_window_part(program, op)) return !find_window_part(program, op, inputs->sizes, &to, &from);
  return rect_empty(use_area(program, op_use(program, op, op->uses.count - 1), inputs->sizes));
}

/* An origin may lie outside any allocation, so its address is computed as an integer. */
void *argument_address(const program_t *program, const argument_t *argument, region_t view) {
  if (!argument->is_based || !view.data) return view.data;
  return (void *)((uintptr_t)view.data - declared_origin(program->declared, argument->source)->distance);
}

/* A prepared run writes every record that varies, so the commonest argument skips what windows and check mode need.
 * A run's shape cuts a view short, but moves its start only where the pitch varies. */
static void *view_address(const program_t *program, const view_use_t *use, const run_inputs_t *inputs) {
  if (use->window || inputs->moved || use->replica == NONE || use_replica(program, use)->pitch_varies)
    return use_region(program, use, inputs).data;
  const replica_t *replica = use_replica(program, use);
  return inputs->bases[use->replica] + (use->area.y0 - replica->area.y0) * replica->pitch +
         (use->area.x0 - replica->area.x0) * use_buffer(program, use)->element_size;
}

static void write_argument(const program_t *program, const argument_t *argument, const run_inputs_t *inputs, char *to,
                           size_t size) {
  if (argument_is_value(argument)) {
    const char *bytes = argument->kind == ARGUMENT_VALUE ? program->declared->values.items : inputs->params;
    memcpy(to, bytes + argument->source, size);
    return;
  }
  _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a narrow integer is the first bytes of a wide one");
  if (argument->kind == ARGUMENT_SIZE) {
    memcpy(to,
           inputs->sizes ? &inputs->sizes[argument->source] : &program->declared->sizes.items[argument->source].most,
           size);
    return;
  }
  const view_use_t *use = &program->uses.items[argument->source];
  uint64_t number = argument->kind == ARGUMENT_VIEW
                        ? (uintptr_t)argument_address(program, argument, (region_t){view_address(program, use, inputs)})
                        : use_pitch(program, use, inputs->sizes);
  if (argument->kind == ARGUMENT_STRIDE) number /= use_buffer(program, use)->element_size;
  if (size == sizeof number) memcpy(to, &number, sizeof number); /* A copy of a known size needs no call. */
  else memcpy(to, &number, size);
}

void record_write(const program_t *program, const node_decl_t *node, const run_inputs_t *inputs, char *record) {
  if (node->kind == NODE_KERNEL) {
    const kedge_record_head_ head = {.grid = node_launch_shape(program->declared, node, inputs->sizes).grid};
    memcpy(record, &head, sizeof head);
  }
  FOR_RANGE (i, node->arguments) {
    argument_layout_t layout = program->arguments[i];
    if (layout.offset != NONE)
      write_argument(program, &program->declared->arguments.items[i], inputs, record + layout.offset, layout.size);
  }
}

uint32_t batch_stride(const program_t *program, const launch_t *batch) {
  return member_stride(program, launch_op(program, batch));
}

uint32_t member_stride(const program_t *program, const operation_t *member) {
  const node_decl_t *node = op_node(program, member);
  const kernel_facts_t *kernel = &program->kernels[node->kernel];
  size_t alignment = sizeof(kedge_record_head_);
  for (uint32_t i = 0; i < kernel->parameter_count; i++) alignment = MAX(alignment, kernel->parameters[i].alignment);
  return (uint32_t)align_up(node_record_size(program, node), alignment);
}

static bool use_is_bound(const program_t *program, const view_use_t *use) {
  return use->replica != NONE && use_replica(program, use)->is_home && !use_replica(program, use)->home;
}

bool op_takes_bindings(const program_t *program, const operation_t *op) {
  FOR_RANGE (i, op->uses)
    if (use_is_bound(program, &program->uses.items[i])) return true;
  return false;
}

static size_t write_params_and_bindings(const program_t *program, const operation_t *op, const run_inputs_t *inputs,
                                        char *to) {
  size_t size = 0;
  FOR_RANGE (i, op->uses) {
    uint32_t replica = program->uses.items[i].replica;
    if (!use_is_bound(program, &program->uses.items[i])) continue;
    /* A CUDA Graph refers to the allocation behind an address, so a new allocation at the same address is a change too.
     */
    if (inputs) {
      const uint64_t binding[] = {(uintptr_t)inputs->bases[replica], inputs->allocations[replica]};
      memcpy(to + size, binding, sizeof binding);
    }
    size += 2 * sizeof(uint64_t);
  }
  const size_t *sizes = inputs ? inputs->sizes : NULL;
  if (program->declared->run_shapes.count)
    FOR_RANGE (i, op->uses)
      size += buffer_write_sizes(program->declared, use_buffer(program, &program->uses.items[i]), sizes,
                                 inputs ? to + size : NULL);
  if (op->node == NONE || op->kind == OP_JOIN) return size;
  FOR_RANGE (i, op_node(program, op)->arguments) {
    const argument_t *argument = &program->declared->arguments.items[i];
    if (argument->kind != ARGUMENT_PARAM) continue;
    if (inputs) memcpy(to + size, inputs->params + argument->source, argument->size);
    size += argument->size;
  }
  return size + node_write_sizes(program->declared, op_node(program, op), sizes, inputs ? to + size : NULL);
}

static bool use_shifts(const program_t *program, const view_use_t *use) {
  return use->replica != NONE && use_replica(program, use)->shifts;
}

size_t inputs_write(const program_t *program, const operation_t *op, const run_inputs_t *inputs, char *to) {
  size_t size = write_params_and_bindings(program, op, inputs, to);
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = &program->uses.items[i];
    if (!use_shifts(program, use)) continue;
    if (inputs) memcpy(to + size, &inputs->bases[use->replica], sizeof(char *));
    size += sizeof(char *);
  }
  return size;
}

bool op_takes_params_or_bindings(const program_t *program, const operation_t *op) {
  return write_params_and_bindings(program, op, NULL, NULL) > 0;
}

bool op_uses_shifting_replica(const program_t *program, const operation_t *op) {
  FOR_RANGE (i, op->uses)
    if (use_shifts(program, &program->uses.items[i])) return true;
  return false;
}

/* A home that a body borrows may begin anywhere in its buffer, and is aligned as that place is in the binding. */
static size_t shifted_lead(const program_t *program, const shifting_replica_t *shifting, const char *home_base) {
  const replica_t *home = &program->replicas.items[shifting->home];
  const buffer_decl_t *buffer = &program->buffers.items[home->buffer];
  uintptr_t binding = (uintptr_t)home_base - home->area.y0 * buffer->pitch - home->area.x0 * buffer->element_size;
  return alignment_lead(&shifting->needs, binding, program->replicas.items[shifting->replica].lead);
}

bool replicas_shift(const program_t *program, void *const blocks[MEMORY_COUNT], char **bases) {
  bool shifted = false;
  FOR_EACH (shifting, program->shifting) {
    const replica_t *replica = &program->replicas.items[shifting->replica];
    size_t lead = shifted_lead(program, shifting, bases[shifting->home]);
    bases[shifting->replica] = (char *)blocks[replica->memory] + replica->offset + lead;
    if (lead != replica->lead) shifted = true;
  }
  return shifted;
}

kedge_status shifting_check_room(const program_t *program, const shifting_replica_t *shifting, const char *home_base,
                                 kedge_error *error) {
  const replica_t *replica = &program->replicas.items[shifting->replica];
  if (shifted_lead(program, shifting, home_base) + replica_extent(program, replica) <= replica_space(program, replica))
    return KEDGE_OK;
  return error_set(error, KEDGE_ERROR_NO_MEMORY,
                   "%s: the memory limit leaves no room on device %d to align its replica like its binding: align "
                   "the binding to %d bytes, or raise memory_limit",
                   program_buffer_label(program, program->replicas.items[shifting->home].buffer).text, replica->memory,
                   REPLICA_ALIGNMENT);
}

size_t fill_pattern(const program_t *program, const operation_t *op, const run_inputs_t *inputs, char *pattern) {
  const view_use_t *target = op_use(program, op, 0);
  const buffer_decl_t *buffer = &program->buffers.items[target->buffer];
  const node_decl_t *node = op_node(program, op);
  if (target->reduction) {
    element_write_identity(buffer->type, target->reduction, pattern);
  } else if (node->arguments.count) {
    record_write(program, node, inputs, pattern);
  } else {
    pattern[0] = 0;
    return 1;
  }
  return buffer->element_size;
}
