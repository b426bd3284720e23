/* Why segments of a plan went on streams when they should have been replayed. */
#ifndef KEDGE_INSPECT_REPORT_REPLAY_H
#define KEDGE_INSPECT_REPORT_REPLAY_H

#include "inspect/reported_plan.h"

enum { MOST_REPLAY_FAILURES = 4 };

/* The first few segments that failed, each with its latest reason. */
typedef struct {
  struct {
    uint32_t scope, segment; /* The scope is an index into a reported_plan_t, and is set only by a merge. */
    size_t times;
    char reason[320];
  } items[MOST_REPLAY_FAILURES];
  uint32_t count;
  size_t unlisted; /* failures of further segments */
} replay_failures_t;

void replay_failures_add(replay_failures_t *, uint32_t segment, const char *reason);
/* Adds the failures of one plan, which is the user's or a body's. Each slot has its own plan for one body. */
void replay_failures_merge(replay_failures_t *all, const replay_failures_t *of_plan, uint32_t scope);
kedge_status replay_failures_write(const replay_failures_t *, const reported_plan_t *, FILE *, kedge_error *);

#endif
