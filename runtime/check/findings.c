#include "check/findings.h"

#define FINDING(...) error_set(error, KEDGE_ERROR_CHECK, __VA_ARGS__)

static ptrdiff_t floor_divide(ptrdiff_t a, size_t b) { return a / (ptrdiff_t)b - (a % (ptrdiff_t)b < 0); }

position_t position_from(const buffer_decl_t *buffer, rect_t start, size_t pitch, ptrdiff_t bytes) {
  ptrdiff_t rows = buffer->rows > 1 ? floor_divide(bytes, pitch) : 0;
  return (position_t){(ptrdiff_t)start.x0 + floor_divide(bytes - rows * (ptrdiff_t)pitch, buffer->element_size),
                      (ptrdiff_t)start.y0 + rows};
}

position_t position_of(const program_t *program, const sandbox_t *box, size_t at) {
  const buffer_decl_t *buffer = &program->buffers.items[box->whole.buffer];
  rect_t rows = box->whole.area;
  rows.x0 = use_replica(program, &box->whole)->area.x0;
  return position_from(buffer, rows, box->real.pitch,
                       (ptrdiff_t)(at - box->margin + (box->whole.area.x0 - rows.x0) * buffer->element_size));
}

label_t offset_label(const buffer_decl_t *buffer, position_t at) {
  label_t result;
  (void)snprintf(result.text, sizeof result.text, buffer->rows > 1 ? "offset %td of row %td" : "offset %td", at.x,
                 at.y);
  return result;
}

/* Returns the node's view in this sandbox that contains the element and has every bit of `mode`, or NULL. */
static const view_use_t *view_at(const check_context_t *check, const operation_t *op, const sandbox_t *box,
                                 position_t at, int mode) {
  for (uint32_t i = 0; i < op->uses.count && at.x >= 0 && at.y >= 0; i++) {
    const view_use_t *use = op_use(check->program, op, i);
    if ((use->mode & mode) == mode && sandbox_contains(check, box, use) &&
        rect_contains(use_area(check->program, use, check->sizes),
                      (rect_t){(size_t)at.x, (size_t)at.x + 1, (size_t)at.y, (size_t)at.y + 1}))
      return use;
  }
  return NULL;
}

/* The sandbox has all of a window's bounds, but the node may touch only the window. */
static rect_t area_around_views(const check_context_t *check, const operation_t *op, const sandbox_t *box) {
  rect_t around = {SIZE_MAX, 0, SIZE_MAX, 0};
  for (uint32_t i = 0; i < op->uses.count; i++) {
    const view_use_t *use = op_use(check->program, op, i);
    if (sandbox_contains(check, box, use)) around = rect_around(around, use_area(check->program, use, check->sizes));
  }
  return around;
}

kedge_status find_stray_write(const check_context_t *check, const operation_t *op, const sandbox_t *box, char *after,
                              kedge_error *error) {
  const program_t *program = check->program;
  const buffer_decl_t *buffer = &program->buffers.items[box->whole.buffer];
  for (size_t at = 0; at < box->size; at++) {
    if (after[at] == box->before[at]) continue;
    position_t found = position_of(program, box, at);
    const view_use_t *written = view_at(check, op, box, found, MODE_WRITE);
    if (!written) written = view_at(check, op, box, found, MODE_CLOBBER);
    if (written) { /* The node may write this view, so skip to the end of its row. */
      const view_use_t in_run = {.area = use_area(program, written, check->sizes)};
      region_t part = sandbox_part(box, &in_run, after);
      at = (size_t)(part.data - after) + ((size_t)found.y - in_run.area.y0) * part.pitch + part.row_bytes - 1;
      continue;
    }
    label_t name = program_buffer_label(program, box->whole.buffer), offset = offset_label(buffer, found);
    if (buffer->is_workspace)
      return FINDING("writes at %s, outside its workspace of %zu bytes: mend its bounds, or ask for more", offset.text,
                     buffer->count);
    if (view_at(check, op, box, found, MODE_READ))
      return FINDING("writes %s at %s, but declared it as read: pass kedge_update", name.text, offset.text);
    return FINDING("writes %s at %s, outside its view %s: mend its bounds, or widen the view", name.text, offset.text,
                   rect_label(area_around_views(check, op, box)).text);
  }
  return KEDGE_OK;
}

