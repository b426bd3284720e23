/* Counts a plan's work and memory. */
#ifndef KEDGE_EXEC_DESCRIBE_H
#define KEDGE_EXEC_DESCRIBE_H

#include "exec/plan.h"

/* Adds the program's launches, transfers, segments and memory edges. */
void describe_program(kedge_plan_info *, const program_t *);

/* The most bytes that a plan and its bodies take on one device. `more` is NULL, or has further bytes for each. */
size_t describe_device_memory(const kedge_plan *, const size_t *more);

#endif
