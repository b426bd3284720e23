/* Where a finished run's time went, in words. */
#ifndef KEDGE_INSPECT_REPORT_H
#define KEDGE_INSPECT_REPORT_H

#include "inspect/reported_plan.h"

kedge_status report_write(const reported_plan_t *, const timeline_t *, FILE *, kedge_error *);
/* For a run that has no timeline: its result, and what the program alone tells. */
kedge_status report_write_untraced(const reported_plan_t *, uint64_t sequence, const kedge_error *result, FILE *,
                                   kedge_error *);

#endif
