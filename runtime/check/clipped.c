#include "check/clipped.h"

program_t *clipped_program_create(const program_t *original, arena_t *arena) {
  program_t *clipped = arena_copy(arena, original, 1, sizeof *original);
  ARRAY_COPY(arena, clipped->uses);
  ARRAY_COPY(arena, clipped->replicas);
  return clipped;
}

void clipped_program_update(program_t *clipped, const program_t *original, const size_t *sizes) {
  for (uint32_t i = 0; i < original->uses.count; i++) {
    const view_use_t *use = &original->uses.items[i];
    view_use_t *copy = &clipped->uses.items[i];
    copy->area = use_bounds(original, use, sizes);
    copy->replica = rect_empty(copy->area) ? NONE : use->replica;
    if (use->replica != NONE) clipped->replicas.items[use->replica].pitch = use_pitch(original, use, sizes);
  }
}
