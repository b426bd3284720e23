/* The verifier checks a finished program. It shares no code with the planner, and does not trust the edges that the
 * planner derived: it reads only what the executor and the backends read. */
#ifndef KEDGE_VERIFY_VERIFY_H
#define KEDGE_VERIFY_VERIFY_H

#include "model/program.h"

/* Shows that the program orders each pair of conflicting operations, both on streams and on replay, that each read gets
 * the right bytes, and that each view is aligned as in its home. Otherwise returns KEDGE_ERROR_CHECK. */
kedge_status verify_program(const program_t *, const declaration_t *, const machine_t *, kedge_error *);

#endif
