/* The verifier's check that each view which the user's code sees is aligned as it is in its home. */
#include "verify/checks.h"

/* Where a view lies: its first byte, which counts only modulo REPLICA_ALIGNMENT, and its pitch. */
typedef struct {
  uintptr_t start;
  size_t pitch;
} placement_t;

typedef struct {
  arena_t *arena;
  const program_t *program;
  const view_use_t **reduced; /* for each buffer: if it is a partial result, the view that it is folded into */
  bool *pitched, *strided;    /* for each buffer: whether a node is passed its pitch or stride, and its stride */
  uint32_t *shifting;         /* for each replica, its index in the program's `shifting`, or NONE */
} checker_t;

/* Whether every access of `width` bytes that is aligned in the home, and fits in a row, is aligned in the copy. */
static bool keeps_accesses(placement_t home, placement_t copy, size_t row_bytes, size_t rows, size_t width) {
  for (size_t y = 0; y < MIN(rows, width); y++) { /* Later rows repeat the alignments of these. */
    size_t skipped = -(home.start + y * home.pitch) % width;
    if (skipped + width <= row_bytes && (copy.start + y * copy.pitch + skipped) % width) return false;
  }
  return true;
}

/* The start must keep its alignment. Accesses of up to 16 bytes must stay aligned everywhere. Wider ones, up to the
 * widest load of the processor, must stay aligned if the view's start is aligned for them. */
static bool keeps_alignment(placement_t home, placement_t copy, size_t row_bytes, size_t rows, memory_id_t memory) {
  size_t widest = memory_is_device(memory) ? 32 : 64;
  for (size_t width = 2; width <= REPLICA_ALIGNMENT; width *= 2) {
    bool start_aligned = home.start % width == 0;
    if (start_aligned && copy.start % width) return false;
    if ((width <= 16 || (start_aligned && width <= widest)) && !keeps_accesses(home, copy, row_bytes, rows, width))
      return false;
  }
  return true;
}

static void check_view(const checker_t *checker, uint32_t index, const view_use_t *use, uintptr_t home_address) {
  const program_t *program = checker->program;
  const replica_t *replica = use_replica(program, use);
  const view_use_t *original = checker->reduced[use->buffer] ? checker->reduced[use->buffer] : use;
  const buffer_decl_t *buffer = &program->buffers.items[original->buffer];
  size_t element = buffer->element_size, row_bytes = rect_width(use->area) * element, rows = rect_height(use->area);

  size_t lead = replica->lead;
  if (checker->shifting[use->replica] != NONE)
    lead = alignment_lead(&program->shifting.items[checker->shifting[use->replica]].needs, home_address, lead);
  if (lead + replica_extent(program, replica) > replica_space(program, replica)) {
    if (program->cramped && lead != replica->lead) return; /* A submit refuses this binding. */
    VERIFY_FAIL(checker->arena, "a replica of %s has no room to shift",
                program_buffer_label(program, use->buffer).text);
  }
  placement_t home = {home_address + original->area.y0 * buffer->pitch + original->area.x0 * element, buffer->pitch};
  placement_t copy = {replica->offset + lead + (use->area.y0 - replica->area.y0) * replica->pitch +
                          (use->area.x0 - replica->area.x0) * element,
                      replica->pitch};

  bool must_be_packed = row_bytes == buffer->pitch || (original != use && program->ops.items[index].kind == OP_KERNEL &&
                                                       !checker->pitched[use->buffer]);
  if (must_be_packed) home.pitch = row_bytes;
  /* A body's views may start anywhere in a loan, so each of its bytes must be aligned just as in the home. */
  bool is_shifted =
      (copy.start - home.start) % REPLICA_ALIGNMENT || (rows > 1 && (copy.pitch - home.pitch) % REPLICA_ALIGNMENT);
  if ((!use->mode && is_shifted) || (must_be_packed && rows > 1 && copy.pitch != row_bytes) ||
      !keeps_alignment(home, copy, row_bytes, rows, replica->memory))
    VERIFY_FAIL(checker->arena, "%s finds %s %s laid out worse than in its home", op_label(program, index).text,
                program_buffer_label(program, original->buffer).text, rect_label(original->area).text);
}

/* An external buffer is checked at every address that a binding can have, modulo REPLICA_ALIGNMENT. */
static void check_use(const checker_t *checker, uint32_t index, const view_use_t *use) {
  const view_use_t *original = checker->reduced[use->buffer] ? checker->reduced[use->buffer] : use;
  const buffer_decl_t *buffer = &checker->program->buffers.items[original->buffer];
  /* A private copy of a view whose shape varies has no gaps, and so cannot follow the home's rows. */
  if (original != use &&
      (use_replica(checker->program, use)->pitch_varies || buffer_pitch_varies(checker->program->declared, buffer)))
    return;
  if (checker->strided[use->buffer] && buffer->pitch % buffer->element_size) return; /* No stride can match its rows. */
  if (buffer->kind != BUFFER_EXTERNAL) {
    check_view(checker, index, use, buffer->kind == BUFFER_HOME ? (uintptr_t)buffer->home : 0);
    return;
  }
  for (uintptr_t address = 0; address < REPLICA_ALIGNMENT; address += buffer->type ? buffer->element_size : 1)
    check_view(checker, index, use, address);
}

/* A node finds the rows of a based view at the home's pitch. */
static void check_origin(const checker_t *checker, const view_use_t *use) {
  const program_t *program = checker->program;
  const view_use_t *original = checker->reduced[use->buffer] ? checker->reduced[use->buffer] : use;
  checker->pitched[use->buffer] = true;
  if (use->replica == NONE || use_buffer(program, original)->rows == 1) return;
  if (use_replica(program, use)->pitch != use_buffer(program, original)->pitch)
    VERIFY_FAIL(checker->arena, "a based view of %s does not have its home's pitch",
                program_buffer_label(program, original->buffer).text);
}

void verify_alignment(arena_t *arena, const program_t *program) {
  const declaration_t *declared = program->declared;
  checker_t checker = {.arena = arena,
                       .program = program,
                       .reduced = arena_alloc(arena, program->buffers.count, sizeof(void *)),
                       .pitched = ARENA_NEW(arena, bool, program->buffers.count),
                       .strided = ARENA_NEW(arena, bool, program->buffers.count),
                       .shifting = arena_indices(arena, program->replicas.count)};
  for (uint32_t i = 0; i < program->shifting.count; i++) checker.shifting[program->shifting.items[i].replica] = i;
  FOR_EACH (op, program->ops)
    if (op->kind == OP_FOLD) checker.reduced[op_use(program, op, 0)->buffer] = op_use(program, op, 1);
  FOR_EACH (argument, declared->arguments) {
    if (!argument_is_pitch(argument)) continue;
    uint32_t buffer = program->uses.items[argument->source].buffer;
    checker.pitched[buffer] = true;
    if (argument->kind == ARGUMENT_STRIDE) checker.strided[buffer] = true;
  }
  FOR_EACH (origin, declared->origins) check_origin(&checker, &program->uses.items[origin->use]);
  for (uint32_t index = 0; index < program->lowered_count; index++) {
    const operation_t *op = &program->ops.items[index];
    if (!op_info(op)->runs_user_code && op->kind != OP_CONTROL) continue;
    FOR_RANGE (i, op->uses) {
      const view_use_t *use = &program->uses.items[i];
      if (op->kind == OP_CONTROL && use->mode) continue; /* A loan is a use with no mode. */
      if (use->replica != NONE && !use_replica(program, use)->is_home) check_use(&checker, index, use);
    }
  }
}
