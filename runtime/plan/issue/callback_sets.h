/* Sets of callbacks, each named by one number, so that the batch pass can compare two sets in constant time.
 *
 * Two sets with the same number are always equal. Equal sets also have the same number, until a budget of steps is
 * spent. After that a union is not computed, but kept as a pair of its operands, and equals only a union of the same
 * pair. */
#ifndef KEDGE_PLAN_ISSUE_CALLBACK_SETS_H
#define KEDGE_PLAN_ISSUE_CALLBACK_SETS_H

#include "base/hash_table.h"

typedef uint32_t callback_set_t;
enum { NO_CALLBACKS = 0 };

typedef struct {
  arena_t *arena;
  unsigned height;   /* of every set's tree */
  size_t steps_left; /* in the budget for unions */
  ARRAY(struct set_node) nodes;
  hash_table_t table;
} callback_sets_t;

/* Callbacks are numbered below `callback_count`. A step of the budget visits one pair of tree nodes. */
void callback_sets_init(callback_sets_t *, arena_t *, uint32_t callback_count, size_t step_budget);
callback_set_t callback_sets_add(callback_sets_t *, callback_set_t, uint32_t callback);
callback_set_t callback_sets_unite(callback_sets_t *, callback_set_t, callback_set_t);

#endif
