/* A picture of a plan, for Graphviz. */
#ifndef KEDGE_INSPECT_DOT_H
#define KEDGE_INSPECT_DOT_H

#include "inspect/reported_plan.h"

/* Each body is drawn once, in a frame with its loop or branch. For a prepared plan, the picture also shows which
 * kernels run a variant, and which share a launch. */
kedge_status dot_write(const reported_plan_t *, FILE *, kedge_error *);

#endif
