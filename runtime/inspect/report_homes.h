/* What a report says about homes that cross to a device in every run, and about those that stay there as constants. */
#ifndef KEDGE_INSPECT_REPORT_HOMES_H
#define KEDGE_INSPECT_REPORT_HOMES_H

#include "inspect/reported_plan.h"

/* The timeline is NULL for a run that was not traced. The arena is for scratch. */
void report_put_homes(const reported_plan_t *, const timeline_t *, arena_t *, FILE *);
/* Says for each buffer of the root whether the report advises keeping it on the device, as a store or a constant. */
const bool *report_homes_could_stay(const reported_plan_t *, arena_t *);

#endif
