/* What the verifier's files share. */
#ifndef KEDGE_VERIFY_CHECKS_H
#define KEDGE_VERIFY_CHECKS_H

#include "model/replay.h"

/* Each check springs the arena's trap if it finds a fault. */
typedef struct {
  arena_t arena; /* is cleared between checks */
  const program_t *program;
  const declaration_t *declared;
  const machine_t *machine;
  uint64_t work; /* the edges and tree nodes that searches have visited, for the tests of growth */
} verifier_t;

/* Checks that conflicting operations are ordered, both on streams and on replay. */
void verify_order(verifier_t *);
/* Checks that each read gets the right bytes, and that the homes get the results. It relies on verify_order. */
void verify_data(verifier_t *);
/* Checks that each view which the user's code sees is aligned as it is in its home. */
void verify_alignment(arena_t *, const program_t *);
/* Checks that each copy of a constant can stand for the bytes that its readers named. */
void verify_constants(arena_t *, const program_t *);
/* Returns a node of the replay whose launches are not all followed by the same callbacks, or NULL. */
const replay_node_t *find_node_that_delays_callback(verifier_t *, const replay_t *);

#define VERIFY_FAIL(arena, ...) \
  trap_fail((arena)->trap, KEDGE_ERROR_CHECK, "the plan is wrong, which is a fault in kedge: " __VA_ARGS__)

#endif
