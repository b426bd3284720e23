/* What a report says about a plan's kernels: what preparing did, and which kernels were held back, and why. */
#ifndef KEDGE_INSPECT_REPORT_KERNELS_H
#define KEDGE_INSPECT_REPORT_KERNELS_H

#include "inspect/reported_plan.h"
#include "model/checked.h"

/* The arena is for scratch. */
void report_put_kernels(const reported_plan_t *, arena_t *, FILE *);
/* Says what check mode could not check of a kernel, if anything. */
void report_put_check_gaps(label_t kernel, checked_facts_t *optional, FILE *);
/* For a run whose times are unknown: suggests preparing if the plan has many kernels. */
void report_suggest_preparing(const reported_plan_t *, FILE *);

#endif
