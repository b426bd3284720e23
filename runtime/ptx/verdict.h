/* The two ways to decline a kernel: noting a reason and reading on, or giving up where reading on makes no sense. */
#ifndef KEDGE_PTX_VERDICT_H
#define KEDGE_PTX_VERDICT_H

#include "ptx/ptx.h"
#include "ptx/span.h"

/* Each keeps whichever reason comes first in ptx_reason_t, and the earlier detail if the reasons are the same. */
void verdict_note(ptx_verdict_t *, ptx_reason_t, span_t detail);
void verdict_merge(ptx_verdict_t *, const ptx_verdict_t *other);

/* Jumps out to the nearest verdict_try. */
_Noreturn void give_up(trap_t *, ptx_reason_t, const char *format, ...) FORMAT(3, 4);

/* Calls `body`, and returns whether it ran to its end. If it gave up, `verdict` gets the reason. Running out of memory
 * passes through to whoever had set the trap before. */
bool verdict_try(trap_t *, void (*body)(void *), void *context, ptx_verdict_t *verdict);

/* Copies as much as fits, with a question mark for each byte that is not printable ASCII. */
void copy_printable(char *to, size_t capacity, span_t from);

#endif
