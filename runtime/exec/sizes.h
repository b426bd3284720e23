#ifndef KEDGE_EXEC_SIZES_H
#define KEDGE_EXEC_SIZES_H

#include "model/sizes.h"

/* Computes the value of each size from a run's params. Refuses a value that is out of range, and a run in which a
 * node's windows or launch would be wrong. */
kedge_status sizes_evaluate(const declaration_t *, const char *params, size_t *values, kedge_error *);

/* These two make the checks that had to wait for late sizes: of a node, and of a use that must be one element. */
kedge_status sizes_check_node(const declaration_t *, uint32_t node, const size_t *values, kedge_error *);
kedge_status sizes_check_element(const declaration_t *, uint32_t node, uint32_t use, const size_t *values,
                                 kedge_error *);

#endif
