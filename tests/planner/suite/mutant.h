/* A mutant is a program with one wait or one transfer removed. */
#ifndef KEDGE_TESTS_PLANNER_MUTANT_H
#define KEDGE_TESTS_PLANNER_MUTANT_H

#include "model/program.h"

typedef enum {
  LOST_WAIT,           /* of a launch on streams */
  LOST_NEED,           /* of a launch on replay */
  LOST_LINK,           /* from a step to the next */
  LOST_CROSS_RUN_LINK, /* from a step to one of the next run */
  LOST_CROSS_RUN_MARK, /* of the run before, from a segment */
  LOST_TRANSFER,
  MUTANT_KINDS
} mutant_kind_t;

extern const char *const MUTANT_NAMES[MUTANT_KINDS];

/* A zeroed mutant comes before the first. `owner` is a launch, a step, a segment or an operation. */
typedef struct {
  mutant_kind_t kind;
  uint32_t owner, nth; /* nth counts from 1 */
  operation_t removed;
} mutant_t;

bool mutant_next(program_t *, mutant_t *); /* No mutant may be applied to the program. */
void mutant_apply(program_t *, mutant_t *);
void mutant_undo(program_t *, const mutant_t *);

/* Whether what is left of the waits still implies every edge that the planner derived. The verifier never looks at
 * those edges, and this never looks at views, so each checks the other. */
bool waits_imply_edges(const program_t *);

/* Whether the applied mutant has lost something that is needed. A wait that other waits imply is not. */
static inline bool mutant_lacks_needed(const program_t *program, const mutant_t *mutant) {
  return mutant->kind == LOST_TRANSFER || !waits_imply_edges(program);
}

#endif
