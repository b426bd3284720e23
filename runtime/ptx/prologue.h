/* Finds a kernel's *prologue*: the statements at its start that read nothing which another kernel could write. The
 * early variant runs them before it waits, so its indexes and its test of the bounds are ready when the wait ends. */
#ifndef KEDGE_PTX_PROLOGUE_H
#define KEDGE_PTX_PROLOGUE_H

#include "ptx/function.h"

/* Counts the prologue's statements. It has no label and no brace, so nothing jumps into it. */
uint32_t prologue_length(const function_t *entry);

/* Whether the statement is a branch that only some threads may take. These are the only ways out of a prologue. */
bool is_guarded_branch(const function_t *, const statement_t *);

#endif
