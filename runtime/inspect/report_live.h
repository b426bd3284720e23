/* What a live run waits for, as a snapshot that points to nothing: exec/ takes it under a lock, and writes it after. */
#ifndef KEDGE_INSPECT_REPORT_LIVE_H
#define KEDGE_INSPECT_REPORT_LIVE_H

#include "base/arena.h"

typedef enum {
  /* These wait for the next of the chain. */
  WAIT_FOLLOWS,
  WAIT_CROSS_RUN,
  WAIT_TURN,
  WAIT_SLOT,
  WAIT_HOMES,
  WAIT_DEVICE_BEHIND,
  /* These end it. */
  WAIT_PENDING,
  WAIT_RUNNING,
  WAIT_WORKER,
  WAIT_LOOP,
  WAIT_LAUNCHING,
  WAIT_DEVICE,
  WAIT_UNSEEN,
  WAIT_STREAM,
  WAIT_CONSTANTS,
  WAIT_MOVING,
  WAIT_REASONS
} wait_reason_t;

typedef struct {
  uint64_t sequence; /* of its run */
  label_t subject;   /* empty: the run itself */
  wait_reason_t kind;
  bool has_iteration; /* The subject is a loop, and this is its oldest iteration that is live. */
  size_t iteration;
} wait_link_t;

enum { LINKS_AT_EACH_END = 12, MOST_OTHER_LINKS = 8 };

/* A long chain keeps its two ends. */
typedef struct {
  wait_link_t chain[2 * LINKS_AT_EACH_END], others[MOST_OTHER_LINKS];
  size_t length, other_count;
  /* A pending task of the chain's last run has submitted a run that waits for the task's own. 0 if none has. */
  uint64_t submitted;
  wait_link_t submitter;
} snapshot_t;

void snapshot_extend(snapshot_t *, wait_link_t);
void snapshot_add_other(snapshot_t *, wait_link_t); /* what holds the chain's last run too */
kedge_status snapshot_write(const snapshot_t *, FILE *, kedge_error *);

#endif
