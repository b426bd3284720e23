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
  const view_use_t **reduced; /* each buffer: the view that it is a private copy of, or NULL */
  bool *pitched, *strided;    /* each buffer: a node takes its pitch or stride; its stride */
  uint32_t *shifting;         /* each replica: its index among the program's shifting ones, or NONE */
} checker_t;

static bool keeps_accesses(placement_t home, placement_t copy, size_t row_bytes, size_t rows, size_t width) {
  for (size_t y = 0; y < MIN(rows, width); y++) { /* later rows repeat these */
    size_t skipped = -(home.start + y * home.pitch) % width;
    if (skipped + width <= row_bytes && (copy.start + y * copy.pitch + skipped) % width) return false;
  }
  return true;
}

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

static void check_view(const checker_t *state, uint32_t index, const view_use_t *use, uintptr_t home_address) {
  const program_t *program = state->program;
  const replica_t *held = use_replica(program, use);
  const view_use_t *model = state->reduced[use->buffer] ? state->reduced[use->buffer] : use;
  const buffer_decl_t *buffer = &program->buffers.items[model->buffer];
  size_t element = buffer->element_size, row_bytes = rect_width(use->area) * element, rows = rect_height(use->area);

  size_t lead = held->lead;
  if (state->shifting[use->replica] != NONE)
    lead = alignment_lead(&program->shifting.items[state->shifting[use->replica]].needs, home_address, lead);
  if (lead + replica_extent(program, held) > replica_space(program, held)) {
    if (program->cramped && lead != held->lead) return; /* a submit refuses this binding */
    VERIFY_FAIL(state->arena, "a replica of %s has no room to shift", program_buffer_label(program, use->buffer).text);
  }
  placement_t home = {home_address + model->area.y0 * buffer->pitch + model->area.x0 * element, buffer->pitch};
  placement_t copy = {held->offset + lead + (use->area.y0 - held->area.y0) * held->pitch +
                          (use->area.x0 - held->area.x0) * element,
                      held->pitch};

  bool must_be_packed = row_bytes == buffer->pitch ||
                        (model != use && program->ops.items[index].kind == OP_KERNEL && !state->pitched[use->buffer]);
  if (must_be_packed) home.pitch = row_bytes;
  if ((must_be_packed && rows > 1 && copy.pitch != row_bytes) ||
      !keeps_alignment(home, copy, row_bytes, rows, held->memory))
    VERIFY_FAIL(state->arena, "%s finds %s %s laid out worse than in its home", op_label(program, index).text,
                program_buffer_label(program, model->buffer).text, rect_label(model->area).text);
}

static void check_use(const checker_t *state, uint32_t index, const view_use_t *use) {
  const view_use_t *model = state->reduced[use->buffer] ? state->reduced[use->buffer] : use;
  const buffer_decl_t *buffer = &state->program->buffers.items[model->buffer];
  if (state->strided[use->buffer] && buffer->pitch % buffer->element_size) return; /* no stride can match its rows */
  if (buffer->kind != BUFFER_EXTERNAL) {
    check_view(state, index, use, buffer->kind == BUFFER_HOME ? (uintptr_t)buffer->home : 0);
    return;
  }
  for (uintptr_t address = 0; address < REPLICA_ALIGNMENT; address += buffer->type ? buffer->element_size : 1)
    check_view(state, index, use, address);
}

void verify_alignment(arena_t *arena, const program_t *program) {
  const declaration_t *declared = program->declared;
  checker_t state = {.arena = arena,
                     .program = program,
                     .reduced = arena_alloc(arena, program->buffers.count, sizeof(void *)),
                     .pitched = ARENA_NEW(arena, bool, program->buffers.count),
                     .strided = ARENA_NEW(arena, bool, program->buffers.count),
                     .shifting = arena_indices(arena, program->replicas.count)};
  for (uint32_t i = 0; i < program->shifting.count; i++) state.shifting[program->shifting.items[i].replica] = i;
  FOR_EACH (op, program->ops)
    if (op->kind == OP_FOLD) state.reduced[op_use(program, op, 0)->buffer] = op_use(program, op, 1);
  FOR_EACH (given, declared->arguments) {
    if (given->kind != ARGUMENT_PITCH && given->kind != ARGUMENT_STRIDE) continue;
    state.pitched[program->uses.items[given->source].buffer] = true;
    state.strided[program->uses.items[given->source].buffer] |= given->kind == ARGUMENT_STRIDE;
  }
  for (uint32_t index = 0; index < program->lowered_count; index++) {
    const operation_t *op = &program->ops.items[index];
    if (!op_info(op)->runs_user_code) continue;
    FOR_RANGE (i, op->uses) {
      const view_use_t *use = &program->uses.items[i];
      if (use->replica != NONE && !use_replica(program, use)->is_home) check_use(&state, index, use);
    }
  }
}
