/* Checks a kernel node against what its kernel takes, and lays out each node's record. */
#include "base/element.h"
#include "model/fitness.h"
#include "plan/lower/lower.h"

/* Both refuse the node whose index is in the variable `index`. Messages count a node's arguments from 1. */
#define REFUSE(...) PLANNER_REFUSE(planner, index, KEDGE_ERROR_INVALID, __VA_ARGS__)
#define REFUSE_LIMIT(...) PLANNER_REFUSE(planner, index, KEDGE_ERROR_LIMIT, __VA_ARGS__)

/* Arguments -------------------------------------------------------------------------------------------------------- */

static const char *kind_name(kedge_kind kind) {
  if (kind == KEDGE_KIND_INTEGER) return "an integer";
  return kind == KEDGE_KIND_FLOAT ? "a float" : "a pointer";
}

static kedge_kind kind_passed(const argument_t *argument) {
  if (argument->kind == ARGUMENT_VIEW) return KEDGE_KIND_POINTER;
  return argument_is_pitch(argument) ? KEDGE_KIND_INTEGER : argument->value_kind;
}

/* A NULL value points at nothing that would need ordering, so it does not count. */
static bool is_raw_pointer(const planner_t *planner, const argument_t *argument) {
  if (!argument_is_value(argument) || argument->value_kind != KEDGE_KIND_POINTER) return false;
  if (argument->kind == ARGUMENT_PARAM) return true;
  const void *null = NULL;
  return memcmp(planner->declared->values.items + argument->source, &null, MIN(argument->size, sizeof null)) != 0;
}

static void check_kind(planner_t *planner, uint32_t index, uint32_t number, const argument_t *argument,
                       const kedge_parameter_ *parameter) {
  kedge_kind passed = kind_passed(argument);
  if (!passed || !parameter->kind || passed == parameter->kind) return;
  /* Users pass addresses as integers on purpose, so the two may be mixed. But a pitch or a size is never an address. */
  if (passed == KEDGE_KIND_FLOAT || parameter->kind == KEDGE_KIND_FLOAT || argument_may_narrow(argument))
    REFUSE(": argument %u is %s, but the kernel takes %s: cast it, or mend the order", number, kind_name(passed),
           kind_name(parameter->kind));
}

/* A kernel may take a pitch or a size as an integer that is narrower than a size_t. Every other size must match. */
static void check_parameter(planner_t *planner, uint32_t index, uint32_t number, const argument_t *argument,
                            const kedge_parameter_ *parameter) {
  if (argument_may_narrow(argument) ? parameter->size > argument->size : parameter->size != argument->size)
    REFUSE(": argument %u is %u bytes, but the kernel takes %u", number, argument->size, parameter->size);
  check_kind(planner, index, number, argument, parameter);
  if (argument->kind != ARGUMENT_VIEW || !parameter->written) return;
  const use_decl_t *use = &planner->declared->uses.items[argument->source];
  if (use->mode == MODE_READ)
    REFUSE(": argument %u only reads %s, but the kernel's pointer is not const: make it const, or pass kedge_update",
           number, buffer_label(planner->declared, use->buffer).text);
}

/* C lets integers that differ only in their sign alias. It has no floats of 16 bits, so kernels take those as integers.
 * A buffer of bytes is storage for anything. */
static bool may_point_to(const element_type_t *pointee, const element_type_t *element) {
  if (!pointee || !element || pointee == element || element->size == 1) return true;
  return pointee->size == element->size && !pointee->is_float && (!element->is_float || element->half);
}

/* Only check mode refuses this, since a program may mean to see a buffer as another type. */
static void check_element_type(planner_t *planner, uint32_t index, uint32_t number, const argument_t *argument,
                               kedge_type pointee_type) {
  if (argument->kind != ARGUMENT_VIEW) return;
  const declaration_t *declared = planner->declared;
  uint32_t buffer = declared->uses.items[argument->source].buffer;
  const element_type_t *pointee = element_type(pointee_type),
                       *element = element_type(declared->buffers.items[buffer].type);
  if (may_point_to(pointee, element)) return;
  PLANNER_REFUSE(
      planner, index, KEDGE_ERROR_CHECK,
      ": argument %u is %s of %s, but the kernel's pointer is to %s: mend the type or the order, or if that is "
      "meant, give the buffer an `element_size` in place of its `type`",
      number, buffer_label(declared, buffer).text, element->name, pointee->name);
}

/* Launches --------------------------------------------------------------------------------------------------------- */

