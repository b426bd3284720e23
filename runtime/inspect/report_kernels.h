/* What a report says about a plan's kernels: what preparing did, and which kernels were held back, and why. */
#ifndef KEDGE_INSPECT_REPORT_KERNELS_H
#define KEDGE_INSPECT_REPORT_KERNELS_H

#include "model/replay.h"

/* What a report needs to know about the plan of its run. */
typedef struct {
  const program_t *program;
  const replay_t *replay; /* NULL unless the plan is prepared and replays CUDA Graphs */
  int device_count;
  bool no_rewrite;
  bool preparing_may_help; /* It is not prepared, and its kernels could be rewritten. */
} reported_plan_t;

/* The arena is for scratch. */
void report_put_kernels(const reported_plan_t *, arena_t *, FILE *);
/* For a run whose times are unknown: suggests preparing if the plan has many kernels. */
void report_suggest_preparing(const reported_plan_t *, FILE *);

#endif
