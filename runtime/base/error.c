#include "base/error.h"

#include <string.h>

kedge_status error_vset(kedge_error *error, kedge_status status, const char *format, va_list arguments) {
  if (!error) return status;
  error_clear(error);
  error->status = status;
  (void)vsnprintf(error->message, sizeof error->message, format, arguments);
  return status;
}

kedge_status error_set(kedge_error *error, kedge_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  error_vset(error, status, format, arguments);
  va_end(arguments);
  return status;
}

kedge_status error_copy(kedge_error *error, const kedge_error *from) {
  if (from->status == KEDGE_OK) return error_clear(error);
  if (error) *error = *from;
  return from->status;
}

kedge_status error_clear(kedge_error *error) {
  if (error) memset(error, 0, offsetof(kedge_error, message) + 1);
  return KEDGE_OK;
}

kedge_status error_no_memory(kedge_error *error) {
  return error_set(error, KEDGE_ERROR_NO_MEMORY, "out of host memory");
}

kedge_status trap_call(trap_t *trap, void (*body)(void *), void *context) {
  if (setjmp(trap->exit)) return trap->error.status;
  body(context);
  return KEDGE_OK;
}

void trap_fail(trap_t *trap, kedge_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  error_vset(&trap->error, status, format, arguments);
  va_end(arguments);
  trap_spring(trap);
}

void trap_spring(trap_t *trap) { longjmp(trap->exit, 1); }

label_t label_of(const char *noun, const char *name, uint32_t index) {
  enum { LONGEST = 80 };
  label_t result;
  const char *space = *noun ? " " : "";
  if (!name || !*name) {
    (void)snprintf(result.text, sizeof result.text, "%s%s#%u", noun, space, index);
    return result;
  }
  int length = (int)strnlen(name, LONGEST);
  while (length > LONGEST - 4 && (name[length] & 0xc0) == 0x80) length--; /* keep UTF-8 characters whole */
  (void)snprintf(result.text, sizeof result.text, "%s%s\"%.*s%s\"", noun, space, length, name,
                 name[length] ? "..." : "");
  return result;
}
