/* What an operation gets in one run: the addresses of its views, and the record of its node's arguments. */
#include "model/program.h"

#include "base/element.h"

size_t use_pitch(const program_t *program, const view_use_t *use) {
  if (use->replica != NONE) return use_replica(program, use)->pitch;
  return rect_width(use->area) * use_buffer(program, use)->element_size;
}

region_t use_region(const program_t *program, const view_use_t *use, const run_inputs_t *inputs) {
  size_t element = use_buffer(program, use)->element_size;
  region_t result = {NULL, rect_width(use->area) * element, rect_height(use->area), use_pitch(program, use),
                     MEMORY_NONE};
  if (use->replica == NONE) return result;
  const replica_t *replica = use_replica(program, use);
  result.memory = replica->memory;
  result.data = inputs->bases[use->replica] + (use->area.y0 - replica->area.y0) * replica->pitch +
                (use->area.x0 - replica->area.x0) * element;
  if (inputs->moved && inputs->moved[use - program->uses.items]) result.data = inputs->moved[use - program->uses.items];
  return result;
}

/* An origin may lie outside any allocation, so its address is computed as an integer. */
void *argument_address(const program_t *program, const argument_t *argument, region_t view) {
  if (!argument->is_based || !view.data) return view.data;
  return (void *)((uintptr_t)view.data - declared_origin(program->declared, argument->source)->distance);
}

static void write_argument(const program_t *program, const argument_t *argument, const run_inputs_t *inputs, char *to,
                           size_t size) {
  if (argument_is_value(argument)) {
    const char *bytes = argument->kind == ARGUMENT_VALUE ? program->declared->values.items : inputs->params;
    memcpy(to, bytes + argument->source, size);
    return;
  }
  const view_use_t *use = &program->uses.items[argument->source];
  uint64_t number = argument->kind == ARGUMENT_VIEW
                        ? (uintptr_t)argument_address(program, argument, use_region(program, use, inputs))
                        : use_pitch(program, use);
  if (argument->kind == ARGUMENT_STRIDE) number /= use_buffer(program, use)->element_size;
  _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a narrow integer is the first bytes of a wide one");
  memcpy(to, &number, size);
}

void record_write(const program_t *program, const node_decl_t *node, const run_inputs_t *inputs, char *record) {
  if (node->kind == NODE_KERNEL) memcpy(record, &(kedge_record_head_){.grid = node->grid}, sizeof(kedge_record_head_));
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
  if (op->node == NONE || op->kind == OP_JOIN) return size;
  FOR_RANGE (i, op_node(program, op)->arguments) {
    const argument_t *argument = &program->declared->arguments.items[i];
    if (argument->kind != ARGUMENT_PARAM) continue;
    if (inputs) memcpy(to + size, inputs->params + argument->source, argument->size);
    size += argument->size;
  }
  return size;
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

bool replicas_shift(const program_t *program, void *const blocks[MEMORY_COUNT], char **bases) {
  bool shifted = false;
  FOR_EACH (shifting, program->shifting) {
    const replica_t *replica = &program->replicas.items[shifting->replica];
    size_t lead = alignment_lead(&shifting->needs, (uintptr_t)bases[shifting->home], replica->lead);
    bases[shifting->replica] = (char *)blocks[replica->memory] + replica->offset + lead;
    if (lead != replica->lead) shifted = true;
  }
  return shifted;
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
