/* Sets of callbacks, each named by one number, so that `batch` can compare two at once.
 *
 * Two sets with the same number are always equal. Equal sets have the same number too, as long as the planner can
 * afford it: after that a union is only noted, and equals only what was made in the same way. */
#ifndef KEDGE_PLAN_CALLBACK_SETS_H
#define KEDGE_PLAN_CALLBACK_SETS_H

#include "base/table.h"

typedef uint32_t callback_set;
enum { NO_CALLBACKS = 0 };

typedef struct {
  arena *arena;
  unsigned height;   /* of every set's tree */
  size_t steps_left; /* that unions may still take */
  ARRAY(struct set_node) nodes;
  table table;
} callback_sets;

/* Callbacks are numbered below `callback_count`. All unions together take about `most_steps` at most. */
void callback_sets_init(callback_sets *, arena *, uint32_t callback_count, size_t most_steps);
callback_set callback_sets_add(callback_sets *, callback_set, uint32_t callback);
callback_set callback_sets_unite(callback_sets *, callback_set, callback_set);

#endif
