/* A witness stands for a group of operations. It is a few moments, such that each of those operations has ended by one
 * of them. So whatever follows all the moments follows the whole group.
 *
 * Say that A, B and C lead to a join J, and that X follows J and D. Showing that X follows A, B, C and D finds the
 * paths, and gives the group the witness {the end of J, the end of D}. A later Y needs only two searches to follow all
 * four. */
#ifndef KEDGE_VERIFY_WITNESS_H
#define KEDGE_VERIFY_WITNESS_H

#include "verify/dag.h"
#include "verify/tuning.h"

/* All zero stands for no operation. */
typedef struct {
  uint32_t count;
  uint32_t moments[MOST_MOMENTS];
} witness_t;

/* Stands for the operations of one point. */
witness_t witness_of_point(uint32_t point);
/* Makes `witness` stand for the operations of `other` too. Both must have been shown to precede the point `target`
 * since the graph was last asked about another target. */
void witness_unite(dag_t *, witness_t *witness, const witness_t *other, uint32_t target);

/* A group can have several witnesses, such as one on each device. They form a list in `cells`, which starts as NONE. */

/* Returns the list with the witness added. */
uint32_t witness_keep(dag_t *, list_cells_t *cells, uint32_t list, const witness_t *);
/* Searches for about `steps` steps for a witness of the list that precedes `target`. Returns whether it found one. */
bool witness_find(dag_t *, const list_cells_t *cells, uint32_t list, uint32_t target, uint64_t steps, witness_t *found);

#endif
