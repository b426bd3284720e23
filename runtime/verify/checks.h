/* What the verifier's files share. */
#ifndef KEDGE_VERIFY_CHECKS_H
#define KEDGE_VERIFY_CHECKS_H

#include "model/program.h"

/* Checks that each view which the user's code sees is aligned as it is in its home. */
void verify_alignment(arena_t *, const program_t *);

#define VERIFY_FAIL(arena, ...) \
  trap_fail((arena)->trap, KEDGE_ERROR_CHECK, "the plan is wrong, which is a fault in kedge: " __VA_ARGS__)

#endif
