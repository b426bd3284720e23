#include "model/program.h"

label_t op_label(const program_t *program, uint32_t index) {
  const declaration_t *declared = program->declared;
  const operation_t *op = &program->ops.items[index];
  if (op->node != NONE) return node_label(declared, op->node);
  if (op->kind == OP_JOIN && !op->dormant) return label_of("join", NULL, index);
  uint32_t buffer = op_use(program, op, 0)->buffer;
  const char *noun = op->dormant ? "dormant transfer of" : "transfer of";
  return label_of(noun, declared->names.items + program->buffers.items[buffer].name, buffer);
}

label_t program_buffer_label(const program_t *program, uint32_t index) {
  return buffer_decl_label(program->declared, &program->buffers.items[index], index);
}
