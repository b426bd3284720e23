#include "base/desc.h"

#include "base/arena.h"

enum { LARGEST_DESC = 4096 };

static kedge_status size_of(const void *theirs, desc_type_t type, size_t *result, kedge_error *error) {
  size_t given = desc_claimed_size(theirs, type);
  *result = given;
  if (given % sizeof(uint32_t) == 0 && given <= LARGEST_DESC) return KEDGE_OK;
  return error_set(error, KEDGE_ERROR_INVALID, "%s has struct_size %zu: set it to sizeof(%s), or use KEDGE_DESC",
                   type.name, given, type.name);
}

kedge_status desc_read(void *ours, const void *theirs, desc_type_t type, kedge_error *error) {
  size_t given = 0;
  if (theirs && size_of(theirs, type, &given, error)) return KEDGE_ERROR_INVALID;
  for (size_t i = type.size; i < given; i++)
    if (((const char *)theirs)[i])
      return error_set(error, KEDGE_ERROR_UNSUPPORTED,
                       "%s sets a field at byte %zu, which kedge %s does not know: upgrade the library", type.name, i,
                       KEDGE_VERSION);
  if (given < type.size) memset(ours, 0, type.size);
  if (theirs) memcpy(ours, theirs, MIN(type.size, given));
  return KEDGE_OK;
}

kedge_status desc_write(void *theirs, const void *ours, desc_type_t type, kedge_error *error) {
  size_t given;
  if (!theirs) return error_set(error, KEDGE_ERROR_INVALID, "the %s to fill is NULL", type.name);
  if (size_of(theirs, type, &given, error)) return KEDGE_ERROR_INVALID;
  memset(theirs, 0, given);
  memcpy(theirs, ours, MIN(type.size, given));
  *(uint32_t *)theirs = (uint32_t)given;
  return error_clear(error);
}
