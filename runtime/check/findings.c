/* What check mode finds in a sandbox, and how it says so. */
#include "check/findings.h"

#define FOUND(...) error_set(error, KEDGE_ERROR_CHECK, __VA_ARGS__)

typedef struct {
  ptrdiff_t x, y;
} position_t;

static ptrdiff_t floor_divide(ptrdiff_t a, size_t b) { return a / (ptrdiff_t)b - (a % (ptrdiff_t)b < 0); }

/* In the buffer's own elements and rows; it may lie before the first. */
static position_t position_of(const program_t *program, const sandbox_t *box, size_t at) {
  const buffer_decl_t *buffer = &program->buffers.items[box->whole.buffer];
  rect_t area = box->whole.area, held = use_replica(program, &box->whole)->area;
  ptrdiff_t into_row = (ptrdiff_t)(at - box->margin + (area.x0 - held.x0) * buffer->element_size);
  ptrdiff_t rows = buffer->rows > 1 ? floor_divide(into_row, box->real.pitch) : 0;
  return (position_t){(ptrdiff_t)held.x0 +
                          floor_divide(into_row - rows * (ptrdiff_t)box->real.pitch, buffer->element_size),
                      (ptrdiff_t)area.y0 + rows};
}

static label_t offset_label(const buffer_decl_t *buffer, position_t at) {
  label_t result;
  (void)snprintf(result.text, sizeof result.text, buffer->rows > 1 ? "offset %td of row %td" : "offset %td", at.x,
                 at.y);
  return result;
}

/* The node's view in this sandbox that has the element and all of `mode`, or NULL. */
static const view_use_t *view_at(const check_context_t *check, const operation_t *op, const sandbox_t *box,
                                 position_t at, int mode) {
  for (uint32_t i = 0; i < op->uses.count && at.x >= 0 && at.y >= 0; i++) {
    const view_use_t *use = op_use(check->program, op, i);
    if ((use->mode & mode) == mode && sandbox_contains(check, box, use) &&
        rect_contains(use->area, (rect_t){(size_t)at.x, (size_t)at.x + 1, (size_t)at.y, (size_t)at.y + 1}))
      return use;
  }
  return NULL;
}

kedge_status find_stray_write(const check_context_t *check, const operation_t *op, const sandbox_t *box, char *after,
                              kedge_error *error) {
  const program_t *program = check->program;
  const buffer_decl_t *buffer = &program->buffers.items[box->whole.buffer];
  for (size_t at = 0; at < box->size; at++) {
    if (after[at] == box->before[at]) continue;
    position_t found = position_of(program, box, at);
    const view_use_t *written = view_at(check, op, box, found, MODE_WRITE);
    if (written) { /* go on from the end of its row */
      region_t part = sandbox_part(box, written, after);
      at = (size_t)(part.data - after) + ((size_t)found.y - written->area.y0) * part.pitch + part.row_bytes - 1;
      continue;
    }
    label_t name = program_buffer_label(program, box->whole.buffer), offset = offset_label(buffer, found);
    if (view_at(check, op, box, found, MODE_READ))
      return FOUND("writes %s at %s, but declared it as read: pass kedge_update", name.text, offset.text);
    return FOUND("writes %s at %s, outside its view %s: mend its bounds, or widen the view", name.text, offset.text,
                 rect_label(box->whole.area).text);
  }
  return KEDGE_OK;
}

/* How many elements in a row must still be poison, so that data is all but never taken for it. No float is. */
static size_t telling_count(const buffer_decl_t *buffer, const view_use_t *use, size_t x) {
  enum { SURE_BYTES = 8, LIKELY_BYTES = 4, FEW_ELEMENTS = 1 << 16 };
  bool few_chances =
      buffer->type == KEDGE_F32 || rect_size(use->area) <= FEW_ELEMENTS || x == 0 || x + 1 == rect_width(use->area);
  size_t bytes = few_chances && buffer->element_size >= LIKELY_BYTES ? LIKELY_BYTES : SURE_BYTES;
  return (bytes + buffer->element_size - 1) / MAX(buffer->element_size, 1);
}

