/* The critical path of a finished run: the chain of operations that decided its length, and how that time was spent. */
#ifndef KEDGE_INSPECT_REPORT_PATH_H
#define KEDGE_INSPECT_REPORT_PATH_H

#include "inspect/reported_plan.h"

typedef enum {
  CAUSE_KERNEL,
  CAUSE_TINY_LAUNCHES,
  CAUSE_CALLBACK,
  CAUSE_PENDING,
  CAUSE_PAGEABLE_UPLOAD,
  CAUSE_PAGEABLE_DOWNLOAD,
  CAUSE_PINNED_TRANSFER,
  CAUSE_PEER_TRANSFER,
  CAUSE_LOCAL_COPY,
  CAUSE_SIZES,
  CAUSE_CONTROL,
  CAUSE_CHECK,
  CAUSE_WORKERS,
  CAUSE_EVENT_LOOP,
  CAUSE_MEMORY,
  CAUSE_EARLIER_RUN,
  CAUSE_CONSTANTS,
  CAUSE_FIRST_LAUNCH,
  CAUSE_HAND_OVER,
  CAUSE_UNTRACED, /* a loop went on after the trace was full */
  CAUSES
} cause_t;

/* An operation's work, or the wait before it. */
typedef struct {
  uint64_t ns;
  const reported_scope_t *scope;
  uint32_t count; /* of the parts, from several iterations, that it stands for */
  uint32_t op;    /* NONE for the run's own wait to start, or to be seen to end */
  uint8_t cause;
  bool waits;
} path_part_t;
typedef ARRAY(path_part_t) path_t;

/* The parts are in order of time, and add up to the time from the submit to the end. The path goes through the
 * iterations of loops and branches. A part that recurs in them is added to the first of its kind. */
path_t path_find(const reported_plan_t *, const timeline_t *, arena_t *);

/* A join takes no time of its own, and a skipped operation has none. */
static inline bool op_worked(const timeline_t *times, uint32_t op) {
  return times->program->ops.items[op].kind != OP_JOIN && times->ops[op].start &&
         times->ops[op].end >= times->ops[op].start;
}

#endif
