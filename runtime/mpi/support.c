#include "mpi/support.h"

#include <stdarg.h>

kedge_status complain(kedge_error *error, kedge_status status, const char *format, ...) {
  if (!error) return status;
  kedge_error made = {.status = status}; /* the arguments may quote `error` */
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(made.message, sizeof made.message, format, arguments);
  va_end(arguments);
  *error = made;
  return status;
}

kedge_status complain_of_memory(kedge_error *error) {
  return complain(error, KEDGE_ERROR_NO_MEMORY, "out of host memory");
}

kedge_status check_call(kedge_error *error, int code, const char *call) {
  if (code == MPI_SUCCESS) return KEDGE_OK;
  char text[MPI_MAX_ERROR_STRING] = "";
  (void)MPI_Error_string(code, text, &(int){0});
  complain(error, KEDGE_ERROR_IO, "%s failed: %s", call, text);
  if (error) error->code = code;
  return KEDGE_ERROR_IO;
}

kedge_status hand_over(kedge_error *error, const kedge_error *found) {
  if (error) *error = *found;
  return found->status;
}

kedge_status read_desc(void *ours, const void *theirs, desc_type type, kedge_error *error) {
  enum { LARGEST = 4096 };
  memset(ours, 0, type.size);
  if (!theirs) return KEDGE_OK;
  size_t claimed = desc_claimed_size(theirs, type);
  if (claimed % sizeof(uint32_t) || claimed > LARGEST)
    return complain(error, KEDGE_ERROR_INVALID, "%s has struct_size %zu: use KEDGE_DESC", type.name, claimed);
  for (const char *unknown = (const char *)theirs + claimed; claimed > type.size; claimed--)
    if (*--unknown)
      return complain(error, KEDGE_ERROR_UNSUPPORTED,
                      "%s sets a field that kedge %s does not know: upgrade the library", type.name, kedge_version());
  memcpy(ours, theirs, claimed);
  return KEDGE_OK;
}