static void check_launch(planner_t *planner, uint32_t index, const node_decl_t *node, const kernel_facts_t *kernel,
                         int device) {
  const device_facts_t *limits = &planner->machine->devices[device];
  fitness_t fitness = fitness_on(planner->machine, kernel, node, device);
  if (fitness == LACKS_CODE)
    PLANNER_REFUSE(planner, index, KEDGE_ERROR_UNSUPPORTED,
                   ": its kernel has no code for the GPU of device %d: build it for that architecture too, or place "
                   "the node elsewhere",
                   device);
  if (fitness == BLOCK_TOO_LARGE)
    REFUSE_LIMIT(
        ": its block of %u x %u x %u is past the limit of %u threads, and %u x %u x %u, on device %d: use more blocks",
        node->block.x, node->block.y, node->block.z, kernel_max_threads(kernel, device), limits->max_block.x,
        limits->max_block.y, limits->max_block.z, device);
  if (fitness == GRID_TOO_LARGE)
    REFUSE_LIMIT(": its grid of %u x %u x %u is past the limit of %u x %u x %u", node->grid.x, node->grid.y,
                 node->grid.z, limits->max_grid.x, limits->max_grid.y, limits->max_grid.z);
  if (fitness == TOO_MUCH_SHARED_MEMORY)
    REFUSE_LIMIT(" needs %zu bytes of shared memory, and device %d gives a block %zu",
                 node->shared_bytes + kernel->static_shared_bytes, device, limits->max_shared_bytes);
}

static void check_kernel(planner_t *planner, uint32_t index, const node_decl_t *node, const kernel_facts_t *kernel) {
  uint32_t passed = 0;
  FOR_RANGE (i, node->arguments)
    if (planner->declared->arguments.items[i].role == ROLE_PARAMETER) passed++;
  if (passed != kernel->parameter_count)
    REFUSE(" has %u arguments, but the kernel takes %u", passed, kernel->parameter_count);
  if (node->place) check_launch(planner, index, node, kernel, memory_of_place(node->place));
  else if (!fit_devices(planner->machine, kernel, node))
    check_launch(planner, index, node, kernel, first_device(kernel->devices));
}

/* Records ---------------------------------------------------------------------------------------------------------- */

/* The greatest power of two that divides the size. */
static size_t natural_alignment(uint32_t size) { return MIN(size & -size, RECORD_ALIGNMENT); }

/* A kernel's record is laid out as kedge/kernel.h says. For any other node, `kernel` is NULL, and the record has no
 * views in it, since the node gets those as spans. */
static void lay_out_record(planner_t *planner, uint32_t index, const node_decl_t *node, const kernel_facts_t *kernel) {
  program_t *program = planner->program;
  size_t record_size = kernel ? sizeof(kedge_record_head_) : 0;
  uint32_t next_parameter = 0, struct_offset = 0;
  FOR_RANGE (i, node->arguments) {
    const argument_t *argument = &planner->declared->arguments.items[i];
    uint32_t number = i - node->arguments.first + 1;
    if (kernel && is_raw_pointer(planner, argument))
      REFUSE(": argument %u is a raw pointer, whose use kedge cannot order: add a buffer, and pass its view", number);

    argument_layout_t *layout = &program->arguments[i];
    *layout = (argument_layout_t){NONE, argument->size};
    if (argument->role == ROLE_FIELD) layout->offset = struct_offset + argument->field_offset;
    if (argument->role != ROLE_PARAMETER || (!kernel && argument->kind == ARGUMENT_VIEW)) continue;

    size_t alignment = natural_alignment(argument->size);
    if (kernel) {
      const kedge_parameter_ *parameter = &kernel->parameters[next_parameter];
      check_parameter(planner, index, number, argument, parameter);
      if (planner->machine->guards && kernel->pointee_types)
        check_element_type(planner, index, number, argument, (kedge_type)kernel->pointee_types[next_parameter]);
      next_parameter++;
      layout->size = parameter->size;
      alignment = parameter->alignment;
    }
    record_size = align_up(record_size, alignment);
    layout->offset = (uint32_t)record_size;
    struct_offset = layout->offset;
    record_size += layout->size;
    if (record_size > INT32_MAX) REFUSE_LIMIT(": its arguments take more than %d bytes: make them buffers", INT32_MAX);
  }
  program->record_sizes[index] = (uint32_t)record_size;
}

/* The integer that takes a size may be signed. */
static void check_sizes_fit(planner_t *planner, uint32_t index, const node_decl_t *node) {
  const declaration_t *declared = planner->declared;
  FOR_RANGE (i, node->arguments) {
    const argument_t *argument = &declared->arguments.items[i];
    if (argument->kind != ARGUMENT_SIZE) continue;
    uint32_t bytes = planner->program->arguments[i].size;
    size_t most = declared->sizes.items[argument->source].most;
    if (bytes < sizeof most && most >= bit(bytes * 8 - 1))
      REFUSE(": argument %u is %s of up to %zu, which may not fit an integer of %u bytes: lower its `most`",
             i - node->arguments.first + 1, size_label(declared, argument->source).text, most, bytes);
  }
}

void signature_bind(planner_t *planner, uint32_t index) {
  const node_decl_t *node = &planner->declared->nodes.items[index];
  const kernel_facts_t *kernel = node->kind == NODE_KERNEL ? &planner->machine->kernels[node->kernel] : NULL;
  if (kernel) check_kernel(planner, index, node, kernel);
  bool on_host = planner->machine->enqueues_on_host;
  if (node->kind == NODE_ENQUEUE && !(on_host ? node->cpu_call : node->call))
    PLANNER_REFUSE(planner, index, KEDGE_ERROR_UNSUPPORTED, " has no entry for this backend: give it a `%s`",
                   on_host ? "cpu_call" : "call");
  lay_out_record(planner, index, node, kernel);
  if (planner->declared->sizes.count) check_sizes_fit(planner, index, node);
}
