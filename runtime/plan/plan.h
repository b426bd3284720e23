/* The planner: a pure function from a graph and a machine to a program. It has no thread, driver or clock. */
#ifndef KEDGE_PLAN_PLAN_H
#define KEDGE_PLAN_PLAN_H

#include "graph/graph.h"
#include "model/program.h"

/* The program's arrays go into `keep`, also when planning fails. `last_pass` may name a pass to stop after. */
kedge_status plan_program(program_t *, arena_t *keep, const kedge_graph *, const machine_t *, const char *last_pass,
                          kedge_error *);

/* Shows, sharing no code with the passes, that the program orders each conflicting pair and that each read gets the
 * right bytes, both on streams and on replay. Else KEDGE_ERROR_CHECK. */
kedge_status plan_verify(const program_t *, const kedge_graph *, const machine_t *, kedge_error *);

#endif
