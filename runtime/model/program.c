#include "model/program.h"

label_t op_label(const program_t *program, uint32_t index) {
  const declaration_t *declared = program->declared;
  const operation_t *op = &program->ops.items[index];
  if (op->node != NONE) return node_label(declared, op->node);
  if (op->kind == OP_JOIN && !op->dormant) return label_of("join", NULL, index);
  uint32_t buffer = op_use(program, op, 0)->buffer;
  const char *noun = op->dormant ? "dormant transfer of" : "transfer of";
  return label_of(noun, declared->names.items + program->buffers.items[buffer].name, buffer_number(declared, buffer));
}

label_t program_buffer_label(const program_t *program, uint32_t index) {
  return buffer_decl_label(program->declared, &program->buffers.items[index], index);
}

static bool touches(rect_t a, rect_t b) { return a.x0 <= b.x1 && b.x0 <= a.x1 && a.y0 <= b.y1 && b.y0 <= a.y1; }

rect_t use_reach(const program_t *program, const operation_t *op, const view_use_t *use) {
  if (use->mode != MODE_CLOBBER) return use->area;
  rect_t around_touching = use->area, around_all = use->area;
  bool any_touches = false;
  FOR_RANGE (i, op->uses) {
    const view_use_t *other = &program->uses.items[i];
    if (other->buffer != use->buffer || other->mode == MODE_CLOBBER || rect_empty(other->area)) continue;
    around_all = rect_around(around_all, other->area);
    if (!touches(other->area, use->area)) continue;
    around_touching = rect_around(around_touching, other->area);
    any_touches = true;
  }
  return any_touches ? around_touching : around_all;
}

rect_t use_replica_area(const program_t *program, const operation_t *op, const view_use_t *use) {
  rect_t area = use_reach(program, op, use);
  const buffer_decl_t *buffer = use_buffer(program, use);
  return buffer_pitch_varies(program->declared, buffer) ? (rect_t){0, buffer->count, 0, area.y1} : area;
}

bool program_adds_copies(const program_t *program) {
  FOR_EACH (copy, program->constant_copies)
    if (copy->new_bytes) return true;
  return false;
}
