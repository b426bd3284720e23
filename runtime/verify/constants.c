/* The verifier's check of the copies of constants. The other checks take each copy for a buffer with a home of its own,
 * so this one shows that it may stand for the buffer that the user named. */
#include "verify/checks.h"

static void check_copy(arena_t *arena, const program_t *program, const planned_copy_t *copy) {
  const buffer_decl_t *buffer = &program->declared->buffers.items[copy->buffer];
  const replica_t *replica = &program->replicas.items[copy->replica];
  if (!buffer->constant || !replica->is_home || !memory_is_device(replica->memory) ||
      !rect_contains(buffer_area(buffer), replica->area))
    VERIFY_FAIL(arena, "%s cannot have this constant copy", buffer_label(program->declared, copy->buffer).text);
  /* If the home's pitch is no whole stride, a node that takes the stride gives up the alignment of later rows. */
  bool rows_must_align = rect_height(replica->area) > 1 && buffer->pitch % buffer->element_size == 0;
  bool has_gaps = replica->pitch != rect_width(replica->area) * buffer->element_size;
  bool home_has_gaps = buffer->pitch != rect_width(replica->area) * buffer->element_size;
  if ((rows_must_align && (replica->pitch - buffer->pitch) % REPLICA_ALIGNMENT) || (has_gaps && !home_has_gaps))
    VERIFY_FAIL(arena, "a copy of %s is laid out worse than its home",
                buffer_label(program->declared, copy->buffer).text);
}

void verify_constants(arena_t *arena, const program_t *program) {
  const declaration_t *declared = program->declared;
  if (!program->constant_copies.count) return;
  uint32_t *stands_for = arena_indices(arena, program->buffers.count);
  FOR_EACH (copy, program->constant_copies) {
    check_copy(arena, program, copy);
    stands_for[program->replicas.items[copy->replica].buffer] = copy->buffer;
  }
  for (uint32_t i = 0; i < declared->uses.count; i++) {
    const view_use_t *use = &program->uses.items[i];
    uint32_t named = declared->uses.items[i].buffer;
    if (stands_for[use->buffer] == NONE) continue;
    if (stands_for[use->buffer] != named || (use->mode & ~MODE_READ) || use->implicit)
      VERIFY_FAIL(arena, "a use of %s is given a constant copy that cannot serve it",
                  buffer_label(declared, named).text);
  }
}
