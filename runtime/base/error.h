/* Errors: filling a kedge_error, and the trap that carries one out of deep, pure code. */
#ifndef KEDGE_BASE_ERROR_H
#define KEDGE_BASE_ERROR_H

#include <kedge.h>
#include <setjmp.h>
#include <stdarg.h>

#define FORMAT(index, first) __attribute__((format(printf, index, first)))

/* Each of these returns the status that it sets. `error` may be NULL. */
kedge_status error_set(kedge_error *error, kedge_status, const char *format, ...) FORMAT(3, 4);
kedge_status error_vset(kedge_error *error, kedge_status, const char *format, va_list) FORMAT(3, 0);
kedge_status error_copy(kedge_error *error, const kedge_error *from);
kedge_status error_clear(kedge_error *error);
kedge_status error_no_memory(kedge_error *error);

/* A trap is a setjmp with an error. Code under a trap holds no lock and allocates only from arenas, so a failure can
 * *spring* the trap, which jumps straight out of that code. */
typedef struct {
  jmp_buf exit;
  kedge_error error;
} trap_t;

/* Calls `body`. Returns KEDGE_OK, or the status of the failure that cut it short, which `error` then describes. */
kedge_status trap_call(trap_t *, void (*body)(void *), void *context);
_Noreturn void trap_fail(trap_t *, kedge_status, const char *format, ...) FORMAT(3, 4);
_Noreturn void trap_spring(trap_t *); /* The caller has set the trap's `error`. */

/* A user's name as messages show it. It is cut short, so that the rest of a message always fits. */
typedef struct {
  char text[112];
} label_t;

label_t label_of(const char *noun, const char *name, uint32_t index); /* noun "name", or else noun #index */

#endif
