/* Sets of callbacks, each named by one number, so that `batch` can compare two at once.
 *
 * Two sets with the same number are always equal. Equal sets have the same number too, as long as the planner can
 * afford it: after that a union is only noted, and equals only what was made in the same way. */
#ifndef KEDGE_PLAN_CALLBACK_SETS_H
#define KEDGE_PLAN_CALLBACK_SETS_H

#include "base/hash_table.h"

typedef uint32_t callback_set_t;
enum { NO_CALLBACKS = 0 };

typedef struct {
  arena_t *arena;
  unsigned height;   /* of every set's tree */
  size_t steps_left; /* that unions may still take */
  ARRAY(struct set_node) nodes;
  hash_table_t table;
} callback_sets_t;

/* Callbacks are numbered below `callback_count`. All unions together take about `most_steps` at most. */
void callback_sets_init(callback_sets_t *, arena_t *, uint32_t callback_count, size_t most_steps);
callback_set_t callback_sets_add(callback_sets_t *, callback_set_t, uint32_t callback);
callback_set_t callback_sets_unite(callback_sets_t *, callback_set_t, callback_set_t);

#endif