/* How many consecutive elements must equal their poison to count as unwritten. A node's real results could match a few
 * bytes by chance, so a view with many elements needs more. That does not apply to floats, whose poison is a NaN. */
static size_t poison_count_needed(const buffer_decl_t *buffer, const view_use_t *use, size_t x) {
  enum { SURE_BYTES = 8, LIKELY_BYTES = 4, FEW_ELEMENTS = 1 << 16 };
  bool ends_row = x == 0 || x + 1 == rect_width(use->area);
  /* There are so few NaNs of 16 bits that a node which moves arbitrary bits would soon match a single one. */
  if (holds_halves(buffer)) return ends_row ? 1 : 2;
  bool few_chances = buffer->type == KEDGE_F32 || rect_size(use->area) <= FEW_ELEMENTS || ends_row;
  size_t bytes = few_chances && buffer->element_size >= LIKELY_BYTES ? LIKELY_BYTES : SURE_BYTES;
  return (bytes + buffer->element_size - 1) / MAX(buffer->element_size, 1);
}

kedge_status find_unwritten(const check_context_t *check, const operation_t *op, const sandbox_t *box,
                            const view_use_t *use, char *after, kedge_error *error) {
  const buffer_decl_t *buffer = use_buffer(check->program, use);
  region_t then = sandbox_part(box, use, box->before), now = sandbox_part(box, use, after);
  check_context_t by_bounds = *check;
  by_bounds.sizes = NULL;
  for (size_t y = 0; use->mode == MODE_WRITE && y < now.rows; y++)
    for (size_t x = 0, poisoned = 0; x < rect_width(use->area); x++) {
      size_t at = y * now.pitch + x * buffer->element_size;
      position_t found = {(ptrdiff_t)(use->area.x0 + x), (ptrdiff_t)(use->area.y0 + y)};
      bool unchanged =
          now.data[at] == then.data[at] && memcmp(now.data + at, then.data + at, buffer->element_size) == 0;
      /* An element that the node also reads got its old value and not poison, and the node may rightly write that
       * again. All the bounds of a window got theirs. */
      bool is_poison = unchanged && !view_at(&by_bounds, op, box, found, MODE_READ);
      poisoned = is_poison ? poisoned + 1 : 0;
      if (!poisoned || poisoned < poison_count_needed(buffer, use, x)) continue;
      found.x -= (ptrdiff_t)poisoned - 1;
      return FINDING(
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
    const replica_t *replica = &program->replicas.items[i];
    const buffer_decl_t *buffer = &program->buffers.items[replica->buffer];
    size_t at = (uintptr_t)pointer - (uintptr_t)check->bases[i];
    if (!replica->is_home || at >= replica->pitch * rect_height(replica->area)) continue;
    position_t found = {(ptrdiff_t)(replica->area.x0 + at % replica->pitch / buffer->element_size),
                        (ptrdiff_t)(replica->area.y0 + at / replica->pitch)};
    return FINDING("runs on device %d, but holds a raw pointer to %s at %s, on device %d: pass a view", op->memory,
                   program_buffer_label(program, replica->buffer).text, offset_label(buffer, found).text, memory);
  }
  return FINDING(
      "runs on device %d, but holds the raw pointer %p into the memory of device %d: add a buffer, and pass its view",
      op->memory, (const void *)pointer, memory);
}

/* The CPU backend's devices could all touch each other's memory, so a mistake that a GPU would fault on must be found
 * from the arguments. Larger structs are not searched, since their padding may contain a stale pointer. */
kedge_status find_foreign_pointer(const check_context_t *check, const operation_t *op, kedge_error *error) {
  const program_t *program = check->program;
  if (check->backend->kind != KEDGE_BACKEND_CPU || !memory_is_device(op->memory)) return KEDGE_OK;
  FOR_RANGE (i, op_node(program, op)->arguments) {
    const char *pointer = argument_as_pointer(check, &program->declared->arguments.items[i]);
    location_t found;
    if (pool_locate(check->pool, pointer, &found) && (uintptr_t)pointer < found.end && memory_is_device(found.memory) &&
        found.memory != op->memory)
      return refuse_pointer(check, op, pointer, found.memory, error);
  }
  return KEDGE_OK;
}
