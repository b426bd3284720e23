#include "live/shadow.h"

#include "live/results.h"

static size_t row_offset(const live_buffer_t *buffer, rect_t area, size_t row) {
  return buffer_offset(buffer, (rect_t){area.x0, area.x1, row, row + 1});
}

void shadow_refresh(const live_buffer_t *buffer, rect_t area) {
  for (size_t row = area.y0; buffer->shadow && row < area.y1; row++) {
    size_t offset = row_offset(buffer, area, row);
    memcpy(buffer->shadow + offset, buffer->declared.home + offset, rect_width(area) * buffer->declared.element_size);
  }
}

static void set_acquired(live_buffer_t *buffer, rect_t area, bool is_acquired) {
  if (!buffer->shadow) return;
  FOR_PIECES (piece, &buffer->contents, area) {
    contents_t contents = piece->contents;
    const rect_t part = rect_common(piece->area, area);
    if (contents.is_acquired && !is_acquired) shadow_refresh(buffer, part);
    contents.is_acquired = is_acquired;
    pieces_set_contents(&buffer->contents, part, contents);
  }
}

void shadow_lend(live_buffer_t *buffer, rect_t area) {
  if (rect_equal(area, buffer_area(&buffer->declared))) atomic_store(&buffer->claim.is_in_use, false);
  if (!buffer->declared.constant) set_acquired(buffer, area, true);
}

void shadow_take_back(live_buffer_t *buffer, rect_t area) {
  atomic_store(&buffer->claim.is_in_use, true);
  set_acquired(buffer, area, false);
}

static kedge_status compare_part(const live_buffer_t *buffer, rect_t area, kedge_error *error) {
  const size_t size = buffer->declared.element_size;
  for (size_t row = area.y0; row < area.y1; row++) {
    const char *known = buffer->shadow + row_offset(buffer, area, row);
    const char *home = buffer->declared.home + row_offset(buffer, area, row);
    if (memcmp(known, home, rect_width(area) * size) == 0) continue;
    size_t byte = 0;
    while (byte + 1 < rect_width(area) * size && known[byte] == home[byte]) byte++;
    shadow_refresh(buffer, area);
    const size_t column = area.x0 + byte / size;
    const char *fault = buffer->declared.constant
                            ? "though it is `constant`: drop the buffer before you change it, or clear `constant`"
                            : "without acquiring it: call kedge_acquire with a kedge_write or a kedge_update first";
    return error_set(error, KEDGE_ERROR_CHECK, "the host wrote %s %s %s", buffer->claim.label.text,
                     rect_label((rect_t){column, column + 1, row, row + 1}).text, fault);
  }
  return KEDGE_OK;
}

/* What a transfer is writing was compared before that began. */
kedge_status shadow_compare(live_buffer_t *buffer, rect_t area, kedge_error *error) {
  kedge_status status = KEDGE_OK;
  if (!buffer->shadow) return KEDGE_OK;
  FOR_PIECES (piece, &buffer->contents, area) {
    const rect_t part = rect_common(piece->area, area);
    if (piece->contents.is_acquired || pieces_any(&replica_in(buffer, buffer->home)->arrivals, part)) continue;
    kedge_status found = compare_part(buffer, part, status ? NULL : error);
    if (!status) status = found;
  }
  return status;
}

kedge_status shadow_check(live_t *live, live_buffer_t *buffer, rect_t area, kedge_error *optional) {
  kedge_error error;
  if (!shadow_compare(buffer, area, &error)) return KEDGE_OK;
  results_note_error(live, &error);
  return error_copy(optional, &error);
}
