#include "check/constant.h"

#include "backend/copy.h"

#include <stdlib.h>

/* `now` and `before` are the bytes of `home`, with no gaps. */
static kedge_status find_change(const buffer_decl_t *buffer, region_t home, const char *now, const char *before,
                                kedge_error *error) {
  if (memcmp(now, before, region_bytes(home)) == 0) return KEDGE_OK;
  size_t at = 0;
  while (now[at] == before[at]) at++;
  size_t offset = (size_t)(home.data - buffer->home) + at / home.row_bytes * home.pitch + at % home.row_bytes;
  return error_set(error, KEDGE_ERROR_CHECK,
                   "the home has changed at offset %zu of row %zu since it was loaded: destroy the plans that name it "
                   "before you change it, or clear `constant`",
                   offset % buffer->pitch / buffer->element_size, offset / buffer->pitch);
}

kedge_status constant_compare(backend_t *backend, int worker, const buffer_decl_t *buffer, region_t home, region_t copy,
                              kedge_error *error) {
  char *now = malloc(2 * region_bytes(home));
  if (!now) return error_no_memory(error);
  char *before = now + region_bytes(home);
  kedge_status status = backend_copy(backend, worker, region_packed_like(home, now), home, error);
  if (!status) status = backend_copy(backend, worker, region_packed_like(copy, before), copy, error);
  if (!status) status = find_change(buffer, home, now, before, error);
  free(now);
  return status;
}
