#include "base/desc.h"

#include "base/arena.h"

enum { LARGEST_DESC = 4096 };

/* 0 means the size in the first release. No struct has grown since, so that is `size`. */
static kedge_status size_of(const void *theirs, size_t size, const char *type, size_t *result, kedge_error *error) {
  uint32_t given = *(const uint32_t *)theirs;
  *result = given ? given : size;
  if (given % sizeof given == 0 && given <= LARGEST_DESC) return KEDGE_OK;
  return error_set(error, KEDGE_ERROR_INVALID, "%s has struct_size %u: set it to sizeof(%s), or use KEDGE_DESC", type,
                   given, type);
}

kedge_status desc_read(void *ours, size_t size, const void *theirs, const char *type, kedge_error *error) {
  size_t given = 0;
  if (theirs && size_of(theirs, size, type, &given, error)) return KEDGE_ERROR_INVALID;
  for (size_t i = size; i < given; i++)
    if (((const char *)theirs)[i])
      return error_set(error, KEDGE_ERROR_UNSUPPORTED,
                       "%s sets a field at byte %zu, which kedge %s does not know: upgrade the library", type, i,
                       KEDGE_VERSION);
  if (given < size) memset(ours, 0, size);
  if (theirs) memcpy(ours, theirs, MIN(size, given));
  return KEDGE_OK;
}

kedge_status desc_write(void *theirs, const void *ours, size_t size, const char *type, kedge_error *error) {
  size_t given;
  if (!theirs) return error_set(error, KEDGE_ERROR_INVALID, "the %s to fill is NULL", type);
  if (size_of(theirs, size, type, &given, error)) return KEDGE_ERROR_INVALID;
  memset(theirs, 0, given);
  memcpy(theirs, ours, MIN(size, given));
  *(uint32_t *)theirs = (uint32_t)given;
  return error_clear(error);
}
