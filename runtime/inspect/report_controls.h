/* The part of a report that lists loops and branches: how often each body ran, and whether a device ran it by itself.
 */
#ifndef KEDGE_INSPECT_REPORT_CONTROLS_H
#define KEDGE_INSPECT_REPORT_CONTROLS_H

#include "inspect/reported_plan.h"

/* Writes nothing for a graph that has none. */
void report_put_controls(const reported_plan_t *, FILE *);

#endif
