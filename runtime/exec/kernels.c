#include "exec/kernels.h"

/* A backend knows the kernel that it refuses, but not the node. */
static kedge_status blame_node(const declaration_t *declared, uint32_t node, const kedge_error *cause,
                               kedge_error *error) {
  error_set(error, cause->status, "%s: %s", node_label(declared, node).text, cause->message);
  error->code = cause->code;
  error->node = node_handle(declared, node);
  return cause->status;
}

/* A declaration has a kernel only because a node names it. */
static uint32_t first_node_of_kernel(const declaration_t *declared, uint32_t kernel) {
  uint32_t node = 0;
  while (declared->nodes.items[node].kind != NODE_KERNEL || declared->nodes.items[node].kernel != kernel) node++;
  return node;
}

kedge_status kernels_acquire(plan_kernels_t *kernels, backend_t *backend, const declaration_t *declared, arena_t *arena,
                             kedge_error *error) {
  ARRAY_RESERVE(arena, *kernels, declared->kernels.count - kernels->count);
  void **libraries = ARENA_NEW(arena, void *, declared->images.count);
  kedge_status status = KEDGE_OK;
  for (uint32_t i = kernels->count; i < declared->kernels.count && !status; i++) {
    kernels->items[i] = (kernel_facts_t){0};
    uint32_t image = declared->image_of.items[i];
    kedge_error cause;
    if (backend->ops->acquire_kernel(backend, &declared->kernels.items[i], image == NONE ? NULL : &libraries[image],
                                     &kernels->items[i], &cause))
      status = blame_node(declared, first_node_of_kernel(declared, i), &cause, error);
    else kernels->count++;
  }
  if (backend->ops->trim_code && declared->kernels.count) backend->ops->trim_code(backend);
  return status;
}

void kernels_release(const plan_kernels_t *kernels, backend_t *backend) {
  FOR_EACH (kernel, *kernels) backend->ops->release_kernel(backend, kernel);
}

kedge_status kernels_allow_launches(backend_t *backend, const program_t *program, kedge_error *error) {
  FOR_EACH (op, program->ops) {
    if (op->kind != OP_KERNEL) continue;
    const node_decl_t *node = op_node(program, op);
    kedge_error cause;
    if (backend->ops->allow_launch(backend, &program->kernels[node->kernel], node, op->memory, &cause))
      return blame_node(program->declared, op->node, &cause, error);
  }
  return KEDGE_OK;
}
