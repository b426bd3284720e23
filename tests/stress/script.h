/* A script is what a program does with one live graph, as plain data. It adds the nodes of a recipe's root in rounds,
 * and takes other steps between them. Each round has the shift and the failures of one of the recipe's runs. */
#ifndef SCRIPT_H
#define SCRIPT_H

#include "recipe.h"

enum { MOST_ROUNDS = 64, MOST_STEPS = MOST_ROUNDS * MOST_NODES };

typedef enum { STEP_ADD, STEP_FLUSH, STEP_ACQUIRE, STEP_FINISH, STEP_DROP } step_kind_t;

typedef struct {
  step_kind_t kind;
  uint32_t param; /* of the node, or of what the host writes */

  /* These are for an add. */
  int node, round;
  int moved_by; /* A plain kernel's views move by so many columns and rows. */

  use_t use;  /* what is acquired, or used after a finish; a drop takes its buffer */
  bool polls; /* The timeout is 0. */

  /* These are for a drop, after which the buffer is added again. */
  bool discards, has_release, awaits_release, changes_home;
} step_t;

typedef struct {
  recipe_t recipe; /* An edge of the root comes from the node's latest addition, which may be in the round before. */
  int max_pending;
  int step_count;
  step_t steps[MOST_STEPS];
} script_t;

void script_generate(script_t *, uint64_t seed);
void script_print(const script_t *, FILE *);
/* Simplifies the script for as long as it still fails. */
void script_shrink(script_t *, bool (*fails)(const script_t *, void *context), void *context);

#endif
