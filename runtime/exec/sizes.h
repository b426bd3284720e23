#ifndef KEDGE_EXEC_SIZES_H
#define KEDGE_EXEC_SIZES_H

#include "model/sizes.h"

/* Computes the value of each size from a run's params. Refuses a value that is out of range, and a run in which a
 * node's windows or launch would be wrong. */
kedge_status sizes_evaluate(const declaration_t *, const char *params, size_t *values, kedge_error *);

#endif
