/* Checks a kernel node against what its kernel takes, and lays out each node's record. */
#include "plan/planner.h"

#define REFUSE(...) PLANNER_REFUSE(planner, index, KEDGE_ERROR_INVALID, __VA_ARGS__)
#define REFUSE_LIMIT(...) PLANNER_REFUSE(planner, index, KEDGE_ERROR_LIMIT, __VA_ARGS__)

static const char *kind_name(kedge_kind kind) {
  return kind == KEDGE_KIND_INTEGER ? "an integer" : kind == KEDGE_KIND_FLOAT ? "a float" : "a pointer";
}

static bool is_pitch(const argument_t *given) {
  return given->kind == ARGUMENT_PITCH || given->kind == ARGUMENT_STRIDE;
}

static bool is_null(const planner_t *planner, const argument_t *given) {
  return given->kind == ARGUMENT_VALUE && memcmp(planner->declared->values.items + given->source, &(void *){NULL},
                                                 MIN(given->size, sizeof(void *))) == 0;
}

static void check_kind(planner_t *planner, uint32_t index, uint32_t number, const argument_t *given,
                       const kedge_parameter_ *taken) {
  kedge_kind holds = given->kind == ARGUMENT_VIEW ? KEDGE_KIND_POINTER
                     : is_pitch(given)            ? KEDGE_KIND_INTEGER
                                                  : given->holds;
  if (!holds || !taken->kind || holds == taken->kind) return;
  /* An integer can carry an address on purpose. A pitch cannot. */
  if (holds == KEDGE_KIND_FLOAT || taken->kind == KEDGE_KIND_FLOAT || is_pitch(given))
    REFUSE(": argument %u is %s, but the kernel takes %s: cast it, or mend the order", number, kind_name(holds),
           kind_name(taken->kind));
}

static void check_parameter(planner_t *planner, uint32_t index, uint32_t number, argument_t *given,
                            const kedge_parameter_ *taken) {
  if (is_pitch(given) && taken->size <= given->size) given->size = taken->size;
  if (given->size != taken->size)
    REFUSE(": argument %u is %u bytes, but the kernel takes %u", number, given->size, taken->size);
  check_kind(planner, index, number, given, taken);
  if (given->kind == ARGUMENT_VIEW && taken->written && planner_use(planner, given->source)->mode == MODE_READ)
    REFUSE(": argument %u only reads %s, but the kernel's pointer is not const: make it const, or pass kedge_update",
           number, buffer_label(planner->declared, planner_use(planner, given->source)->buffer).text);
}

static bool exceeds(kedge_dim a, kedge_dim b) { return a.x > b.x || a.y > b.y || a.z > b.z; }

static void check_launch(planner_t *planner, uint32_t index, const node_decl_t *node, const kernel_facts_t *kernel,
                         int device) {
  const device_facts_t *limits = &planner->machine->devices[device];
  kedge_dim grid = node->grid, block = node->block, most = limits->max_block;
  if (exceeds(block, most) || dim_volume(block) > kernel->max_threads)
    REFUSE_LIMIT(": its block of %u x %u x %u is past the limit of %u threads, and %u x %u x %u: use more blocks",
                 block.x, block.y, block.z, kernel->max_threads, most.x, most.y, most.z);
  most = limits->max_grid;
  if (exceeds(grid, most))
    REFUSE_LIMIT(": its grid of %u x %u x %u is past the limit of %u x %u x %u", grid.x, grid.y, grid.z, most.x, most.y,
                 most.z);
  if (node->shared_bytes + kernel->static_shared_bytes > limits->max_shared_bytes)
    REFUSE_LIMIT(" needs %zu bytes of shared memory, and device %d gives a block %zu",
                 node->shared_bytes + kernel->static_shared_bytes, device, limits->max_shared_bytes);
}

static void check_kernel(planner_t *planner, uint32_t index, const node_decl_t *node, const kernel_facts_t *kernel) {
  uint32_t passed = 0;
  FOR_RANGE (i, node->arguments) passed += planner->declared->arguments.items[i].role == ROLE_PARAMETER;
  if (passed != kernel->parameter_count)
    REFUSE(" has %u arguments, but the kernel takes %u", passed, kernel->parameter_count);
  /* An unplaced node must fit wherever it may go. */
  uint64_t devices = node->place ? bit(memory_of_place(node->place)) : kernel->devices;
  for (; devices; devices &= devices - 1) check_launch(planner, index, node, kernel, __builtin_ctzll(devices));
}

/* A kernel's record is laid out as kedge/kernel.h says. Other nodes get their views beside the record, not in it. */
void signature_bind(planner_t *planner, uint32_t index) {
  node_decl_t *node = &planner->declared->nodes.items[index];
  const kernel_facts_t *kernel = node->kind == NODE_KERNEL ? &planner->machine->kernels[node->kernel] : NULL;
  if (kernel) check_kernel(planner, index, node, kernel);
  if (node->kind == NODE_ENQUEUE && !(planner->machine->enqueues_on_host ? node->cpu_call : node->call))
    PLANNER_REFUSE(planner, index, KEDGE_ERROR_UNSUPPORTED, " has no entry for this backend: give it a `%s`",
                   planner->machine->enqueues_on_host ? "cpu_call" : "call");

  size_t size = kernel ? sizeof(kedge_record_head_) : 0;
  uint32_t number = 0, passed = 0, struct_offset = 0;
  FOR_RANGE (i, node->arguments) {
    argument_t *given = &planner->declared->arguments.items[i];
    number++;
    if (given->kind == ARGUMENT_PARAM)
      planner->program->params_size = MAX(planner->program->params_size, given->source + given->size);
    if (kernel && given->kind >= ARGUMENT_VALUE && given->holds == KEDGE_KIND_POINTER && !is_null(planner, given))
      REFUSE(": argument %u is a raw pointer, whose use kedge cannot order: add a buffer, and pass its view", number);

    if (given->role == ROLE_FIELD) {
      given->offset += struct_offset;
    } else if (given->role == ROLE_SILENT || (!kernel && given->kind == ARGUMENT_VIEW)) {
      given->offset = NONE;
    } else {
      const kedge_parameter_ *taken = kernel ? &kernel->parameters[passed++] : NULL;
      if (taken) check_parameter(planner, index, number, given, taken);
      size_t natural = MIN(given->size & -given->size, RECORD_ALIGNMENT);
      size = align_up(size, taken ? taken->alignment : natural);
      struct_offset = given->offset = (uint32_t)size;
      size += given->size;
      if (size > INT32_MAX) REFUSE_LIMIT(": its arguments take more than %d bytes: make them buffers", INT32_MAX);
    }
  }
  node->record_size = (uint32_t)size;
}