kedge_status find_unwritten(const check_context_t *check, const operation_t *op, const sandbox_t *box,
                            const view_use_t *use, char *after, kedge_error *error) {
  const buffer_decl_t *buffer = use_buffer(check->program, use);
  region_t then = sandbox_part(box, use, box->before), now = sandbox_part(box, use, after);
  for (size_t y = 0; use->mode == MODE_WRITE && y < now.rows; y++)
    for (size_t x = 0, same = 0; x < rect_width(use->area); x++) {
      size_t at = y * now.pitch + x * buffer->element_size;
      position_t found = {(ptrdiff_t)(use->area.x0 + x), (ptrdiff_t)(use->area.y0 + y)};
      /* Where it also reads, it was given the old value, and may rightly write that again. */
      same = now.data[at] == then.data[at] && memcmp(now.data + at, then.data + at, buffer->element_size) == 0 &&
                     !view_at(check, op, box, found, MODE_READ)
                 ? same + 1
                 : 0;
      if (!same || same < telling_count(buffer, use, x)) continue;
      found.x -= (ptrdiff_t)same - 1;
      return FOUND(
          "leaves %s unwritten at %s, though kedge_write promises all of %s: write it all, or pass kedge_update",
          program_buffer_label(check->program, use->buffer).text, offset_label(buffer, found).text,
          rect_label(use->area).text);
    }
  return KEDGE_OK;
}

static kedge_status refuse_pointer(const check_context_t *check, const operation_t *op, const char *pointer,
                                   memory_id_t memory, kedge_error *error) {
  const program_t *program = check->program;
  for (uint32_t i = 0; i < program->replicas.count; i++) {
    const replica_t *held = &program->replicas.items[i];
    const buffer_decl_t *buffer = &program->buffers.items[held->buffer];
    size_t at = (uintptr_t)pointer - (uintptr_t)check->bases[i];
    if (!held->is_home || at >= held->pitch * rect_height(held->area)) continue;
    position_t found = {(ptrdiff_t)(held->area.x0 + at % held->pitch / buffer->element_size),
                        (ptrdiff_t)(held->area.y0 + at / held->pitch)};
    return FOUND("runs on device %d, but holds a raw pointer to %s at %s, on device %d: pass a view", op->memory,
                 program_buffer_label(program, held->buffer).text, offset_label(buffer, found).text, memory);
  }
  return FOUND(
      "runs on device %d, but holds the raw pointer %p into the memory of device %d: add a buffer, and pass its view",
      op->memory, (const void *)pointer, memory);
}

/* The CPU backend's devices could all touch each other's memory, so a mistake that a GPU would fault on must be found
 * from the arguments. Larger structs are not searched, since their padding may hold what is left of any pointer. */
kedge_status find_foreign_pointer(const check_context_t *check, const operation_t *op, kedge_error *error) {
  const program_t *program = check->program;
  if (check->backend->kind != KEDGE_BACKEND_CPU || !memory_is_device(op->memory)) return KEDGE_OK;
  FOR_RANGE (i, op_node(program, op)->arguments) {
    const argument_t *given = &program->declared->arguments.items[i];
    const char *pointer;
    location_t found;
    if (given->kind < ARGUMENT_VALUE || given->value_kind == KEDGE_KIND_FLOAT || given->size != sizeof pointer)
      continue;
    memcpy(&pointer, (given->kind == ARGUMENT_VALUE ? program->declared->values.items : check->params) + given->source,
           sizeof pointer);
    if (pool_locate(check->pool, pointer, &found) && (uintptr_t)pointer < found.end && memory_is_device(found.memory) &&
        found.memory != op->memory)
      return refuse_pointer(check, op, pointer, found.memory, error);
  }
  return KEDGE_OK;
}
